"""How labs spell a threshold, an eye, a rate and a patient's id. Each parser raises ValueError with the cause."""

from __future__ import annotations

import re
from functools import lru_cache

from wherenext.files.tables import is_missing, number
from wherenext.perimetry.core.scale import BELOW_ZERO, HIGHEST_DB, LOWEST_DB
from wherenext.perimetry.core.series import EYES, OLDEST, share

_NOT_SEEN = dict.fromkeys(["<0", "<0.0", "<0,0"], BELOW_ZERO)
_DE_IDENTIFIED = dict.fromkeys(["90+", ">89", ">=90"], 90.0)
_WHOLE = re.compile(r"(\d+)[.,]0+")


@lru_cache(maxsize=8192)
def threshold(cell: str) -> float:
    db = number(cell, LOWEST_DB, HIGHEST_DB, _NOT_SEEN)
    return BELOW_ZERO if db < 0 else db


@lru_cache(maxsize=1024)
def degrees(cell: str) -> float:
    if is_missing(cell):
        raise ValueError("no value")
    return number(cell, -90, 90)


def age(cell: str) -> float:
    return number(cell, 0, OLDEST, _DE_IDENTIFIED)


def eye(cell: str) -> str:
    if is_missing(cell):
        return ""
    if (spelling := re.sub(r"[\s.]", "", cell.casefold())) not in EYES:
        raise ValueError(f"{cell[:30]!r} is not an eye; write OD (right) or OS (left)")
    return EYES[spelling]


def rate(cell: str) -> float:
    """A fraction, from `0.25`, `25%` or `3/12`."""
    if found := re.fullmatch(r"(\d{1,4}) ?/ ?(\d{1,4})", cell, re.ASCII):
        return share(int(found[1]), int(found[2]))
    if cell.endswith("%"):
        return number(cell[:-1].strip(), 0, 100) / 100
    if (value := number(cell, 0, 100)) > 1:
        raise ValueError(f"{cell!r} is over 1; write a rate as a fraction, or with a % sign")
    return value


def patient(cell: str) -> str:
    if not 0 < len(cell) <= 100:
        raise ValueError("a patient's id needs 1 to 100 characters")
    # A spreadsheet may turn patient 12 into 12.0, and the check for a leak between files must still see one patient.
    return found[1] if (found := _WHOLE.fullmatch(cell)) else words(cell)


def words(cell: str) -> str:
    """Text, without the mark that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith(("'=", "'+", "'@", "'-")) else cell
