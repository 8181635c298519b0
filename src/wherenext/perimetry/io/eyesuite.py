"""The CSV that Haag-Streit's EyeSuite writes for Octopus perimeters. It has a row a test, and no header."""

from __future__ import annotations

import csv
import datetime as dt
import math
import re
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from wherenext.files.dates import parse_duration, parse_time
from wherenext.files.errors import InputError
from wherenext.files.tables import MAX_MEGABYTES, number
from wherenext.files.text import read_text
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import MOST_POINTS
from wherenext.perimetry.core.series import Record, age_at, share
from wherenext.perimetry.io import cells
from wherenext.perimetry.io.columns import Hints
from wherenext.perimetry.io.points import on_our_scale, placed

# Columns are counted from 1.
_ID, _LAST_NAME, _FIRST_NAME, _BORN = 1, 2, 3, 4
_EYE, _ZERO_DB_ASB, _DURATION, _DATE, _TIME, _POINTS = 18, 22, 26, 27, 28, 30
_POSITIVE_TRIALS, _FALSE_POSITIVES, _NEGATIVE_TRIALS, _FALSE_NEGATIVES = 33, 34, 35, 36
_FIRST_POINT, _PER_POINT = 44, 5
"""Each point has x, y, phase 1, phase 2 and the normal value, all times ten."""
_EYES, _BOTH_EYES = {"0": "OD", "1": "OS"}, "3"

_float = lru_cache(maxsize=4096)(float)

Value = TypeVar("Value")


def separator_of(start: str) -> str | None:
    """The separator of an EyeSuite file that starts with this text, or `None` if it isn't one."""
    for line in start.split("\n", 5)[:5]:
        for separator in ";\t,":
            row = _cells(line, separator)
            count = row[_POINTS - 1].strip() if len(row) > _FIRST_POINT else ""
            if re.fullmatch(r"\d{1,3}", count, re.A) and len(row) >= _FIRST_POINT + _PER_POINT * max(int(count) - 1, 1):
                return separator
        if re.search(r"\b(l|sens)[ _]?0*1\b", line, re.IGNORECASE):  # a wide table's header
            break
    return None


def read_eyesuite(path: Path, separator: str, hints: Hints) -> list[Record]:
    text = read_text(path, MAX_MEGABYTES)
    lines, dates = (
        enumerate(text.split("\n"), start=1),
        hints.date_parser(re.findall(r"\d\d?/\d\d?/\d+", text) if "/" in text else ()),
    )
    rows = (_Row(_cells(line, separator), path, number) for number, line in lines if separator in line)
    records, binocular = [], 0
    for row in rows:
        if row.text(_EYE) == _BOTH_EYES:
            binocular += 1
        elif any(row.cells[_EYE - 1 :]):  # otherwise a title, or empty
            records.append(row.record(dates))
    if binocular:
        warnings.warn(f"{path}: {binocular} of the tests are of both eyes at once, and are left out", stacklevel=1)
    return records


def _cells(line: str, separator: str) -> list[str]:
    """EyeSuite quotes nothing, so a quote in a note is plain text, unless a spreadsheet has saved the file again."""
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=separator, strict=True))
        except csv.Error:
            pass
    return line.split(separator)


class _Row:
    def __init__(self, cells: list[str], path: Path, line: int) -> None:
        self.cells, self._path, self._source = cells, path, f"{path}, row {line}"

    def text(self, column: int) -> str:
        return self.cells[column - 1].strip() if column <= len(self.cells) else ""

    def record(self, dates: Callable[[str], dt.date | None]) -> Record:
        eye = self._get(_EYE, _eye)
        x, y, first, second = self._points()
        phases = np.concatenate([first, second])
        scale = float(self.text(_ZERO_DB_ASB)) if re.fullmatch(r"\d{1,6}", self.text(_ZERO_DB_ASB), re.A) else 0
        born, date = (self._get(column, dates) for column in (_BORN, _DATE))
        return placed(
            np.concatenate([x, x]),
            np.concatenate([y, y]),
            on_our_scale(np.where(phases < 0, np.nan, phases), scale, self._path),
            source=self._source,
            id=self._get(_ID, lambda cell: cell and cells.patient(cell)),
            eye=eye,
            age=self._get(_BORN, lambda _: age_at(born, date)),
            date=date,
            time=self._get(_TIME, parse_time),
            false_positive=share(self._get(_FALSE_POSITIVES, number), self._get(_POSITIVE_TRIALS, number)),
            false_negative=share(self._get(_FALSE_NEGATIVES, number), self._get(_NEGATIVE_TRIALS, number)),
            seconds=self._get(_DURATION, lambda cell: parse_duration(cell) if ":" in cell else math.nan),
            name=", ".join(filter(None, map(self.text, (_LAST_NAME, _FIRST_NAME)))),
            born=born,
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

    def _get(self, column: int, parse: Callable[[str], Value]) -> Value:
        try:
            return parse(self.text(column))
        except ValueError as error:
            raise InputError(str(error), self._source, f"column {column}") from None


def _eye(code: str) -> str:
    if (code := code.removesuffix(".0")) not in _EYES:
        raise ValueError(f"expected 0 for the right eye or 1 for the left, not {code[:30]!r}")
    return _EYES[code]
