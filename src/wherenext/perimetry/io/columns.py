"""The columns of a table that describe a test, whichever layout holds its thresholds."""

from __future__ import annotations

import datetime as dt
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from wherenext.files.dates import Order, day_order, parse_date, parse_duration, parse_time, time_in
from wherenext.files.tables import Table, number, plain_name
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.series import OLDEST, age_at
from wherenext.perimetry.io import cells

SPELLINGS = {
    "id": ("id", "patid", "patient", "patient_id", "study_id", "subject", "subject_id"),
    "eye": ("eye", "site", "laterality"),
    "age": ("age",),
    "kind": ("type",),
    "date": ("date", "test_date", "exam_date", "visit_date"),
    "time": ("time",),
    "false_positive": ("fpr", "fp", "false_positives"),
    "false_negative": ("fnr", "fn", "false_negatives"),
    "fixation_losses": ("fl", "fixation_losses"),
    "visit": ("visit", "fieldn"),
    "seconds": ("duration",),
    "name": ("name", "patient_name"),
    "born": ("birth_date", "dob", "date_of_birth"),
}
"""The columns that may give each attribute of a `Record`."""
NAMES = {plain_name(name) for names in SPELLINGS.values() for name in names}

_PARSERS: dict[str, Callable[[str], object]] = {
    "id": cells.patient,
    "eye": cells.eye,
    "age": cells.age,
    "kind": cells.words,
    "time": parse_time,
    "false_positive": cells.rate,
    "false_negative": cells.rate,
    "fixation_losses": cells.rate,
    "seconds": lambda cell: parse_duration(cell) or math.nan,  # visualFields writes 00:00:00 for unknown
    "name": cells.words,
    "visit": lambda cell: float(found[0]) if (found := re.search(r"\d{1,9}", cell, re.ASCII)) else math.nan,
}
_FOR_SIMULATION = ("id", "age", "kind")


@dataclass(frozen=True)
class Hints:
    """What a reader is told beside the file."""

    grid: Grid | None = None
    """The points that a wide table's columns stand for."""
    dates: Order | None = None
    details: bool = True
    """Whether dates, rates and the like are wanted. A simulation needs none, so there they can't be wrong."""
    unfinished: bool = False
    """Whether an unfinished exam that is named gives its field so far. Only a job that keeps the caution may ask."""

    def date_parser(self, column: Iterable[str] = ()) -> Callable[[str], dt.date | None]:
        """For the dates of a column, which may settle whether the day or the month comes first."""
        order = self.dates or day_order(column)
        return partial(parse_date, order=order, guess=not self.details)


def facts(table: Table, hints: Hints, *, sided: bool = False, age_in_days: bool = False) -> list[dict[str, Any]]:
    """Attributes of a `Record` for each row. `sided` says that the eye is needed to read the points."""
    wanted = SPELLINGS if hints.details else (*_FOR_SIMULATION, *["eye"] * sided)
    parsers = _PARSERS | ({"age": _days_as_years} if age_in_days else {})
    found: dict[str, list[Any]] = {}
    for fact in wanted:
        if column := table.find(*SPELLINGS[fact]):
            found[fact] = table.parsed(column, parsers.get(fact) or hints.date_parser(table.text(column)))
            if fact == "date":
                found["time"] = table.parsed(column, time_in)
    if "age" not in found and {"born", "date"} <= found.keys():
        found["age"] = [
            _age(table, row, *dates) for row, dates in enumerate(zip(found["born"], found["date"], strict=True))
        ]
    found["source"] = [f"{table.path}, row {line}" for line in table.lines]
    return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]


def _days_as_years(cell: str) -> float:
    days = number(cell, -1, OLDEST * 366)
    return round(days / 365.25, 2) if days >= 0 else math.nan


def _age(table: Table, row: int, born: dt.date | None, date: dt.date | None) -> float:
    try:
        return age_at(born, date)
    except ValueError as error:
        raise table.error(str(error), row, table.find(*SPELLINGS["born"]) or "") from None
