"""Excel workbooks, as the text that their sheets would be if saved as CSV."""

from __future__ import annotations

import csv
import io
import warnings
import zipfile
from datetime import timedelta
from pathlib import Path
from typing import Any

from wherenext.files.errors import InputError, WrongKind
from wherenext.files.extras import require

MAX_UNPACKED_MEGABYTES = 250
MAX_CELLS = 10_000_000
_CELL_CHARACTERS = 12
_MOST_ROWS = 2**20


def is_workbook(raw: bytes) -> bool:
    """An .xlsx file is a zip archive, and so may be something else."""
    return raw.startswith(b"PK\x03\x04")


def read_sheets(raw: bytes, path: Path) -> dict[str, str]:
    """Each visible sheet by its name, with a line for each row. A formula gives the value that was saved with it."""
    _check_archive(raw, path)
    require("defusedxml", "clinic")  # openpyxl refuses XML entities when it can import this
    openpyxl, sheets, room = require("openpyxl", "clinic"), {}, MAX_CELLS
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True, keep_links=False)
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheets[sheet.title], room = _as_csv(sheet, room, path)
    except InputError:
        raise
    except Exception as error:  # a damaged workbook can make openpyxl raise anything
        raise InputError("the workbook is damaged, or declares XML entities", path) from error
    return sheets


def _check_archive(raw: bytes, path: Path) -> None:
    try:
        members = zipfile.ZipFile(io.BytesIO(raw)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InputError("this is an Excel workbook or a zip archive, and is damaged or cut short", path) from error
    if not any(member.filename.startswith("xl/") for member in members):
        raise WrongKind("this is a zip archive, but not an Excel workbook; unpack it, or save it as .xlsx", path)
    if sum(member.file_size for member in members) > MAX_UNPACKED_MEGABYTES * 2**20:
        raise InputError(f"unpacked, the workbook is over the limit of {MAX_UNPACKED_MEGABYTES} MB", path)


def _as_csv(sheet: Any, room: int, path: Path) -> tuple[str, int]:
    """The text, and how many more cells may be read. Rows are padded, as a sheet doesn't store its empty cells."""
    sheet.reset_dimensions()  # many writers state them wrongly
    rows: dict[int, list[object]] = {}
    width = 1
    for line, row in enumerate(sheet.iter_rows()):
        cells = list(map(_value, row))
        while cells and cells[-1] == "":  # a cell may be stored for its style alone
            cells.pop()
        if cells:
            rows[line], width = cells, max(width, len(cells))
            # A long text is stored once however many cells hold it, so it counts as many cells.
            room -= sum(len(cell) // _CELL_CHARACTERS for cell in cells if isinstance(cell, str))
        if len(rows) * width > room or line >= _MOST_ROWS:
            raise InputError(f"the workbook is over the limit of {MAX_CELLS:,} cells", path)
    text, lines = io.StringIO(), (rows.get(line, []) for line in range(max(rows, default=-1) + 1))
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        row and row + [""] * (width - len(row)) for row in lines
    )
    return text.getvalue(), room - len(rows) * width


def _value(cell: Any) -> object:
    """A share that is shown in percent is stored as a fraction, so it gets its sign back."""
    if isinstance(value := cell.value, int | float):
        return f"{100 * value:.12g}%" if 0 < value <= 1 and "%" in cell.number_format else value
    if isinstance(value, timedelta):
        return "{}:{:02}:{:02}".format(
            *divmod(round(value.total_seconds()) // 60, 60), round(value.total_seconds()) % 60
        )
    return "" if value is None else " ".join(str(value).splitlines())
