"""Our method: at each tick, each stream has a hazard that the person has just responded, and the robot waits for one.

It is taught only which action closed each observation. One that closed with a reward must have had the hazard fire
somewhere, the sooner the better, and any other must not. That finds the onsets that no one marked.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from wherenext.demos.dataset import Case, Dataset
from wherenext.demos.methods.batches import FLOOR_TICKS, Batch
from wherenext.demos.methods.encoders import FEATURES, StreamEncoder
from wherenext.demos.methods.method import END, PROMPT, REWARD, WAIT, Method, Network, demonstrated, windows
from wherenext.demos.settings import DemoSettings, Stream
from wherenext.demos.streams import TICK
from wherenext.learn.schedules import linear

_DILATIONS = 1, 2
_FIELD = 1 + 2 * sum(_DILATIONS)
_RECENT = 6
"""The ticks over which hazards add up. Being few, a long wait doesn't pile up false alarms."""
_RARE = -6.0
"""The log hazard that an untrained network gives."""


class WaitingSettings(DemoSettings):
    streams: tuple[Stream, ...] = Field(("flow", "audio"), min_length=1, max_length=3)
    impatience: float = Field(0.1, ge=0, le=10)
    """The loss, in nats, for each second that a reward is later than it could have been."""
    patient_steps: PositiveInt = 400
    """Impatience waits this long, and takes as long to come in."""

    steps: PositiveInt = 1400
    decay_steps: PositiveInt | None = 1400
    evaluate_every: PositiveInt = 1000
    """Accuracy can't show that an earlier network is slower to answer."""


class _Watcher(nn.Module):
    """One stream's hazard at each tick, [batch, time], from its last few."""

    def __init__(self, stream: Stream, width: int, pretrained: int | None) -> None:
        super().__init__()
        self.encoder, self.dropout = StreamEncoder(stream, width, pretrained), nn.Dropout(0.1)
        self.layers = nn.ModuleList(nn.Conv1d(FEATURES, FEATURES, 3, dilation=dilation) for dilation in _DILATIONS)
        self.hazard = nn.Linear(FEATURES, 1)

    def forward(self, inputs: Tensor, present: Tensor) -> Tensor:
        features = self.dropout(self.encoder(inputs, present)).mT
        for layer, dilation in zip(self.layers, _DILATIONS, strict=True):
            features = features + layer(pad(features, (2 * dilation, 0))).relu()
        return softplus(self.hazard(features.mT)[..., 0] + _RARE) * present


class WaitingNetwork(Network):
    """The streams' hazards simply add, so one that drops out takes nothing from the others."""

    def __init__(self, settings: WaitingSettings, pretrained: int | None) -> None:
        super().__init__()
        self.streams = settings.streams
        self.watchers = nn.ModuleDict(
            {name: _Watcher(name, settings.width, pretrained if name == "rgb" else None) for name in self.streams}
        )

    def scores(self, batch: Batch) -> Tensor:
        present = {name: own & ~batch.speaking if name == "audio" else own for name, own in batch.present.items()}
        return torch.stack([self.watchers[name](batch.inputs[name], present[name]) for name in self.streams]).sum(0)


class Waiting(Method[WaitingSettings]):
    settings_type = WaitingSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "tiny": {
            "steps": 300,
            "decay_steps": 300,
            "patient_steps": 150,
            "width": 8,
            "batch_size": 8,
            "learning_rate": 5e-3,
        },
    }
    _haste = 1.0
    memory = FLOOR_TICKS + _FIELD + _RECENT

    def _build(self, pretrained: int | None) -> Network:
        return WaitingNetwork(self.settings, pretrained)

    def before_step(self, step: int) -> None:
        """Haste comes late. Before it can tell a response, the cheapest way to be early is to reward at once."""
        start = self.settings.patient_steps
        self._haste = linear(max(0, step - start), 0, 1, start)

    def loss(self, dataset: Dataset, cases: Sequence[Case], rng: np.random.Generator | None) -> Tensor:
        hazards = self.network.scores(self.batcher(windows(dataset, cases), rng))
        return stopping_loss(
            hazards, demonstrated(cases) == REWARD, self._haste * self.settings.impatience * TICK
        ).mean()

    def values(self, batch: Batch) -> Tensor:
        """Each is the chance that the choice is right, were the observation to end now."""
        hazards = self.network.scores(batch)
        nothing = (-pad(hazards, (_RECENT - 1, 0)).unfold(1, _RECENT, 1).sum(2)).exp()
        return torch.stack([nothing, 1 - nothing, nothing, nothing], dim=2)

    def choose(self, values: Tensor, due: bool, prompts_left: int) -> int:
        if values[REWARD] > values[WAIT]:
            return REWARD
        unanswered = PROMPT if prompts_left > 0 else END
        return unanswered if due else WAIT


def stopping_loss(hazards: Tensor, rewarded: Tensor, cost: float) -> Tensor:
    """[batch]: minus the log chance of doing as the demonstrator did, where stopping a tick later costs `cost`.

    The chance of stopping at a tick is 1 - exp(-hazard), and `hazards` is [batch, time].
    """
    total = hazards.cumsum(1)
    log_stop = (-torch.expm1(-hazards) + 1e-12).log() - (total - hazards)
    delay = (log_stop.softmax(1) * torch.arange(hazards.shape[1])).sum(1)
    return torch.where(rewarded, cost * delay - log_stop.logsumexp(1), total[:, -1])
