"""Checks on what a caller hands to an exam."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.perimetry.arrays import MAX_DB, Floats
from wherenext.perimetry.formats.cells import EYES
from wherenext.perimetry.grid import Grid
from wherenext.perimetry.record import HIGHEST_DB, LOWEST_DB


def is_yes_or_no(value: object) -> bool:
    return isinstance(value, Integral | np.bool_) and value in (0, 1)


def eye_named(name: object) -> str:
    """OD or OS."""
    if (spelling := str(name).strip().casefold()) not in EYES:
        raise InputError(f'eye must be "OD" (right) or "OS" (left), not {name!r}')
    return EYES[spelling]


def whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def optional_number(name: str, value: object, most: float) -> float:
    """A number from 0 to `most`, or NaN for one that is unknown."""
    if value is None:
        return math.nan
    if not isinstance(value, Real) or isinstance(value, bool) or math.isinf(value) or value < 0 or float(value) > most:
        limits = "from 0 up" if math.isinf(most) else f"from 0 to {most:g}"
        raise InputError(f"{name} must be a number {limits}, not {value!r}")
    return float(value)


def whole_range(db_range: tuple[float, float]) -> tuple[int, int]:
    """The whole dB that lie both in the device's range and on our scale."""
    try:
        brightest, dimmest = db_range
        brightest, dimmest = math.ceil(max(brightest, 0)), math.floor(min(dimmest, MAX_DB))
    except (TypeError, ValueError, OverflowError):
        brightest = dimmest = 0
    if brightest >= dimmest:
        needs = f"(brightest, dimmest), with at least two whole dB from 0 to {MAX_DB} in it"
        raise InputError(f"db_range must be {needs}, not {db_range!r}")
    return brightest, dimmest


def last_exam(previous: ArrayLike, grid: Grid) -> Floats:
    """[points] -> [1, locations]."""
    needs = f"previous must be {len(grid.points)} thresholds in dB, with NaN or null where nothing is known"
    try:
        points = np.asarray(previous, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(needs) from None
    if points.shape != (len(grid.points),):
        raise InputError(f"{needs}; its shape is {points.shape}")
    for point in grid.tested:
        if points[point] < LOWEST_DB or points[point] > HIGHEST_DB:
            raise InputError(f"{needs}; l{point + 1} is {points[point]:g}, outside {LOWEST_DB} to {HIGHEST_DB}")
    return points[None, grid.tested]
