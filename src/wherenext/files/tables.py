"""Tables, as people and spreadsheets save them: delimited text or an .xlsx workbook."""

from __future__ import annotations

import csv
import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from wherenext.files.atomic import write_atomically
from wherenext.files.cells import decimal_marks, number
from wherenext.files.errors import InputError, WrongKind, counted
from wherenext.files.text import as_text, read_whole
from wherenext.files.workbooks import is_workbook, read_sheets

MAX_MEGABYTES = 100
MAX_TITLE_ROWS = 50

FORMULA_STARTS = "=", "+", "-", "@"
_CHUNK = 256
"""Rows are turned into columns this many at a time, so that few lists are alive for the collector to visit."""
_SEPARATORS = ",;\t| "
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|min|max):?", re.IGNORECASE)

Value = TypeVar("Value")
Test = Callable[[str], object]


@dataclass(frozen=True)
class Table:
    """Cells as text, and the line of the file that each row came from."""

    path: Path
    columns: list[str]
    """Names in lower case, without surrounding space."""
    header_line: int
    cells: dict[str, list[str]]
    """The columns that were kept."""
    lines: list[int]

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(cell for cells in self.cells.values() for cell in set(cells))

    def rows(self, rows: Sequence[int]) -> Table:
        cells = {name: [column[row] for row in rows] for name, column in self.cells.items()}
        return replace(self, cells=cells, lines=[self.lines[row] for row in rows])

    def header_error(self, cause: str) -> InputError:
        return InputError(cause, self.path, f"row {self.header_line}")

    def error(self, cause: str, row: int, column: str) -> InputError:
        """An error that points at one cell. Users count rows as their editor does, from the top of the file."""
        return InputError(cause, self.path, f"row {self.lines[row]}, column {column}")

    def text(self, column: str) -> list[str]:
        if column not in self.columns:
            raise self.header_error(f"missing the column {column}")
        if self.columns.count(column) > 1:
            raise self.header_error(f"two columns are called {column}")
        return self.cells[column]

    def parsed(self, column: str, parse: Callable[[str], Value]) -> list[Value]:
        """A column's values. `parse` is called once for each distinct cell, and raises ValueError with the cause."""
        cells, values = self.text(column), list[Value]()
        try:
            values.extend(map(_Once(parse).__getitem__, cells))
        except ValueError as error:
            raise self.error(str(error), len(values), column) from None
        return values

    def numbers(
        self,
        column: str,
        low: float = -math.inf,
        high: float = math.inf,
        words: Mapping[str, float] | None = None,
        *,
        required: bool = False,
    ) -> NDArray[np.float64]:
        """A column of numbers from `low` to `high`, with NaN for empty cells unless values are `required`.

        `words` gives the values of spellings that aren't numbers, in lower case and without spaces.
        """
        parse = partial(number, low=low, high=high, words=words, marks=lambda: self._marks)
        values = np.array(self.parsed(column, parse), dtype=np.float64)
        if required and np.isnan(values).any():
            raise self.error("no value", int(np.isnan(values).argmax()), column)
        return values


def read_table(path: Path, is_column: Test, expected: str) -> Table:
    """Read the table whose header is the row with most names that `is_column` knows.

    Title rows above the header, empty rows, `#` comments, repeats of the header and closing totals are passed over.
    `expected` describes the header to a user whose file has none.
    """
    return parse_table(table_text(path, is_column), path, is_column, expected)


def table_text(path: Path, is_column: Test) -> str:
    """A text file, or the sheet of a workbook whose header fits best."""
    raw = read_whole(path, MAX_MEGABYTES)
    return _only_sheet(raw, path, is_column) if is_workbook(raw) else as_text(raw, path)


