"""The points that the next trial is chosen from."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from wherenext.tuning.space import Floats, Space

_MOST_LISTED = 20_000
_SAME = 1e-9


def scattered(space: Space, count: int, rng: np.random.Generator, middle: Floats | None = None) -> Floats:
    """Uniform points; or with `middle`, ones drawn towards it, as few uniform points are near it in many dimensions."""
    units = rng.random((count, len(space.names)))
    if middle is not None:
        units = np.where(space.numeric, middle + (units - 0.5) * rng.uniform(0.1, 1, (count, 1)), units)
    return space.snap(units)


def nearby(space: Space, around: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Neighbours of some points, at every scale, with a few or all of their parameters moved."""
    shape = count, len(space.names)
    start, fresh = around[rng.integers(len(around), size=count)], scattered(space, count, rng)
    steps = rng.standard_normal(shape) * 10 ** rng.uniform(-2.7, -0.4, (count, 1))
    moved = np.where(space.numeric, space.snap(np.nan_to_num(start) + steps), fresh)
    changing = rng.random(shape) < np.maximum(rng.random((count, 1)), 1 / shape[1]) * np.where(space.numeric, 1, 0.3)
    return np.where(np.isnan(start), fresh, np.where(changing, moved, start))


def every_point(space: Space, held: Floats, most: int = _MOST_LISTED) -> Floats | None:
    """All the points that agree with `held`, if there are few enough."""
    points, pending = held[None].copy(), [name for name in space.names if name not in space.conditions]
    for name in (*pending, *space.conditions):
        column, parameter = space.names.index(name), space.parameters[name]
        if not math.isnan(held[column]):
            continue
        points[:, column] = 0
        active = ~np.isnan(hold(space, points, held)[:, column])
        points[:, column] = np.nan
        if not active.any():
            continue
        if active.sum() * parameter.levels > most:
            return None
        grown = points[active].repeat(int(parameter.levels), axis=0)
        grown[:, column] = np.tile(parameter.every(), active.sum())
        points = np.concatenate([points[~active], grown])
    return points


def hold(space: Space, points: Floats, held: Floats) -> Floats:
    """Points that obey the conditions, with the coordinates that `held` gives in place of their own."""
    free = np.isnan(held)
    return np.where(free, space.deactivate(np.where(free, points, held)), held)


def untried(points: Floats, tried: Floats) -> NDArray[np.bool_]:
    """A point repeats a trial if it agrees on every parameter that the trial used."""
    fresh = np.ones(len(points), dtype=bool)
    used = ~np.isnan(tried)
    for pattern in np.unique(used, axis=0):
        if pattern.any():
            ours, theirs = (
                np.rint(np.nan_to_num(p[:, pattern], nan=-9) / _SAME).astype(np.int64) for p in (points, tried)
            )
            known = {row.tobytes() for row in theirs[(used == pattern).all(1)]}
            fresh &= [row.tobytes() not in known for row in ours]
    return fresh
