"""Writing fields of any grids, in as many files as the format needs."""

from __future__ import annotations

import math
import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError, counted
from wherenext.files.extras import require
from wherenext.files.outputs import spare, spare_sources
from wherenext.files.text import read_bytes
from wherenext.perimetry.core.grid import NAMED_GRIDS, STANDARD_GRIDS, Grid
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.core.series import by_eye, when
from wherenext.perimetry.io.dicom import MAKER
from wherenext.perimetry.io.dicom.writing import as_dicom, check_writable
from wherenext.perimetry.io.wide import GRID_SUFFIX, HEADER, write_wide
from wherenext.study.tracking import Track

TABLE, DICOM = "fields.csv", "field.dcm"
"""The names of an export to a folder."""


def arranged(records: list[Record]) -> list[Record]:
    """Neither format has a place for a visit's number, so where there is one, the order must tell.

    Nor has either for the time since the first test, which is kept only where the dates or the ages don't give it.
    """
    if not any(record.visit >= 0 or record.elapsed >= 0 for record in records):
        return records
    eyes = by_eye(records)
    timed = {id(test) for series in eyes if _is_timed_without_elapsed(series) for test in series}
    ordered = [test for series in eyes for test in series] if any(test.visit >= 0 for test in records) else records
    return [test._replace(elapsed=math.nan) if id(test) in timed else test for test in ordered]


def _is_timed_without_elapsed(series: list[Record]) -> bool:
    return bool(np.ptp(np.subtract(when(series), when([test._replace(elapsed=math.nan) for test in series]))) < 0.02)


def write_tables(out: Path, records: Sequence[Record], sources: Collection[Path], force: bool) -> list[Path]:
    """The commonest grid goes in `out`, and each other in a file beside it."""
    by_grid: dict[Grid, list[Record]] = {}
    for record in records:
        by_grid.setdefault(record.grid, []).append(record)
    tables, names, files = {}, Counter[str](), []
    for number, group in enumerate(sorted(by_grid.values(), key=len, reverse=True)):
        grid = group[0].grid
        name = grid.name if grid.name in NAMED_GRIDS else f"{len(grid.points)}-point"
        names[name] += bool(number)
        path = out.with_stem(f"{out.stem}-{name}" + f"-{names[name]}" * (names[name] > 1)) if number else out
        tables[path] = group
        files += [path, *[path.with_suffix(GRID_SUFFIX)] * (grid not in STANDARD_GRIDS)]
    beside = _beside(out, rf"-({'|'.join(NAMED_GRIDS)}|\d+-point)(-\d+)?", ",".join(HEADER))
    grids = filter(Path.exists, (path.with_suffix(GRID_SUFFIX) for path in tables))
    _make_room(files, earlier := [*filter(_has_names, beside), *grids], records, sources, force)
    for path in sorted(set(beside) - {*files, *earlier}):
        warnings.warn(f"{path} is no part of this export, and is left as it was", stacklevel=1)
    for path, group in tables.items():
        write_wide(path, group)
    return _without(earlier, files)


def write_dicom(
    out: Path, records: Sequence[Record], sources: Collection[Path], force: bool, track: Track
) -> list[Path]:
    """A file for each field. If there are several, they are numbered after `out`."""
    for record in records:
        check_writable(record)
    digits = len(str(len(records)))
    numbers = range(1, len(records) + 1)
    paths = [out.with_stem(f"{out.stem}-{number:0{digits}}") for number in numbers] if records[1:] else [out]
    _make_room(paths, earlier := _earlier_dicom(out), records, sources, force)
    copies = Counter[object]()
    for record, path in track(list(zip(records, paths, strict=True)), "Writing DICOM"):
        copies[test := (record.id, record.eye, record.date, record.time, record.threshold.tobytes())] += 1
        write_atomically(path, as_dicom(record, copies[test]))
    return _without(earlier, paths)


def _beside(out: Path, ending: str, mark: str) -> list[Path]:
    """Files of ours that are named as an export to the same place would name them."""
    pattern = re.escape(out.stem) + ending + re.escape(out.suffix)
    named = (path for path in out.parent.iterdir() if re.fullmatch(pattern, path.name))
    return sorted(path for path in named if path.is_file() and mark.encode() in read_bytes(path, 2048))


def _earlier_dicom(out: Path) -> list[Path]:
    """An earlier export's files would pass for a part of this one. They count up from 1, as `P-2023.dcm` doesn't."""
    found, run = set(_beside(out, r"(-\d+)?", MAKER)), list[Path]()
    for digits in range(1, 8):
        run += takewhile(found.__contains__, (out.with_stem(f"{out.stem}-{number:0{digits}}") for number in count(1)))
    return sorted({*run, *found & {out}})


def _has_names(path: Path) -> bool:
    if path.suffix.casefold() == ".csv":
        return b",name,birth_date" in read_bytes(path, 2**14).partition(b"\n")[0]
    dataset = require("pydicom", "clinic").dcmread(path, specific_tags=["PatientName", "PatientBirthDate"])
    return bool(dataset.get("PatientName") or dataset.get("PatientBirthDate"))


def _make_room(
    paths: list[Path], earlier: list[Path], records: Sequence[Record], sources: Collection[Path], force: bool
) -> None:
    """What is converted holds more than what it becomes, so it is never written over, nor read again as its copy."""
    spare_sources([*paths, *earlier], sources)
    spare([*paths, *earlier], force)
    table, dicom = (paths[0].with_name(name) for name in (TABLE, DICOM))
    others = {*_beside(table, "(-.+)?", ",".join(HEADER)), *_earlier_dicom(dicom)[:1]} - {*paths, *earlier}
    if not any(record.name or record.born for record in records):
        read = {source.resolve() for source in sources}
        for path in filter(
            _has_names, sorted(own for own in others if not read & {own.resolve(), own.resolve().parent})
        ):
            raise InputError("this earlier export holds names; move it, or choose another folder for --out", path)


def _without(earlier: list[Path], written: list[Path]) -> list[Path]:
    """What was written, once what is left of the earlier export is gone."""
    for path in (stale := sorted(set(earlier) - set(written))):
        path.unlink()
    if stale:
        names = stale[0].name + f" to {stale[-1].name}" * (len(stale) > 1)
        warnings.warn(f"removed {counted(len(stale), 'file')} of the earlier export: {names}", stacklevel=1)
    return written
