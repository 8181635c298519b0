"""The supervised loop. A task supplies the network, its data and its loss."""

from __future__ import annotations

from typing import Protocol

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from wherenext.learn.optimiser import Optimiser, OptimiserSettings
from wherenext.runs.checkpoint import State
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful
from wherenext.runs.trainer import seeded


class SupervisedSettings(OptimiserSettings):
    """A step is one batch."""

    batch_size: PositiveInt = 64
    weight_decay: NonNegativeFloat = 0.01
    warmup_steps: NonNegativeInt = 100


class Task(Protocol):
    """A network with its data."""

    @property
    def network(self) -> nn.Module: ...

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        """The loss on the next batch, and any other figures to log. All chance must come from `rng`."""

    def evaluate(self) -> Row:
        """Figures from validation data, with `score` among them."""

    def sample(self) -> tuple[Tensor, ...]: ...

    def state_dict(self) -> State:
        """Whatever changes as the task goes on, apart from the network."""

    def load_state_dict(self, state: State) -> None: ...


class Supervised(Stateful):
    """Gradient descent on a task's loss, as a `Trainer`."""

    saved = ("step", "network", "_optimiser", "_rng", "_task")

    def __init__(self, task: Task, settings: OptimiserSettings) -> None:
        self.network, self.step = task.network, 0
        self._task = task
        self._optimiser = Optimiser(self.network, settings)
        self._rng = np.random.default_rng(settings.seed)

    def advance(self) -> list[Row]:
        # Dropout draws from torch's global generator. Seeding it from ours makes it part of the saved state.
        with seeded(int(self._rng.integers(2**63))):
            self.network.train()
            loss, measured = self._task.loss(self.step, self._rng)
        self._optimiser.descend(loss, self.step)
        self.step += 1
        return [{"loss": loss.item(), **measured}]

    def evaluate(self) -> Row:
        self.network.eval()
        with torch.no_grad():
            return self._task.evaluate()

    def sample(self) -> tuple[Tensor, ...]:
        return self._task.sample()

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({"task": state.get("lesson")} | state)  # its key in the checkpoints of 0.1.0
