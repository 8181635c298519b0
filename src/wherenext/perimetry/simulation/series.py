"""Simulated patients who come back again and again, some of them getting worse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.change import SHIFT_SD, outlook
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.history import usual_years
from wherenext.perimetry.core.scale import MAX_DB
from wherenext.perimetry.core.strategy import BatchStrategy, Log
from wherenext.perimetry.simulation.observers import Eyes
from wherenext.perimetry.simulation.simulate import Round, Scenario, Simulation
from wherenext.perimetry.strategies.listener import likelihoods
from wherenext.study.device import one_thread

STABLE = "stable"
COURSES = {STABLE: (0, 0.0), "3 points at -2": (3, -2.0), "8 points at -1": (8, -1.0), "all at -0.5": (None, -0.5)}
"""How many adjacent locations decline, and by how many dB a year."""

_LEAST_MEAN_DB = 20


class Visits(NamedTuple):
    """The exams of some series. The first two axes are the eye and the visit."""

    threshold: Floats
    likelihood: Floats
    presentations: Floats


def followed(cohort: Cohort, count: int, course: str, rng: np.random.Generator) -> tuple[Cohort, Floats]:
    """`count` eyes that have sight to lose, and each location's slope. A cluster grows at random within a hemifield."""
    seeing = np.flatnonzero(
        cohort.fields.mean(axis=1) > min(_LEAST_MEAN_DB, np.median(cohort.fields.mean(axis=1)) - 1e-9)
    )
    eyes, (size, rate), grid = cohort[np.resize(rng.permutation(seeing), count)], COURSES[course], cohort.grid
    slopes = np.full(eyes.fields.shape, rate * (size is None))
    apart = np.where(grid.xy[:, 1, None] * grid.xy[:, 1] < 0, np.inf, grid.distance)
    for row in slopes if size else []:
        cluster = [rng.integers(grid.size)]
        for _ in range((size or 0) - 1):
            gaps = apart[cluster].min(axis=0).clip(min=1.5) + 0.1 * apart[cluster[0]] + 0.1 * rng.random(grid.size)
            gaps[cluster] = np.inf
            cluster.append(gaps.argmin())
        row[cluster] = rate
    return eyes, slopes


@one_thread()
def attend(
    strategy: BatchStrategy, grid: Grid, scenario: Scenario, eyes: Eyes, slopes: Floats, visits: int, remember: bool
) -> Visits:
    """Examine each eye at each visit. With `remember`, the strategy has the earlier results as its history."""
    rng = np.random.default_rng([scenario.seed, eyes.rows[0]])
    years, found = usual_years(visits), list[tuple[Floats, Floats, Floats]]()
    for visit, year in enumerate(years):
        truth = (eyes.truth + slopes * year + rng.normal(0, SHIFT_SD, (len(slopes), 1))).clip(0, MAX_DB)
        previous = suspicion = None
        if remember and visit:
            histories = np.stack([threshold for threshold, *_ in found], axis=1)
            previous, suspicion = np.stack([outlook(grid, own, years[:visit]) for own in histories], axis=1)
        today = replace(eyes, truth=truth, age=eyes.age + year, previous=previous, visit=visit)
        exams = Simulation(strategy, grid, today, scenario, suspicion)
        likelihood = likelihoods(grid, list(_logs(list(exams.rounds()), len(slopes))))
        found.append((exams.estimate().threshold, likelihood, exams.presentations.astype(np.float64)))
    return Visits(*(np.stack(column, axis=1) for column in zip(*found, strict=True)))


def _logs(rounds: list[Round], count: int) -> Iterator[Log]:
    exams, *columns = (np.concatenate(column) for column in zip(*(flash[1:] for flash in rounds), strict=True))
    order, ends = np.argsort(exams, kind="stable"), np.bincount(exams, minlength=count).cumsum()[:-1]
    return map(Log, *(np.split(column[order], ends) for column in columns))
