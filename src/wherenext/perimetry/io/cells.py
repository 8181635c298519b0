"""How labs spell what they know of a test, and what is plausible. Each parser raises ValueError with the cause."""

from __future__ import annotations

import datetime as dt
import math
import re
from functools import lru_cache

from wherenext.files.cells import identifier, is_missing, number, shown
from wherenext.files.dates import Order, parse_date
from wherenext.perimetry.core.record import EYES, OLDEST, share
from wherenext.perimetry.core.scale import BELOW_ZERO, HIGHEST_DB, LOWEST_DB

BOTH_EYES = "OU"
NOT_SEEN = dict.fromkeys(["<0", "<0.0", "<0,0"], BELOW_ZERO)
SIZES = ("I", "II", "III", "IV", "V", "VI")
YOUNGEST = 3
"""No one takes a field test sooner."""

_FIRST_TEST = dt.date(1970, 1, 2)
"""There were no automated perimeters before, and the days that spreadsheets and clocks count from are earlier."""
_LONGEST_SECONDS = 3600
_DE_IDENTIFIED = dict.fromkeys(["90+", ">89", ">=90"], 90.0)
_PER_YEAR = {"y": 1, "m": 12, "w": 365.25 / 7, "d": 365.25}
_COLOUR = "white|red|green|blue|yellow"


@lru_cache(maxsize=8192)
def threshold(cell: str) -> float:
    db = number(cell, LOWEST_DB, HIGHEST_DB, NOT_SEEN)
    return BELOW_ZERO if db < 0 else db


@lru_cache(maxsize=1024)
def degrees(cell: str) -> float:
    if is_missing(cell):
        raise ValueError("no value")
    return number(cell.removesuffix("\N{DEGREE SIGN}"), -90, 90)


def patient(cell: str) -> str:
    if not 0 < len(name := identifier(cell)) <= 100:
        raise ValueError("a patient's id needs 1 to 100 characters")
    if is_missing(name) or name.casefold() in ("unknown", "extraction failure"):
        raise ValueError(f"{shown(cell)} is not an id, so it would merge different people")
    return name


def eye(cell: str) -> str:
    spelling = re.sub(r"[\s.]", "", cell.casefold())
    if spelling in ("ou", "b", "both", "botheyes", "binocular"):
        return BOTH_EYES
    if spelling not in EYES and not is_missing(cell):
        raise ValueError(f"{shown(cell)} is not an eye; write OD (right) or OS (left)")
    return EYES.get(spelling, "")


def yes_or_no(cell: str) -> bool | None:
    answers = dict.fromkeys(["1", "true", "yes", "y"], True) | dict.fromkeys(["0", "false", "no", "n"], False)
    if (spelling := re.sub(r"[.,]0$", "", cell.casefold())) not in answers and not is_missing(cell):
        raise ValueError(f"{shown(cell)} is not yes (1) or no (0)")
    return answers.get(spelling)


def years(cell: str, unit: str = "") -> float:
    """`unit` is the column's, such as "days"."""
    per_year = _PER_YEAR[unit[:1] or "y"]
    value = number(cell, 0, OLDEST * per_year, _DE_IDENTIFIED if per_year == 1 else {"-1": math.nan})
    return value if per_year == 1 else round(value / per_year, 2)


def age(cell: str, unit: str = "") -> float:
    if (value := years(cell, unit)) < YOUNGEST:
        raise ValueError(f"an age of {value:g} years is too young for a field test; leave it empty if it is unknown")
    return value


def age_at(born: dt.date | None, date: dt.date | None) -> float:
    """To a tenth of a year, since a finer age beside the date of the test would give the birth date away."""
    if not (born and date):
        return math.nan
    if not YOUNGEST <= (value := round((date - born).days / 365.25, 1)) <= OLDEST:
        raise ValueError(f"born on {born} and tested on {date} is an age of {value:g}; write each year in full")
    return value


def date_of_test(cell: str, order: Order | None = None) -> dt.date | None:
    if (date := parse_date(cell, order)) and not _FIRST_TEST <= date <= dt.date.today() + dt.timedelta(1):
        raise ValueError(f"no test was taken on {date}; correct {shown(cell)}, or leave it empty")
    return date


