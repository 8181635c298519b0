"""Training the planner, by Q-learning on the beliefs of simulated exams.

A flash is charged its cost. Stopping is charged the expected squared error, and a penalty for the chance of a
missed defect. The belief gives the odds of both answers to every stimulus, so a target averages over them exactly,
and is free of the noise that would drown differences this small.
"""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from array_api_compat import torch as xp
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from wherenext.learn.losses import q_loss
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.posterior import normalise
from wherenext.perimetry.core.psychometric import LIKELIHOODS
from wherenext.perimetry.core.retest import previous_likelihood
from wherenext.perimetry.core.scale import LEVELS, MAX_DB
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.gain import LapseRates, defects, errors
from wherenext.perimetry.strategies.wholefield.model import Model
from wherenext.perimetry.strategies.wholefield.network import rescale
from wherenext.perimetry.strategies.wholefield.presets import Preset
from wherenext.perimetry.training.belief import PRACTICE, PracticeSettings, judge
from wherenext.perimetry.training.modules import PlannerNet, snapshot
from wherenext.perimetry.training.selfplay import ExamPool
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful
from wherenext.runs.trainer import seeded

_PENALTY = 9
"""A missed defect costs this many dB^2 for each unit of defect weight, as the greedy rule does at a 0.3% chance."""


class PlannerSettings(PracticeSettings):
    fixed = PracticeSettings.fixed | {"width"}

    steps: PositiveInt = 10_000
    decay_steps: PositiveInt | None = 10_000
    evaluate_every: PositiveInt = 5000
    learning_rate: PositiveFloat = 3e-3
    batch_size: PositiveInt = 3
    """Exams in a batch, each with all its locations."""
    practise_every: PositiveInt = 1000
    width: int = Field(48, ge=2, le=512)
    target_every: PositiveInt = 50


class PlannerTask(Stateful):
    saved = ("_pool", "_target")

    def __init__(self, base: WholeField, training: Cohort, validation: Cohort, settings: PlannerSettings) -> None:
        self._base, self._training, self._validation, self._settings = base, training, validation, settings
        self._model = Model(xp, base.trained, PRACTICE, LIKELIHOODS["clinic"], 0, MAX_DB)
        with seeded(settings.seed):
            self.network = PlannerNet(settings.width)
        self._target = deepcopy(self.network).requires_grad_(False)
        self._pool = ExamPool(settings.practice_exams * settings.rounds_kept, training.grid.size)

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        settings, model = self._settings, self._model
        if step % settings.practise_every == 0:
            greedy = replace(self._base, preset=PRACTICE)
            self._pool.practise(greedy, self._training, settings.practice_exams, "clinic", rng)
        if step % settings.target_every == 0:
            self._target.load_state_dict(self.network.state_dict())

        likelihood, age, previous, _ = self._pool.draw(settings.batch_size, rng)
        prior = model.network.prior(likelihood, model.network.context(age, previous))
        posterior = rescale(xp, prior * likelihood).flatten(0, 1).T
        preset = Preset(cost=float(np.exp(rng.uniform(-1.2, 0.9))), defect_weight=rng.uniform(20, 90))
        lapses = rng.random((len(age), 1)) ** 3 * rng.uniform(0.1, 0.2, (len(age), 2))
        rates = torch.tensor(np.add([0.03, 0.01], lapses), dtype=torch.float32).repeat_interleave(model.size, 0).T
        q_t = self.network.planner().values(posterior, model.every_stimulus, LapseRates(*rates), preset)[0]
        target_t = self._backup(posterior, rates, preset)
        # Errors matter in proportion to the value, and most for the stimuli that come near being chosen.
        near_best = (target_t / target_t.amax(0).clamp(min=0.05)).clamp(0.2, 1) ** 2
        error = q_loss(q_t=q_t.asinh()[..., None], target_t=target_t.asinh(), huber=1)
        return (error * near_best).mean(), {"mean_q": q_t.amax(0).mean().item()}

    def evaluate(self) -> Row:
        trained = replace(self._base.trained, planner=snapshot(self.network))
        return judge(replace(self._base, trained=trained), self._validation, self._settings.seed)

    def sample(self) -> tuple[Tensor, ...]:
        return planner_sample(self._validation.fields[:8])

    @torch.no_grad()
    def _backup(self, posterior: Tensor, rates: Tensor, preset: Preset) -> Tensor:
        """Each stimulus's fall in risk, plus the value of going on if that covers its cost, [stimuli, n]."""
        model, (false_positive, false_negative) = self._model, rates
        seen = false_positive + (1 - false_positive - false_negative) * model.every_stimulus.curve.T[..., None]
        joint = posterior[:, None, None] * torch.stack([1 - seen, seen], dim=1)  # [levels, answers, stimuli, n]
        after = rescale(xp, joint.flatten(1), axis=0)
        repeated = LapseRates(*rates.repeat(1, 2 * len(LEVELS)))
        going_on = (
            self._target.planner()(after, model.alternate_stimuli, repeated, preset).amax(0) - preset.cost
        ).clamp(min=0)
        outcome = (going_on - self._risk(after, preset)).view(joint.shape[1:])
        value: Tensor = self._risk(posterior, preset) + (joint.sum(0) * outcome).sum(0)
        return value

    def _risk(self, posterior: Tensor, preset: Preset) -> Tensor:
        error = errors(xp, self._model.every_stimulus.levels, posterior)
        penalty = _PENALTY * preset.defect_weight * defects(xp, posterior, error).sum(0)
        risk: Tensor = (posterior * error.square()).sum(0) + penalty
        return risk


def planner_sample(fields: Floats) -> tuple[Tensor, Tensor]:
    """The network's inputs for roughly measured fields."""
    posterior = normalise(previous_likelihood(fields.ravel()))
    return torch.as_tensor(posterior).float(), torch.zeros(fields.size, 4)
