"""The growth pattern: a seed in each quadrant, then waves outward, each starting from its neighbours' results."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from wherenext.perimetry.core.arrays import Bools, Floats, Ints
from wherenext.perimetry.core.draws import Draws
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.population import bundled_population
from wherenext.perimetry.core.posterior import Estimate, normalise, with_interval
from wherenext.perimetry.core.retest import previous_likelihood
from wherenext.perimetry.core.scale import LEVELS, MAX_DB
from wherenext.perimetry.core.strategy import STOP, BatchSettings

_TENTHS = np.arange(10 * MAX_DB + 1) / 10
_TILT = np.exp(-0.5 * ((LEVELS - _TENTHS[:, None]) / 3) ** 2) + 0.15
"""How a guess from the neighbours, to a tenth of a dB, tilts a prior: a Gaussian of SD 3 dB, on a floor."""
_CHUNK = 32
"""Exams that are summarised at once: few enough to stay in the processor's cache."""
_CHANGED = 0.5
"""The share of a follow-up's prior that ignores the previous exam. With much less, ZEST misses new loss."""


class Procedure(Protocol):
    """Thresholding at single locations. A cell is one location of one exam; the arrays are [cells]."""

    stimulus: Ints
    threshold: Floats
    finished: Bools
    posterior: Floats
    """[cells, levels], for the interval."""

    def begin(self, cells: Ints, prior: Floats, guess: Floats) -> None:
        """`prior` is [cells, levels], and needn't sum to 1. `guess` is dB, or NaN at a seed."""

    def update(self, cells: Ints, db: Ints, seen: Bools) -> None: ...


def waves(grid: Grid) -> Ints:
    """The wave in which each location is tested, from 0. On the 24-2, the seeds are at (±9°, ±9°)."""
    reach = abs(grid.xy[:, 1]).max() * 9 / 21
    seeds = grid.nearest(reach * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]))
    steps = np.floor(grid.distance[seeds].min(axis=0) + 0.01)
    return np.unique(steps, return_inverse=True)[1]


def closeness(grid: Grid) -> Floats:
    """How much each location says about another, [locations, locations]. Little crosses the horizontal meridian."""
    same_side = np.sign(grid.xy[:, 1, None]) == np.sign(grid.xy[:, 1])
    weights: Floats = np.exp(-(grid.distance**2)) * np.where(same_side, 1, 1e-3) + 1e-12
    return weights


class Growth:
    """Interleaves the open locations of a wave at random, and doesn't flash one twice running if it can help it."""

    def __init__(self, settings: BatchSettings, procedure: Procedure, lowest: int = 0) -> None:
        """`lowest` is the first level of the procedure's posteriors."""
        population, self._lowest = bundled_population(settings.grid), lowest
        self._population, self._settings, self._procedure = population, settings, procedure
        self._waves, self._closeness = waves(population.grid), closeness(population.grid)
        exams, self._size = len(settings.keys), population.grid.size
        self._cells = np.arange(exams * self._size).reshape(exams, self._size)
        self._answered = np.zeros(self._cells.size, dtype=np.bool_)
        self._draws = Draws(settings.keys)
        self._next_wave = np.zeros(exams, dtype=np.int64)

        # An exam's open cells lie at the start of its own stretch of the queue, with the last one flashed last.
        self._queue = np.zeros(self._cells.size, dtype=np.int64)
        self._open, self._picked = np.zeros((2, exams), dtype=np.int64)
        self._last_is_open = np.zeros(exams, dtype=np.bool_)
        self._grow(np.arange(exams))

    def select(self, exams: Ints, flashes: int) -> tuple[Ints, Ints]:
        count, first = self._open[exams], exams * self._size
        choice = self._draws.at(exams, flashes) * (count - self._last_is_open[exams])
        self._picked[exams] = picked = first + choice.astype(np.int64)
        cells = self._queue[picked]
        return np.where(count > 0, cells - first, STOP), self._procedure.stimulus[cells]

    def update(self, exams: Ints, location: Ints, db: Ints, seen: Bools, response_ms: Floats) -> None:
        count, first = self._open[exams], exams * self._size
        cells, last = first + location, first + count - 1
        self._procedure.update(cells, db, seen)
        self._answered[cells], finished = True, self._procedure.finished[cells]
        self._queue[self._picked[exams]], self._queue[last] = self._queue[last], cells
        self._open[exams], self._last_is_open[exams] = count - finished, ~finished
        self._grow(exams[finished & (count == 1)])

    def skip(self, exams: Ints, location: Ints, db: Ints) -> None:
        """A spoilt flash leaves its location open."""

    def estimate(self, exams: Ints) -> Estimate:
        procedure, parts = self._procedure, []
        for cells in np.split(self._cells[exams], range(_CHUNK, len(exams), _CHUNK)):
            threshold = np.where(self._answered[cells] | procedure.finished[cells], procedure.threshold[cells], np.nan)
            parts.append(with_interval(threshold, procedure.posterior[cells], self._lowest)[:3])
        return Estimate(*np.concatenate(parts, axis=1))

    def _grow(self, exams: Ints) -> None:
        """Open the next wave in exams that have no location open."""
        while len(exams) and len(exams := exams[self._next_wave[exams] <= self._waves.max()]):
            wave = self._waves == self._next_wave[exams, None]
            cells, location = self._cells[exams], np.nonzero(wave)[1]
            prior, guess = self._population.prior[location], self._guess(cells)[wave]
            if not np.isnan(guess).all():  # all exams are at their seeds together, or none is
                prior *= _TILT[np.rint(10 * guess).astype(np.int64)]
            if self._settings.previous is not None:
                previous = self._settings.previous[exams][wave]
                prior = _CHANGED * normalise(prior) + (1 - _CHANGED) * normalise(prior * previous_likelihood(previous))
                guess = np.where(np.isnan(previous), guess, previous)
            self._procedure.begin(cells[wave], prior, guess)

            is_open = wave & ~self._procedure.finished[cells]
            self._queue[cells] = cells[:, :1] + np.argsort(~is_open, axis=1, kind="stable")
            self._open[exams] = is_open.sum(axis=1)
            self._next_wave[exams] += 1
            exams = exams[self._open[exams] == 0]

    def _guess(self, cells: Ints) -> Floats:
        """What is typical, moved by how far finished neighbours are from typical; NaN if none is finished."""
        finished, typical = self._procedure.finished[cells], self._population.typical
        deviation = np.where(finished, self._procedure.threshold[cells] - typical, 0)
        with np.errstate(invalid="ignore"):
            guess: Floats = typical + (deviation @ self._closeness) / (finished @ self._closeness)
        return guess.clip(0, MAX_DB)
