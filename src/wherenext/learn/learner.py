"""What the learners that act in environments share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, ClassVar, Generic, Literal, TypeVar

import numpy as np
import torch
from gymnasium.spaces import Box
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from wherenext.learn.agent import Agent, evaluate
from wherenext.learn.encoders import Encoder, Rescale, plain_encoder
from wherenext.learn.environments import Environments, MakeEnv
from wherenext.learn.normalisation import ObservationNormaliser, ReturnScale, measured_entries
from wherenext.learn.optimiser import Optimiser, OptimiserSettings
from wherenext.learn.spaces import Array, ContinuousActions, DiscreteActions
from wherenext.runs.checkpoint import State
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful
from wherenext.runs.trainer import seeded

EVALUATION_WIDTH = 25
"""The most episodes that an evaluation plays side by side."""
_FEWEST_TO_CONFIRM = 30
"""Fewer episodes may all go well by chance, and their standard error of zero would then hide a rare failure."""

Width = Annotated[int, Field(ge=1, le=8192)]


class LearnerSettings(OptimiserSettings):
    """A step is one action in one environment."""

    fixed = OptimiserSettings.fixed | {
        *("environments", "masks", "convolutions", "hidden", "activation", "layer_norm", "evaluation_episodes"),
        *("normalise_observations", "scale_rewards"),
    }

    environments: int = Field(16, ge=1, le=4096)
    """How many are stepped in a batch."""
    discount: float = Field(0.99, ge=0, le=1)
    masks: bool = True
    """Obey an environment's action masks, if it has them."""
    normalise_observations: bool = False
    """Standardise observations by their running mean and spread. Otherwise they are scaled by their bounds."""
    scale_rewards: bool = False
    """Learn from rewards divided by the spread of returns, so that the same settings suit any size of reward."""

    convolutions: tuple[tuple[Width, Width, Width], ...] = Field((), max_length=32)
    """The channels, kernel and stride of each."""
    hidden: tuple[Width, ...] = Field((64, 64), max_length=32)
    """The widths of the dense layers that follow."""
    activation: Literal["relu", "tanh"] = "relu"
    layer_norm: bool = False
    """Normalise each dense layer, which steadies values that are learned from their own estimates."""

    evaluation_episodes: PositiveInt = 12
    confirmation_episodes: NonNegativeInt = 100
    """An evaluation goes on, up to this many episodes, while chance could put it on either side of `target_score`."""
    target_margin: NonNegativeFloat = Field(0.0, le=3)
    """The standard errors by which a mean must pass `target_score` for training to stop."""


@dataclass(frozen=True)
class Problem:
    """What a domain hands to a learner."""

    make: MakeEnv
    make_validation: MakeEnv | None = None
    """Where checkpoints are chosen, if not in the same environment with other seeds."""
    encoder: Callable[[], Encoder] | None = None
    """Builds a network of the domain's own, in place of the one that the settings describe."""
    cases: int | None = None
    """If an episode is of case number `seed % cases`, training makes shuffled passes over them all."""


def episode_seeds(seed: int, purpose: Literal["validation", "test"], count: int) -> list[int]:
    """Seeds that training never uses, and that the other purpose doesn't either."""
    first = {"validation": 2**30, "test": 3 * 2**29}[purpose] + int(np.random.default_rng(seed).integers(2**28))
    return list(range(first, first + count))


SettingsT = TypeVar("SettingsT", bound=LearnerSettings)
AgentT = TypeVar("AgentT", bound=Agent)


