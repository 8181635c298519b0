"""Writing fields of any grids, in as many files as the format needs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.files.outputs import spare
from wherenext.files.text import read_bytes
from wherenext.perimetry.core.grid import NAMED_GRIDS, STANDARD_GRIDS, Grid
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.core.series import by_eye
from wherenext.perimetry.io.dicom import MAKER
from wherenext.perimetry.io.dicom.writing import as_dicom, check_writable
from wherenext.perimetry.io.wide import GRID_SUFFIX, HEADER, write_wide
from wherenext.study.tracking import Track


def in_order_of_visits(records: list[Record]) -> list[Record]:
    """Neither format has a place for a visit's number, so where there is one, the order must tell."""
    if not any(record.visit >= 0 for record in records):
        return records
    return [record for series in by_eye(records) for record in series]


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
    earlier = _earlier(out, rf"(-({'|'.join(NAMED_GRIDS)}|\d+-point)(-\d+)?)?", ",".join(HEADER))
    earlier += filter(Path.exists, (path.with_suffix(GRID_SUFFIX) for path in (*tables, *earlier)))
    _make_room(files, earlier, sources, force)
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
    _make_room(paths, earlier := _earlier(out, r"(-\d+)?", MAKER), sources, force)
    copies = Counter[object]()
    for record, path in track(list(zip(records, paths, strict=True)), "Writing DICOM"):
        copies[test := (record.id, record.eye, record.date, record.time, record.threshold.tobytes())] += 1
        write_atomically(path, as_dicom(record, copies[test]))
    return _without(earlier, paths)


def _earlier(out: Path, ending: str, mark: str) -> list[Path]:
    """The files of an earlier export to the same place. Left there, they would pass for a part of this one."""
    named = (
        path
        for path in out.parent.iterdir()
        if re.fullmatch(re.escape(out.stem) + ending + re.escape(out.suffix), path.name)
    )
    return sorted(path for path in named if path.is_file() and mark.encode() in read_bytes(path, 2048))


def _make_room(paths: list[Path], earlier: list[Path], sources: Collection[Path], force: bool) -> None:
    """What is converted holds more than what it becomes, so it is never written over, nor read again as its copy."""
    read = {source.resolve() for source in sources}
    for path in (*paths, *earlier):
        if read & {path.resolve(), *path.resolve().parents}:
            raise InputError("this would be among the files being converted; choose another --out", path)
    spare([*paths, *earlier], force)


def _without(earlier: list[Path], written: list[Path]) -> list[Path]:
    """What was written, once what is left of the earlier export is gone."""
    for path in set(earlier) - set(written):
        path.unlink()
    return written
