"""A row a point, with x, y and dB. The Rotterdam data is such a table, with a second one that describes its fields."""

from __future__ import annotations

import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.files.errors import InputError, WrongKind
from wherenext.files.tables import Table, plain_name, read_table
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.series import EYES, Record
from wherenext.perimetry.io import cells
from wherenext.perimetry.io.columns import SPELLINGS, Hints, facts
from wherenext.perimetry.io.points import eye_by_shape, placed

_X, _Y = (tuple(axis + unit for unit in ("", "deg", "(deg)", "degrees")) for axis in "xy")
_DB = ("db", "threshold", "sensitivity", "sens", "thresholddb", "threshold(db)", "sensitivitydb", "sensitivity(db)")
_TESTS = ("field_id", "field", "fieldn", "test_id", "test", "exam_id", "exam", "visit", "visit_id", "session")
"""Columns that tell one test from another, beside the patient, the eye, the date, the time and the age."""
NAMES = {plain_name(name) for name in (*_X, *_Y, *_DB, *_TESTS)}

_FIELDS, _POINTS = "VisualFields.csv", "VFPoints.csv"


def has_points(table: Table) -> bool:
    return all(table.find(*names) for names in (_X, _Y, _DB))


def read_long(table: Table, hints: Hints) -> list[Record]:
    rotterdam = "field_id" in table.columns and not table.find(*SPELLINGS["eye"]) and _partner(table.path, _FIELDS)
    if not rotterdam and {"field_id", "threshold"} <= set(table.columns) and not table.find(*SPELLINGS["id"]):
        raise InputError(
            f"the Rotterdam points need {_FIELDS} beside them, for each field's patient and eye", table.path
        )
    x, y, db = (
        np.fromiter(table.parsed(table.find(*names) or "", parse), np.float64, len(table))
        for names, parse in ((_X, cells.degrees), (_Y, cells.degrees), (_DB, cells.threshold))
    )

    test = _tests(table, x, y)
    rows = np.argsort(test, kind="stable")
    starts = np.flatnonzero(np.diff(test[rows], prepend=-1))
    firsts = table.rows(rows[starts].tolist())
    about = _from_rotterdam(rotterdam, firsts, hints) if rotterdam else facts(firsts, hints, sided=True)
    points = np.array([x, y, db])[:, rows]
    fields = [points[:, start:end] for start, end in pairwise([*starts, len(rows)])]
    left = [field for field, own in zip(fields, about, strict=True) if own.get("eye") == "OS"]
    if any(eye_by_shape(*field[:2]) == "OD" for field in {field[:2].tobytes(): field for field in left}.values()):
        warnings.warn(f"{table.path}: its left eyes are read as already in right-eye form", stacklevel=1)
        for field in left:
            field[0] *= -1
    return [placed(*field, **own) for field, own in zip(fields, about, strict=True)]


def is_rotterdam_fields(table: Table) -> bool:
    return {"field_id", "study_id", "site"} <= set(table.columns)


def points_of(fields: Table) -> Path:
    if not (points := _partner(fields.path, _POINTS)):
        raise WrongKind(f"these are Rotterdam's fields without their points; put {_POINTS} beside it", fields.path)
    return points


def _partner(path: Path, name: str) -> Path | None:
    stem = Path(name).stem.casefold()
    found = sorted(other for other in path.parent.iterdir() if other.stem.casefold() == stem and other != path)
    return next((other for other in found if other.suffix == path.suffix), found[0] if found else None)


def _tests(table: Table, x: Floats, y: Floats) -> Ints:
    """A number for each row's test, in the order that the tests first appear.

    A few repeated points are retests, and are averaged. A whole field twice is two tests run together. The age and
    the time are asked only then, since they may be left blank, or be each point's own.
    """
    place = np.unique(x + 1000 * y, return_inverse=True)[1]
    for more in ((), ("age",), ("age", "time")):
        telling = ("id", "eye", "date", *more)
        test = _numbered(table, [*(SPELLINGS[fact] for fact in telling), *zip(_TESTS)])
        firsts = np.unique(test * (place.max() + 1) + place, return_index=True)[1]
        distinct, total = np.bincount(test[firsts]), np.bincount(test)
        if not (doubled := np.flatnonzero((total > 0) & (total >= 1.8 * distinct))).size:
            return test
    row = np.setdiff1d(np.flatnonzero(test == doubled[0]), firsts)[0]
    cause = "this test's points come round again; add a column id, eye, date or visit that tells tests apart"
    raise InputError(cause, table.path, f"row {table.lines[row]}")


def _numbered(table: Table, spellings: list[tuple[str, ...]]) -> Ints:
    """For each row, the first row that agrees with it in these columns."""
    columns = [table.parsed(column, _same) for names in spellings if (column := table.find(*names))]
    first: dict[tuple[str, ...], int] = {}
    rows = zip(*columns or [[""] * len(table)], strict=True)
    return np.fromiter(map(first.setdefault, rows, range(len(table))), dtype=np.int64)


def _same(cell: str) -> str:
    """One spelling for cells that mean the same."""
    return EYES.get(cell.casefold()) or cell.casefold().removesuffix(".0")


def _from_rotterdam(path: Path, firsts: Table, hints: Hints) -> list[dict[str, Any]]:
    fields = read_table(path, {"study_id", "field_id", "site"}.__contains__, "the columns STUDY_ID, FIELD_ID and SITE")
    fields.text("site")
    about = dict(
        zip(fields.parsed("field_id", cells.patient), facts(fields, hints, sided=True, age_in_days=True), strict=True)
    )
    for row, field in enumerate(wanted := firsts.parsed("field_id", cells.patient)):
        if field not in about:
            raise firsts.error(f"{path.name} has no field {field}", row, "field_id")
    return [about[field] for field in wanted]
