"""One test of one eye, with all that is known against it. Every file format reads to one, or is written from one."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.fields import Field
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.reliability import MOST_FALSE_POSITIVES, MOST_FIXATION_LOSSES, Status
from wherenext.perimetry.core.scale import BELOW_ZERO, MAX_DB

OLDEST = 120
EYES = {
    **dict.fromkeys(["od", "right", "r", "re", "righteye"], "OD"),
    **dict.fromkeys(["os", "left", "l", "le", "lefteye"], "OS"),
}
"""How people spell each eye."""
STANDARD_STIMULUS = "white size III"
OURS = "wherenext "
"""It starts the name of our own exams' strategy, so that a device's ZEST isn't taken for ours."""

_STRAY_PRESSES = 2
_CAUTIONS = {
    "synthetic": "A synthetic field, not a person's.",
    "demonstration": "A demonstration only.",
    "incomplete": "The exam was cut short.",
}
"""For a test that has only its `kind` to tell."""

Bounds = tuple[tuple[tuple[float, float], str], ...]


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
    elapsed: float = math.nan
    """Years since the eye's first test."""
    size: str = "III"
    """Goldmann's."""
    colour: str = "white"
    strategy: str = ""
    weights_sha256: str | None = None
    reliable: bool | None = None
    """The verdict of whatever gave the test. See also `unreliable`."""
    cut_short: bool = False
    nothing_seen: bool = False
    """Next to nothing was seen, at all or towards the end, so blindness can't be told from a dead button."""
    bounds: Bounds = ()
    """The x and y of each threshold that lies past what the device could show, with its bound, such as "<10"."""
    scale_assumed: bool = False
    """Nothing says that the dB are on the 10,000 asb scale."""
    remarks: str = ""
    exam: Field | None = None
    """For one of our own exams, its whole result."""
    zone: str = ""
    """That of `time`, as UTC+01:00."""
    rescaled: bool = False
    """The dB were moved from another scale. A converted file says so, or `--scale` would move them again."""
    device: str = ""
    """The perimeter, if a table names it."""

    @classmethod
    def of(cls, field: Field, caution: str = "") -> Record:
        """An exam's result. `caution` says what else is known against it."""
        (brightest, dimmest), db = field.db_range, field.threshold.copy()
        db[field.below_range & (brightest == 0) & (db < 2)] = BELOW_ZERO
        ends = (
            (field.below_range & (brightest > 0), f"<{brightest}"),
            (field.above_range & (dimmest < MAX_DB), f">{dimmest}"),
        )
        bounds = tuple((field.grid.points[point], label) for past, label in ends for point in np.flatnonzero(past))

        flashes = [flash for flash in field.presentations if flash.point not in field.grid.blind_spot]
        presses = [number for number, flash in enumerate(flashes, start=1) if flash.seen]
        last_press, silent = max(presses, default=0), field.status == Status.NO_ANSWERS
        stopped = bool(presses) and silent and field.reliable is False
        if stopped or not field.complete:
            # Our strategy has a belief about a point that it never flashed, but that is no measurement.
            answered = [flash.point for flash in flashes[: last_press if stopped else None] if flash.seen is not None]
            db[~np.isin(np.arange(len(db)), answered)] = np.nan
        unseen = sum(flash.seen is False for flash in flashes[last_press:])
        nothing_seen = unseen > 0 and not stopped and len(presses) <= _STRAY_PRESSES * silent
        if stopped:
            caution += f" The patient stopped answering: the last {unseen} flashes went unseen."
        elif nothing_seen:
            caution += " Next to nothing" if presses else " Nothing"
            caution += " was seen: the eye is blind, or the button or the display didn't work."
        elif silent:
            nothing_seen = True
            caution += f" The last {unseen} flashes went unseen: the patient stopped answering, or is blind there."
        caution += " The exam was cut short." * (not field.complete)
        if field.minutes is not None:
            caution += f" With a budget of {field.minutes:g} minutes, small defects are missed more often."
        if bounds:
            caution += f" Some points lie past the device's {brightest} to {dimmest} dB, so the indices are rough."
        return cls(
            "the exam",
            field.grid,
            db,
            eye=field.eye,
            age=_or_nan(field.age),
            kind="incomplete" * (cut_short := stopped or not field.complete),
            false_positive=_or_nan(field.false_positive_rate),
            false_negative=_or_nan(field.false_negative_rate),
            fixation_losses=share(field.fixation_losses, field.fixation_checks),
            fixation_checks=field.fixation_checks,
            strategy=OURS + Path(field.strategy).name,
            weights_sha256=field.weights_sha256,
            reliable=field.reliable,
            cut_short=cut_short,
            nothing_seen=nothing_seen,
            bounds=bounds,
            remarks=caution.strip(),
            exam=field,
        )

    @property
    def gaps(self) -> int:
        """How many locations have no value."""
        return int(np.isnan(self.threshold[self.grid.tested]).sum())

    @property
    def complete(self) -> bool:
        """False for an exam that is unfinished, or that was cut short."""
        return not self.cut_short and self.kind.casefold() != "incomplete"

    @property
    def unreliable(self) -> bool:
        rates = self.fixation_losses > MOST_FIXATION_LOSSES or self.false_positive > MOST_FALSE_POSITIVES
        return rates or self.reliable is False

    @property
    def sound(self) -> bool:
        """Whether it is fit to be compared with the eye's other tests."""
        return self.complete and not (self.unreliable or self.nothing_seen)

    @property
    def caution(self) -> str:
        """Why this is not a finished measurement of a person, if it isn't."""
        said = "" if self.strategy.startswith(OURS) and self.remarks else _CAUTIONS.get(self.kind.casefold(), "")
        return f"{said} {self.remarks}".strip()

    @property
    def real(self) -> bool:
        return self.kind.casefold() not in ("synthetic", "demonstration")

    @property
    def stimulus(self) -> str:
        return f"{self.colour} size {self.size}"

    def on(self, grid: Grid) -> Record | None:
        """The same field on a grid whose locations are all among its points."""
        if grid.matches(self.grid):
            return self
        if (picks := self.grid.picks(grid)) is None:
            return None
        return self._replace(grid=grid, threshold=np.append(self.threshold, np.nan)[picks])

    def row(self) -> dict[str, object]:
        """The test as a row of a wide table, as `pandas.DataFrame` takes a list of them."""
        names: tuple[str, ...] = (
            "id",
            "eye",
            "date",
            "age",
            "kind",
            "false_positive",
            "false_negative",
            "fixation_losses",
            "seconds",
        )
        names += ("stimulus", "strategy", "reliable", "complete", "caution")
        about = {name: getattr(self, name) for name in names} | {"grid": self.grid.name}
        return about | {f"l{number}": db for number, db in enumerate(self.threshold.tolist(), start=1)}

    def anonymous(self) -> Record:
        return self._replace(name="", born=None) if self.name or self.born else self


def as_records(tests: Iterable[Record | Field]) -> list[Record]:
    """A program's tests, from files or from exams."""
    if isinstance(tests, str | PathLike):
        raise InputError(f"expected tests, and not a path: write read_fields({str(tests)!r})")
    records = [Record.of(test) if isinstance(test, Field) else test for test in tests]
    for record in records:
        if not isinstance(record, Record):
            raise InputError(f"expected an exam's result or a test from read_fields, not {record!r:.60}")
    return records


def share(errors: float, trials: float) -> float:
    return errors / trials if 0 <= errors <= trials > 0 else math.nan


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
