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
from wherenext.perimetry.core.psychometric import LIKELIHOODS
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import Eyes, Simulation
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.network import LEAST_WEIGHT
from wherenext.perimetry.training.augment import augment
from wherenext.runs.state import Stateful

_LONGEST = 400
_OBSERVERS = ("clinic", "ideal", "unreliable")
_ANSWERS = (len(_OBSERVERS), 2, len(LEVELS))
"""An answer is stored as one index into [observer, missed or seen, stimulus]."""
_EVIDENCE = torch.tensor(np.array([LIKELIHOODS[name].table for name in _OBSERVERS])).log().float().flatten(0, 2)


class ExamPool(Stateful):
    """The latest `capacity` exams, flash by flash."""

    saved = ("_played", "_location", "_answer", "_length", "_truth", "_age", "_previous")

    def __init__(self, capacity: int, locations: int) -> None:
        self._played = 0
        self._location = np.zeros((capacity, _LONGEST), dtype=np.int16)
        self._answer = np.zeros((capacity, _LONGEST), dtype=np.uint8)
        self._length = np.zeros(capacity, dtype=np.int64)
        self._truth = np.zeros((capacity, locations), dtype=np.uint8)
        self._age = np.zeros(capacity, dtype=np.float32)
        self._previous = np.zeros((capacity, locations), dtype=np.float32)

    def __len__(self) -> int:
        return min(self._played, len(self._length))

    def practise(
        self, strategy: WholeField, cohort: Cohort, count: int, observer: str, rng: np.random.Generator
    ) -> None:
        """Examine `count` variations on random eyes of a cohort, and keep the exams in place of the oldest."""
        eyes = augment(cohort[rng.integers(len(cohort), size=count)], rng)
        seed = int(rng.integers(2**63))
        numbers = np.arange(len(eyes.truth))
        slots = (self._played + numbers) % len(self._length)
        exams = Simulation(
            strategy, cohort.grid, Eyes(0, numbers, *eyes), OBSERVERS[observer], LIKELIHOODS[observer], seed
        )
        for flash in exams.rounds(_LONGEST):
            answer = np.ravel_multi_index((_OBSERVERS.index(observer), flash.seen.astype(np.int64), flash.db), _ANSWERS)
            self._location[slots[flash.exams], flash.number - 1] = flash.location
            self._answer[slots[flash.exams], flash.number - 1] = answer
        self._length[slots] = exams.presentations
        self._truth[slots], self._age[slots], self._previous[slots] = eyes
        self._played += len(numbers)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """Random moments of random exams: the network's three inputs, and the true levels, [count, locations]."""
        slots = rng.integers(len(self), size=count)
        likelihood = self._likelihood(slots, rng.integers(self._length[slots] + 1))
        age, previous, truth = (torch.as_tensor(part[slots]) for part in (self._age, self._previous, self._truth))
        return likelihood, age, previous, truth.long()

    def _likelihood(self, slots: Ints, flashes: Ints) -> Tensor:
        """After the first `flashes` of each exam, [exams, locations, levels]."""
        exam, flash = np.nonzero(np.arange(_LONGEST) < flashes[:, None])
        cell = exam * self._truth.shape[1] + self._location[slots[exam], flash]
        answer = self._answer[slots[exam], flash].astype(np.int64)
        log_likelihood = torch.zeros(len(slots), self._truth.shape[1], len(LEVELS))
        log_likelihood.flatten(0, 1).index_add_(0, torch.as_tensor(cell), _EVIDENCE.to(log_likelihood.device)[answer])
        return log_likelihood.softmax(-1).clamp_(min=LEAST_WEIGHT)
