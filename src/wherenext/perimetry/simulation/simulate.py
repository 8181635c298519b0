"""Simulated observers taking exams. This is the only place where a true field meets a strategy."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import NamedTuple

import numpy as np

from wherenext.perimetry.core.arrays import Bools, Floats, Ints
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.draws import OBSERVER, Draws, exam_keys
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.population import bundled_population
from wherenext.perimetry.core.posterior import Estimate
from wherenext.perimetry.core.psychometric import LIKELIHOODS, Likelihood
from wherenext.perimetry.core.strategy import CAP, STOP, BatchSettings, BatchStrategy
from wherenext.perimetry.simulation.observers import MISSED_SECONDS, SEEN_SECONDS, AnyObserver, chances
from wherenext.study.device import one_thread

_BATCH = 1024
"""The most exams in lockstep. Memory depends on this, not on the size of the cohort."""


class Round(NamedTuple):
    """One flash in every exam that is still running, and its answer. Each array is [running]."""

    number: int
    """From 1."""
    exams: Ints
    location: Ints
    db: Ints
    seen: Bools


@dataclass(frozen=True)
class Simulated:
    """The outcome of an exam on each field of a cohort. The first axis is the field."""

    threshold: Floats
    """dB, [fields, locations], as are `low` and `high`."""
    low: Floats
    high: Floats
    flagged: Floats
    """1 where the strategy judged the patient unreliable, 0 where it didn't, and NaN if it doesn't judge."""
    first_flash: Ints
    """When each location was first tested, from 1, or 0 if it never was, [fields, locations]."""
    presentations: Ints
    capped: Bools
    minutes: Floats
    mse_after: Floats
    """The error after each of the presentation counts asked for, [fields, counts]."""
    seconds: Floats
    """An equal share of the time that the field's batch took to compute."""
    batch: Ints

    def means(self, cohort: Cohort) -> tuple[float, float]:
        """The MSE and the presentations, over whole exams of this cohort."""
        return float(np.mean((self.threshold - cohort.fields) ** 2)), float(self.presentations.mean())

    @staticmethod
    def joined(batches: Sequence[Simulated]) -> Simulated:
        return Simulated(
            *(np.concatenate([getattr(part, field.name) for part in batches]) for field in fields(Simulated))
        )

    def split(self, sizes: Sequence[int]) -> list[Simulated]:
        columns = (np.split(column, np.cumsum(sizes)[:-1]) for column in vars(self).values())
        return [Simulated(*part) for part in zip(*columns, strict=True)]


@dataclass(frozen=True)
class Eyes:
    """A batch of a cohort's fields. It is all that a worker needs to know of the cohort."""

    number: int
    rows: Ints
    """In the cohort. An exam's random numbers depend on its row, and not on its batch."""
    truth: Floats
    age: Floats
    previous: Floats | None = None


