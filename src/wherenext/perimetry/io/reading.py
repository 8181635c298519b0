"""Telling what a file is from what it holds, and reading files and folders of any kind."""

from __future__ import annotations

import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from wherenext.files.dates import Order
from wherenext.files.errors import InputError, WrongKind
from wherenext.files.folders import find_files
from wherenext.files.tables import Table, plain_name, read_table
from wherenext.files.text import as_text, read_bytes
from wherenext.files.workbooks import is_workbook
from wherenext.perimetry.core.grid import GRID_24_2, Grid, find_grid
from wherenext.perimetry.core.series import Record
from wherenext.perimetry.io import columns, dicom, eyesuite, long, wide
from wherenext.perimetry.io.columns import Hints
from wherenext.perimetry.io.exam_file import is_transcript, read_transcript
from wherenext.perimetry.io.humphrey import read_humphrey
from wherenext.perimetry.io.uwhvf import read_uwhvf

UNNAMED = "unnamed-"

_START = 2**15
"""The bytes that are enough to tell formats apart."""
_NAMES = columns.NAMES | long.NAMES
_EXPECTED = "the columns id and l1..l54, or x, y and dB"


def read_fields(
    *paths: str | PathLike[str], grid: Grid | str | None = None, dates: Order | None = None, keep_names: bool = False
) -> list[Record]:
    """Every test in these files and folders, in any format that wherenext reads, with all of its points.

    Args:
        grid: The points that a wide table's columns stand for, if they are not a standard grid's.
        dates: "dmy" or "mdy", for dates such as 01/02/2024 when nothing in their column tells.
        keep_names: Whether to keep patients' names and birth dates.
    """
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise InputError("read_fields takes one or more paths; for a list of them, write read_fields(*paths)")
    if dates not in (None, "dmy", "mdy"):
        raise InputError(f'dates must be "dmy" or "mdy", not {dates!r:.60}')
    hints = Hints(None if grid is None else find_grid(grid), dates, unfinished=True)
    records = _warn_of_copies(read_as_measured(map(Path, paths), hints))
    return records if keep_names else [record.anonymous() for record in records]


def read_records(paths: Iterable[Path], hints: Hints) -> list[Record]:
    """Every field in these files and folders, each file once. One that holds all of the 24-2 is cut down to it."""
    return _warn_of_copies([record.on(GRID_24_2) or record for record in read_as_measured(paths, hints)])


def _warn_of_copies(records: list[Record]) -> list[Record]:
    first: dict[object, Record] = {}
    copies = [(own, other) for own in records if own.date and (other := first.setdefault(own.identity, own)) is not own]
    if copies:
        example = f"{copies[0][0].source} repeats {copies[0][1].source}"
        warnings.warn(f"{len(copies):,} of the tests are copies of others, and count again; {example}", stacklevel=1)
    return records


def read_as_measured(paths: Iterable[Path], hints: Hints) -> list[Record]:
    reader = _Reader(hints)
    records = [record for path in paths for record in reader.read(path)]
    return list(_identified(records))


class _Reader:
    def __init__(self, hints: Hints) -> None:
        self._hints = hints
        self._done: set[Path] = set()

    def read(self, path: Path, named: bool = True) -> list[Record]:
        if path.resolve() in self._done:
            return []
        self._done.add(path.resolve())
        return self._folder(path) if path.is_dir() else self._file(path, named)

    def _folder(self, folder: Path) -> list[Record]:
        records, others = [], []
        for path in find_files(folder):
            try:
                if path.is_file() and not path.name.endswith(wide.GRID_SUFFIX):
                    records += self.read(path, named=False)
            except WrongKind as error:
                others.append(error)
        if not records and not any(folder.resolve() in path.parents for path in self._done - _paths(others)):
            raise InputError(f"no visual field is in this folder{f'; {others[0]}' if others else ''}", folder)
        if others:
            count = f"{len(others):,} files, such as" if others[1:] else "the file"
            warnings.warn(f"passed over {count} {others[0]}", stacklevel=1)
        return records

    def _file(self, path: Path, named: bool) -> list[Record]:
        if path.exists() and not path.is_file():  # a pipe can be read only once, so it is taken for a table
            return self._table(path)
        start = read_bytes(path, _START)
        if dicom.is_dicom(start):
            return dicom.read_dicom(path, start)
        text = "" if is_workbook(start) else as_text(start, path).lstrip("\n ")
        if text.startswith("<") and not re.match(r"<(!doctype )?html", text, re.IGNORECASE):
            return read_humphrey(path, self._hints)
        if text.startswith("{"):
            if not (is_transcript(text) or '"data"' in text):
                raise WrongKind('this JSON is neither an exam nor UWHVF\'s, which has the patients under "data"', path)
            records = [_exam(path, named and self._hints.unfinished)] if is_transcript(text) else read_uwhvf(path)
        elif separator := eyesuite.separator_of(text):
            records = eyesuite.read_eyesuite(path, separator, self._hints)
        else:
            return self._table(path)
        if not records:
            raise WrongKind("the file holds no field of one eye", path)
        return records

    def _table(self, path: Path) -> list[Record]:
        table = read_table(path, _is_known, _EXPECTED, keep=_is_known, suits=_is_layout)
        if any(map(wide.POINT.fullmatch, table.columns)):
            return wide.read_wide(table, self._hints)
        return long.read_long(table, self._hints) if long.has_points(table) else self.read(long.points_of(table))


def _exam(path: Path, unfinished: bool) -> Record:
    """An unfinished exam is read only by name, so that it never joins a folder's series as the latest test."""
    transcript = read_transcript(path)
    if not (unfinished or transcript.outcome):
        raise WrongKind("this exam isn't finished; go on with it by `exam --resume`, or give `report` its file", path)
    return transcript.record(str(path))


def _is_layout(table: Table) -> bool:
    return any(map(wide.POINT.fullmatch, table.columns)) or long.has_points(table) or long.is_rotterdam_fields(table)


def _is_known(column: str) -> bool:
    return bool(wide.POINT.fullmatch(column)) or plain_name(column) in _NAMES


def _paths(errors: list[WrongKind]) -> set[Path]:
    return {Path(error.path).resolve() for error in errors if error.path}


def _identified(records: list[Record]) -> Iterator[Record]:
    """A field with no id gets one from the person's first field, which gives nothing away and is nobody else's.

    One name and birth date are one person, as are the nameless fields of one file.
    """
    strangers: dict[object, str] = {}
    for record in records:
        if not record.id:
            person = (record.name, record.born) if record.name else record.source.partition(", row ")[0]
            mark = zlib.crc32(f"{record.threshold.tolist()}{record.eye}{record.date}{record.time}".encode())
            record = record._replace(id=strangers.setdefault(person, f"{UNNAMED}{mark:08x}"))
        yield record
