"""Tests of eyes, and series of them. Every file format reads to a `Record`, or is written from one."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.fields import Field
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.core.scale import BELOW_ZERO, MAX_DB

OLDEST = 120
MOST_FALSE_POSITIVES = 0.15
EYES = {
    **dict.fromkeys(["od", "right", "r", "re", "righteye"], "OD"),
    **dict.fromkeys(["os", "left", "l", "le", "lefteye"], "OS"),
}
"""How people spell each eye."""
_CAUTIONS = {
    "synthetic": "A synthetic field, not a person's.",
    "demonstration": "A demonstration only.",
    "incomplete": "The exam was cut short.",
}
"""For a test that has only its `kind` to tell."""


class ExamFacts(NamedTuple):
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
    complete: bool
    anything_seen: bool
    weights_sha256: str | None
    caution: str
    """Why the exam is not a finished measurement of a person, if it isn't."""


class Record(NamedTuple):
    """One test of one eye. Whatever is unknown is NaN, `None` or empty."""

    source: str
    """The file, and the place in it."""
    grid: Grid
    threshold: Floats
    """On the 10,000 asb scale and in right-eye form, [points]."""
    id: str = ""
    """The patient's."""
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
    exam: ExamFacts | None = None

    @classmethod
    def of(cls, field: Field, caution: str = "") -> Record:
        """An exam's result. `caution` says what else is known against it."""
        (brightest, dimmest), db = field.db_range, field.threshold.copy()
        bound = np.select([field.below_range, field.above_range], [brightest, dimmest], np.nan)
        db[(bound == 0) & (db < 2)] = BELOW_ZERO
        bound[(bound <= 0) | (bound >= MAX_DB)] = np.nan
        flashes = [flash for flash in field.presentations if flash.point not in field.grid.blind_spot]
        last_press = max((number for number, flash in enumerate(flashes, start=1) if flash.seen), default=0)
        stopped = last_press and field.status == Status.NO_ANSWERS and field.reliable is False
        if stopped or not field.complete:
            # Our strategy has a belief about a point that it never flashed, but that is no measurement.
            answered = [flash.point for flash in flashes[: last_press if stopped else None] if flash.seen is not None]
            db[~np.isin(np.arange(len(db)), answered)] = np.nan
        unseen = sum(flash.seen is False for flash in flashes[last_press:])
        if stopped:
            caution += f" The patient stopped answering: the last {unseen} flashes went unseen."
        elif unseen and not last_press:
            caution += " Nothing was seen: the eye is blind, or the button or the display didn't work."
        elif field.status == Status.NO_ANSWERS:
            caution += f" The last {unseen} flashes went unseen: the patient stopped answering, or is blind there."
        caution += " The exam was cut short." * (not field.complete)
        if not np.isnan(bound).all():
            caution += f" Some points lie past the device's {brightest} to {dimmest} dB, so the indices are rough."
        facts = ExamFacts(
            Path(field.strategy).name,
            len(field.presentations),
            field.db_range,
            field.low,
            field.high,
            bound,
            field.reliable,
            field.complete and not stopped,
            bool(last_press),
            field.weights_sha256,
            caution.strip(),
        )
        return cls(
            "the exam",
            field.grid,
            db,
            eye=field.eye,
            age=_or_nan(field.age),
            kind="" if facts.complete else "incomplete",
            false_positive=_or_nan(field.false_positive_rate),
            false_negative=_or_nan(field.false_negative_rate),
            fixation_losses=share(field.fixation_losses, field.fixation_checks),
            fixation_checks=field.fixation_checks,
            exam=facts,
        )

    @property
    def gaps(self) -> int:
        """How many locations have no value."""
        return int(np.isnan(self.threshold[self.grid.tested]).sum())

    @property
    def identity(self) -> object:
        """Equal for copies of one test."""
        return self.id, self.eye, self.date, self.time, self.threshold.tobytes()

    @property
    def complete(self) -> bool:
        """False for an exam that is unfinished, or that was cut short."""
        return self.exam.complete if self.exam else self.kind.casefold() != "incomplete"

    @property
    def caution(self) -> str:
        """Why this is not a finished measurement of a person, if it isn't."""
        return self.exam.caution if self.exam else _CAUTIONS.get(self.kind.casefold(), "")

    @property
    def real(self) -> bool:
        return self.kind.casefold() not in ("synthetic", "demonstration")

    def on(self, grid: Grid) -> Record | None:
        """The same field on a grid whose locations are all among its points."""
        if grid is self.grid:
            return self
        if (picks := self.grid.picks(grid)) is None:
            return None
        own = self.exam and self.exam._replace(
            low=self.exam.low[picks], high=self.exam.high[picks], bound=self.exam.bound[picks]
        )
        return self._replace(grid=grid, threshold=np.append(self.threshold, np.nan)[picks], exam=own)

    def row(self) -> dict[str, object]:
        """The test as a row of a wide table, as `pandas.DataFrame` takes a list of them."""
        names = ("id", "eye", "date", "age", "kind", "false_positive", "false_negative", "fixation_losses", "seconds")
        about = {name: getattr(self, name) for name in names} | {"grid": self.grid.name}
        about |= {"reliable": self.exam and self.exam.reliable, "complete": self.complete, "caution": self.caution}
        return about | {f"l{number}": db for number, db in enumerate(self.threshold.tolist(), start=1)}

    def anonymous(self) -> Record:
        return self._replace(name="", born=None)


def as_records(tests: Iterable[Record | Field]) -> list[Record]:
    """A program's tests, from files or from exams."""
    if isinstance(tests, str | PathLike):
        raise InputError(f"expected tests, and not a path: write read_fields({str(tests)!r})")
    records = [Record.of(test) if isinstance(test, Field) else test for test in tests]
    for record in records:
        if not isinstance(record, Record):
            raise InputError(f"expected an exam's result or a test from read_fields, not {record!r:.60}")
    return records


def by_eye(records: Sequence[Record]) -> list[list[Record]]:
    """Each eye's tests on each grid, in order of time. Tests whose time is unknown come first.

    Those that aren't real are a series of their own.
    """
    eyes: dict[object, list[Record]] = {}
    for record in records:
        eyes.setdefault((record.id.casefold(), record.eye, record.grid, record.real), []).append(record)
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


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def share(errors: float, trials: float) -> float:
    return errors / trials if 0 <= errors <= trials > 0 else math.nan
