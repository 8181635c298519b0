"""Our method: at each tick, each stream has a hazard for each action, that the person has just done what calls for it.

The first to fire is taken. If none fires, the robot takes the action that the episode's history calls for. It is taught
only which action closed each observation, as in multiple-instance learning (Maron and Lozano-Pérez, NIPS 1997), and
finds for itself which actions answer a response, and the onsets that no one marked.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from wherenext.demos.actions import GREETING, WAIT, Actions
from wherenext.demos.dataset import Case, Dataset
from wherenext.demos.methods.batches import FLOOR_TICKS, Batch, encode_history
from wherenext.demos.methods.encoders import FEATURES, StreamEncoder
from wherenext.demos.methods.method import Method, Network, Prompts, Values, called_for, windows
from wherenext.demos.settings import HEARD, DemoSettings, Stream
from wherenext.demos.streams import TICK
from wherenext.files.errors import InputError
from wherenext.learn.schedules import linear

_DILATIONS = 1, 2
_FIELD = 1 + 2 * sum(_DILATIONS)
_RECENT = 6
"""The ticks over which hazards add up. Being few, a long wait doesn't pile up false alarms."""
_RARE = -6.0
"""The log hazard that an untrained network gives."""
_QUICKLY = 10
"""The table of what to do for no response has few weights, and learns this many times as fast as the rest."""
_DISTRUST = 0.01
"""What the table's chances are multiplied by, until it comes in."""
_TINY = 1e-12


class WaitingSettings(DemoSettings):
    fixed = DemoSettings.fixed | {"by_rule"}

    streams: tuple[Stream, ...] = Field(("motion", "speech"), min_length=1, max_length=5)
    by_rule: bool = False
    """For the greeting: learn only when to reward, and with no response prompt up to the limit and then end."""
    impatience: float = Field(0.03, ge=0, le=10)
    """The loss, in nats, for each second that an action is later than it could have been."""
    patient_steps: PositiveInt = 250
    """Impatience waits this long, and takes as long to come in."""
    hazard_scale: float = Field(0.3, gt=0, le=10)
    """Hazards are multiplied by this for deciding, as the network is too sure of itself on new people and sounds."""

    steps: PositiveInt = 800
    decay_steps: PositiveInt | None = 800
    evaluate_every: PositiveInt = 1000
    """Accuracy can't show that an earlier network is slower to answer."""


class _Watcher(nn.Module):
    """One stream's hazards at each tick, [batch, time, actions], from its last few."""

    def __init__(self, stream: Stream, width: int, actions: int, pretrained: int | None) -> None:
        super().__init__()
        self.encoder, self.dropout = StreamEncoder(stream, width, pretrained), nn.Dropout(0.1)
        self.layers = nn.ModuleList(nn.Conv1d(FEATURES, FEATURES, 3, dilation=dilation) for dilation in _DILATIONS)
        self.hazard = nn.Linear(FEATURES, actions)

    def forward(self, inputs: Tensor, present: Tensor, context: Tensor) -> Tensor:
        features = self.dropout(self.encoder(inputs, present)).mT
        for layer, dilation in zip(self.layers, _DILATIONS, strict=True):
            features = features + (layer(pad(features, (2 * dilation, 0))) + context[..., None]).relu()
        return softplus(self.hazard(features.mT) + _RARE) * present[..., None]