def parse_table(
    text: str,
    path: Path,
    is_column: Test,
    expected: str,
    keep: Test = lambda _: True,
    check: Callable[[Table], object] = lambda _: None,
) -> Table:
    """`keep` picks the columns worth their memory. `check` may refuse the header before any row is read."""
    if not text or text.isspace():
        raise WrongKind("the file is empty", path)
    separator, header_line, columns = _find_header(text, is_column)
    if not columns:
        raise WrongKind(f"no header found; expected {expected}", path, "row 1")

    table = Table(path, columns, header_line, {name: [] for name in columns if keep(name)}, [])
    check(table)
    shared, places = _Once(str.strip), {name: columns.index(name) for name in table.cells}
    for lines, rows in _chunks(text, separator, table):
        if not _all_plain(rows, columns):
            kept = [(line, row) for line, row in zip(lines, rows, strict=True) if _is_data(row, table, line)]
            lines, rows = [line for line, _ in kept], [row for _, row in kept]
        if rows:
            table.lines.extend(lines)
            turned = list(zip(*rows, strict=False))
            for name, cells in table.cells.items():
                cells.extend(map(shared.__getitem__, turned[places[name]]))
    if not table.lines:
        raise table.header_error("there are no rows below the header")
    return _without_totals(table)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in which no text can run as a spreadsheet formula. NaN is an empty cell."""
    text, inert = io.StringIO(), _Once(_inert)
    csv.writer(text, lineterminator="\n").writerows(
        [inert[cell] if isinstance(cell, str) else cell if cell == cell else "" for cell in row]
        for row in (columns, *rows)
    )
    write_atomically(path, text.getvalue())


def _inert(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) else cell


class _Once(dict[str, Value]):
    """What a function makes of each cell. Most cells repeat, and sharing them keeps a large table small and quick.

    With `functools.cache` in its place, a long table takes up to 15% longer to read.
    """

    def __init__(self, make: Callable[[str], Value]) -> None:
        self._make = make

    def __missing__(self, cell: str) -> Value:
        self[cell] = value = self._make(cell)
        return value


def _only_sheet(raw: bytes, path: Path, is_column: Test) -> str:
    """The sheet whose header fits best, as delimited text."""
    sheets = read_sheets(raw, path)
    fits = {name: sum(map(bool, map(is_column, _find_header(text, is_column)[2]))) for name, text in sheets.items()}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and fits[best[0]]:
        cause = f"the sheets {best[0]!r} and {best[1]!r} both hold such a table"
        raise InputError(f"{cause}; save the one to read as a file of its own", path)
    return sheets[best[0]] if best else ""


def _find_header(text: str, is_column: Test) -> tuple[str, int, list[str]]:
    """The separator, the header's line number and its names; no names if no row has a known one."""
    most, found = 0, (",", 0, list[str]())
    for line_number, line in enumerate(islice(io.StringIO(text[: 2**20]), MAX_TITLE_ROWS + 1), start=1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            names = _names(cells)
            if (known := sum(bool(is_column(name)) for name in names)) > most:
                most, found = known, (separator, line_number, names)
    return found


def _names(cells: list[str]) -> list[str]:
    names = [cell.strip().casefold() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _chunks(text: str, separator: str, table: Table) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
    """The rows below the header, a few at a time, with the line that each starts on."""
    skip, path = table.header_line, table.path
    reader = csv.reader(
        islice(chain.from_iterable(_blocks(text)), skip, None), delimiter=separator, skipinitialspace=True
    )
    while True:
        first, rows = skip + reader.line_num + 1, list[list[str]]()
        try:
            rows.extend(islice(reader, _CHUNK))
        except csv.Error as error:
            raise InputError(f"{error}; is a quote left open?", path, f"row {_starts(rows, first)[-1]}") from error
        if not rows:
            return
        if skip + reader.line_num + 1 == first + len(rows):
            yield range(first, first + len(rows)), rows
            continue
        starts, full = _starts(rows, first)[:-1], len(table.columns) - 1
        for start, row in zip(starts, rows, strict=True):
            # A note may run over several lines, but no two of those would each be as wide as the table.
            if sum(line.count(separator) >= max(full, 1) for line in separator.join(row).split("\n")) > 1:
                raise InputError("a quote is left open, and would swallow the next rows", path, f"row {start}")
        yield starts, rows


def _blocks(text: str) -> Iterator[io.StringIO]:
    """Whole lines, some at a time, as a stream takes four bytes for each character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + 2**16) + 1 or len(text)
        yield io.StringIO(text[start:end])
        start = end


def _starts(rows: list[list[str]], first: int) -> list[int]:
    """The line that each row starts on, and then the next."""
    return list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=first))


def _all_plain(rows: list[list[str]], columns: list[str]) -> bool:
    """A quick test that every row is data."""
    if set(map(len, rows)) != {len(columns)}:
        return False
    firsts = {cell.strip().casefold() for cell in set(map(itemgetter(0), rows))}
    return not any(cell in ("", columns[0]) or cell.startswith("#") for cell in firsts)


def _without_totals(table: Table) -> Table:
    """Last rows that start with Total, Mean or the like sum the others up. Such words that recur are plain values."""
    firsts = table.cells.get(table.columns[0], [])
    end = len(firsts)
    while end and _SUMMARY.fullmatch(firsts[end - 1]):
        end -= 1
    if end in (0, len(firsts)) or sum(bool(_SUMMARY.fullmatch(cell)) for cell in firsts) > len(set(firsts[end:])):
        return table
    place = f"{table.path}, row {table.lines[end]}"
    warnings.warn(f"{place}: left out {firsts[end]!r} and any rows below, as a summary of the table", stacklevel=1)
    return table.rows(range(end))


def _is_data(row: list[str], table: Table, line: int) -> bool:
    cells, width = [cell.strip() for cell in row], len(table.columns)
    if not any(cells) or (cells[0].startswith("#") and not any(cells[width // 2 + 1 :])):
        return False
    if cells[0].casefold() == table.columns[0] and _names(cells) == table.columns:
        return False
    if len(cells) < width or any(cells[width:]):
        hint = "; is a decimal comma unquoted, or a column unnamed?" if len(cells) > width else ""
        raise InputError(f"{counted(len(cells), 'value')}, but the header has {width}{hint}", table.path, f"row {line}")
    return True
