"""From points with coordinates, in any order and either eye, to a field on a grid."""

from __future__ import annotations

import math
import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.grid import GRID_24_2, STANDARD_GRIDS, Grid, grid_of
from wherenext.perimetry.core.scale import BELOW_ZERO, HIGHEST_DB, LOWEST_DB, ZERO_DB_ASB, db_between
from wherenext.perimetry.core.series import Record

_SCALES = (1000, 4000, 4800, ZERO_DB_ASB)
"""The luminances, in asb, that perimeters are known to call 0 dB."""
_SIDES = {"OD": "right", "OS": "left"}
_NEARLY_ALL = 0.75
"""A field with this share of a standard grid's points and no others is that grid, with gaps."""


def placed(x: ArrayLike, y: ArrayLike, db: ArrayLike, **facts: Any) -> Record:
    """`x` and `y` are degrees in the tested eye's own field. A point that is there twice gets its mean."""
    xy, values = np.array([x, y], dtype=np.float64), np.asarray(db, dtype=np.float64)
    try:
        grid, point, eye = _layout(xy.tobytes(), facts.get("eye", ""))
    except InputError as error:
        raise InputError(error.cause, facts["source"]) from None
    if (wrong := (values < LOWEST_DB) | (values > HIGHEST_DB)).any():
        cause = f"a threshold of {values[wrong][0]:g} dB is outside {LOWEST_DB} to {HIGHEST_DB}"
        raise InputError(cause, facts["source"])
    facts["eye"] = eye
    return Record(grid=grid, threshold=_means(values, point, len(grid.points)), **facts)


def on_our_scale(db: Floats, zero_db_asb: float, source: object) -> Floats:
    """Thresholds from a device whose 0 dB is this luminance. What it couldn't measure stays at or below 0."""
    known = next((scale for scale in _SCALES if math.isclose(zero_db_asb, scale, rel_tol=0.02)), None)
    if known is None:
        warnings.warn(f"{source}: no known dB scale is stated, so it is taken as {ZERO_DB_ASB:,} asb", stacklevel=1)
    if known in (None, ZERO_DB_ASB):
        return db
    shift = db_between(ZERO_DB_ASB, known or ZERO_DB_ASB)
    warnings.warn(f"{source}: thresholds on the {known:,} asb scale are raised by {shift:.1f} dB", stacklevel=1)
    return np.where(db > 0, (db + shift).round(2), db)


def eye_by_shape(x: Floats, y: Floats) -> str:
    """The 24-2 reaches further on the nasal side, so its points alone say which eye they are of. Others don't."""
    needed = set(map(tuple, GRID_24_2.xy.tolist()))
    right, left = (needed <= set(zip((side * x).tolist(), y.tolist(), strict=True)) for side in (1, -1))
    return "" if right == left else "OD" if right else "OS"


@lru_cache(maxsize=256)
def _layout(coordinates: bytes, eye: str) -> tuple[Grid, Ints, str]:
    """The grid, each value's point in it, and the eye."""
    x, y = np.frombuffer(coordinates).reshape(2, -1).round(2)
    if not ((abs(x) <= 90) & (abs(y) <= 90)).all():
        raise InputError("a point has no x or y, or is over 90 degrees from fixation")
    if (shaped := eye_by_shape(x, y)) and eye not in ("", shaped):
        raise InputError(f"the eye is said to be {eye}, but the points are those of a {_SIDES[shaped]} eye's 24-2")
    if not (eye or shaped):
        warnings.warn("a field names no eye, so it is read as a right eye", stacklevel=1)
    points = list(zip((0 - x if "OS" in (eye, shaped) else x).tolist(), y.tolist(), strict=True))
    grid = _grid(set(points))
    index = {point: number for number, point in enumerate(grid.points)}
    return grid, np.array([index[point] for point in points]), eye or ("OS" if shaped == "OS" else "")


def _grid(points: set[tuple[float, float]]) -> Grid:
    for known in STANDARD_GRIDS:
        if points <= set(known.points) and len(points) >= _NEARLY_ALL * len(known.points):
            return known
    return grid_of(f"{len(points)}-point", sorted(points, key=lambda point: (-point[1], point[0])))


def _means(values: Floats, point: Ints, points: int) -> Floats:
    known = ~np.isnan(values)
    counts = np.bincount(point[known], minlength=points)
    means = np.bincount(point[known], values[known], points) / np.where(counts, counts, np.nan)
    return np.where(means < 0, BELOW_ZERO, means)
