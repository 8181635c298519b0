"""A row a point, with x, y and dB. The Rotterdam data is such a table, with a second one that describes its fields."""

from __future__ import annotations

import re
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.files.cells import identifier
from wherenext.files.columns import Column, plain
from wherenext.files.errors import InputError, WrongKind
from wherenext.files.tables import Table, read_table
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.record import EYES, Record
from wherenext.perimetry.core.scale import BELOW_ZERO
from wherenext.perimetry.io import cells
from wherenext.perimetry.io.columns import FIELDS, Described
from wherenext.perimetry.io.hints import Hints, LeftOut
from wherenext.perimetry.io.points import eye_by_shape, placed
from wherenext.perimetry.io.thresholds import read_thresholds

_NAMES_A_TEST = re.compile(r"(field|test|exam|session|vf)(id|no|number)?|visitid|sopinstanceuid")
_TELLING = ("id", "eye", "right_eye", "date", "visit", "years_followed", "stimulus_size", "stimulus_colour", "strategy")
_FIELDS, _POINTS = "VisualFields.csv", "VFPoints.csv"


def names_a_test(column: str) -> bool:
    return bool(_NAMES_A_TEST.fullmatch(plain(column)))


def has_points(table: Table) -> bool:
    return all(FIELDS.has(table, meaning) for meaning in ("x", "y", "db"))


def read_long(table: Table, hints: Hints) -> list[Record | LeftOut]:
    described = Described(table, hints, filter(names_a_test, table.columns), coordinates=True)
    found = described.columns
    rotterdam = "field_id" in table.columns and "eye" not in found and _partner(table.path, _FIELDS)
    if not rotterdam and {"field_id", "threshold"} <= set(table.columns) and "id" not in found:
        raise InputError(
            f"the Rotterdam points need {_FIELDS} beside them, for each field's patient and eye", table.path
        )
    x, y = (np.fromiter(table.parsed(found[axis].name, cells.degrees), np.float64, len(table)) for axis in "xy")
    db = read_thresholds(table, [found["db"].name])[:, 0]
    if "result" in found:
        db[table.parsed(found["result"].name, lambda cell: cell.upper() == "NOT SEEN")] = BELOW_ZERO

    test = _tests(described, x, y)
    rows = np.argsort(test, kind="stable")
    starts = np.flatnonzero(np.diff(test[rows], prepend=-1))
    firsts = rows[starts].tolist()
    about = _from_rotterdam(rotterdam, table.rows(firsts), hints) if rotterdam else described.facts(firsts)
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


def _tests(described: Described, x: Floats, y: Floats) -> Ints:
    """A number for each row's test, in the order that the tests first appear.

    A few repeated points are retests, and are averaged. A whole field twice is two tests run together. The age and
    the time are asked only then, since they may be left blank, or be each point's own.
    """
    table, found, place = described.table, described.columns, np.unique(x + 1000 * y, return_inverse=True)[1]
    for more in ((), ("age",), ("age", "time")):
        telling = [found[meaning].name for meaning in (*_TELLING, *more) if meaning in found]
        test = _numbered(table, [*telling, *filter(names_a_test, table.columns)])
        firsts = np.unique(test * (place.max() + 1) + place, return_index=True)[1]
        distinct, total = np.bincount(test[firsts]), np.bincount(test)
        if not (doubled := np.flatnonzero((total > 0) & (total >= 1.8 * distinct))).size:
            return test
    row = np.setdiff1d(np.flatnonzero(test == doubled[0]), firsts)[0]
    cause = "this test's points come round again; add a column id, eye, date or visit that tells tests apart"
    raise InputError(cause, table.path, f"row {table.lines[row]}")


def _numbered(table: Table, names: list[str]) -> Ints:
    """For each row, the first row that agrees with it in these columns."""
    columns = [table.parsed(name, _same) for name in names]
    first: dict[tuple[str, ...], int] = {}
    rows = zip(*columns or [[""] * len(table)], strict=True)
    return np.fromiter(map(first.setdefault, rows, range(len(table))), dtype=np.int64)


def _same(cell: str) -> str:
    """One spelling for cells that mean the same."""
    return EYES.get(cell.casefold()) or identifier(cell).casefold()


def _from_rotterdam(path: Path, firsts: Table, hints: Hints) -> list[dict[str, Any]]:
    fields = read_table(path, {"study_id", "field_id", "site"}.__contains__, "the columns STUDY_ID, FIELD_ID and SITE")
    described = Described(fields, hints, ["field_id", "site"], coordinates=True)
    described.columns |= {"eye": Column("site")} | ({"age": Column("age", "days")} if "age" in fields.columns else {})
    about = dict(zip(fields.parsed("field_id", cells.patient), described.facts(), strict=True))
    for row, field in enumerate(wanted := firsts.parsed("field_id", cells.patient)):
        if field not in about:
            raise firsts.error(f"{path.name} has no field {field}", row, "field_id")
    return [about[field] for field in wanted]