class WaitingNetwork(Network):
    """The streams' hazards simply add, so one that drops out takes nothing from the others."""

    def __init__(self, settings: WaitingSettings, actions: Actions, pretrained: int | None) -> None:
        super().__init__(settings, actions)
        answers = actions.needs_response if settings.by_rule else actions.names
        self._answers = [actions.names.index(name) for name in answers]
        self.watchers = nn.ModuleDict(
            {
                name: _Watcher(name, settings.width, len(answers), pretrained if name == "rgb" else None)
                for name in self.streams
            }
        )
        self.register_buffer("found_to_need_response", torch.zeros(len(actions.names)), persistent=not settings.by_rule)
        flags = len(encode_history((), actions))
        for name, outputs in (("context", FEATURES), ("habits", len(actions.names))):
            if settings.by_rule:
                self.register_buffer(name, torch.zeros(flags, outputs), persistent=False)
            else:
                self.register_parameter(name, nn.Parameter(torch.zeros(flags, outputs)))

    context: Tensor
    """From the history to the watchers, as one behaviour may call for different actions as an episode goes on."""
    habits: Tensor
    """From the history to the action for no response."""
    found_to_need_response: Tensor
    """Flags for the actions that turned out only ever to answer a response. They count outside training."""

    def scores(self, batch: Batch) -> Tensor:
        # The action for no response is left for the deadline. It would otherwise fire at any bend or noise.
        # In training it is held back softly, so that a table that starts out wrong can still be put right.
        held = self.otherwise(batch.histories).detach()
        return self.hazards(batch) * (1 - (held if self.training else held.where(held <= 0.5, 1)))[:, None]

    def hazards(self, batch: Batch) -> Tensor:
        present = {name: own & ~batch.speaking if name in HEARD else own for name, own in batch.present.items()}
        context = batch.histories @ self.context
        hazards = torch.stack([self.watchers[n](batch.inputs[n], present[n], context) for n in self.streams]).sum(0)
        return hazards @ torch.eye(len(self.actions.names))[self._answers]

    def otherwise(self, histories: Tensor) -> Tensor:
        """[..., actions]: the chance of each, if no hazard fires."""
        barred = torch.tensor([name in self.actions.needs_response for name in self.actions.names])
        barred = barred if self.training else barred | self.found_to_need_response.bool()
        return (_QUICKLY * histories @ self.habits).masked_fill(barred, -torch.inf).softmax(-1)


