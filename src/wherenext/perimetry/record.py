"""One measured field, with what is known about the test. Every file format reads to this, or is written from it."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wherenext.perimetry.arrays import Floats
from wherenext.perimetry.grid import Grid

HIGHEST_DB, LOWEST_DB = 50, -10
"""The values that a file may hold. Beyond these it is on another scale, or holds deviations."""
BELOW_ZERO = -2.0
"""The value of a point that missed the brightest stimulus, as in visualFields."""
OLDEST = 120
MOST_FIXATION_LOSSES, MOST_FALSE_POSITIVES = 0.2, 0.15


class Own(NamedTuple):
    """What only our own exams know."""

    strategy: str
    presentations: int
    db_range: tuple[float, float]
    low: Floats
    """With `high`, a 90% interval, [points]."""
    high: Floats
    bound: Floats
    """Where a threshold lies past what the device could show, that end of its range, and elsewhere NaN."""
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
    visit: float = math.nan
    """A number that puts tests in order, where nothing else does."""
    own: Own | None = None

    @property
    def gaps(self) -> int:
        """How many locations have no value."""
        return int(np.isnan(self.db[self.grid.tested]).sum())

    @property
    def identity(self) -> object:
        """Equal for copies of one test."""
        return self.patient, self.eye, self.date, self.time, self.db.tobytes()

    @property
    def real(self) -> bool:
        return self.kind.casefold() not in ("synthetic", "demonstration")

    def on(self, grid: Grid) -> Record | None:
        """The same field on a grid whose locations are all among its points."""
        if grid is self.grid:
            return self
        if (picks := self.grid.picks(grid)) is None:
            return None
        own = self.own and self.own._replace(
            low=self.own.low[picks], high=self.own.high[picks], bound=self.own.bound[picks]
        )
        return self._replace(grid=grid, db=np.append(self.db, np.nan)[picks], own=own)

    def anonymous(self) -> Record:
        return self._replace(name="", born=None)


def by_eye(records: Sequence[Record]) -> list[list[Record]]:
    """Each eye's tests on each grid, in order of time. Tests whose time is unknown come first.

    Those that aren't real are a series of their own.
    """
    eyes: dict[object, list[Record]] = {}
    for record in records:
        eyes.setdefault((record.patient.casefold(), record.eye, record.grid, record.real), []).append(record)
    return list(map(_in_order, eyes.values()))


def when(series: Sequence[Record]) -> list[float]:
    """Each test's time in years, or NaN: by date, unless a test has none and all have an age."""
    if all(record.age >= 0 for record in series) and not all(record.date for record in series):
        return [record.age for record in series]
    years = [record.date.toordinal() / 365.25 if record.date else math.nan for record in series]
    return years if any(record.date for record in series) else [record.age for record in series]


def _in_order(series: list[Record]) -> list[Record]:
    years = np.nan_to_num(when(series), nan=-1)
    moments = [
        (year, str(record.date or ""), str((record.date and record.time) or ""), np.nan_to_num(record.visit))
        for year, record in zip(years, series, strict=True)
    ]
    return [series[place] for place in sorted(range(len(series)), key=moments.__getitem__)]


def age_at(born: dt.date | None, date: dt.date | None) -> float:
    """To a tenth of a year, since a finer age beside the date of the test would give the birth date away."""
    if not (born and date):
        return math.nan
    if not 0 <= (age := round((date - born).days / 365.25, 1)) <= OLDEST:
        raise ValueError(f"the birth date and the date of the test make an age of {age:g}")
    return age


def share(errors: float, trials: float) -> float:
    return errors / trials if 0 <= errors <= trials > 0 else math.nan
