"""What is known of a test that neither visualFields' columns nor DICOM's attributes have a place for.

Both formats keep it as named texts, so that converting a test never changes its verdict.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from wherenext.files.cells import is_missing, shown, text
from wherenext.perimetry.core.grid import HUMPHREY_GRIDS
from wherenext.perimetry.core.record import Bounds, Record
from wherenext.perimetry.core.scale import ZERO_DB_ASB
from wherenext.perimetry.io import cells

UNKNOWN_SCALE = "unknown"

_BOUND = re.compile(r"\((-?[\d.]{1,20}) (-?[\d.]{1,20})\) ([<>]\d\d?)")


def annotations_of(record: Record) -> dict[str, str]:
    """Only what a reader wouldn't assume."""
    stated = record.rescaled or record.grid not in HUMPHREY_GRIDS
    texts = {
        "years_followed": "" if math.isnan(record.elapsed) else f"{record.elapsed:.4g}",
        "stimulus_size": record.size * (record.size != "III"),
        "stimulus_colour": record.colour * (record.colour != "white"),
        "strategy": record.strategy,
        "device": record.device,
        "weights_sha256": record.weights_sha256 or "",
        "reliable": {True: "yes", False: "no", None: ""}[record.reliable],
        "cut_short": "yes" * record.cut_short,
        "nothing_seen": "yes" * record.nothing_seen,
        "bounds": " ".join(f"({x:g} {y:g}) {bound}" for (x, y), bound in record.bounds),
        "scale": UNKNOWN_SCALE if record.scale_assumed else str(ZERO_DB_ASB) * stated,
        "caution": record.remarks,
    }
    return {name: value for name, value in texts.items() if value}


def _bounds(cell: str) -> Bounds:
    if _BOUND.sub("", cell).strip() and not is_missing(cell):
        raise ValueError(f"{shown(cell)} is not a list of bounds, such as (-9 21) <10")
    return tuple(((float(x), float(y)), bound) for x, y, bound in _BOUND.findall(cell))


def _words(cell: str) -> str:
    return "" if is_missing(cell) else text(cell)[:1000]


PARSERS: dict[str, tuple[str, Callable[[str], object]]] = {
    "years_followed": ("elapsed", cells.years),
    "stimulus_size": ("size", cells.size),
    "stimulus_colour": ("colour", cells.colour),
    "strategy": ("strategy", _words),
    "device": ("device", _words),
    "weights_sha256": ("weights_sha256", lambda cell: _words(cell) or None),
    "reliable": ("reliable", cells.reliable),
    "cut_short": ("cut_short", lambda cell: bool(cells.yes_or_no(cell))),
    "nothing_seen": ("nothing_seen", lambda cell: bool(cells.yes_or_no(cell))),
    "bounds": ("bounds", _bounds),
    "caution": ("remarks", _words),
}
"""The attribute of a `Record` that each gives. The scale is read along with the thresholds."""
