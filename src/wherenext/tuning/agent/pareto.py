"""Several objectives: Pareto fronts, and the expected improvement in their hypervolume (Emmerich et al., 2006)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from wherenext.tuning.agent.process import log_improvement
from wherenext.tuning.space import Floats

_MOST_BOXES = 300
"""Their number grows quickly with that of the objectives. Past this, the smallest are left out."""
_FAR = 30.0
"""Above any warped score."""


def times_dominated(scores: Floats) -> NDArray[np.intp]:
    """For each row of [trials, objectives], how many others are as good in every objective and better in one."""
    no_worse = np.ones((len(scores), len(scores)), dtype=bool)
    for column in scores.T:
        no_worse &= column >= column[:, None]
    return np.asarray((no_worse & ~no_worse.T).sum(1))


class Front:
    """The region above `reference` that none of the `scores` dominates, cut into boxes."""

    def __init__(self, scores: Floats, reference: Floats) -> None:
        low, high = reference[None], np.full((1, len(reference)), _FAR)
        front = scores[times_dominated(scores) == 0]
        for point in front[np.argsort(-front[:, 0])]:
            low, high = _without_dominated(low, high, point)
            if len(low) > _MOST_BOXES:
                largest = np.argsort(-(np.minimum(high, front.max(0) + 0.1) - low).prod(1))[:_MOST_BOXES]
                low, high = low[largest], high[largest]
        self._low, self._high = low, high

    def log_improvement(self, mean: Floats, sd: Floats) -> Floats:
        """The log of the hypervolume that each candidate is expected to add, if its scores are independent normals."""
        volumes = np.ones((len(mean), len(self._low)))
        for axis, ends in enumerate(zip(self._low.T, self._high.T, strict=True)):
            levels, places = np.unique(np.concatenate(ends), return_inverse=True)
            beyond = np.exp(log_improvement(mean[:, axis, None] - levels, sd[:, axis, None]))
            low, high = np.split(places, 2)
            volumes *= (beyond[:, low] - beyond[:, high]).clip(min=0)
        return np.asarray(np.log(volumes.sum(1) + 1e-300))


def _without_dominated(low: Floats, high: Floats, point: Floats) -> tuple[Floats, Floats]:
    """Each box that the point reaches into gives way to a slab beyond the point along each axis."""
    reached = (low < point).all(1)
    lows, highs, low, high = [low[~reached]], [high[~reached]], low[reached], high[reached]
    for axis, level in enumerate(point):
        beyond = high[:, axis] > level
        lows.append(np.where(np.arange(len(point)) == axis, level, low[beyond]))
        highs.append(high[beyond])
        high[beyond, axis] = level
    return np.concatenate(lows), np.concatenate(highs)
