"""The published method (Clark-Turner and Begum, HRI 2018), and behaviour cloning with the same network.

Each stream has a convolutional encoder and an LSTM, whose last state and the prompted flag give Q-values. Unlike the
paper's code, streams are paired by time, sound keeps the band of speech, and flow has one scale for every frame.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, one_hot

from wherenext.demos.actions import Actions
from wherenext.demos.dataset import Case, Dataset
from wherenext.demos.methods.batches import Batch
from wherenext.demos.methods.encoders import FEATURES, StreamEncoder
from wherenext.demos.methods.method import Method, Network, Prompts, SettingsT, Values, windows
from wherenext.demos.settings import DemoSettings, Stream
from wherenext.runs.checkpoint import State

PROMPT_REWARD, DISCOUNT = 0.2, 0.9
_MEMORY, _LONGEST_MEMORY = 32, 60
_TINY = {"steps": 10, "width": 4, "batch_size": 4}


class DRQNSettings(DemoSettings):
    target_every: PositiveInt = 100
    """Steps between copies of the network into the target network."""


class _Branch(nn.Module):
    """One stream's Q-values after each tick, [batch, time, actions]."""

    def __init__(self, stream: Stream, width: int, actions: int, pretrained: int | None) -> None:
        super().__init__()
        self.encoder, self.lstm = StreamEncoder(stream, width, pretrained), nn.LSTM(FEATURES, _MEMORY, batch_first=True)
        self.head = nn.Sequential(nn.Linear(_MEMORY + 1, _MEMORY), nn.ReLU(), nn.Linear(_MEMORY, actions))
        # Gates that start out remembering for up to a whole observation (Tallec and Ollivier, 2018).
        with torch.no_grad():
            keep = torch.empty(_MEMORY).uniform_(1, _LONGEST_MEMORY).log()
            self.lstm.get_parameter("bias_ih_l0")[: 2 * _MEMORY] = torch.cat([-keep, keep])

    def forward(self, inputs: Tensor, present: Tensor, prompted: Tensor) -> Tensor:
        recalled = self.lstm(self.encoder(inputs, present))[0]
        values: Tensor = self.head(
            torch.cat([recalled, prompted[:, None, None].expand(-1, present.shape[1], 1)], dim=2)
        )
        return values


class QNetwork(Network):
    """The streams' Q-values are fused by their mean, so a branch that was trained alone fits straight in."""

    def __init__(self, settings: DemoSettings, actions: Actions, pretrained: int | None) -> None:
        super().__init__(settings, actions)
        self.branches = nn.ModuleDict(
            {
                name: _Branch(name, settings.width, len(actions.names), pretrained if name == "rgb" else None)
                for name in self.streams
            }
        )

    def scores(self, batch: Batch) -> Tensor:
        own = [self.branches[name](batch.inputs[name], batch.present[name], batch.prompted) for name in self.streams]
        return torch.stack(own).mean(0)

    def at_end(self, batch: Batch) -> Tensor:
        """[batch, actions], at each observation's own last tick."""
        return self.scores(batch)[torch.arange(len(batch.lengths)), batch.lengths - 1]


class _AtTheDeadline(Method[SettingsT]):
    """A method that watches a whole observation, and then takes its best action."""

    network: QNetwork

    def at_deadline(self, values: Values, history: Sequence[str], prompts: Prompts) -> tuple[str | None, Values]:
        best = max(values, key=values.__getitem__)
        if self.actions.ends(best) or prompts.left > 0:
            return best, values
        endings = filter(self.actions.ends, self.actions.for_no_response)
        return max(endings, key=values.__getitem__, default=None), values


class Cloning(_AtTheDeadline[DemoSettings]):
    settings_type = DemoSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}, "tiny": _TINY}

    def _build(self, pretrained: int | None) -> Network:
        return QNetwork(self.settings, self.actions, pretrained)

    def loss(self, dataset: Dataset, cases: Sequence[Case], rng: np.random.Generator | None) -> Tensor:
        return cross_entropy(self.network.at_end(self.batcher(windows(dataset, cases), rng)), self.demonstrated(cases))

    def values(self, batch: Batch) -> Tensor:
        return self.network.scores(batch).softmax(2)


class DRQN(_AtTheDeadline[DRQNSettings]):
    settings_type = DRQNSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {},
        "tiny": _TINY,
        "published": {
            "learning_rate": 1e-5,
            "steps": 30_000,
            "decay_steps": None,
            "evaluate_every": 1000,
            "augment": False,
        },
    }

    def _build(self, pretrained: int | None) -> Network:
        network = QNetwork(self.settings, self.actions, pretrained)
        self._target = deepcopy(network).requires_grad_(False).eval()
        return network

    def before_step(self, step: int) -> None:
        if step % self.settings.target_every == 0:
            self._target.load_state_dict(self.network.state_dict())

    def loss(self, dataset: Dataset, cases: Sequence[Case], rng: np.random.Generator | None) -> Tensor:
        following = {row: after for row, case in enumerate(cases) if (after := case.next)}
        q_next = torch.zeros(len(cases), len(self.actions.names))
        if following:
            q_next[list(following)] = self._target.at_end(self.batcher(windows(dataset, list(following.values()))))
        q_t = self.network.at_end(self.batcher(windows(dataset, cases), rng))
        ends = torch.tensor([self.actions.ends(case.observation.action) for case in cases])
        return mse_loss(q_t, q_targets(action_t=self.demonstrated(cases), ends=ends, q_next=q_next))

    def values(self, batch: Batch) -> Tensor:
        return self.network.scores(batch)

    def state_dict(self) -> State:
        return {"target": self._target.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._target.load_state_dict(state["target"])


def q_targets(*, action_t: Tensor, ends: Tensor, q_next: Tensor) -> Tensor:
    """[batch, actions]. A shown action is 1 if it ends the episode, else 0.2 + 0.9 x the next best. Others are 0."""
    target = torch.where(ends, 1.0, PROMPT_REWARD + DISCOUNT * q_next.amax(1))
    return one_hot(action_t, q_next.shape[1]) * target[:, None]