def batch_count(cohort: Cohort) -> int:
    return -(-len(cohort) // _BATCH)


def batches(cohort: Cohort, previous: Floats | None = None) -> Iterator[Eyes]:
    """The cut depends on the cohort's size alone, as a network's last bits can depend on the size of its batch."""
    for number, rows in enumerate(np.array_split(np.arange(len(cohort)), batch_count(cohort))):
        yield Eyes(number, rows, cohort.fields[rows], cohort.age[rows], None if previous is None else previous[rows])


class Simulation:
    """An observer taking a batch of exams in lockstep."""

    def __init__(
        self, strategy: BatchStrategy, grid: Grid, eyes: Eyes, observer: AnyObserver, assume: Likelihood, seed: int
    ) -> None:
        self._batch = strategy.start_batch(
            BatchSettings(grid, exam_keys(seed, eyes.rows), eyes.age, assume, eyes.previous)
        )
        self._chances = chances(observer, grid, eyes.truth, eyes.rows, eyes.age)
        self._draws = Draws(exam_keys(seed, eyes.rows, OBSERVER))
        self.presentations = np.zeros(len(eyes.rows), dtype=np.int64)
        self.capped = np.zeros(len(eyes.rows), dtype=np.bool_)
        """Whether the cap ended an exam that the strategy would have continued."""

    def rounds(self, cap: int = CAP) -> Iterator[Round]:
        """Answer flashes until every exam is over, yielding each round once the strategy has been told of it."""
        exams = np.arange(len(self.capped))
        for flashes in range(cap + 1):
            location, db = self._batch.select(exams, flashes)
            if not (going := location != STOP).all():
                self.presentations[exams] = flashes
                exams, location, db = exams[going], location[going], db[going]
            if flashes == cap or not len(exams):
                self.presentations[exams], self.capped[exams] = flashes, True
                return
            seen = self._draws.at(exams, flashes) < self._chances(exams, location, db, flashes)
            self._batch.update(exams, location, db, seen)
            yield Round(flashes + 1, exams, location, db, seen)

    def estimate(self, exams: Ints | None = None) -> Estimate:
        """The fields as they stand, of all exams by default."""
        return self._batch.estimate(np.arange(len(self.capped)) if exams is None else exams)


def simulate(
    strategy: BatchStrategy,
    cohort: Cohort,
    observer: AnyObserver,
    *,
    assume: Likelihood = LIKELIHOODS["clinic"],
    previous: Floats | None = None,
    seed: int = 0,
) -> Simulated:
    """Examine every field of a cohort. `previous` is each eye's last exam, [fields, locations]."""
    examine = partial(simulate_batch, strategy, cohort.grid, observer, assume, seed, ())
    return Simulated.joined(list(map(examine, batches(cohort, previous))))


@one_thread()
def simulate_batch(
    strategy: BatchStrategy,
    grid: Grid,
    observer: AnyObserver,
    assume: Likelihood,
    seed: int,
    checkpoints: Sequence[int],
    eyes: Eyes,
) -> Simulated:
    """On one thread, as the last bits of a product depend on the number of threads, and can change a choice."""
    started, count, truth = time.perf_counter(), len(eyes.rows), eyes.truth
    simulation = Simulation(strategy, grid, eyes, observer, assume, seed)
    first_flash, seen = np.full(truth.size, CAP + 1), np.zeros(count, dtype=np.int64)
    mse_after = np.full((count, len(checkpoints)), np.nan)

    for flash in simulation.rounds():
        np.minimum.at(first_flash, flash.exams * grid.size + flash.location, flash.number)
        seen[flash.exams] += flash.seen
        if flash.number in checkpoints:
            paused = time.perf_counter()
            mse = _mse(simulation.estimate(flash.exams), truth[flash.exams], grid)
            mse_after[flash.exams, checkpoints.index(flash.number)] = mse
            started += time.perf_counter() - paused

    (threshold, low, high, reliability) = estimate = simulation.estimate()
    return Simulated(
        threshold,
        low,
        high,
        flagged=reliability.flagged.astype(np.float64) if reliability else np.full(count, np.nan),
        first_flash=first_flash.reshape(truth.shape) % (CAP + 1),
        presentations=simulation.presentations,
        capped=simulation.capped,
        minutes=(SEEN_SECONDS * seen + MISSED_SECONDS * (simulation.presentations - seen)) / 60,
        mse_after=np.where(np.isnan(mse_after), _mse(estimate, truth, grid)[:, None], mse_after),
        seconds=np.full(count, (time.perf_counter() - started) / count),
        batch=np.full(count, eyes.number),
    )


def filled(threshold: Floats, grid: Grid) -> Floats:
    """Estimates for scoring: a location that a strategy has not reached counts as typical of the population."""
    return np.where(np.isnan(threshold), bundled_population(grid).typical, threshold)


def _mse(estimate: Estimate, truth: Floats, grid: Grid) -> Floats:
    mse: Floats = np.mean((filled(estimate.threshold, grid) - truth) ** 2, axis=1)
    return mse