class Waiting(Method[WaitingSettings]):
    settings_type = WaitingSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "tiny": {
            "steps": 300,
            "decay_steps": 300,
            "patient_steps": 150,
            "width": 8,
            "impatience": 0.1,
            "batch_size": 8,
            "learning_rate": 5e-3,
        },
    }
    network: WaitingNetwork
    _ramp = 1.0
    memory = FLOOR_TICKS + _FIELD + _RECENT

    def _build(self, pretrained: int | None) -> Network:
        if self.settings.by_rule and self.actions != GREETING:
            raise InputError("by_rule is for the greeting's actions alone", "settings")
        return WaitingNetwork(self.settings, self.actions, pretrained)

    def before_step(self, step: int) -> None:
        """The cost of delay, the history and the table come in late, once the hazards can tell responses apart.

        Before that, the cheapest way to be early is to act at once. And every action would be explained by how common
        it is at that point of an episode, which lets the hazards sink to 0, where they learn no more.
        """
        start = self.settings.patient_steps
        self._ramp = linear(max(0, step - start), 0, 1, start)

    @torch.no_grad()
    def before_evaluation(self, dataset: Dataset, training: Sequence[Case]) -> None:
        """Find the actions that need a response.

        At a point of an episode where everyone responded, the table learns the action for that response, and would
        give it to someone who did nothing. Such an action is fired by its hazard elsewhere, and here its hazard, though
        held back, has seen the response as well.
        """
        network, rows = self.network, []
        network.found_to_need_response.zero_()
        for start in range(0, len(training), 16):
            cases = training[start : start + 16]
            batch, own = self.batcher(windows(dataset, cases)), (torch.arange(len(cases)), self.demonstrated(cases))
            rows.append(torch.stack([network.hazards(batch).sum(1)[own], network.otherwise(batch.histories)[own]]))
        (hazard, otherwise), shown = torch.cat(rows, dim=1), self.demonstrated(training)
        noticed, by_table = hazard > math.log(2), otherwise > 0.5
        for action in shown.unique():
            answered, left = (noticed[(shown == action) & own] for own in (~by_table, by_table))
            network.found_to_need_response[action] = answered.sum() > len(answered) / 2 and left.sum() >= len(left) / 2
        if all(network.found_to_need_response[self.actions.names.index(name)] for name in self.actions.for_no_response):
            network.found_to_need_response.zero_()

    def loss(self, dataset: Dataset, cases: Sequence[Case], rng: np.random.Generator | None) -> Tensor:
        batch = self.batcher(windows(dataset, cases), rng)
        return stopping_loss(
            hazards=self.network.scores(batch._replace(histories=self._ramp * batch.histories)),
            otherwise=self.network.otherwise(batch.histories) * max(self._ramp, _DISTRUST),
            shown=self.demonstrated(cases),
            cost=self._ramp * self.settings.impatience * TICK,
        ).mean()

    def values(self, batch: Batch) -> Tensor:
        """The chance that each action has just been called for, and that none has. They add up to 1."""
        hazards = self.settings.hazard_scale * self.network.scores(batch)
        recent = pad(hazards, (0, 0, _RECENT - 1, 0)).unfold(1, _RECENT, 1).sum(3)
        total = recent.sum(2, keepdim=True)
        return torch.cat([-torch.expm1(-total) * recent / (total + _TINY), (-total).exp()], dim=2)

    def at_deadline(self, values: Values, history: Sequence[str], prompts: Prompts) -> tuple[str | None, Values]:
        """The chance that nothing has happened goes to the actions for that."""
        action, chances = self.unanswered(history, prompts), self._otherwise(history)
        action = called_for(values) or action  # a response that was answered, and has gone on all this time
        if action is None:
            return None, values
        if self.settings.by_rule or action != max(chances, key=chances.__getitem__):
            chances = {name: float(name == action) for name in chances}
        final = {name: values[name] + values[WAIT] * chance for name, chance in chances.items()}
        return action, final | {WAIT: 0.0}

    def unanswered(self, history: Sequence[str], prompts: Prompts) -> str | None:
        """The learned action, unless the count of prompts says that the episode must go on, or must end."""
        usual = self._usual(history)
        ends = self.actions.ends(usual)
        if (prompts.left < 1 or not prompts.insist) if ends else prompts.left > 0:
            return usual
        # Only an action that is known to suit no response may stand in: never praise, for want of a way to end.
        suited = [*self._habit(), *(self.actions.for_no_response if self.actions.needs_response else ())]
        return next((name for name in suited if self.actions.ends(name) != ends), usual if ends else None)

    def _habit(self) -> list[str]:
        """What it does when nothing ever happens, with no limit but on the length of this list."""
        taken = [self._usual(())]
        while not self.actions.ends(taken[-1]) and len(taken) < 10:
            taken.append(self._usual(taken))
        return taken

    def _usual(self, history: Sequence[str]) -> str:
        chances = self._otherwise(history)
        return max(chances, key=chances.__getitem__)

    @torch.no_grad()
    def _otherwise(self, history: Sequence[str]) -> Values:
        return self.named(self.network.otherwise(encode_history(history, self.actions)))


def stopping_loss(*, hazards: Tensor, otherwise: Tensor, shown: Tensor, cost: float) -> Tensor:
    """[batch]: minus the log chance of doing as the demonstrator did and nothing else, plus the cost of being late.

    No other action may fire even after the demonstrator's has. The robot goes on watching the rest of a wave that it
    has answered, and must not take that for something else.

    Args:
        hazards: [batch, time, actions]. The chance that an action fires at a tick is 1 - exp(-its hazard).
        otherwise: [batch, actions], the chance of each action if none ever fires.
        shown: [batch], the demonstrator's action.
        cost: The loss for each tick by which that action fires later.
    """
    rows = torch.arange(len(shown))
    own = hazards[rows, :, shown]
    so_far, others = own.cumsum(1), hazards.sum((1, 2)) - own.sum(1)
    log_fires = (-torch.expm1(-own) + _TINY).log() - (so_far - own)
    log_fired, log_unanswered = log_fires.logsumexp(1), (otherwise[rows, shown] + _TINY).log() - so_far[:, -1]
    delay = (log_fires.softmax(1) * torch.arange(hazards.shape[1])).sum(1)
    answered = (log_fired - log_unanswered).sigmoid().detach()
    return others + cost * answered * delay - torch.logaddexp(log_fired, log_unanswered)
