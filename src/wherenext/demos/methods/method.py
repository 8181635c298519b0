"""What every method offers: values for each tick, and a loss."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.demos.dataset import ACTIONS, Action, Case, Dataset
from wherenext.demos.methods.batches import Batch, Batcher, Window
from wherenext.demos.settings import DemoSettings, Stream
from wherenext.demos.streams import TICK, tick_type
from wherenext.runs.checkpoint import State
from wherenext.runs.trainer import seeded

CHOICES = (*ACTIONS, "wait")
PROMPT, REWARD, END, WAIT = range(4)
SettingsT = TypeVar("SettingsT", bound=DemoSettings)


class Verdict(NamedTuple):
    action: Action
    seconds: float


class Network(nn.Module, ABC):
    streams: tuple[Stream, ...]

    @abstractmethod
    def scores(self, batch: Batch) -> Tensor:
        """[batch, time, ...], in which no tick depends on a later one."""

    def forward(self, *inputs: Tensor) -> Tensor:
        """For drawing the network: each stream's input, all present."""
        present = torch.ones(inputs[0].shape[:2], dtype=torch.bool)
        flags, lengths = dict.fromkeys(self.streams, present), present.sum(1)
        return self.scores(
            Batch(dict(zip(self.streams, inputs, strict=True)), flags, lengths, ~present[:, 0], ~present)
        )


class Method(ABC, Generic[SettingsT]):
    settings_type: type[SettingsT]
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]
    memory: ClassVar[int | None] = None
    """How many of the latest ticks a value depends on, if not all."""

    def __init__(self, settings: SettingsT, side: int) -> None:
        self.settings, self.side, self.batcher = settings, side, Batcher(settings)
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
        """[batch, time, CHOICES]. A method that can't answer early has an infinite value for waiting."""

    def before_step(self, step: int) -> None:
        """Called as training goes on."""

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        """Restore what training changes, apart from the network."""

    def choose(self, values: Tensor, due: bool, prompts_left: int) -> int:
        """From one tick's values. When an answer is `due`, waiting is not a choice."""
        if not due:
            return REWARD if values[REWARD] > values[WAIT] else WAIT
        best = int(values[:WAIT].argmax())
        return END if best == PROMPT and prompts_left < 1 else best

    @torch.no_grad()
    def judge(self, dataset: Dataset, cases: Sequence[Case], prompts: int) -> list[Verdict]:
        """One decision for each observation, which is due when the demonstrator made theirs."""
        self.network.eval()
        verdicts = []
        for start in range(0, len(cases), 16):
            own = windows(dataset, cases[start : start + 16])
            for window, values in zip(own, self.values(self.batcher(own)), strict=True):
                length = len(window.ticks)
                choices = (self.choose(values[t], t + 1 == length, prompts - window.prompts) for t in range(length))
                tick, choice = next((tick, choice) for tick, choice in enumerate(choices, start=1) if choice != WAIT)
                verdicts.append(Verdict(ACTIONS[choice], tick * TICK))
        return verdicts

    def sample(self) -> tuple[Tensor, ...]:
        ticks, rng = np.zeros(4, tick_type(self.side)), np.random.default_rng(0)
        for name, (low, high) in {"rgb": (0, 255), "flow": (-0.3, 0.3), "audio": (-70, -20)}.items():
            ticks[name] = rng.uniform(low, high, ticks[name].shape)
        ticks["seen"] = ticks["heard"] = True
        return tuple(self.batcher([Window(ticks, 0)]).inputs.values())


def windows(dataset: Dataset, cases: Sequence[Case]) -> list[Window]:
    return [Window(dataset.ticks(case), case.observation.prompts, case.observation.voice) for case in cases]


def demonstrated(cases: Sequence[Case]) -> Tensor:
    return torch.tensor([ACTIONS.index(case.observation.action) for case in cases])
