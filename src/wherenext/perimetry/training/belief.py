"""Training the belief: cross-entropy on the true thresholds, at random moments of its own exams."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from wherenext.learn.supervised import SupervisedSettings
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.population import Population
from wherenext.perimetry.core.retest import previous_likelihood
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import simulate
from wherenext.perimetry.strategies.checkpoints import tuned_for
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.presets import PRESETS, Preset
from wherenext.perimetry.training.holdout import HoldoutSettings
from wherenext.perimetry.training.modules import BeliefNet
from wherenext.perimetry.training.selfplay import ExamPool
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful
from wherenext.runs.trainer import seeded

PRACTICE = Preset(cost=0.5, defect_weight=45, tolerance=30)
"""Practice exams run a little long, and run the network less often, which halves their cost."""
_OBSERVERS = (*["clinic"] * 4, "ideal", *["clinic"] * 4, "unreliable")
"""Who answers in each round of practice, in turn."""


class PracticeSettings(SupervisedSettings, HoldoutSettings):
    fixed = SupervisedSettings.fixed | HoldoutSettings.fixed | {"practice_exams", "rounds_kept"}

    steps: PositiveInt = 6000
    decay_steps: PositiveInt | None = 6000
    evaluate_every: PositiveInt = 1000
    log_every: PositiveInt = 50
    histogram_every: NonNegativeInt = 1000

    practise_every: PositiveInt = 200
    """Steps between rounds of simulated exams."""
    practice_exams: int = Field(384, ge=1, le=10_000)
    """Exams in a round."""
    rounds_kept: int = Field(30, ge=1, le=100)


class BeliefSettings(PracticeSettings):
    fixed = PracticeSettings.fixed | {"width", "stages", "blocks"}

    learning_rate: PositiveFloat = 4e-3
    width: int = Field(32, ge=2, le=512)
    """Channels at each location."""
    stages: int = Field(2, ge=1, le=16)
    blocks: int = Field(2, ge=1, le=16)
    """Rounds of messages between locations, in each stage."""


class BeliefTask(Stateful):
    saved = ("_pool",)

    def __init__(self, training: Cohort, validation: Cohort, settings: BeliefSettings) -> None:
        self._training, self._validation, self._settings = training, validation, settings
        shape = settings.model_dump(include={"width", "stages", "blocks"})
        self.about = {"grid": asdict(training.grid), **shape, **tuned_for()}
        with seeded(settings.seed):
            self.network = BeliefNet(training.grid, **shape)
        self.network.population.copy_(torch.as_tensor(Population.of(training.grid, training.fields).prior))
        self._pool = ExamPool(settings.practice_exams * settings.rounds_kept, training.grid.size)

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        round_number, since = divmod(step, self._settings.practise_every)
        if since == 0:
            strategy = WholeField(self._training.grid, self.network.trained(), PRACTICE)
            observer = _OBSERVERS[round_number % len(_OBSERVERS)]
            self._pool.practise(strategy, self._training, self._settings.practice_exams, observer, rng)
        *inputs, truth = self._pool.draw(self._settings.batch_size, rng)
        posterior: Tensor = self.network(*inputs)
        return -posterior.gather(-1, truth[..., None]).log().mean(), {}

    def evaluate(self) -> Row:
        strategy = WholeField(self._training.grid, self.network.trained(), PRESETS["standard"])
        return judge(strategy, self._validation, self._settings.seed)

    def sample(self) -> tuple[Tensor, ...]:
        return belief_sample(self._validation.fields[:8])


def judge(strategy: WholeField, eyes: Cohort, seed: int) -> Row:
    """Examine validation eyes. The score is minus the MSE, less the cost of the flashes at each location."""
    mse, presentations = simulate(strategy, eyes, OBSERVERS["clinic"], seed=seed).means(eyes)
    score = -mse - strategy.preset.cost * presentations / eyes.grid.size
    return {"score": score, "mse": mse, "presentations": presentations}


def belief_sample(fields: Floats) -> tuple[Tensor, ...]:
    """The network's inputs for 60-year-old eyes in which every location has been measured roughly, now and before."""
    parts = previous_likelihood(fields), np.full(len(fields), 60), fields
    return tuple(torch.as_tensor(part).float() for part in parts)
