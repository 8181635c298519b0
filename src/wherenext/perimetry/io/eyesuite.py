"""The CSV that Haag-Streit's EyeSuite writes for Octopus perimeters. It has a row a test, and no header."""

from __future__ import annotations

import csv
import math
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from wherenext.files.cells import number
from wherenext.files.dates import Order, day_order, parse_date, parse_time
from wherenext.files.errors import InputError
from wherenext.files.tables import MAX_TITLE_ROWS
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import MOST_POINTS
from wherenext.perimetry.core.record import Record, share
from wherenext.perimetry.io import cells
from wherenext.perimetry.io.hints import SCREENING, Hints, LeftOut
from wherenext.perimetry.io.points import placed

# Columns are counted from 1.
_ID, _LAST_NAME, _FIRST_NAME, _BORN = 1, 2, 3, 4
_EYE, _SIZE, _STRATEGY, _COLOUR, _DURATION, _DATE, _TIME, _POINTS = 18, 20, 23, 24, 26, 27, 28, 30
_POSITIVE_TRIALS, _FALSE_POSITIVES, _NEGATIVE_TRIALS, _FALSE_NEGATIVES = 33, 34, 35, 36
_FIRST_POINT, _PER_POINT = 44, 5
"""Each point has x, y, phase 1, phase 2 and the normal value, all times ten."""
_SCREENED_DB = 100
"""A point that was only screened holds a code from here up."""
_EYES = {"0": "OD", "1": "OS", "3": cells.BOTH_EYES}
_STRATEGIES = {
    "0": "normal",
    "1": "dynamic",
    "2": "2LT/normal",
    "3": "low vision",
    "4": "1LT",
    "6": "TOP",
    "11": "GATE",
}
_COLOURS = {"": "white", "0": "white", "1": "blue on yellow"}
"""These codes are as visualFields reads them."""

_float = lru_cache(maxsize=4096)(float)

Value = TypeVar("Value")


def separator_of(text: str) -> str | None:
    """`None` if no row near the top has an eye, a date and a count of points where EyeSuite puts them."""
    for line in text[: 2**18].split("\n")[:MAX_TITLE_ROWS]:
        for separator in ";\t,":
            row = _Row(_cells(line, separator), "")
            counted = re.fullmatch(r"\d{0,3}", row.text(_POINTS), re.A) and len(row.cells) > _FIRST_POINT
            if counted and row.code(_EYE) in _EYES and re.search(r"\d[ ./-]\w+[ ./-]\d|^\d{5}$", row.text(_DATE)):
                return separator
    return None


def read_eyesuite(text: str, separator: str, path: Path, hints: Hints) -> list[Record | LeftOut]:
    order = hints.dates or day_order(re.findall(r"\d\d?/\d\d?/\d+", text) if "/" in text else ())
    lines = enumerate(text.split("\n"), start=1)
    rows = (_Row(_cells(line, separator), f"{path}, row {number}") for number, line in lines if separator in line)
    return [row.test(order, hints) for row in rows if any(row.cells[_EYE - 1 :])]  # the others are titles, or empty


def _cells(line: str, separator: str) -> list[str]:
    """EyeSuite quotes nothing, so a quote in a note is plain text, unless a spreadsheet has saved the file again."""
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=separator, strict=True))
        except csv.Error:
            pass
    return line.split(separator)


class _Row:
    def __init__(self, cells: list[str], source: str) -> None:
        self.cells, self._source = cells, source

    def text(self, column: int) -> str:
        return self.cells[column - 1].strip() if column <= len(self.cells) else ""

    def code(self, column: int) -> str:
        return self.text(column).removesuffix(".0")

    def test(self, order: Order | None, hints: Hints) -> Record | LeftOut:
        eye = self._get(_EYE, _eye)
        if self.code(_POINTS) in ("", "0"):
            return LeftOut(self._source, SCREENING)
        points = self._points()
        x, y, first, second = points[:, ~(points[2] >= _SCREENED_DB)]
        phases = np.concatenate([first, second])
        born, date = None, None
        with suppress(*[InputError] * (not hints.details)):  # a simulation can do without the age
            born = self._get(_BORN, partial(parse_date, order=order))
            date = self._get(_DATE, partial(cells.date_of_test, order=order))
        screened, strategy = points.shape[1] - len(x), _STRATEGIES.get(self.code(_STRATEGY))
        return placed(
            np.concatenate([x, x]),
            np.concatenate([y, y]),
            np.where((phases < 0) | (phases >= _SCREENED_DB), np.nan, phases),
            hints.scale or math.nan,
            source=self._source,
            id=self._get(_ID, lambda cell: cell and cells.patient(cell)),
            eye=eye,
            age=self._get(_BORN, lambda _: cells.age_at(born, date)),
            date=date,
            time=self._optional(_TIME, parse_time),
            false_positive=share(self._get(_FALSE_POSITIVES, number), self._get(_POSITIVE_TRIALS, number)),
            false_negative=share(self._get(_FALSE_NEGATIVES, number), self._get(_NEGATIVE_TRIALS, number)),
            seconds=self._optional(_DURATION, cells.duration),
            name=", ".join(filter(None, map(self.text, (_LAST_NAME, _FIRST_NAME)))),
            born=born,
            size=self._get(_SIZE, cells.size),
            colour=_COLOURS.get(self.code(_COLOUR), "other"),
            strategy=f"Octopus {strategy}" if strategy else "",
            remarks=f"{screened} points were only screened, and are left out." if screened else "",
        )

    def _points(self) -> Floats:
        """x, y and the two phases, [4, points]."""
        count = self._get(_POINTS, lambda cell: number(cell, 2, MOST_POINTS))
        end = _FIRST_POINT + _PER_POINT * int(count) if count > 0 else math.inf
        if len(self.cells) < end - 1:
            cause = f"the row has {len(self.cells)} values, too few for {self.text(_POINTS) or 'its'} points"
            raise InputError(cause, self._source)
        try:
            values = np.fromiter(map(_float, self.cells[_FIRST_POINT - 1 : int(end) - 1]), dtype=np.float64)
        except ValueError:
            values = np.array([self._get(column, number) for column in range(_FIRST_POINT, int(end))])
        return values.reshape(-1, _PER_POINT).T[:4] / 10

    def _optional(self, column: int, parse: Callable[[str], Value]) -> Value:
        try:
            return self._get(column, parse)
        except InputError as error:
            warnings.warn(f"{error}, so it is not read", stacklevel=1)
            return parse("")

    def _get(self, column: int, parse: Callable[[str], Value]) -> Value:
        try:
            return parse(self.text(column))
        except ValueError as error:
            raise InputError(str(error), self._source, f"column {column}") from None


def _eye(code: str) -> str:
    if (code := code.removesuffix(".0")) not in _EYES:
        raise ValueError(f"expected 0 for the right eye or 1 for the left, not {code[:30]!r}")
    return _EYES[code]
