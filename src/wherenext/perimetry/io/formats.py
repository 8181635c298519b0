"""Telling what a file is from what it holds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from wherenext.files.errors import WrongKind
from wherenext.files.tables import Table, parse_table, table_text
from wherenext.files.text import read_bytes, refuse_binary
from wherenext.files.workbooks import is_workbook
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.io import eyesuite, long, wide
from wherenext.perimetry.io.columns import FIELDS
from wherenext.perimetry.io.dicom.reading import is_dicom, read_dicom
from wherenext.perimetry.io.exam_file import is_transcript, read_transcript
from wherenext.perimetry.io.hints import Hints, LeftOut
from wherenext.perimetry.io.humphrey import read_humphrey
from wherenext.perimetry.io.uwhvf import read_uwhvf

_START = 2**15
"""The bytes that are enough to tell formats apart."""
_EXPECTED = "the columns id and l1..l54, or x, y and dB; --column names others"


def read_file(path: Path, hints: Hints, named: bool) -> Sequence[Record | LeftOut]:
    """`named` says that the user asked for this very file, and not for its folder."""
    if path.exists() and not path.is_file():  # a pipe can be read only once, so it is taken for a table
        return _table(path, hints, named)
    start = read_bytes(path, _START)
    if is_dicom(start):
        return [read_dicom(path, start)]
    if not is_workbook(start):
        refuse_binary(start, path)
    markup = start.replace(b"\0", b"").decode("ascii", errors="ignore").lstrip()
    if markup.startswith("<") and not re.match(r"<(!doctype )?html", markup, re.IGNORECASE):
        return read_humphrey(path, hints)
    if not markup.startswith("{"):
        return _table(path, hints, named)
    if is_transcript(markup):
        return [_exam(path, named and hints.unfinished)]
    if '"data"' not in markup:
        raise WrongKind('this JSON is neither an exam nor UWHVF\'s, which has the patients under "data"', path)
    return read_uwhvf(path)


def _table(path: Path, hints: Hints, named: bool) -> Sequence[Record | LeftOut]:
    """EyeSuite's has no header, so a file is tried as one only if it has none that we know."""
    text = table_text(path, _is_known)
    try:
        table = parse_table(text, path, _is_known, _EXPECTED, keep=_is_known, check=_check_layout)
    except WrongKind:
        if separator := eyesuite.separator_of(text):
            return eyesuite.read_eyesuite(text, separator, path, hints)
        raise
    del text
    if long.has_points(table):
        return long.read_long(table, hints)
    if wide.point_columns(table):
        return wide.read_wide(table, hints)
    points = long.points_of(table)
    return _table(points, hints, named) if named else []


def _exam(path: Path, unfinished: bool) -> Record:
    """An unfinished exam is read only by name, so that it never joins a folder's series as the latest test."""
    transcript = read_transcript(path)
    if not (unfinished or transcript.outcome):
        raise WrongKind("this exam isn't finished; go on with it by `exam --resume`, or give `report` its file", path)
    return transcript.record(str(path))


def _check_layout(table: Table) -> None:
    if not (long.has_points(table) or wide.point_columns(table) or long.is_rotterdam_fields(table)):
        deviations = any(re.fullmatch(r"[tp]d[pv]?[ ._]?\d+", name) for name in table.columns)
        cause = "this table has deviations, but no thresholds" if deviations else f"expected {_EXPECTED}"
        raise WrongKind(cause, table.path, f"row {table.header_line}")


def _is_known(column: str) -> bool:
    return bool(wide.point_of(column)) or FIELDS.knows(column) or long.names_a_test(column)
