"""The points that the next trial is chosen from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wherenext.tuning.agent.process import Inputs
from wherenext.tuning.space import Floats, Space

BOWL = 2.0
"""How much worse the corners of a space are expected to be than its middle: people put their bounds around the good."""
_MOST_LISTED = 20_000
_SAME = 1e-9


class Candidates(NamedTuple):
    """Points, with what doesn't change from trial to trial."""

    points: Floats
    plain: Inputs
    recalled: Mapping[int, Floats]
    """For each objective that has a history, [points, tasks]: how each earlier task would score them."""

    @classmethod
    def of(cls, space: Space, points: Floats, middle: Floats, recalled: Mapping[int, Floats]) -> Candidates:
        # An inactive parameter is as far from the middle as the average.
        squares = np.nan_to_num(4 * np.square(points.clip(0, 1) - middle), nan=1 / 3)[:, space.numeric]
        bowl = -BOWL * squares.sum(1) / max(squares.shape[1], 1)
        return cls(points, Inputs.blank(space.embed(points))._replace(mean=bowl), recalled)

    def take(self, rows: NDArray[np.intp]) -> Candidates:
        return Candidates(self.points[rows], self.plain.take(rows), {k: own[rows] for k, own in self.recalled.items()})

    def joined(self, other: Candidates) -> Candidates:
        plain = Inputs(*map(np.concatenate, zip(self.plain, other.plain, strict=True)))
        recalled = {key: np.concatenate([own, other.recalled[key]]) for key, own in self.recalled.items()}
        return Candidates(np.concatenate([self.points, other.points]), plain, recalled)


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
    return space.deactivate(np.where(np.isnan(held), points, held))


def untried(points: Floats, tried: Floats) -> NDArray[np.bool_]:
    """A point repeats a trial if it agrees on every parameter that the trial used."""
    fresh = np.ones(len(points), dtype=bool)
    used = ~np.isnan(tried)
    for pattern in np.unique(used, axis=0):
        if pattern.any():
            ours, theirs = (row_keys(own[:, pattern], _SAME) for own in (points, tried[(used == pattern).all(1)]))
            fresh &= ~np.isin(ours, theirs)
    return fresh


def row_keys(points: Floats, step: float) -> NDArray[np.uint64]:
    """A 64-bit hash of each row, once it is rounded to this step."""
    whole = np.rint(np.nan_to_num(points, nan=-9).clip(-99, 1e9) / step).astype(np.int64).view(np.uint64)
    return np.asarray(whole @ _multipliers(points.shape[1]))


@cache
def _multipliers(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)
