"""How the policy learns: it searches, and is then shown what each candidate would have gained."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from wherenext.files.errors import InputError
from wherenext.learn.supervised import SupervisedSettings
from wherenext.learn.targets import best_allowed, chosen, forbid
from wherenext.runs.checkpoint import load_best
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful
from wherenext.runs.trainer import seeded
from wherenext.tuning.agent.belief import FEATURES
from wherenext.tuning.agent.policy import SHORTLIST, Policy
from wherenext.tuning.teaching.episodes import Decision, Practice

_WIDTH = 48


class PolicySettings(SupervisedSettings):
    """A step is one batch of remembered decisions."""

    fixed = SupervisedSettings.fixed | {
        "remembered",
        "validation_share",
        "validation_rounds",
        "direction",
        "lookahead",
        "synthetic_share",
        "fine_tune",
    }

    direction: str = Field("maximize", pattern="^(maximize|minimize)$")
    lookahead: int = Field(3, ge=1, le=10)
    """The number of trials over which a choice is judged."""
    synthetic_share: float = Field(0, ge=0, lt=1)
    """Of the practice searches, when there are tables."""
    fine_tune: bool = True
    """Whether training on tables starts from the shipped policy."""
    practise_every: PositiveInt = 6
    """Steps between rounds of four practice searches."""
    remembered: int = Field(20_000, ge=100, le=10**6)
    """How many of the latest decisions are learned from."""
    validation_share: float = Field(0.2, gt=0, le=0.5)
    """Of a table's tasks."""
    validation_rounds: PositiveInt = 20

    steps: PositiveInt = 1000
    decay_steps: PositiveInt | None = 1000
    evaluate_every: PositiveInt = 100
    log_every: PositiveInt = 20
    histogram_every: NonNegativeInt = 0
    learning_rate: PositiveFloat = 1e-3
    batch_size: PositiveInt = 128


class PolicyNetwork(nn.Module):
    """What `Policy` computes. Untrained, it is expected improvement."""

    def __init__(self) -> None:
        super().__init__()
        last = nn.Linear(_WIDTH, 1)
        nn.init.zeros_(last.weight)
        self.layers = nn.Sequential(nn.Linear(FEATURES, _WIDTH), nn.Tanh(), nn.Linear(_WIDTH, _WIDTH), nn.Tanh(), last)

    def forward(self, features: Tensor) -> Tensor:
        correction: Tensor = self.layers(features)[..., 0]
        return features[..., 0] + correction

    def frozen(self) -> Policy:
        return Policy({name: tensor.numpy(force=True).copy() for name, tensor in self.state_dict().items()})


class Decisions(Stateful):
    """A ring of the latest decisions. Where a shortlist was short, its progress is padded with NaN."""

    saved = ("features", "progress", "added")

    def __init__(self, size: int) -> None:
        self.features = np.zeros((size, SHORTLIST, FEATURES), np.float16)
        self.progress, self.added = np.zeros((size, SHORTLIST), np.float16), 0

    def __len__(self) -> int:
        return min(self.added, len(self.progress))

    def add(self, decisions: Iterable[Decision]) -> None:
        for features, progress in decisions:
            slot, self.added = self.added % len(self.progress), self.added + 1
            self.progress[slot] = np.nan
            self.features[slot, : len(progress)], self.progress[slot, : len(progress)] = features, progress

    def batch(self, rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Features, progress, and which candidates are real."""
        progress = torch.as_tensor(self.progress[rows]).float()
        return torch.as_tensor(self.features[rows]).float(), progress.nan_to_num(), ~progress.isnan()


class PolicyTask(Stateful):
    """The loss is the policy's surprise at each candidate, weighted by the progress that it would have made. At its
    least, a candidate's probability is in proportion to its expected progress, whatever the processes get wrong.
    """

    saved = ("_decisions",)

    def __init__(
        self, training: Practice, validation: Practice, settings: PolicySettings, start: Path | None = None
    ) -> None:
        with seeded(settings.seed):
            self.network = PolicyNetwork()
        self._training, self._settings, self._decisions = training, settings, Decisions(settings.remembered)
        rng = np.random.default_rng([settings.seed, 1])
        held_out = [
            decision
            for _ in range(settings.validation_rounds)
            for decision in validation(None, settings.lookahead, rng)
        ]
        if not held_out:
            raise InputError("the validation tasks have too few rows to learn from")
        self._validation = Decisions(len(held_out))
        self._validation.add(held_out)
        if start:
            load_best(self.network, start)
        self._starting_score = 0.0
        with torch.no_grad():
            self._starting_score = self.evaluate()["score"]

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        if step % self._settings.practise_every == 0:
            self._decisions.add(self._training(self.network.frozen(), self._settings.lookahead, rng))
        features, progress, real = self._decisions.batch(
            rng.integers(max(len(self._decisions), 1), size=self._settings.batch_size)
        )
        return _surprise(self.network(features), progress, real), {}

    def evaluate(self) -> Row:
        """On the decisions that expected improvement met in validation tasks: the loss, and each one's progress."""
        features, progress, real = self._validation.batch(np.arange(len(self._validation)))
        ours, plain = self.network(features), features[..., 0]
        return {
            "score": -_surprise(ours, progress, real).item(),
            "starting_score": self._starting_score,
            "progress": chosen(progress, best_allowed(ours, real)).mean().item(),
            "ei_progress": chosen(progress, best_allowed(plain, real)).mean().item(),
        }

    def sample(self) -> tuple[Tensor, ...]:
        return self._validation.batch(np.arange(min(8, len(self._validation))))[:1]


def _surprise(logits: Tensor, progress: Tensor, real: Tensor) -> Tensor:
    return -(progress * forbid(logits, real).log_softmax(1)).sum() / progress.sum().clamp(min=1e-6)
