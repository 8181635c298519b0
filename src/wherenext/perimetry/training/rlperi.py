"""Training RLPeri with the branching double DQN of `learn`."""

from __future__ import annotations

import math
from dataclasses import asdict
from functools import partial
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from wherenext.learn.dqn import DQN, DQNSettings
from wherenext.learn.learner import Problem, Width
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import GRID_24_2
from wherenext.perimetry.core.population import Population
from wherenext.perimetry.simulation.environments.rlperi import Reward, RLPeriEnv
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import simulate
from wherenext.perimetry.strategies.rlperi.network import Greedy
from wherenext.perimetry.strategies.rlperi.progress import DEFAULT_STOP
from wherenext.perimetry.strategies.rlperi.strategy import RLPeri
from wherenext.perimetry.training.holdout import HoldoutSettings
from wherenext.perimetry.training.modules import snapshot
from wherenext.perimetry.training.rlperi_network import encoder
from wherenext.runs.metrics import Row

_NO_EFFECT = ("hidden", "convolutions", "activation", "layer_norm", "evaluation_episodes", "confirmation_episodes")

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "tiny": {
        "steps": 400,
        "environments": 4,
        "learning_starts": 100,
        "update_every": 4,
        "batch_size": 16,
        "validation_fields": 4,
    },
    "published": {
        **{"passes": 2, "environments": 1, "channels": [64, 128], "blocks": 2, "pooled": True},
        **{"learning_rate": 1e-4, "decay_steps": None, "weight_decay": 1e-3, "decoupled_decay": False},
        **{"discount": 0.99, "batch_size": 2048, "replay_size": 10_000, "update_every": 1000, "target_every": 50},
        **{"epsilon_schedule": "exponential", "epsilon_end": 0.01, "evaluate_every": 52_000},
        "epsilon_steps": round(GRID_24_2.size * math.log(0.01) / math.log(0.9999)),  # by 0.9999 an episode
    },
}


class RLPeriSettings(DQNSettings, HoldoutSettings):
    """A step is one location. The defaults are for one core; the `published` preset has the paper's."""

    fixed = (
        DQNSettings.fixed
        | HoldoutSettings.fixed
        | {"stop", "observer", "choose_by", "reward", "discount", "passes", "channels", "blocks", "pooled"}
    )

    stop: int = Field(DEFAULT_STOP, ge=1, le=3)
    reward: Reward = "shaping"
    observer: Literal["ideal", "clinic", "unreliable"] = "ideal"
    choose_by: Literal["steps", "mse", "both"] = "both"
    """What the best checkpoint has least of: presentations, MSE, or 0.01 x presentations + MSE."""
    passes: PositiveInt | None = None
    """Sets `steps` to this many passes over the training eyes, unless it is given."""

    channels: tuple[Width, ...] = Field((8, 16), min_length=1, max_length=4)
    blocks: int = Field(1, ge=1, le=8)
    pooled: bool = False
    """Average the last maps over the field. A narrow network then can't tell where it has tested."""

    steps: PositiveInt = 60_000
    evaluate_every: PositiveInt = 10_000
    validation_fields: PositiveInt = 200
    learning_rate: PositiveFloat = 1e-3
    decay_steps: PositiveInt | None = 60_000
    discount: float = Field(0.8, ge=0, le=1)
    """Nearer to 1, the values of a network this small run away."""
    target_every: PositiveInt = 50
    n_step: int = Field(1, ge=1, le=1000)
    replay_size: PositiveInt = 20_000
    batch_size: int = Field(64, ge=1, le=2**16)
    update_every: PositiveInt = 32
    epsilon_steps: NonNegativeInt = 30_000
    epsilon_end: float = Field(0.1, gt=0, le=1)

    @model_validator(mode="after")
    def _refuse_what_has_no_effect(self) -> Self:
        for name in _NO_EFFECT:
            if getattr(self, name) != DQNSettings.model_fields[name].default:
                raise ValueError(f"{name} has no effect on RLPeri, which has its own network and evaluation")
        return self


class RLPeriLearner(DQN):
    """Checkpoints are judged by whole exams of the validation eyes, not by returns."""

    def __init__(self, training: Cohort, validation: Cohort, settings: RLPeriSettings) -> None:
        population = Population.of(training.grid, training.fields)
        rules = settings.model_dump(include={"observer", "stop", "reward", "discount"})
        problem = Problem(
            make=partial(RLPeriEnv, training, **rules, population=population, whole_counts=True),
            encoder=partial(encoder, training.grid, settings.channels, settings.blocks, settings.pooled),
            cases=len(training),
        )
        super().__init__(problem, settings)
        self._own, self._eyes, self._population = settings, validation, population
        self.about = {"grid": asdict(training.grid), "histograms": population.counts}
        self.about |= settings.model_dump(include={"stop", "channels", "blocks", "pooled", "dueling"})

    def evaluate(self) -> Row:
        strategy = RLPeri(self._own.stop, self._population, Greedy(snapshot(self.network), self._own.pooled))
        exams = simulate(strategy, self._eyes, OBSERVERS[self._own.observer], seed=self._own.seed)
        mse, steps = exams.means(self._eyes)
        cost = {"steps": steps, "mse": mse, "both": 0.01 * steps + mse}[self._own.choose_by]
        return {"score": -cost, "mse": mse, "presentations": steps}
