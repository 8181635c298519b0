"""A row a field and a column a point, as visualFields and UWHVF write. Left eyes are already in right-eye form."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np

from wherenext.files.tables import Table, spare_other_table, write_table
from wherenext.perimetry.core.grid import STANDARD_GRIDS, Grid
from wherenext.perimetry.core.series import Record
from wherenext.perimetry.io import cells
from wherenext.perimetry.io.columns import SPELLINGS, Hints, facts
from wherenext.perimetry.io.grids import read_grid

POINT = re.compile(r"(?:l|sens)[ _]?0*(\d{1,4})", re.ASCII)
GRID_SUFFIX = ".grid.csv"
"""A table on a grid that isn't standard has its points in a file of this ending beside it."""

_HEADER = ("id", "eye", "date", "time", "age", "type", "fpr", "fnr", "fl", "duration")


def read_wide(table: Table, hints: Hints) -> list[Record]:
    beside = table.path.with_suffix(GRID_SUFFIX)
    named = [read_grid(beside)] if beside.is_file() else [hints.grid] if hints.grid else []
    grid, columns = _point_columns(table, [*named, *STANDARD_GRIDS])
    fields = np.array([table.parsed(column, cells.threshold) for column in columns]).T
    if not hints.details and len(gaps := np.argwhere(np.isnan(fields[:, grid.tested]))):
        raise table.error("no value", gaps[0, 0], columns[grid.tested[gaps[0, 1]]])
    if not table.find(*SPELLINGS["id"]):
        raise table.header_error("missing the column id, which says whose field each row is")
    return [Record(grid=grid, threshold=db, **own) for db, own in zip(fields.copy(), facts(table, hints), strict=True)]


def write_wide(path: Path, records: Sequence[Record]) -> list[Path]:
    """Write fields of one grid in visualFields' layout. Names and birth dates come last, if any record has them."""
    grid, named = records[0].grid, any(record.name or record.born for record in records)
    spare_other_table(path, _HEADER)
    written = [path]
    if grid not in STANDARD_GRIDS:
        written.append(path.with_suffix(GRID_SUFFIX))
        write_table(written[1], ["x", "y"], grid.points)
    elif path.with_suffix(GRID_SUFFIX).exists():  # it describes the table that this one replaces
        path.with_suffix(GRID_SUFFIX).unlink()
    points = [f"l{number}" for number in range(1, len(grid.points) + 1)]
    rows = ([*_row(record), *[record.name, record.born] * named] for record in records)
    write_table(path, [*_HEADER, *points, *["name", "birth_date"] * named], rows)
    return written


def _row(record: Record) -> list[object]:
    duration = "" if math.isnan(record.seconds) else str(timedelta(seconds=round(record.seconds))).zfill(8)
    rates = (record.false_positive, record.false_negative, record.fixation_losses)
    about = [record.id, record.eye, record.date, record.time, _short(record.age), record.kind]
    return [*about, *map(_short, rates), duration, *map(_short, record.threshold.tolist())]


def _short(value: float) -> float:
    return int(value) if float(value).is_integer() else round(value, 4)


def _point_columns(table: Table, grids: list[Grid]) -> tuple[Grid, list[str]]:
    """The grid that the header describes, and the name of the column for each of its points."""
    columns: dict[int, str] = {}
    for name in table.columns:
        if match := POINT.fullmatch(name):
            if int(match[1]) in columns:
                raise table.header_error(f"point {int(match[1])} has two columns")
            columns[int(match[1])] = name

    grid = min(grids, key=lambda grid: abs(len(grid.points) - max(columns)))
    numbers = range(1, len(grid.points) + 1)
    missing = [f"l{number}" for number in numbers if number not in columns]
    extra = [name for number, name in columns.items() if number not in numbers]
    if missing or extra:
        faults = [f"{what} {_few(names)}" for what, names in (("missing", missing), ("unexpected", extra)) if names]
        needs = f"{len(columns)} points, but the {grid.name} grid has {len(numbers)}"
        raise table.header_error(f"{needs}: {'; '.join(faults)}; for another grid, pass --grid")
    return grid, [columns[number] for number in numbers]


def _few(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"
