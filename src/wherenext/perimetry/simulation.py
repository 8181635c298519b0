"""Simulated observers taking exams. This is the only place where a true field meets a strategy."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from wherenext.perimetry.arrays import Bools, Floats, Ints, Keys
from wherenext.perimetry.batch import ExamBatch, Flashes
from wherenext.perimetry.chance import exam_keys, uniform
from wherenext.perimetry.cohort import Cohort
from wherenext.perimetry.grid import Grid
from wherenext.perimetry.observer import OBSERVERS, Observer
from wherenext.perimetry.population import bundled_population
from wherenext.perimetry.posterior import Estimate
from wherenext.perimetry.strategy import Briefing, Strategy

_BATCH = 1024
"""The most exams in lockstep. Memory depends on this, not on the size of the cohort."""

SEEN_SECONDS, MISSED_SECONDS = 1.0, 1.5
"""How long a presentation is taken to last. A miss waits out the response window."""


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
    """In the cohort. An exam's luck follows from its row."""
    truth: Floats
    age: Floats
    previous: Floats | None


def batch_count(cohort: Cohort) -> int:
    return -(-len(cohort) // _BATCH)


def batches(cohort: Cohort, previous: Floats | None = None) -> Iterator[Eyes]:
    """The cut depends on the cohort's size alone, as a network's last bits can depend on the size of its batch."""
    for number, rows in enumerate(np.array_split(np.arange(len(cohort)), batch_count(cohort))):
        yield Eyes(number, rows, cohort.fields[rows], cohort.age[rows], None if previous is None else previous[rows])


def play(batch: ExamBatch, truth: Floats, observer: Observer, luck: Keys) -> Iterator[tuple[Flashes, Bools]]:
    """Answer a batch's flashes until it ends, yielding each round once the strategy has been told of it.

    `truth` is dB, [exams, locations]; `luck` is each observer's random key, [exams].
    """
    while (flashes := batch.ask()) is not None:
        chance = observer.p_seen(truth[flashes.exams, flashes.location], flashes.db)
        seen = np.less(uniform(luck[flashes.exams], batch.step), chance)
        batch.tell(flashes, seen)
        yield flashes, seen


def simulate(
    strategy: Strategy,
    cohort: Cohort,
    observer: Observer,
    *,
    assume: Observer = OBSERVERS["clinic"],
    previous: Floats | None = None,
    seed: int = 0,
    checkpoints: Sequence[int] = (),
) -> Simulated:
    """Examine every field of a cohort. `previous` is each eye's last exam, [fields, locations]."""
    examine = partial(simulate_batch, strategy, cohort.grid, observer, assume, seed, checkpoints)
    return Simulated.joined(list(map(examine, batches(cohort, previous))))


def simulate_batch(
    strategy: Strategy,
    grid: Grid,
    observer: Observer,
    assume: Observer,
    seed: int,
    checkpoints: Sequence[int],
    eyes: Eyes,
) -> Simulated:
    started, rows, truth = time.perf_counter(), eyes.rows, eyes.truth
    batch = ExamBatch(strategy, Briefing(exam_keys(seed, rows), eyes.age, assume, eyes.previous))
    first_flash = np.zeros(truth.shape, dtype=np.int64)
    minutes = np.zeros(len(rows))
    mse_after = np.full((len(rows), len(checkpoints)), np.nan)

    for (exams, location, _), seen in play(batch, truth, observer, exam_keys(seed, rows, stream=1)):
        new = first_flash[exams, location] == 0
        first_flash[exams[new], location[new]] = batch.step
        minutes[exams] += np.where(seen, SEEN_SECONDS, MISSED_SECONDS) / 60
        if batch.step in checkpoints:
            paused = time.perf_counter()
            mse_after[exams, checkpoints.index(batch.step)] = _mse(batch.estimate(exams), truth[exams], grid)
            started += time.perf_counter() - paused

    estimate = batch.estimate()
    mse_after = np.where(np.isnan(mse_after), _mse(estimate, truth, grid)[:, None], mse_after)
    seconds = np.full(len(rows), (time.perf_counter() - started) / len(rows))
    number = np.full(len(rows), eyes.number)
    flagged = estimate.reliability.flagged.astype(np.float64) if estimate.reliability else np.full(len(rows), np.nan)
    return Simulated(*estimate[:3], flagged, first_flash, batch.presentations, minutes, mse_after, seconds, number)


def filled(threshold: Floats, grid: Grid) -> Floats:
    """Estimates for scoring: a location that a strategy has not reached counts as typical of the population."""
    return np.where(np.isnan(threshold), bundled_population(grid).typical, threshold)


def _mse(estimate: Estimate, truth: Floats, grid: Grid) -> Floats:
    mse: Floats = np.mean((filled(estimate.threshold, grid) - truth) ** 2, axis=1)
    return mse
