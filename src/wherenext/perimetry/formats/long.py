"""A row a point, with x, y and dB. The Rotterdam data is such a table, with a second one that describes its fields."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from wherenext.files.errors import InputError, WrongKind
from wherenext.files.tables import Table, plain_name, read_table
from wherenext.perimetry.arrays import Ints
from wherenext.perimetry.formats import cells
from wherenext.perimetry.formats.columns import SPELLINGS, Hints, facts
from wherenext.perimetry.formats.points import placed
from wherenext.perimetry.record import Record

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
    if not rotterdam and {"field_id", "threshold"} <= set(table.columns) and not table.find(*SPELLINGS["patient"]):
        raise InputError(
            f"the Rotterdam points need {_FIELDS} beside them, for each field's patient and eye", table.path
        )
    x, y = (np.array(table.parsed(table.find(*names) or "", cells.degrees)) for names in (_X, _Y))
    db = np.array(table.parsed(table.find(*_DB) or "", cells.threshold))

    test = _tests(table)
    rows = np.argsort(test, kind="stable")
    starts = np.flatnonzero(np.diff(test[rows], prepend=-1))
    _refuse_repeats(table, test, x, y)
    firsts = table.rows(rows[starts].tolist())
    about = _from_rotterdam(rotterdam, firsts, hints) if rotterdam else facts(firsts, hints, sided=True)
    fields = zip(*(np.split(values[rows], starts[1:]) for values in (x, y, db)), strict=True)
    return [placed(*field, **own) for field, own in zip(fields, about, strict=True)]


def points_of(table: Table) -> Path | None:
    """The file with the points, if this is the table of Rotterdam's fields."""
    if not {"field_id", "study_id", "site"} <= set(table.columns):
        return None
    if not (points := _partner(table.path, _POINTS)):
        raise WrongKind(f"these are Rotterdam's fields without their points; put {_POINTS} beside it", table.path)
    return points


def _partner(path: Path, name: str) -> Path | None:
    stem = Path(name).stem.casefold()
    found = sorted(other for other in path.parent.iterdir() if other.stem.casefold() == stem and other != path)
    return next((other for other in found if other.suffix == path.suffix), found[0] if found else None)


def _tests(table: Table) -> Ints:
    """A number for each row's test, in the order that the tests first appear."""
    named = (SPELLINGS[fact] for fact in ("patient", "eye", "date", "time", "age"))
    columns = [column for names in (*named, *zip(_TESTS)) if (column := table.find(*names))]
    if not columns:
        return np.zeros(len(table), dtype=np.int64)
    numbers: dict[tuple[str, ...], int] = {}
    keys = zip(*map(table.text, columns), strict=True)
    return np.fromiter(map(numbers.setdefault, keys, range(len(table))), dtype=np.int64)


def _refuse_repeats(table: Table, test: Ints, x: Any, y: Any) -> None:
    """A few repeated points are retests, and are averaged. A whole field twice is two tests run together."""
    place = np.unique(x + 1000 * y, return_inverse=True)[1]
    firsts = np.unique(test * (place.max() + 1) + place, return_index=True)[1]
    distinct, total = np.bincount(test[firsts]), np.bincount(test)
    if (doubled := np.flatnonzero((total > 0) & (total >= 1.8 * distinct))).size:
        row = np.setdiff1d(np.flatnonzero(test == doubled[0]), firsts)[0]
        cause = "this test's points come round again; add a column id, eye, date or visit that tells tests apart"
        raise InputError(cause, table.path, f"row {table.lines[row]}")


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
