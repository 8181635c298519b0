"""What every method offers: values for each tick, and a loss."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.demos.actions import WAIT, Actions
from wherenext.demos.dataset import Case, Dataset, Observation
from wherenext.demos.methods.batches import Batch, Batcher, Window, encode_history
from wherenext.demos.sensors import sensed, working
from wherenext.demos.settings import DemoSettings, Stream
from wherenext.demos.streams import TICK, tick_type
from wherenext.runs.checkpoint import State
from wherenext.runs.trainer import seeded

SettingsT = TypeVar("SettingsT", bound=DemoSettings)
Values = dict[str, float]
"""Of each action, and perhaps of waiting."""


class Verdict(NamedTuple):
    action: str | None
    seconds: float

    def matches(self, shown: Observation) -> bool:
        """The demonstrator's action counts only if it came after what called for it."""
        return self.action == shown.action and not shown.too_soon(self.seconds)


class Prompts(NamedTuple):
    """How many more times the agent may go on after no response, and whether it has been told to use them all."""

    left: int
    insist: bool = False


class Network(nn.Module, ABC):
    def __init__(self, settings: DemoSettings, actions: Actions) -> None:
        super().__init__()
        self.streams: tuple[Stream, ...] = settings.streams
        self.actions = actions

    @abstractmethod
    def scores(self, batch: Batch) -> Tensor:
        """[batch, time, ...], in which no tick depends on a later one."""

    def forward(self, *inputs: Tensor) -> Tensor:
        """For drawing the network: each stream's input, all present."""
        present = torch.ones(inputs[0].shape[:2], dtype=torch.bool)
        flags, lengths = dict.fromkeys(self.streams, present), present.sum(1)
        histories = encode_history((), self.actions).expand(len(present), -1)
        named = dict(zip(self.streams, inputs, strict=True))
        return self.scores(Batch(named, flags, lengths, ~present[:, 0], histories, ~present))


class Method(ABC, Generic[SettingsT]):
    settings_type: type[SettingsT]
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]
    memory: ClassVar[int | None] = None
    """How many of the latest ticks a value depends on, if not all."""

    def __init__(self, settings: SettingsT, side: int, actions: Actions) -> None:
        self.settings, self.side, self.actions, self.batcher = settings, side, actions, Batcher(settings, actions)
        pretrained = self.sample()[settings.streams.index("rgb")].shape[-1] if self.batcher.backbone else None
        with seeded(settings.seed):
            self.network = self._build(pretrained)

    @abstractmethod
    def _build(self, pretrained: int | None) -> Network:
        """`pretrained` is the width of the RGB features, if they come from such an encoder."""

    @abstractmethod
    def loss(self, dataset: Dataset, cases: Sequence[Case], rng: np.random.Generator | None) -> Tensor:
        """With `rng`, it is for training."""

    @abstractmethod
    def values(self, batch: Batch) -> Tensor:
        """[batch, time, choices]: each action, and last of all waiting, if the method can answer early."""

    @abstractmethod
    def at_deadline(self, values: Values, history: Sequence[str], prompts: Prompts) -> tuple[str | None, Values]:
        """The action when waiting is no longer a choice, if any will do, and the values that it was chosen by."""

    def unanswered(self, history: Sequence[str], prompts: Prompts) -> str | None:
        """What it will do if nothing happens, where that is known beforehand."""
        return None

    def without_response(self, prompts: Prompts) -> list[str]:
        """The actions of an episode in which nothing happens, where those are known beforehand."""
        taken: list[str] = []
        while action := self.unanswered(taken, prompts._replace(left=prompts.left - len(taken))):
            taken.append(action)
            if self.actions.ends(action):
                break
        return taken

    def before_step(self, step: int) -> None:
        """Called as training goes on."""

    def before_evaluation(self, dataset: Dataset, training: Sequence[Case]) -> None:
        """Work out whatever is not learned by descent. It must not change how training goes on."""

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        """Restore what training changes, apart from the network."""

    def named(self, values: Tensor) -> Values:
        """One tick's."""
        return dict(zip((*self.actions.names, WAIT), values.tolist(), strict=False))

    @torch.no_grad()
    def judge(self, dataset: Dataset, cases: Sequence[Case], prompts: int) -> list[Verdict]:
        """One decision for each observation, which is due when the demonstrator made theirs."""
        self.network.eval()
        verdicts = []
        for start in range(0, len(cases), 16):
            own = windows(dataset, cases[start : start + 16])
            for window, values in zip(own, self.values(self.batcher(own)), strict=True):
                verdicts.append(self._verdict(window, values[: len(window.ticks)], prompts))
        return verdicts

    def _verdict(self, window: Window, values: Tensor, prompts: int) -> Verdict:
        had = sensed(window.ticks, self.settings.streams)
        for tick, own in enumerate(values):
            if (action := called_for(self.named(own))) and had[tick].any():
                return Verdict(action, (tick + 1) * TICK)
        left = Prompts(prompts - len(window.history))
        action = (
            self.at_deadline(self.named(values[-1]), window.history, left)[0] if working(had, window.voice) else None
        )
        return Verdict(action, len(values) * TICK)

    def demonstrated(self, cases: Sequence[Case]) -> Tensor:
        return torch.tensor([self.actions.names.index(case.observation.action) for case in cases])

    def sample(self) -> tuple[Tensor, ...]:
        ticks, rng = np.zeros(4, tick_type(self.side)), np.random.default_rng(0)
        for name, (low, high) in {"rgb": (0, 255), "flow": (-0.3, 0.3), "audio": (-70, -20), "speech": (-1, 1)}.items():
            ticks[name] = rng.uniform(low, high, ticks[name].shape)
        ticks["seen"] = ticks["heard"] = True
        return tuple(self.batcher([Window(ticks)]).inputs.values())


def windows(dataset: Dataset, cases: Sequence[Case]) -> list[Window]:
    return [Window(dataset.ticks(case), case.history, case.observation.voice) for case in cases]


def called_for(values: Values) -> str | None:
    """The action that a response has made more likely than not, for a method that can answer early."""
    best = max(values, key=values.__getitem__)
    return best if WAIT in values and best != WAIT and values[best] > 0.5 else None
