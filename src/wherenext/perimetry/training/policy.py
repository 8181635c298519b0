"""Training the planner, by Q-learning on the beliefs of simulated exams.

A flash is charged its cost. Stopping is charged the expected squared error, and a penalty for the chance of a
missed defect. The belief gives the odds of both answers to every stimulus, so a target averages over them exactly,
and is free of the noise that would drown differences this small.
"""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from array_api_compat import torch as xp
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from wherenext.learn.losses import q_loss
from wherenext.perimetry.core.arrays import Floats, float32, on_host
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.posterior import normalise
from wherenext.perimetry.core.psychometric import LIKELIHOODS
from wherenext.perimetry.core.retest import previous_likelihood
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.gain import Candidates, defects, errors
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
    fixed = PracticeSettings.fixed | {"width", "belief"}

    steps: PositiveInt = 10_000
    decay_steps: PositiveInt | None = 10_000
    evaluate_every: PositiveInt = 5000
    learning_rate: PositiveFloat = 3e-3
    batch_size: PositiveInt = 3
    """Exams in a batch, each with all its locations."""
    practise_every: PositiveInt = 1000
    width: int = Field(48, ge=2, le=512)
    belief: Literal["belief", "belief-1"] = "belief-1"
    """The shipped belief to plan on. Every preset names the latest, and a run that names none had the first."""
    target_every: PositiveInt = 50


class PlannerTask(Stateful):
    saved = ("_pool", "_target")

    def __init__(self, base: WholeField, training: Cohort, validation: Cohort, settings: PlannerSettings) -> None:
        self._base, self._training, self._validation, self._settings = base, training, validation, settings
        self._model = Model(xp, base.trained, PRACTICE, training.grid, LIKELIHOODS["clinic"])
        with seeded(settings.seed):
            self.network = PlannerNet(settings.width)
        self._target = deepcopy(self.network).requires_grad_(False)
        self._pool = ExamPool(settings.practice_exams * settings.rounds_kept, training.grid.size)

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        settings, model = self._settings, self._model
        if step % settings.practise_every == 0:
            greedy = replace(self._base, preset=PRACTICE)
            self._pool.practise(greedy, self._training, self._training.grid, settings.practice_exams, "usual", rng)
        if step % settings.target_every == 0:
            self._target.load_state_dict(self.network.state_dict())

        slots = rng.integers(len(self._pool), size=settings.batch_size)
        likelihood, age, previous, _ = self._pool.draw(slots, model.size, rng)
        prior = model.network.prior(likelihood, model.network.context(age, previous))
        posterior = rescale(xp, prior * likelihood).mT
        cost, defect_weight = float(np.exp(rng.uniform(-1.4, 0.9))), rng.uniform(20, 90)
        preset = replace(self._base.preset, cost=cost, defect_weight=defect_weight)
        # Each exam's patient is mostly of one curve, as they are once an exam has learned it.
        patient = float32(xp, [rng.dirichlet(5 * on_host(model.curves.prior)) for _ in slots])
        p_seen, rates = model.curves.p_seen(patient), model.curves.rates(patient)
        candidates = Candidates(xp, model.level_column, model.every_stimulus, p_seen, *rates)
        q_t = self.network.planner().values(posterior, candidates, preset)[0]
        target_t = self._backup(posterior, candidates, preset)
        # Errors matter in proportion to the value, and most for the stimuli that come near being chosen.
        near_best = (target_t / target_t.amax(1, keepdim=True).clamp(min=0.05)).clamp(0.2, 1) ** 2
        error = q_loss(q_t=q_t.asinh()[..., None], target_t=target_t.asinh(), huber=1)
        return (error * near_best).mean(), {"mean_q": q_t.amax(1).mean().item()}

    def evaluate(self) -> Row:
        trained = replace(self._base.trained, planner=snapshot(self.network))
        return judge(replace(self._base, trained=trained), self._validation, self._settings.seed)

    def sample(self) -> tuple[Tensor, ...]:
        return planner_sample(self._validation.fields[:8])

    @torch.no_grad()
    def _backup(self, posterior: Tensor, candidates: Candidates, preset: Preset) -> Tensor:
        """Each stimulus's fall in risk, plus the value of going on if that covers its cost."""
        seen = candidates.p_seen.mT[..., None]
        joint = posterior[:, :, None, None] * torch.stack([1 - seen, seen], dim=2)
        after = rescale(xp, joint.flatten(2), axis=1)  # a column for each answer, stimulus and location
        alternate = candidates._replace(db=candidates.db[::2], p_seen=candidates.p_seen[:, ::2])
        going_on = (self._target.planner()(after, alternate, preset).amax(1) - preset.cost).clamp(min=0)
        outcome = (going_on - self._risk(after, preset)).view_as(joint[:, 0])
        value: Tensor = self._risk(posterior, preset)[:, None] + (joint.sum(1) * outcome).sum(1)
        return value

    def _risk(self, posterior: Tensor, preset: Preset) -> Tensor:
        error = errors(xp, self._model.level_column, posterior)
        penalty = _PENALTY * preset.defect_weight * defects(xp, posterior, error, preset).sum(1)
        risk: Tensor = (posterior * error.square()).sum(1) + penalty
        return risk


def planner_sample(fields: Floats) -> tuple[Tensor, Tensor]:
    """The network's inputs for roughly measured fields."""
    posterior = normalise(previous_likelihood(fields.ravel()))
    return torch.as_tensor(posterior).float(), torch.zeros(fields.size, 4)
