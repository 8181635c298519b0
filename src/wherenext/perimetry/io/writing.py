"""Writing fields of any grids, in as many files as the format needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.perimetry.analysis.norms import norms_for
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.series import Record, by_eye
from wherenext.perimetry.io.dicom import as_dicom
from wherenext.perimetry.io.wide import write_wide
from wherenext.study.tracking import Track


def in_order_of_visits(records: list[Record]) -> list[Record]:
    """Neither format has a place for a visit's number, so where there is one, the order must tell."""
    if not any(record.visit >= 0 for record in records):
        return records
    return [record for series in by_eye(records) for record in series]


def write_tables(out: Path, records: Sequence[Record], sources: Collection[Path]) -> list[Path]:
    """The commonest grid goes in `out`, and each other in a file beside it."""
    by_grid: dict[Grid, list[Record]] = {}
    for record in records:
        by_grid.setdefault(record.grid, []).append(record)
    groups, names = sorted(by_grid.values(), key=len, reverse=True), Counter[str]()
    paths = [out]
    for group in groups[1:]:
        names[name := group[0].grid.name] += 1
        paths.append(out.with_stem(f"{out.stem}-{name}" + f"-{names[name]}" * (names[name] > 1)))
    _spare(sources, paths)
    return [file for path, group in zip(paths, groups, strict=True) for file in write_wide(path, group)]


def write_dicom(out: Path, records: Sequence[Record], sources: Collection[Path], track: Track) -> list[Path]:
    """A file for each field. If there are several, they are numbered after `out`."""
    digits = len(str(len(records)))
    numbers = range(1, len(records) + 1)
    paths = [out.with_stem(f"{out.stem}-{number:0{digits}}") for number in numbers] if records[1:] else [out]
    _spare(sources, paths)
    copies = Counter[object]()
    for record, path in track(list(zip(records, paths, strict=True)), "Writing DICOM"):
        copies[record.identity] += 1
        write_atomically(path, as_dicom(record, norms_for([record]), copies[record.identity]))
    return paths


def _spare(sources: Collection[Path], paths: Iterable[Path]) -> None:
    """What is converted holds more than what it becomes, so it is never written over, nor read again as its copy."""
    read = {source.resolve() for source in sources}
    for path in paths:
        if read & {path.resolve(), *path.resolve().parents}:
            raise InputError("this would be among the files being converted; choose another --out", path)
