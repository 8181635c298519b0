"""What a reader is told beside the file, and what it says of the tests that it doesn't give."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from wherenext.files.dates import Order
from wherenext.files.errors import InputError
from wherenext.perimetry.core.grid import Grid

SCALES = (1000, 4000, 4800, 10_000)
"""The luminances, in asb, that perimeters are known to call 0 dB."""
BINOCULAR, SCREENING = "of both eyes at once", "a screening test, or one with no thresholds"
NAMES_SCREENING = re.compile(r"screen|supra|(two|three)[ -]zone|\b1-?LT\b|esterman", re.IGNORECASE)


@dataclass(frozen=True)
class Hints:
    grid: Grid | None = None
    """The points that a wide table's columns stand for."""
    dates: Order | None = None
    scale: int | None = None
    """The 0 dB of tables that state none."""
    details: bool = True
    """Whether dates, rates and the like are wanted. A simulation needs none, so there they can't be wrong."""
    ordered: bool = True
    """Whether an eye's tests must be put in order."""
    names: bool = False
    """Whether patients' names and birth dates are kept."""
    unfinished: bool = False
    """Whether an unfinished exam that is named gives its field so far. Only a job that keeps the caution may ask."""

    def __post_init__(self) -> None:
        if self.dates not in (None, "dmy", "mdy"):
            raise InputError(f'dates must be "dmy" or "mdy", not {self.dates!r:.60}')
        if self.scale not in (None, *SCALES):
            raise InputError(
                f"the scale is the asb of 0 dB, one of {', '.join(map(str, SCALES))}, not {self.scale!r:.60}"
            )


class LeftOut(NamedTuple):
    """A file or a test that is passed over."""

    source: str
    reason: str