def rate(cell: str, percent: bool = False) -> float:
    """A fraction, from `0.25`, `25%` or `3/12`. `percent` says that a bare number is one."""
    cell = re.sub(r"\s*xx$", "", cell.casefold())  # the Humphrey's mark of a high rate
    if found := re.fullmatch(r"(\d{1,4}) ?/ ?(\d{1,4})", cell, re.ASCII):
        if int(found[1]) > int(found[2]):
            raise ValueError(f"{shown(cell)} has more errors than trials")
        return share(int(found[1]), int(found[2]))
    if cell in ("off", "-100"):
        return math.nan
    value = number(cell, 0, 100) / (100 if percent and not cell.endswith("%") else 1)
    if value > 1:
        raise ValueError(f"{shown(cell)} is over 1; write a count with its trials, as 5/14, or a percentage with its %")
    return value


def duration(cell: str, unit: str = "") -> float:
    """Seconds. 0 is unknown, as in visualFields."""
    if found := re.fullmatch(r"(?:(\d\d?):)?(\d\d?):(\d\d)(?:[.,]\d+)?(?: AM)?", cell, re.ASCII):
        hours, minutes, seconds = (int(part or 0) for part in found.groups())
        # A spreadsheet takes 5:12 for hours and minutes.
        value: float = 60 * hours + minutes if hours and not seconds else 3600 * hours + 60 * minutes + seconds
    else:
        value = number(cell, 0) * (60 if unit.startswith("min") else 0.001 if unit == "ms" else 1)
    if 0 < value < 20 or value > _LONGEST_SECONDS:
        raise ValueError(f"{shown(cell)} is not a test's duration; write it as 00:05:30")
    return value or math.nan


def time_since_baseline(cell: str) -> float | None:
    """In years, from a visit's name such as "Baseline", "6 months" or "Y2". `None` for any other."""
    if (spelling := re.sub(r"[\s_-]", "", cell.casefold())) in ("baseline", "bl"):
        return 0.0
    amount, unit = r"(?P<amount>\d{1,4}([.,]\d+)?)", r"(?P<unit>y|yrs?|years?|m|mos?|months?|w|wks?|weeks?|d|days?)"
    found = re.fullmatch(amount + unit, spelling, re.A) or re.fullmatch(unit + amount, spelling, re.A)
    return float(found["amount"].replace(",", ".")) / _PER_YEAR[found["unit"][0]] if found else None


def visit_number(cell: str) -> float:
    if time_since_baseline(cell) == 0:
        return 0.0
    found = re.fullmatch(
        r"(?:visit|v|t|test|fu|follow-?\s?up)?[\s_#.-]*(\d{1,9}([.,]\d+)?)(st|nd|rd|th)?", cell.casefold()
    )
    if not (found or is_missing(cell)):
        raise ValueError(f"the visit {shown(cell)} can't be put in order with the others; number them, or add dates")
    return float(found[1].replace(",", ".")) if found else math.nan


def size(cell: str) -> str:
    spelling = re.sub(r"goldmann|size|\s|\.0$", "", cell.casefold()).upper()
    named = dict(zip("123456", SIZES, strict=True)).get(spelling, spelling)
    if named not in SIZES and not is_missing(cell):
        raise ValueError(f"{shown(cell)} is not a Goldmann size, such as III or V")
    return named if named in SIZES else "III"


def stimulus(cell: str) -> tuple[str, str]:
    """The size and the colour, from "V, White" as a Humphrey prints them, or from "white size V"."""
    if is_missing(cell):
        return "III", "white"
    words = re.findall(r"[^\s,;]+", re.sub(r"goldmann|size", "", cell.casefold()))
    sizes = [word for word in words if word.upper() in SIZES]
    if len(sizes) != 1:
        raise ValueError(f"{shown(cell)} is not a stimulus, such as III, white")
    return sizes[0].upper(), colour(" ".join(word for word in words if word not in sizes))


def reliable(cell: str) -> bool | None:
    if re.fullmatch(r"\W*(unreliable|(low|poor)( test)?( reliability)?|excessive high false positives)\W*", cell, re.I):
        return False
    return cell.casefold() in ("reliable", "good") or yes_or_no(cell)


def colour(cell: str) -> str:
    spelling = " on ".join(re.split(r"[\s/-]+(?:on[\s-]+)?", cell.casefold()))
    spelling = {"sap": "white", "swap": "blue on yellow"}.get(spelling, spelling).removesuffix(" on white")
    if not re.fullmatch(f"({_COLOUR}|other)( on ({_COLOUR}|other))?", spelling) and not is_missing(cell):
        raise ValueError(f"{shown(cell)} is not a stimulus's colour, such as white, red or blue on yellow")
    return "white" if is_missing(cell) else spelling
