"""The 4-2 staircase and Full Threshold, as the Open Perimetry Interface runs them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wherenext.perimetry.core.arrays import Bools, Floats, Ints
from wherenext.perimetry.core.posterior import normalise
from wherenext.perimetry.core.psychometric import Likelihood
from wherenext.perimetry.core.scale import LEVELS, MAX_DB
from wherenext.perimetry.core.strategy import BatchSettings
from wherenext.perimetry.strategies.classic.growth import Growth
from wherenext.perimetry.strategies.classic.limits import Limits

_SEED_START = 25


@dataclass(frozen=True)
class Staircase:
    """Staircases in a growth pattern. They start at 25 dB at the seeds, and elsewhere at the neighbours' guess."""

    kind: type[FourTwo]

    def start_batch(self, settings: BatchSettings) -> Growth:
        staircases = self.kind(len(settings.keys) * settings.grid.size, settings.brightest, settings.dimmest)
        return Growth(settings, _WithPosterior(staircases, settings.likelihood))


class FourTwo:
    """Steps of 4 dB, then 2 dB from the first reversal, until the second. Returns the mean of the last two.

    It holds any number of independent staircases. Each is a *cell*, and methods take an array of distinct cells.
    """

    def __init__(self, cells: int, brightest: int = 0, dimmest: int = MAX_DB) -> None:
        self._limits = Limits(cells, brightest, dimmest)
        self._reversals = np.zeros(cells, dtype=np.int64)
        self._direction = np.zeros(cells, dtype=np.int64)
        self._last = np.zeros(cells, dtype=np.int64)
        self.stimulus = np.zeros(cells, dtype=np.int64)
        self.threshold = np.full(cells, np.nan)
        """The result once a cell is finished, and until then the level that it has come to."""
        self.finished = np.zeros(cells, dtype=np.bool_)

    def begin(self, cells: Ints, start: ArrayLike) -> None:
        self._limits.reset(cells)
        self._reversals[cells] = self._direction[cells] = 0
        self.threshold[cells] = self.stimulus[cells] = self._limits.clip(start)
        self.finished[cells] = False

    def update(self, cells: Ints, db: Ints, seen: Bools) -> None:
        direction = np.where(seen, 1, -1)
        self._limits.record(cells, db, seen)
        self._reversals[cells] += direction == -self._direction[cells]
        reversals, at_limit = self._reversals[cells], self._limits.reached[cells]

        following = self._limits.clip(db + direction * np.where(reversals == 0, 4, 2))
        result = self._result(self._last[cells], db, seen)
        self.threshold[cells] = np.where(at_limit, db, np.where(reversals >= 2, result, following))
        self.finished[cells] = at_limit | (reversals >= 2)
        self.stimulus[cells], self._last[cells], self._direction[cells] = following, db, direction

    def _result(self, before: Ints, last: Ints, seen: Bools) -> ArrayLike:
        """The threshold, from the two stimuli of the final reversal and the answer to the last."""
        return (before + last) / 2


class FullThreshold(FourTwo):
    """A 4-2 staircase that returns the last seen. If that is over 4 dB from the start, a second runs from it."""

    def __init__(self, cells: int, brightest: int = 0, dimmest: int = MAX_DB) -> None:
        super().__init__(cells, brightest, dimmest)
        self._first_start = np.full(cells, np.nan)
        """NaN during the second staircase, whose result stands."""

    def begin(self, cells: Ints, start: ArrayLike) -> None:
        super().begin(cells, start)
        self._first_start[cells] = self.stimulus[cells]

    def update(self, cells: Ints, db: Ints, seen: Bools) -> None:
        super().update(cells, db, seen)
        surprising = abs(self.threshold[cells] - self._first_start[cells]) > 4
        again = cells[self.finished[cells] & surprising & ~self._limits.reached[cells]]
        super().begin(again, self.threshold[again])
        self._first_start[again] = np.nan

    def _result(self, before: Ints, last: Ints, seen: Bools) -> ArrayLike:
        return np.where(seen, last, before)


class _WithPosterior:
    """Staircases give no interval, so one comes from the prior and the answers, under the assumed likelihood."""

    def __init__(self, staircases: FourTwo, likelihood: Likelihood) -> None:
        self._staircases, self._likelihood = staircases, likelihood.table
        self.stimulus, self.threshold, self.finished = staircases.stimulus, staircases.threshold, staircases.finished
        self.posterior = np.full((len(self.stimulus), len(LEVELS)), 1 / len(LEVELS))

    def begin(self, cells: Ints, prior: Floats, guess: Floats) -> None:
        self.posterior[cells] = normalise(prior)
        self._staircases.begin(cells, np.nan_to_num(guess, nan=_SEED_START).round())

    def update(self, cells: Ints, db: Ints, seen: Bools) -> None:
        self.posterior[cells] = normalise(self.posterior[cells] * self._likelihood[seen.astype(np.int64), db])
        self._staircases.update(cells, db, seen)
