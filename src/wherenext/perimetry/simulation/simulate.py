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
from wherenext.perimetry.core.reliability import Fixation, verdict
from wherenext.perimetry.core.scale import MAX_DB
from wherenext.perimetry.core.strategy import CAP, STOP, BatchSettings, BatchStrategy
from wherenext.perimetry.simulation.observers import MISSED_SECONDS, SEEN_SECONDS, AnyObserver, Eyes, responder
from wherenext.study.device import one_thread

_BATCH = 1024
"""The most exams in lockstep. Memory depends on this, not on the size of the cohort."""


class Scenario(NamedTuple):
    """What all the exams of a simulation share."""

    observer: AnyObserver
    assume: Likelihood = LIKELIHOODS["clinic"]
    seed: int = 0
    budget: int | None = None
    """In flashes."""
    db_range: tuple[int, int] = (0, MAX_DB)


class Round(NamedTuple):
    """One flash in every exam that is still running, and its answer. Each array is [running]."""

    number: int
    """From 1."""
    exams: Ints
    location: Ints
    db: Ints
    seen: Bools
    response_ms: Floats


@dataclass(frozen=True)
class Simulated:
    """The outcome of an exam on each field of a cohort. The first axis is the field."""

    threshold: Floats
    """dB, [fields, locations], as are `low` and `high`."""
    low: Floats
    high: Floats
    reliable: Floats
    """1 or 0, or NaN where nothing tells."""
    judged: Bools
    """Whether the strategy infers reliability at all."""
    first_flash: Ints
    """When each location was first tested, from 1, or 0 if it never was, [fields, locations]."""
    presentations: Ints
    complete: Bools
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


def batch_count(cohort: Cohort) -> int:
    return -(-len(cohort) // _BATCH)


def batches(cohort: Cohort, previous: Floats | None = None, first: int = 0) -> Iterator[Eyes]:
    """The cut depends on the cohort's size alone, as a network's last bits can depend on the size of its batch."""
    for number, rows in enumerate(np.array_split(np.arange(len(cohort)), batch_count(cohort)) if len(cohort) else []):
        last = None if previous is None else previous[rows]
        yield Eyes(number, first + rows, cohort.fields[rows], cohort.age[rows], last, cohort.patient[rows])


class Simulation:
    """An observer taking a batch of exams in lockstep."""

    def __init__(
        self, strategy: BatchStrategy, grid: Grid, eyes: Eyes, scenario: Scenario, suspicion: Floats | None = None
    ) -> None:
        observer, assume, seed, budget, db_range = scenario
        keys = exam_keys(seed, eyes.exam_numbers)
        self._batch = strategy.start_batch(
            BatchSettings(grid, keys, eyes.age, assume, eyes.previous, *db_range, budget, suspicion)
        )
        self._respond, self._budget = responder(observer, grid, eyes, seed), budget
        self._draws = Draws(exam_keys(seed, eyes.exam_numbers, OBSERVER))
        self.presentations = np.zeros(len(eyes.rows), dtype=np.int64)
        self.capped = np.zeros(len(eyes.rows), dtype=np.bool_)
        """Whether the cap ended an exam that the strategy would have continued."""

    def rounds(self, cap: int = CAP) -> Iterator[Round]:
        """Answer flashes until every exam is over, yielding each round once the strategy has been told of it."""
        exams, cap = np.arange(len(self.capped)), min(cap, self._budget or cap)
        for flashes in range(cap + 1):
            location, db = self._batch.select(exams, flashes)
            if not (going := location != STOP).all():
                self.presentations[exams] = flashes
                exams, location, db = exams[going], location[going], db[going]
            if flashes == cap or not len(exams):
                self.presentations[exams], self.capped[exams] = flashes, True
                return
            chance, ms = self._respond(exams, location, db, flashes)
            seen = self._draws.at(exams, flashes) < chance
            ms = np.where(seen, ms, np.nan)
            self._batch.update(exams, location, db, seen, ms)
            yield Round(flashes + 1, exams, location, db, seen, ms)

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
    budget: int | None = None,
) -> Simulated:
    """Examine every field of a cohort. `previous` is each eye's last exam, [fields, locations]."""
    examine = partial(simulate_batch, strategy, cohort.grid, Scenario(observer, assume, seed, budget), ())
    return Simulated.joined(list(map(examine, batches(cohort, previous))))


@one_thread()
def simulate_batch(
    strategy: BatchStrategy,
    grid: Grid,
    scenario: Scenario,
    checkpoints: Sequence[int],
    eyes: Eyes,
) -> Simulated:
    """On one thread, as the last bits of a product depend on the number of threads, and can change a choice."""
    started, count, truth = time.perf_counter(), len(eyes.rows), eyes.truth
    simulation = Simulation(strategy, grid, eyes, scenario)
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

    (threshold, low, high, patients, cut_short) = estimate = simulation.estimate()
    no_checks = Fixation(*np.zeros((3, count), dtype=np.int64))
    inferred = patients is not None and not np.isnan(patients.doubt).all()
    return Simulated(
        threshold,
        low,
        high,
        reliable=verdict(np, patients, no_checks) if patients else np.full(count, np.nan),
        judged=np.full(count, inferred),
        first_flash=first_flash.reshape(truth.shape) % (CAP + 1),
        presentations=simulation.presentations,
        complete=~simulation.capped & (True if cut_short is None else ~cut_short),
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
