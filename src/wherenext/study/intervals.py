"""Means with honest intervals."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000
CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


class Interval(NamedTuple):
    """A figure and its 95% interval. All three are NaN where there was nothing to measure."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        if math.isnan(self.value):
            return "-"
        if self.low == self.high or math.isnan(self.low):
            return format(self.value, spec)
        low, high = (format(end, spec).removesuffix("%") for end in (self.low, self.high))
        return f"{self.value:{spec}} ({low}{' to ' if low[0] in '+-' else '-'}{high})"


def flatten(figures: Mapping[str, Interval]) -> dict[str, object]:
    """For JSON: each plain number under its key, and its interval under `<key>_interval`. NaN becomes null."""
    flat: dict[str, object] = {}
    for key, (value, low, high) in figures.items():
        flat[key], flat[f"{key}_interval"] = (None, None) if math.isnan(value) else (value, [low, high])
    return flat


def bootstrap_mean(
    values: ArrayLike, groups: ArrayLike | None = None, weights: ArrayLike = 1.0, seed: int = 0
) -> Interval:
    """The weighted mean of `values`, with a percentile interval from resampling whole groups.

    Rows of one patient are alike, so resampling rows would claim more than the data knows. Without `groups`,
    or with only one, each row is its own. One row gives an interval of no width.
    """
    values = np.asarray(values, dtype=np.float64)
    weights = np.broadcast_to(np.asarray(weights, dtype=np.float64), values.shape)
    counted = weights > 0
    if not counted.any():
        return Interval(math.nan, math.nan, math.nan)
    labels = (
        np.arange(len(values)) if groups is None or len(set(np.asarray(groups)[counted])) < 2 else np.asarray(groups)
    )
    group = np.unique(labels[counted], return_inverse=True)[1]
    totals = np.bincount(group, (values * weights)[counted])
    sizes = np.bincount(group, weights[counted])

    means = [totals[draw].sum() / sizes[draw].sum() for draw in _draws(len(sizes), seed)]
    return _percentiles(float(totals.sum() / sizes.sum()), means)


def student_mean(values: ArrayLike) -> Interval:
    """The mean of a few independent values, with Student's t interval. Resampling so few would give one too narrow."""
    from scipy.special import stdtrit  # slow to import, and most commands never need it

    values = np.asarray(values, dtype=np.float64)
    mean, count = float(values.mean()), len(values)
    if count < 2:
        return Interval(mean, mean, mean)
    reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * values.std(ddof=1) / math.sqrt(count))
    return Interval(mean, mean - reach, mean + reach)


def bootstrap(statistic: Callable[[NDArray[np.float64]], float], groups: ArrayLike, seed: int = 0) -> Interval:
    """As `bootstrap_mean`, for any statistic of weighted rows. Resamples for which it gives NaN are passed over."""
    group = np.unique(groups, return_inverse=True)[1]
    if math.isnan(value := statistic(np.ones(len(group)))):
        return Interval(math.nan, math.nan, math.nan)
    group = group if group.any() else np.arange(len(group))
    count = group.max() + 1
    weights = (np.bincount(draw, minlength=count)[group].astype(np.float64) for draw in _draws(count, seed))
    return _percentiles(value, list(map(statistic, weights)))


def bootstrap_share(hits: ArrayLike, tries: ArrayLike, groups: ArrayLike | None = None) -> Interval:
    """The share of all tries that hit. Resampling few tries sees too little doubt, so it is never inside Wilson's."""
    tries = np.asarray(tries)
    share, low, high = bootstrap_mean(np.asarray(hits) / tries.clip(min=1), groups, weights=tries)
    count = float(tries.sum())
    centre = (count * share + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(count * share * (1 - share) + _Z**2 / 4) / (count + _Z**2)
    return Interval(share, min(low, max(centre - reach, 0.0)), max(high, min(centre + reach, 1.0)))


def _draws(groups: int, seed: int) -> Iterator[NDArray[np.int64]]:
    rng = np.random.default_rng(seed)
    return (rng.integers(groups, size=groups) for _ in range(RESAMPLES))


def _percentiles(value: float, resampled: list[float]) -> Interval:
    low, high = np.nanquantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Interval(value, float(low), float(high))
