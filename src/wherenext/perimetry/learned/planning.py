"""Teaching the planner, by Q-learning on the beliefs of simulated exams.

A flash is charged its price. Stopping is charged the expected squared error, and a penalty for the chance of a
missed defect. The belief gives the odds of both answers to every stimulus, so a target averages over them exactly,
and is free of the noise that would drown differences this small.
"""

from __future__ import annotations

from copy import deepcopy

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from wherenext.learn.losses import q_loss
from wherenext.perimetry.cohort import Cohort
from wherenext.perimetry.learned.examiner import Learned
from wherenext.perimetry.learned.lesson import PRACTICE, PracticeSettings, judge
from wherenext.perimetry.learned.network import BeliefNet, rescale
from wherenext.perimetry.learned.planner import Planner
from wherenext.perimetry.learned.presets import PRESETS, Preset
from wherenext.perimetry.learned.selfplay import ExamPool
from wherenext.perimetry.learned.worth import Flashing, defects, errors
from wherenext.perimetry.observer import Observer
from wherenext.perimetry.retest import previous_likelihood
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful
from wherenext.runs.trainer import seeded

_CURVE = Observer(0, 0).likelihood[1].T.astype(np.float32, order="C")
_PENALTY = 9
"""A missed defect costs this many dB^2 for each unit of vigilance, as the greedy rule's root does at a 0.3% chance."""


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


class PlannerLesson(Stateful):
    saved = ("_pool", "_target")

    def __init__(self, belief: BeliefNet, training: Cohort, validation: Cohort, settings: PlannerSettings) -> None:
        self._belief, self._training, self._validation, self._settings = belief, training, validation, settings
        with seeded(settings.seed):
            self.network = Planner(settings.width)
        self._target = deepcopy(self.network).requires_grad_(False)
        self._pool = ExamPool(settings.practice_exams * settings.rounds_kept, training.grid.size)

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        settings = self._settings
        if step % settings.practise_every == 0:
            greedy = Learned(self._training.grid, self._belief, PRACTICE)
            self._pool.practise(greedy, self._training, settings.practice_exams, "clinic", rng)
        if step % settings.target_every == 0:
            self._target.load_state_dict(self.network.state_dict())

        posterior = self._belief(*self._pool.draw(settings.batch_size, rng)[:-1])
        preset = Preset(price=float(np.exp(rng.uniform(-1.2, 0.9))), vigilance=rng.uniform(20, 90))
        lapses = rng.random((len(posterior), 1)) ** 3 * rng.uniform(0.1, 0.2, (len(posterior), 2))
        flashing = Flashing(
            slice(None), torch.as_tensor(_CURVE), torch.tensor(np.add([0.03, 0.01], lapses), dtype=torch.float32)
        )
        q_t, target_t = self.network.values(posterior, flashing, preset)[0], self._backup(posterior, flashing, preset)
        # Errors matter in proportion to the value, and most for the stimuli that come near being chosen.
        near_best = (target_t / target_t.amax(-1, keepdim=True).clamp(min=0.05)).clamp(0.2, 1) ** 2
        error = q_loss(q_t=q_t.asinh()[..., None], target_t=target_t.asinh(), huber=1)
        return (error * near_best).mean(), {"mean_q": q_t.amax(-1).mean().item()}

    def evaluate(self) -> Row:
        strategy = Learned(self._training.grid, self._belief, PRESETS["standard"], self.network.worth)
        return judge(strategy, self._validation, self._settings.seed)

    def sample(self) -> tuple[Tensor, ...]:
        return planner_sample(self._validation.fields[:8])

    @torch.no_grad()
    def _backup(self, posterior: Tensor, flashing: Flashing, preset: Preset) -> Tensor:
        """Each stimulus's fall in risk, plus the value of going on if that covers its price."""
        exams, locations, levels = posterior.shape
        seen = flashing.seen(torch.eye(levels).expand(exams, -1, -1), 1).mT
        joint = posterior[:, :, None, None] * torch.stack([1 - seen, seen], dim=2)[:, None]
        after = rescale(joint).view(exams, -1, levels)  # every location, stimulus and answer
        coarse = Flashing(slice(None, None, 2), flashing.curve[:, ::2], flashing.rates)
        going_on = (self._target.worth(after, coarse, preset).amax(-1) - preset.price).clamp(min=0)
        outcome = (going_on - self._risk(after, preset)).view(exams, locations, -1, 2)
        return self._risk(posterior, preset)[..., None] + (joint.sum(-1) * outcome).sum(-1)

    def _risk(self, posterior: Tensor, preset: Preset) -> Tensor:
        error = errors(posterior)
        penalty = _PENALTY * preset.vigilance * defects(posterior, error).sum(-1)
        risk: Tensor = (posterior * error.square()).sum(-1) + penalty
        return risk


def planner_sample(fields: np.ndarray) -> tuple[Tensor, Tensor]:
    """The network's inputs for roughly measured fields."""
    return rescale(torch.as_tensor(previous_likelihood(fields)).float()), torch.zeros(len(fields), 4)
