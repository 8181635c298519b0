"""Training the belief: cross-entropy on the true thresholds, at random moments of its own exams."""

from __future__ import annotations

from dataclasses import asdict
from functools import cache

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from wherenext.learn.supervised import SupervisedSettings
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.population import Population
from wherenext.perimetry.core.retest import previous_likelihood
from wherenext.perimetry.simulation.people import fitted_people
from wherenext.perimetry.simulation.simulate import simulate
from wherenext.perimetry.strategies.checkpoints import tuned_for
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.presets import PRESETS, Preset
from wherenext.perimetry.training.augment import MOST_PRACTICE_POINTS, practice_grid
from wherenext.perimetry.training.holdout import HoldoutSettings
from wherenext.perimetry.training.modules import BeliefNet
from wherenext.perimetry.training.selfplay import ExamPool
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful
from wherenext.runs.trainer import seeded

PRACTICE = Preset(
    cost=0.8, defect_weight=55, defect_depths=(5, 17), at_threshold=0.4, patience=300, tolerance=40, doubt=1
)
"""Practice exams run a little long, and run the network less often, which halves their cost."""
_OBSERVERS = (
    "usual",
    "clinic",
    "steep",
    "usual",
    "shallow",
    "clinic",
    "steep",
    "ideal",
    "usual",
    "script",
    "unreliable",
)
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
    fixed = PracticeSettings.fixed | {"width", "stages", "blocks", "any_grid"}

    learning_rate: PositiveFloat = 4e-3
    width: int = Field(32, ge=2, le=512)
    """Channels at each location."""
    stages: int = Field(2, ge=1, le=16)
    blocks: int = Field(2, ge=1, le=16)
    """Rounds of messages between locations, in each stage."""
    any_grid: bool = False
    """Practise on other grids too, and learn to work out any grid's tensors from its coordinates."""


class BeliefTask(Stateful):
    saved = ("_pool",)

    def __init__(self, training: Cohort, validation: Cohort, settings: BeliefSettings) -> None:
        self._training, self._validation, self._settings = training, validation, settings
        shape = settings.model_dump(include={"width", "stages", "blocks", "any_grid"})
        self.about = {"grid": asdict(training.grid), **shape, **tuned_for()}
        with seeded(settings.seed):
            self.network = BeliefNet(training.grid, **shape)
        if not settings.any_grid:
            self.network.population.copy_(torch.as_tensor(Population.of(training.grid, training.fields).prior))
        widest = max(training.grid.size, MOST_PRACTICE_POINTS * settings.any_grid)
        self._pool = ExamPool(settings.practice_exams * settings.rounds_kept, widest)
        self._grid_of = cache(self._new_grid)

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        settings, (latest, since) = self._settings, divmod(step, self._settings.practise_every)
        if since == 0:
            strategy, observer = (
                WholeField(None, self.network.trained(), PRACTICE),
                _OBSERVERS[latest % len(_OBSERVERS)],
            )
            self._pool.practise(strategy, self._training, self._grid_of(latest), settings.practice_exams, observer, rng)
        grid, slots = self._training.grid, rng.integers(len(self._pool), size=settings.batch_size)
        if settings.any_grid:
            # A batch has one grid, so it is drawn from the rounds that had that one.
            kept = np.arange(max(latest + 1 - settings.rounds_kept, 0), latest + 1)
            grid = self._grid_of(rng.choice(kept))
            rounds = rng.choice([each for each in kept if self._grid_of(each) is grid], settings.batch_size)
            slots = (rounds * settings.practice_exams + slots % settings.practice_exams) % len(self._pool)
        *inputs, truth = self._pool.draw(slots, grid.size, rng)
        posterior: Tensor = self.network(*inputs, grid)
        return -posterior.gather(-1, truth[..., None]).log().mean(), {}

    def evaluate(self) -> Row:
        strategy = WholeField(None, self.network.trained(), PRESETS["standard"])
        return judge(strategy, self._validation, self._settings.seed)

    def _new_grid(self, round_number: int) -> Grid:
        """Two rounds in five are on another grid."""
        if not (self._settings.any_grid and round_number % 5 in (1, 3)):
            return self._training.grid
        return practice_grid(np.random.default_rng([self._settings.seed, round_number]))

    def sample(self) -> tuple[Tensor, ...]:
        return belief_sample(self._validation.fields[:8])


def judge(strategy: WholeField, eyes: Cohort, seed: int) -> Row:
    """Examine validation eyes. The score is minus the MSE, less the cost of the flashes at each location."""
    mse, presentations = simulate(strategy, eyes, fitted_people(), seed=seed).means(eyes)
    score = -mse - strategy.preset.cost * presentations / eyes.grid.size
    return {"score": score, "mse": mse, "presentations": presentations}


def belief_sample(fields: Floats) -> tuple[Tensor, ...]:
    """The network's inputs for 60-year-old eyes in which every location has been measured roughly, now and before."""
    parts = previous_likelihood(fields), np.full(len(fields), 60), fields
    return tuple(torch.as_tensor(part).float() for part in parts)
