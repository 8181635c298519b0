"""A row a field and a column a point, as visualFields and UWHVF write. Left eyes are already in right-eye form.

hvf_extraction_script's sheet is such a table too, but its columns are a printout's 10 x 10 plot, as the eye saw it.
"""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.files.columns import plain
from wherenext.files.hints import table_hints
from wherenext.files.tables import Table, write_table
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.grid import GRID_10_2, GRID_24_2, NAMED_GRIDS, STANDARD_GRIDS, Grid
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.io.annotated import annotations_of
from wherenext.perimetry.io.columns import Described
from wherenext.perimetry.io.grids import read_grid
from wherenext.perimetry.io.hints import Hints, LeftOut
from wherenext.perimetry.io.points import placed
from wherenext.perimetry.io.thresholds import on_our_scale, read_thresholds

GRID_SUFFIX = ".grid.csv"
"""A table on a grid that isn't standard has its points in a file of this ending beside it."""
HEADER = ("id", "eye", "date", "time", "age", "type", "fpr", "fnr", "fl", "duration")

_PREFIXES = "l|s|sens?|sensitivity|vf|raw|loc|location|point|threshold|thr|db"
_BLIND_SPOT, _BLIND_SPOT_DB = (15, -3), 15
_TELLING_EYES, _TELLING_SHARE = 5, 0.5
_UNMIRRORED = "The blind spot seems to be on the wrong side: check that this left eye is in right-eye form."
_PLOT = np.array([(column - 4.5, 4.5 - row) for row in range(10) for column in range(10)])
_IN_10_2 = np.array([(2 * x, 2 * y) in GRID_10_2.points for x, y in _PLOT.tolist()])


def point_of(name: str) -> tuple[str, int] | None:
    """The prefix and the number of a column that holds a point, as `l` and 7."""
    given = table_hints().columns.get("points")
    return _point_of(name, re.escape(plain(given.casefold())) if given else _PREFIXES)


def point_columns(table: Table) -> dict[int, str]:
    """By their numbers. It is empty if the table isn't wide."""
    runs: dict[str, dict[int, str]] = {}
    for name in table.columns:
        if (point := point_of(name)) and runs.setdefault(point[0], {}).setdefault(point[1], name) is not name:
            raise table.header_error(f"point {point[1]} has two columns")
    longest = sorted(runs, key=lambda prefix: -len(runs[prefix]))
    if longest[1:] and 2 * len(runs[longest[1]]) > len(runs[longest[0]]) > 9:
        cause = f"the columns {longest[0]}1.. and {longest[1]}1.. could each be the thresholds"
        raise table.header_error(f"{cause}; choose, as --column points={longest[1]}")
    return runs[longest[0]] if runs and len(runs[longest[0]]) > 1 else {}


def read_wide(table: Table, hints: Hints) -> list[Record | LeftOut]:
    numbered = point_columns(table)
    plots = set(numbered) == set(range(len(_PLOT))) and numbered[0].startswith("raw")
    described = Described(table, hints, numbered.values(), coordinates=plots)
    if "id" not in described.columns:
        raise table.header_error(
            "missing the column id, which says whose field each row is; name it by --column id=NAME"
        )
    if plots:
        return _plots(described, [numbered[n] for n in sorted(numbered)])
    beside = table.path.with_suffix(GRID_SUFFIX)
    named = [read_grid(beside)] if beside.is_file() else [hints.grid] if hints.grid else []
    grid, columns = _grid_of(table, numbered, named)
    fields = np.full((len(table), len(grid.points)), np.nan)
    blind_spot = [columns[point] for point in grid.blind_spot if point in columns]
    fields[:, list(columns)] = read_thresholds(table, list(columns.values()), blind_spot)
    grids = [grid] * len(table) if grid in named else _own_grids(grid, fields)
    if grid not in named:
        _check_patterns(described, grids)
    about = described.facts()
    _mirror_if_as_printed(table, fields, grids, about)
    if not hints.details:
        gaps = np.argwhere(np.isnan(fields[:, grid.tested]) & np.array([own is grid for own in grids])[:, None])
        if len(gaps):
            raise table.error("no value", gaps[0, 0], columns[grid.tested[gaps[0, 1]]])
    return [
        on_our_scale(zero_db_asb=facts.pop("scale"), record=Record(grid=own, threshold=db[: len(own.points)], **facts))
        for own, db, facts in zip(grids, fields, about, strict=True)
    ]


def write_wide(path: Path, records: Sequence[Record]) -> None:
    """Write fields of one grid in visualFields' layout. Whatever that has no column for comes after the points."""
    if (grid := records[0].grid) not in STANDARD_GRIDS:
        write_table(path.with_suffix(GRID_SUFFIX), ["x", "y"], grid.points)
    more: list[dict[str, object]] = [{**annotations_of(record)} for record in records]
    if any(record.name or record.born for record in records):
        more = [
            {"name": record.name, "birth_date": record.born} | own for record, own in zip(records, more, strict=True)
        ]
    names = list(dict.fromkeys(name for own in more for name in own))
    rows = ([*_row(record), *map(own.get, names)] for record, own in zip(records, more, strict=True))
    write_table(path, [*HEADER, *(f"l{number}" for number in range(1, len(grid.points) + 1)), *names], rows)


@lru_cache(maxsize=4096)
def _point_of(name: str, prefixes: str) -> tuple[str, int] | None:
    found = re.fullmatch(rf"({prefixes})0*(\d{{1,4}})(db)?", plain(name), re.ASCII)
    return (found[1], int(found[2])) if found and not re.search(r"\d\D+\d", name) else None


