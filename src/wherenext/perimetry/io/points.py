"""From points with coordinates, in any order and either eye, to a field on a grid."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.grid import GRID_24_2, NAMED_GRIDS, Grid, grid_of
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.core.scale import BELOW_ZERO, HIGHEST_DB, LOWEST_DB
from wherenext.perimetry.io.cells import BOTH_EYES
from wherenext.perimetry.io.hints import BINOCULAR, SCREENING, LeftOut
from wherenext.perimetry.io.thresholds import on_our_scale

_SIDES = {"OD": "right", "OS": "left"}
_NEARLY_ALL = 0.75
"""A field with this share of a named grid's points and no others is that grid, with gaps."""


def placed(x: ArrayLike, y: ArrayLike, db: ArrayLike, scale: float | None, **facts: Any) -> Record | LeftOut:
    """`x` and `y` are degrees in the tested eye's own field. A point that is there twice gets its mean."""
    xy, values = np.array([x, y], dtype=np.float64), np.asarray(db, dtype=np.float64)
    if facts.get("eye") == BOTH_EYES or np.isnan(values).all():
        return LeftOut(facts["source"], BINOCULAR if facts.get("eye") == BOTH_EYES else SCREENING)
    try:
        grid, point, eye = _layout(xy.tobytes(), facts.get("eye", ""))
    except InputError as error:
        raise InputError(error.cause, facts["source"]) from None
    if (wrong := (values < LOWEST_DB) | (values > HIGHEST_DB)).any():
        cause = f"a threshold of {values[wrong][0]:g} dB is outside {LOWEST_DB} to {HIGHEST_DB}"
        raise InputError(cause, facts["source"])
    facts["eye"] = eye
    return on_our_scale(Record(grid=grid, threshold=_means(values, point, len(grid.points)), **facts), scale)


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
    points = list(zip((0 - x if "OS" in (eye, shaped) else x).tolist(), y.tolist(), strict=True))
    grid = _grid(set(points))
    index = {point: number for number, point in enumerate(grid.points)}
    return grid, np.array([index[point] for point in points]), eye or ("OS" if shaped == "OS" else "")


def _grid(points: set[tuple[float, float]]) -> Grid:
    for known in sorted(NAMED_GRIDS.values(), key=lambda grid: grid.size):
        if points <= set(known.points) and len(points) >= _NEARLY_ALL * len(known.points):
            return known
    return grid_of(f"{len(points)}-point", sorted(points, key=lambda point: (-point[1], point[0])))


def _means(values: Floats, point: Ints, points: int) -> Floats:
    known = ~np.isnan(values)
    counts = np.bincount(point[known], minlength=points)
    means = np.bincount(point[known], values[known], points) / np.where(counts, counts, np.nan)
    return np.where(means < 0, BELOW_ZERO, means)