class Learner(Stateful, ABC, Generic[SettingsT, AgentT]):
    """A `Trainer` for an agent. All its randomness, exploration included, comes from one saved generator."""

    settings_type: ClassVar[type[LearnerSettings]]
    saved: ClassVar[tuple[str, ...]] = ("network", "_optimiser", "_rng", "_environments", "_started", "_scale")

    def __init__(self, problem: Problem, settings: SettingsT) -> None:
        self._problem, self._settings = problem, settings
        self._environments = Environments(problem.make, settings.environments, settings.masks)
        self.network: AgentT = self.build(
            self._environments.observations, self._environments.actions, settings, problem.encoder
        )
        self._normalisers = [layer for layer in self.network.modules() if isinstance(layer, ObservationNormaliser)]
        self._scale = ReturnScale(settings.environments, settings.discount)
        self._optimiser = Optimiser(self.network, settings)
        self._rng, self._started = np.random.default_rng(settings.seed), 0
        self.episodes: list[Row] = []
        """Those that ended in the latest `advance`."""
        self.score: float | None = None
        """That of the latest `evaluate`."""

    @classmethod
    def build(
        cls,
        observations: Box,
        actions: DiscreteActions | ContinuousActions,
        settings: SettingsT,
        encoder: Callable[[], Encoder] | None = None,
    ) -> AgentT:
        """An untrained agent, in the mode for acting. With no `encoder`, it gets the one that the settings describe."""
        if encoder is None:
            measured = settings.normalise_observations and measured_entries(observations).any()
            first = ObservationNormaliser(observations) if measured else Rescale(observations)
            layers = settings.convolutions, settings.hidden, settings.activation, settings.layer_norm
            encoder = partial(plain_encoder, first, observations.shape, *layers)
        with seeded(settings.seed):
            return cls._agent(encoder, actions, settings).eval()

    @property
    def step(self) -> int:
        return self._environments.steps

    def advance(self) -> list[Row]:
        measured = self._learn()
        self.episodes = self._environments.take_episodes()
        return self.episodes + measured

    def evaluate(self) -> Row:
        settings, first = self._settings, self._settings.evaluation_episodes
        seeds = episode_seeds(settings.seed, "validation", max(first, settings.confirmation_episodes))
        played = np.array(evaluate(self.network, self._validation, seeds[:first]))
        while (more := seeds[played.shape[1] :]) and _in_doubt(played[0], settings.target_score):
            wave = more[: max(first, EVALUATION_WIDTH)]
            played = np.hstack([played, evaluate(self.network, self._validation, wave)])
        mean, length = played.mean(axis=1).tolist()
        self.score, margin = mean, settings.target_margin * _standard_error(played[0])
        return {"score": mean, **({"lower_bound": mean - margin} if settings.target_margin else {}), "length": length}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({"scale": self._scale.state_dict()} | state)  # 0.1.0 stored none for Q-learning

    def sample(self) -> tuple[Tensor, ...]:
        return self.network.arguments(torch.tensor(self._environments.observation[:8]))

    @staticmethod
    @abstractmethod
    def _agent(
        encoder: Callable[[], Encoder], actions: DiscreteActions | ContinuousActions, settings: SettingsT
    ) -> AgentT: ...

    @abstractmethod
    def _learn(self) -> list[Row]:
        """Act, update, and return what the updates measured."""

    def _observe(self, observations: Array) -> None:
        """Add observations from training to the statistics that the network normalises by."""
        for normaliser in self._normalisers:
            normaliser.update(observations)

    def _seeds(self) -> Iterator[int]:
        cases = self._problem.cases or 1
        while True:
            lap, place = divmod(self._started, cases)
            self._started += 1
            case = np.random.default_rng([self._settings.seed, lap]).permutation(cases)[place] if cases > 1 else 0
            yield int(self._rng.integers(2**30 // cases) * cases + case)

    @cached_property
    def _validation(self) -> Environments:
        first, most = self._settings.evaluation_episodes, self._settings.confirmation_episodes
        count = min(max(first, most - first if self._settings.target_score is not None else 0), EVALUATION_WIDTH)
        return Environments(self._problem.make_validation or self._problem.make, count, self._settings.masks)


def _in_doubt(returns: Array, target: float | None) -> bool:
    """Whether more episodes could put the mean on the other side of the target. A pass needs more evidence."""
    if target is None:
        return False
    lead, error = float(returns.mean() - target), _standard_error(returns)
    return -lead < 2 * error if lead < 0 else len(returns) < _FEWEST_TO_CONFIRM or lead < 3 * error


def _standard_error(returns: Array) -> float:
    return float(returns.std() / np.sqrt(len(returns)))