def _row(record: Record) -> list[object]:
    duration = "" if math.isnan(record.seconds) else str(timedelta(seconds=round(record.seconds))).zfill(8)
    false_positive = "100%" if record.false_positive == 1 else _short(record.false_positive)  # a bare 1 is ambiguous
    about = [record.id, record.eye, record.date, record.time, _short(record.age), record.kind, false_positive]
    rates = map(_short, (record.false_negative, record.fixation_losses))
    return [*about, *rates, duration, *map(_short, record.threshold.tolist())]


def _short(value: float) -> float:
    return int(value) if float(value).is_integer() else round(value, 4)


def _grid_of(table: Table, numbered: dict[int, str], named: list[Grid]) -> tuple[Grid, dict[int, str]]:
    """The grid that the header describes, and the column of each of its points. The blind spot may have none."""
    places = {number - (0 not in numbered): numbered[number] for number in sorted(numbered)}
    for grid in (*named, *STANDARD_GRIDS):
        if set(grid.tested.tolist()) <= set(places) <= set(range(len(grid.points))):
            return grid, places
        if list(places) == list(range(grid.size)):
            return grid, dict(zip(grid.tested.tolist(), places.values(), strict=True))
    near = sorted({*named, *NAMED_GRIDS.values()}, key=lambda grid: (abs(len(grid.points) - len(places)), grid.name))[
        :2
    ]
    points = range(len(near[0].points))
    missing = [f"l{point + 1}" for point in points if point not in places]
    extra = [name for point, name in places.items() if point not in points]
    faults = "; ".join(
        f"{what} {_few(names)}" for what, names in (("missing", missing), ("unexpected", extra)) if names
    )
    if not faults:
        cause = f"{len(places)} points may be the {near[0].name}, which makers number in different orders"
        raise table.header_error(f"{cause}; pass --grid {near[0].name} for visualFields' order, or a table of x and y")
    cause = f"{len(places)} points, but the {near[0].name} grid has {len(points)}: {faults}"
    raise table.header_error(f"{cause}. The {near[1].name} has {len(near[1].points)}; for another grid, pass --grid")


def _own_grids(widest: Grid, fields: Floats) -> list[Grid]:
    """A table of several grids is as wide as the largest, and a smaller one's row ends in empty cells."""
    grids, empty = [widest] * len(fields), np.isnan(fields)
    for grid in (GRID_24_2, GRID_10_2):
        if len(grid.points) < len(widest.points):
            for row in np.flatnonzero(empty[:, len(grid.points) :].all(axis=1) & ~empty[:, grid.tested].any(axis=1)):
                grids[row] = grid
    return grids


def _mirror_if_as_printed(table: Table, fields: Floats, grids: list[Grid], about: list[dict[str, Any]]) -> None:
    """Left eyes whose rows run as on their printouts give themselves away by where the blind spot is."""
    left = np.array([own.get("eye") == "OS" for own in about], dtype=bool)
    rows = {grid: np.flatnonzero(left & [own is grid for own in grids]) for grid in set(grids) & set(STANDARD_GRIDS)}
    mirrored, printed = 0, list[int]()
    for grid, own in rows.items():
        if _BLIND_SPOT in grid.points:
            spot, db = grid.points.index(_BLIND_SPOT), np.nan_to_num(fields[own])
            here, there = db[:, spot], db[:, _backwards(grid)[spot]]
            mirrored += int(np.sum(there - here >= _BLIND_SPOT_DB))
            printed += own[here - there >= _BLIND_SPOT_DB].tolist()
    # A nasal defect looks the same in an eye whose blind spot was missed, so it takes nearly all of several eyes.
    if len(printed) >= max(_TELLING_EYES, _TELLING_SHARE * left.sum(), _TELLING_EYES * mirrored):
        warnings.warn(f"{table.path}: its left eyes are read as printed, as their blind spots show", stacklevel=1)
        for grid, own in rows.items():
            fields[own, : len(grid.points)] = fields[own][:, _backwards(grid)]
    elif len(printed) > mirrored:
        for row in printed:
            if _UNMIRRORED not in (remarks := about[row].get("remarks", "")):
                about[row]["remarks"] = f"{remarks} {_UNMIRRORED}".strip()


def _backwards(grid: Grid) -> Ints:
    """The points with each row of them reversed."""
    x, y = np.array(grid.points).T
    return np.lexsort((-x, -y))


def _check_patterns(described: Described, grids: list[Grid]) -> None:
    """Grids may have as many points as each other, so a stated one must agree. A 30-2 may be cut to the 24-2."""
    table, column = described.table, described.columns.get("pattern")
    for row, (cell, grid) in enumerate(zip(table.text(column.name) if column else [], grids, strict=False)):
        if found := re.search(r"(?<!\d)(\d\d)[-d](\d)(?!\d)", cell):
            stated = f"{found[1]}-{found[2]}"
            if stated != grid.name[:4] and (stated, grid.name) != ("30-2", "24-2"):
                cause = (
                    f"the pattern is the {stated}, but this row has the {len(grid.points)} points of the {grid.name}"
                )
                raise table.error(f"{cause}; correct it, or pass --grid", row, column.name if column else "")


def _plots(described: Described, columns: list[str]) -> list[Record | LeftOut]:
    table, tests = described.table, []
    filled = np.array([table.text(column) for column in columns]).T != ""
    patterns = table.text(described.columns["pattern"].name) if "pattern" in described.columns else [""] * len(table)
    rows = zip(read_thresholds(table, columns), filled, patterns, described.facts(usual_order="mdy"), strict=True)
    for db, there, pattern, facts in rows:
        central = pattern == "10-2" or (pattern not in NAMED_GRIDS and np.array_equal(there, _IN_10_2))
        x, y = _PLOT[there].T * (2 if central else 6)
        tests.append(placed(x, y, db[there], **facts))
    return tests


def _few(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"
