"""How far RLPeri's exams have come. The strategy and the environment both run on this."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Bools, Floats, Ints
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.population import Population
from wherenext.perimetry.core.psychometric import Likelihood
from wherenext.perimetry.core.scale import LEVELS, MAX_DB
from wherenext.perimetry.core.strategy import STOP
from wherenext.perimetry.strategies.classic.zest import Zest, ZestCells

STOPS = (1, 2, 3)
DEFAULT_STOP = 3
COUNT_SCALE = 10
"""The network sees the counts divided by this."""

_LIKELIHOOD = Likelihood(0, 0, sd=0.5)
_WIDEST = 40


def layout(grid: Grid) -> tuple[Ints, Ints]:
    """Each location's row, from the top, and its column. The 24-2 fills 8 x 9."""
    row, column = (np.unique(axis, return_inverse=True)[1] for axis in (-grid.xy[:, 1], grid.xy[:, 0]))
    if max(row.max(), column.max()) >= _WIDEST:
        raise InputError(f"RLPeri needs a grid of rows and columns, at most {_WIDEST} of each")
    return row, column


class Progress:
    """A batch of exams, each with at most one location under test."""

    def __init__(
        self, population: Population, stop: int, exams: int, brightest: int = 0, dimmest: int = MAX_DB
    ) -> None:
        size = population.grid.size
        self._row, self._column = layout(population.grid)
        self._cells = np.arange(exams * size).reshape(exams, size)
        rule = Zest(likelihood=_LIKELIHOOD, choice="mode", stop="distance", stop_value=stop, max_presentations=100)
        self._zest, self._range = ZestCells(self._cells.size, rule, brightest, dimmest), (brightest, dimmest)
        self._zest.begin(self._cells.ravel(), np.tile(population.prior, (exams, 1)))

        shape = exams, 2, len(LEVELS), self._row.max() + 1, self._column.max() + 1
        self.counts: NDArray[np.uint8] = np.zeros(shape, dtype=np.uint8)
        """The state: answers, [exams, seen or unseen, stimulus, row, column]."""
        self.untested = np.ones((exams, size), dtype=np.bool_)
        self.location = np.full(exams, STOP)
        """Under test, or `STOP` between locations."""

    def open(self, exams: Ints, location: Ints, start: Ints) -> None:
        self.location[exams] = location
        self._zest.stimulus[self._cells[exams, location]] = np.clip(start, *self._range)

    def stimulus(self, exams: Ints) -> Ints:
        cells: Ints = self._cells[exams, self.location[exams]]
        return self._zest.stimulus[cells]

    def update(self, exams: Ints, location: Ints, db: Ints, seen: Bools) -> None:
        """Take in the answer to any flash. Its location is under test from then on, until ZEST finishes it."""
        cells = self._cells[exams, location]
        self.counts[exams, 1 - seen, db, self._row[location], self._column[location]] += 1
        self._zest.update(cells, db, seen)
        self.untested[exams, location] = False
        self.location[exams] = np.where(self._zest.finished[cells], STOP, location)

    def thresholds(self, exams: Ints, untested: float) -> Floats:
        return np.where(self.untested[exams], untested, self._zest.threshold[self._cells[exams]])

    def posteriors(self, exams: Ints) -> Floats:
        return self._zest.posterior[self._cells[exams]]
