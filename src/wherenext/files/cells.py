"""Numbers and ids, as people and spreadsheets spell them. Each parser raises ValueError with the cause."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "?"}
_PLAIN = re.compile(r"-?\d{1,15}(\.(\d{1,2}|\d{4,}))?", re.ASCII)
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\u2019\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
"""A fraction with three decimals, or some thousands."""
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE | re.ASCII)
_SPREADSHEET_ERROR = re.compile(r"#(n/a|nv|ref!|value!|name\?|div/0!|num!|null!|#+)", re.IGNORECASE)


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def shown(cell: str) -> str:
    """A cell as a message quotes it."""
    return repr(cell if len(cell) <= 30 else f"{cell[:30]}...")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some of these cells can only have as their decimal one."""
    certain = (cell for cell in cells if _NUMBER.fullmatch(cell.casefold()) and not _TWO_READINGS.fullmatch(cell))
    return {mark for cell in certain for mark in ".," if mark in cell}


def number(
    cell: str,
    low: float = -math.inf,
    high: float = math.inf,
    words: Mapping[str, float] | None = None,
    marks: Callable[[], set[str]] = set,
) -> float:
    """A cell's value, or NaN if it is empty. `marks` gives the file's `decimal_marks`, which settle `1.024`."""
    if _PLAIN.fullmatch(cell) and low <= (value := float(cell)) <= high and not (words and cell in words):
        return value
    spelling = cell.casefold().replace("\u2212", "-").replace("\u2013", "-").removeprefix("'")
    if spelling in _MISSING:
        return math.nan
    if words and (word := "".join(spelling.split())) in words:
        return words[word]
    unit, spelling = 100 if spelling.endswith("%") else 1, spelling.removesuffix("%").rstrip()
    if found := _TWO_READINGS.fullmatch(spelling):
        whole = float(spelling.replace(found[1], ""))
        if low <= whole / unit <= high and (known := marks()) != {found[1]} and (known or found[1] == ","):
            if len(known) != 1:
                raise ValueError(f"{shown(cell)} could be {whole / 1000:g} or {whole:g}; write it another way")
            return whole / unit
    elif found := _GROUPED.fullmatch(spelling):
        spelling = spelling.replace(found[1], "")
    if not _NUMBER.fullmatch(spelling) or not math.isfinite(value := float(spelling.replace(",", ".")) / unit):
        raise ValueError(f"{shown(cell)} is not a number")
    if not low <= value <= high:
        raise ValueError(f"{shown(cell)} is over {high:g}" if value > high else f"{shown(cell)} is under {low:g}")
    return value


def text(cell: str) -> str:
    """Without the mark that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith(("'=", "'+", "'@", "'-")) else cell


def identifier(cell: str) -> str:
    """One spelling of an id, so that a person isn't split in two. One that would merge people is refused."""
    if _ROUNDED_ID.fullmatch(cell):
        raise ValueError(f"a spreadsheet has rounded the id {shown(cell)}; export it again, with the column as text")
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise ValueError(f"{shown(cell)} is a spreadsheet's error and not an id, so it would merge different people")
    if found := re.fullmatch(r"(\d+)[.,]0+", cell):
        return found[1]
    return " ".join(re.sub("[\u200b\u200e\u200f\u00ad]", "", unicodedata.normalize("NFC", text(cell))).split())
