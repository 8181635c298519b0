"""One measured field, with what is known about the test. Every file format reads to this, or is written from it."""

from __future__ import annotations

import datetime as dt
import math
from typing import NamedTuple

import numpy as np

from wherenext.perimetry.arrays import Bools, Floats
from wherenext.perimetry.grid import Grid

HIGHEST_DB, LOWEST_DB = 50, -10
"""The values that a file may hold. Beyond these it is on another scale, or holds deviations."""
BELOW_ZERO = -2.0
"""The value of a point that missed the brightest stimulus, as in visualFields."""
OLDEST = 120
MOST_FIXATION_LOSSES = 0.2


class Own(NamedTuple):
    """What only our own exams know."""

    strategy: str
    presentations: int
    low: Floats
    """With `high`, a 90% interval, [points]."""
    high: Floats
    out_of_range: Bools
    """The threshold lies past what the device could show."""
    reliable: bool | None
    caution: str
    """Why the exam is not a finished measurement of a person, if it isn't."""


class Record(NamedTuple):
    """Whatever is unknown is NaN, `None` or empty."""

    source: str
    """The file, and the place in it."""
    grid: Grid
    db: Floats
    """On the 10,000 asb scale and in right-eye form, [points]."""
    patient: str = ""
    eye: str = ""
    """OD or OS."""
    age: float = math.nan
    date: dt.date | None = None
    time: dt.time | None = None
    kind: str = ""
    """visualFields' `type`, such as `pwg` for a patient with glaucoma."""
    false_positive: float = math.nan
    """A fraction, as are the next two."""
    false_negative: float = math.nan
    fixation_losses: float = math.nan
    seconds: float = math.nan
    name: str = ""
    born: dt.date | None = None
    fixation_checks: int = 0
    own: Own | None = None

    @property
    def gaps(self) -> int:
        """How many locations have no value."""
        return int(np.isnan(self.db[self.grid.tested]).sum())

    def on(self, grid: Grid) -> Record | None:
        """The same field on a grid whose locations are all among its points."""
        if grid is self.grid:
            return self
        if (picks := self.grid.picks(grid)) is None:
            return None
        return self._replace(grid=grid, db=np.append(self.db, np.nan)[picks])

    def anonymous(self) -> Record:
        return self._replace(name="", born=None)


def age_at(born: dt.date | None, date: dt.date | None) -> float:
    """To a tenth of a year, since a finer age beside the date of the test would give the birth date away."""
    if not (born and date):
        return math.nan
    if not 0 <= (age := round((date - born).days / 365.25, 1)) <= OLDEST:
        raise ValueError(f"the birth date and the date of the test make an age of {age:g}")
    return age


def share(errors: float, trials: float) -> float:
    return errors / trials if 0 <= errors <= trials > 0 else math.nan
