"""Dates and times, as people spell them. Each parser raises ValueError with the cause."""

from __future__ import annotations

import calendar
import math
import re
from collections.abc import Iterable
from datetime import date, time, timedelta
from functools import lru_cache
from typing import Literal

from wherenext.files.tables import is_missing

Order = Literal["dmy", "mdy"]

_MONTHS = {
    name: number
    for number, full in enumerate(
        "january february march april may june july august september october november december".split(),  # noqa: SIM905
        start=1,
    )
    for name in (full, full[:3], full[:4])
}
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([ap]\.?m\.?)?(?:\s*(?:z|utc|[+-]\d\d:?\d\d))?$", re.A)
_NUMERIC = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)", re.A)
_SPREADSHEET_ZERO = date(1899, 12, 30)


def day_order(cells: Iterable[str]) -> Order | None:
    """Whether the day or the month comes first in a column, if a date such as 25/12/2020 settles it."""
    pairs = [(int(found[1]), int(found[3])) for cell in set(cells) if (found := _NUMERIC.match(cell))]
    day_first, month_first = (any(pair[place] > 12 for pair in pairs) for place in (0, 1))
    return None if day_first == month_first else "dmy" if day_first else "mdy"


@lru_cache(maxsize=2**15)
def parse_date(cell: str, order: Order | None = None, guess: bool = False) -> date | None:
    """The date, without any time that follows it. With no `order`, the day comes first if there are dots, or if a
    `guess` will do.
    """
    text = _CLOCK.sub("", cell[:100].casefold()).removesuffix("t").strip(" ,'")
    if is_missing(text):
        return None
    if re.fullmatch(r"\d{5}([.,]\d+)?", text, re.A):
        return _SPREADSHEET_ZERO + timedelta(int(text[:5]))
    if found := _NUMERIC.fullmatch(text):
        day, month, year = int(found[1]), int(found[3]), _year(found[4])
        if not (order or guess) and found[2] != "." and day != month and max(day, month) <= 12:
            either = f"{day} {calendar.month_name[month]} or {month} {calendar.month_name[day]}"
            raise ValueError(f"{cell!r} could be {either}; pass --dates dmy or --dates mdy")
        if order == "mdy" or (order is None and month > 12):
            day, month = month, day
    elif found := re.fullmatch(r"(\d{4})[./-](\d\d?)[./-](\d\d?)|(\d{4})(\d\d)(\d\d)", text, re.A):
        year, month, day = map(int, filter(None, found.groups()))
    else:
        year, month, day = _with_month_name(text)
    try:
        return date(year, month, day)
    except ValueError:
        raise ValueError(f"{cell[:30]!r} is not a date; write it as 2024-12-31") from None


def time_in(cell: str) -> time | None:
    """The time of day that a cell ends with, if any."""
    if not (found := _CLOCK.search(cell[:100].casefold())):
        return None
    hour = int(found[1]) % 12 + 12 * found[4].startswith("p") if found[4] else int(found[1])
    try:
        return time(hour, int(found[2]), int(found[3] or 0))
    except ValueError:
        raise ValueError(f"{cell[:30]!r} is not a time of day") from None


def parse_time(cell: str) -> time | None:
    if (found := time_in(cell)) is None and not is_missing(cell):
        raise ValueError(f"{cell[:30]!r} is not a time of day; write it as 14:05:00")
    return found


def parse_duration(cell: str) -> float:
    """Seconds, from `h:mm:ss` or `mm:ss`, or NaN for an empty cell."""
    if is_missing(cell):
        return math.nan
    if not (found := re.fullmatch(r"(?:(\d\d?):)?(\d\d?):(\d\d)(?:[.,]\d+)?", cell, re.A)):
        raise ValueError(f"{cell[:30]!r} is not a duration; write it as 00:05:30")
    return 3600 * int(found[1] or 0) + 60 * int(found[2]) + int(found[3])


def _year(digits: str) -> int:
    """Two digits mean the latest such year that isn't to come."""
    this = date.today().year
    return int(digits) if len(digits) > 2 else this - (this - int(digits)) % 100


def _with_month_name(text: str) -> tuple[int, int, int]:
    """Year, month and day, as in `3-May-24` or `Friday, May 3rd, 2024`; zeros if they aren't there."""
    months = [_MONTHS[word] for word in re.findall(r"[a-z]+", text) if word in _MONTHS]
    numbers = re.findall(r"\d+", text, re.A)
    if len(months) != 1 or len(numbers) != 2 or max(map(len, numbers)) > 4:
        return 0, 0, 0
    day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
    return _year(year), months[0], int(day)
