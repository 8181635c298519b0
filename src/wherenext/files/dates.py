"""Dates and times, as people spell them. Each parser raises ValueError with the cause."""

from __future__ import annotations

import calendar
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Literal

from wherenext.files.cells import is_missing, shown

Order = Literal["dmy", "mdy", "ymd"]

_ORDERED = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_UNAMBIGUOUS = (
    "%Y %m %d",
    *(
        form.replace("%b", month)
        for form in ("%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d")
        for month in ("%b", "%B")
    ),
)
"""Of a date's words and numbers, with one space between them."""
_NOT_OF_THE_DATE = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=sep)t\b|\bof\b")
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([ap]\.?m\.?)?(?:\s*(?:z|utc|[+-]\d\d:?\d\d))?$", re.A)
_NUMERIC = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)", re.A)
_SPREADSHEET_ZERO = date(1899, 12, 30)


def day_order(cells: Iterable[str]) -> Order | None:
    """Whether the day or the month comes first in a column, if a date such as 25/12/2020 settles it."""
    pairs = [(int(found[1]), int(found[3])) for cell in set(cells) if (found := _NUMERIC.match(cell))]
    day_first, month_first = (any(pair[place] > 12 for pair in pairs) for place in (0, 1))
    return None if day_first == month_first else "dmy" if day_first else "mdy"


@lru_cache(maxsize=2**15)
def parse_date(cell: str, order: Order | None = None) -> date | None:
    """The date, without any time that follows it. With no `order`, the day comes first if there are dots."""
    text = _CLOCK.sub("", cell[:100].casefold()).removesuffix("t").strip(" ,'")
    if is_missing(text):
        return None
    if re.fullmatch(r"\d{5}([.,]\d+)?", text, re.A):
        return _SPREADSHEET_ZERO + timedelta(int(text[:5]))
    forms: tuple[str, ...] = _UNAMBIGUOUS
    if found := _NUMERIC.fullmatch(text):
        first, second = int(found[1]), int(found[3])
        if not order and found[2] != "." and first != second and 0 < min(first, second) <= max(first, second) <= 12:
            either = f"{first} {calendar.month_name[second]} or {second} {calendar.month_name[first]}"
            raise ValueError(f"{cell!r} could be {either}; pass --dates dmy or --dates mdy")
        forms = _ORDERED[order or ("mdy" if second > 12 else "dmy")]
    words = " ".join(re.findall(r"\d+|[a-z]+", _NOT_OF_THE_DATE.sub("", text)))
    for form in ["%Y%m%d"] if re.fullmatch(r"\d{8}", text) else forms:
        with suppress(ValueError):
            day, this = datetime.strptime(words, form).date(), date.today().year
            # Two digits mean the latest such year that isn't to come.
            return day.replace(year=this - (this - day.year) % 100) if "%y" in form else day
    raise ValueError(f"{shown(cell)} is not a date; write it as 2024-12-31")


def time_in(cell: str) -> time | None:
    """The time of day that a cell ends with, if any."""
    if not (found := _CLOCK.search(cell[:100].casefold())):
        return None
    hour = int(found[1]) % 12 + 12 * found[4].startswith("p") if found[4] else int(found[1])
    try:
        return time(hour, int(found[2]), int(found[3] or 0))
    except ValueError:
        raise ValueError(f"{shown(cell)} is not a time of day") from None


def parse_time(cell: str) -> time | None:
    if (found := time_in(cell)) is None and not is_missing(cell):
        raise ValueError(f"{shown(cell)} is not a time of day; write it as 14:05:00")
    return found
