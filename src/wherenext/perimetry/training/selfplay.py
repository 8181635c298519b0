"""The network's own simulated exams, kept to learn from.

What a belief should conclude depends on which flashes it tends to be shown, so it learns from those. Their answers
are read by the simulated patient's true curve, so that the network learns about eyes and not about lapses.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from wherenext.perimetry.core.arrays import Ints
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.psychometric import LIKELIHOODS, find_likelihood
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.simulation.observers import OBSERVERS as NAMED
from wherenext.perimetry.simulation.observers import Eyes, Observer
from wherenext.perimetry.simulation.simulate import Scenario, Simulation
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.network import LEAST_WEIGHT
from wherenext.perimetry.training.augment import augment
from wherenext.runs.state import Stateful

_LONGEST = 400
OBSERVERS = {
    **NAMED,
    "steep": Observer(0.02, 0.035, spread=0.55),
    "usual": Observer(0.02, 0.035, spread=0.75),
    "shallow": Observer(0.03, 0.01, spread=1.5),
    "script": Observer(0.02, 0.01, spread=0.2),
}
"""Their order is stored."""
_ANSWERS = (len(OBSERVERS), 2, len(LEVELS))
"""An answer is stored as one index into [observer, missed or seen, stimulus]."""
_EVIDENCE = torch.tensor(np.array([find_likelihood(o).table for o in OBSERVERS.values()])).log().float().flatten(0, 2)


class ExamPool(Stateful):
    """The latest `capacity` exams, flash by flash."""

    saved = ("_played", "_location", "_answer", "_length", "_truth", "_age", "_previous")

    def __init__(self, capacity: int, locations: int) -> None:
        self._played = 0
        self._location = np.zeros((capacity, _LONGEST), dtype=np.int16)
        self._answer = np.zeros((capacity, _LONGEST), dtype=np.int16)
        self._length = np.zeros(capacity, dtype=np.int64)
        self._truth = np.zeros((capacity, locations), dtype=np.uint8)
        self._age = np.zeros(capacity, dtype=np.float32)
        self._previous = np.zeros((capacity, locations), dtype=np.float32)

    def __len__(self) -> int:
        return min(self._played, len(self._length))

    def practise(
        self, strategy: WholeField, cohort: Cohort, grid: Grid, count: int, observer: str, rng: np.random.Generator
    ) -> None:
        """Examine `count` variations on random eyes of a cohort, and keep the exams in place of the oldest."""
        truth, age, previous = augment(cohort[rng.integers(len(cohort), size=count)], grid, rng)
        numbers, patient = np.arange(count), OBSERVERS[observer]
        slots = (self._played + numbers) % len(self._length)
        scenario = Scenario(
            patient, LIKELIHOODS["clinic" if patient.false_positive else "ideal"], int(rng.integers(2**63))
        )
        exams = Simulation(strategy, grid, Eyes(0, numbers, truth, age, previous, numbers.astype(str)), scenario)
        for flash in exams.rounds(_LONGEST):
            answer = list(OBSERVERS).index(observer), flash.seen.astype(np.int64), flash.db
            self._location[slots[flash.exams], flash.number - 1] = flash.location
            self._answer[slots[flash.exams], flash.number - 1] = np.ravel_multi_index(answer, _ANSWERS)
        self._length[slots], self._age[slots] = exams.presentations, age
        self._truth[slots, : grid.size], self._previous[slots, : grid.size] = truth, previous
        self._played += count

    def draw(self, slots: Ints, size: int, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """A random moment of these exams, which have `size` locations: the network's inputs, and the true levels."""
        likelihood = self._likelihood(slots, rng.integers(self._length[slots] + 1))[:, :size]
        previous, truth = (torch.as_tensor(part[slots, :size]) for part in (self._previous, self._truth))
        return likelihood, torch.as_tensor(self._age[slots]), previous, truth.long()

    def _likelihood(self, slots: Ints, flashes: Ints) -> Tensor:
        """After the first `flashes` of each exam, [exams, locations, levels]."""
        exam, flash = np.nonzero(np.arange(_LONGEST) < flashes[:, None])
        cell = exam * self._truth.shape[1] + self._location[slots[exam], flash]
        answer = self._answer[slots[exam], flash].astype(np.int64)
        log_likelihood = torch.zeros(len(slots), self._truth.shape[1], len(LEVELS))
        log_likelihood.flatten(0, 1).index_add_(0, torch.as_tensor(cell), _EVIDENCE.to(log_likelihood.device)[answer])
        return log_likelihood.softmax(-1).clamp_(min=LEAST_WEIGHT)
