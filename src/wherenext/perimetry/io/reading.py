"""Reading files and folders of any kind, and accounting for all that is left out."""

from __future__ import annotations

import re
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from wherenext.files.dates import Order
from wherenext.files.errors import InputError, WrongKind, counted
from wherenext.files.folders import find_files
from wherenext.files.hints import TableHints, reading_tables, table_hints
from wherenext.perimetry.core.grid import Grid, find_grid
from wherenext.perimetry.core.record import OURS, Record
from wherenext.perimetry.io.cells import BOTH_EYES
from wherenext.perimetry.io.copies import without_copies
from wherenext.perimetry.io.formats import read_file
from wherenext.perimetry.io.grids import read_grid
from wherenext.perimetry.io.hints import BINOCULAR, NAMES_SCREENING, SCREENING, Hints, LeftOut
from wherenext.perimetry.io.wide import GRID_SUFFIX
from wherenext.study.cluster import HERE, Workers
from wherenext.study.tracking import Track, untracked

UNNAMED = "unnamed-"

_FILES_PER_JOB = 64
_MOST_NAMED = 5
_OTHER_STIMULI = {
    "blue on yellow": r"swap|blue.{0,4}yellow",
    "other": r"\bfdt\b|frequency.doubl|flicker|pulsar|\bfdf\b",
}
"""A strategy's name may be all that tells of them."""


class Reading(NamedTuple):
    records: list[Record]
    left_out: list[LeftOut]


def read_fields(
    *paths: str | PathLike[str],
    grid: Grid | str | PathLike[str] | None = None,
    dates: Order | None = None,
    scale: int | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    keep_names: bool = False,
) -> list[Record]:
    """Every test in these files and folders, in any format that wherenext reads, with all of its points.

    Args:
        grid: The points that a wide table's columns stand for, if they are not a standard grid's: a `Grid`, its
            name, or a table of x and y.
        dates: "dmy" or "mdy", for dates such as 01/02/2024 when nothing in their column tells.
        scale: The asb of 0 dB, for tables that state none.
        columns: A column's name for any meaning that isn't found by itself, as `{"date": "Seen on"}`.
        encoding: That of tables which are neither Unicode nor Windows-1252.
        keep_names: Whether to keep patients' names and birth dates.
    """
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise InputError("read_fields takes one or more paths; for a list of them, write read_fields(*paths)")
    if isinstance(grid, PathLike) or (isinstance(grid, str) and Path(grid).suffix):
        grid = read_grid(Path(grid))
    hints = Hints(None if grid is None else find_grid(grid), dates, scale, names=keep_names, unfinished=True)
    with reading_tables(columns=columns or {}, encoding=encoding):
        return read_tests(list(map(Path, paths)), hints).records


def read_tests(paths: Sequence[Path], hints: Hints, workers: Workers = HERE, track: Track = untracked) -> Reading:
    """Every test in these files and folders, each once. A warning counts and names what is passed over."""
    files = list(_files(paths))
    jobs = [files[start : start + _FILES_PER_JOB] for start in range(0, len(files), _FILES_PER_JOB)]
    outcomes = workers.map(partial(_read_files, hints, table_hints()), jobs)
    read = [tests for _ in track(jobs, "Reading files") for tests in next(outcomes)]
    left_out = [test for tests in read for test in tests if isinstance(test, LeftOut)]
    strangers: dict[object, str] = {}
    records, copies = without_copies(
        [[_identified(test, strangers) for test in tests if isinstance(test, Record)] for tests in read]
    )
    if not records:
        why, source = (f": {left_out[0].reason}", left_out[0].source) if left_out else ("", paths[0])
        raise InputError(f"no visual field is here{why}", source)
    _warn(left_out := left_out + copies, records, hints)
    return Reading(records if hints.names else [record.anonymous() for record in records], left_out)


def _files(paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file once, and whether the user named it."""
    done = set()
    for given in paths:
        inside = (path for path in find_files(given) if path.is_file() and not path.name.endswith(GRID_SUFFIX))
        for path in inside if given.is_dir() else [given]:
            if (own := path.resolve()) not in done:
                done.add(own)
                yield path, path is given


def _read_files(hints: Hints, of_tables: TableHints, files: list[tuple[Path, bool]]) -> list[list[Record | LeftOut]]:
    read = []
    with reading_tables(**vars(of_tables)):
        for path, named in files:
            try:
                read.append(list(map(_if_of_thresholds, read_file(path, hints, named))))
            except WrongKind as error:
                if named:
                    raise
                read.append([LeftOut(str(path), error.cause)])
    return read


def _if_of_thresholds(test: Record | LeftOut) -> Record | LeftOut:
    if isinstance(test, Record) and test.eye == BOTH_EYES:
        return LeftOut(test.source, BINOCULAR)
    if not isinstance(test, Record) or not test.strategy or test.strategy.startswith(OURS):
        return test
    if NAMES_SCREENING.search(test.strategy):
        return LeftOut(test.source, SCREENING)
    named = [colour for colour, words in _OTHER_STIMULI.items() if re.search(words, test.strategy.casefold())]
    return test._replace(colour=named[0]) if named and test.colour == "white" else test


def _identified(record: Record, strangers: dict[object, str]) -> Record:
    """A field with no id gets one from the person's first field, which gives nothing away and is nobody else's.

    One name and birth date are one person, as are the nameless fields of one file.
    """
    if record.id:
        return record
    person = (record.name, record.born) if record.name else record.source.partition(", row ")[0]
    mark = zlib.crc32(f"{record.threshold.tolist()}{record.eye}{record.date}{record.time}".encode())
    return record._replace(id=strangers.setdefault(person, f"{UNNAMED}{mark:08x}"))


def _warn(left_out: list[LeftOut], records: list[Record], hints: Hints) -> None:
    groups: dict[str, list[str]] = {}
    for source, reason in left_out:
        groups.setdefault(reason, []).append(source)
    for reason, sources in groups.items():
        warnings.warn(f"passed over {len(sources):,} ({reason}): {_some(sources)}", stacklevel=1)
    doubts = {
        "no dB scale, which is taken as 10,000 asb unless --scale says": [
            own.source for own in records if own.scale_assumed
        ],
        "no eye stated, so read as of a right eye": [own.source for own in records if hints.details and not own.eye],
    }
    for doubt, sources in doubts.items():
        if sources:
            warnings.warn(
                f"{counted(len(sources), 'test')} with {doubt}: {_some(sources[:1], len(sources))}", stacklevel=1
            )


def _some(sources: list[str], count: int = 0) -> str:
    shown = sources[:_MOST_NAMED]
    return "; ".join(shown) + (f" and {rest:,} more" if (rest := (count or len(sources)) - len(shown)) else "")
