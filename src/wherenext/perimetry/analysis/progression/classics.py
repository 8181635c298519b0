"""The methods that the field knows: lines through time, PoPLR, and change from a baseline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from wherenext.perimetry.analysis.progression.orders import orders
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.retest import least_change
from wherenext.study.intervals import CONFIDENCE, Interval

_POPLR_ORDERS = 5040
_KNOTS, _REACH = 4096, 9.0
_CONFIRMING_POINTS = 3
_DEEP_DB, _DEEP_POINTS = 10, 4
"""`benchmarks/perimetry_progression.py limits` gives how often a stable eye's retest passes these."""


class Regression(NamedTuple):
    """Least-squares lines through time, with 95% intervals. Each array is NaN where there are too few values."""

    slope: Floats
    low: Floats
    high: Floats
    p: Floats
    """One-sided, for a fall."""

    @classmethod
    def through(cls, years: Floats, values: Floats) -> Regression:
        """`values` is [tests, lines], and may hold NaN."""
        known = ~np.isnan(values)
        count = known.sum(axis=0)
        with np.errstate(all="ignore"):
            x = known * (years[:, None] - years @ known / count)
            y = np.nan_to_num(values - np.nansum(values, axis=0) / count)
            spread = np.where((x * x).sum(axis=0) > 1e-12, (x * x).sum(axis=0), np.nan)
            slope, freedom = (x * y).sum(axis=0) / spread, np.where(count > 2, count - 2, np.nan)
            error = np.sqrt(((y - slope * x) ** 2).sum(axis=0) / freedom / spread).clip(min=1e-9)
        reach = stdtrit(freedom, (1 + CONFIDENCE) / 2) * error
        return cls(slope, slope - reach, slope + reach, stdtr(freedom, slope / error))

    def interval(self, line: int = 0) -> Interval:
        return Interval(*(float(part[line]) for part in self[:3]))


def rate_of(years: Floats, values: Floats, groups: Sequence[int] = ()) -> Interval:
    """The slope of one line. Each group of tests has an intercept of its own."""
    if len(set(groups)) > 1:
        alike = np.equal.outer(groups, groups)
        years, values = (own - alike @ own / alike.sum(axis=1) for own in (years, values))
    return Regression.through(years, values[:, None]).interval()


def poplr(years: Floats, db: Floats, seed: int = 0) -> tuple[float, float]:
    """S and p of the permutation of pointwise linear regression (O'Leary, Chauhan and Artes, IOVS 53(11), 2012).

    S is minus the sum of the logs of each location's p, with none truncated, as in visualFields.
    """
    db = db[:, ~np.isnan(db).any(axis=0)]
    if not db.size:
        return math.nan, math.nan
    x, y = years - years.mean(), db - db.mean(axis=0)
    correlation = (x / np.linalg.norm(x))[orders((0,) * len(x), _POPLR_ORDERS, seed)] @ (
        y / np.linalg.norm(y, axis=0).clip(min=1e-9)
    )
    # Looking up each p takes a twentieth of the time of working it out.
    place = (np.arctanh(correlation.clip(-(edge := math.tanh(_REACH)), edge)) + _REACH) * (_KNOTS / (2 * _REACH))
    knot, table = place.astype(np.int64).clip(max=_KNOTS - 1), _log_p(len(x))
    s = -(table[knot] + (place - knot) * np.diff(table)[knot]).sum(axis=1)
    return float(s[0]), float(np.mean(s >= s[0] - 1e-9))


class Change(NamedTuple):
    """The last test against the mean of the first two."""

    db: Floats
    """[locations]."""
    repeats: Ints
    """In how many of the latest tests running, each location was worse than 95% of retests of a stable one."""
    unjudged: str
    """Why no change could have been confirmed, if so."""

    @classmethod
    def of(cls, db: Floats) -> Change:
        baseline = db[:2].clip(min=0).mean(axis=0)
        change, limit = db[2:].clip(min=0) - baseline, least_change(baseline)
        damaged = np.isfinite(limit).sum() < _CONFIRMING_POINTS
        unjudged = "too damaged to judge" if damaged else "needs a fourth test" * (len(change) < 2)
        return cls(change[-1], np.cumprod((change < limit)[::-1], axis=0).sum(axis=0), unjudged)

    def __str__(self) -> str:
        """One test's change isn't put into words, since half of all stable eyes have three points of it."""
        for tests, words in ((3, "confirmed twice"), (2, "confirmed once")):
            if (points := int((self.repeats >= tests).sum())) >= _CONFIRMING_POINTS:
                return f"{points} points worse, {words}"
        return self.unjudged or "no confirmed change"


def deep_loss(db: Floats) -> Ints:
    """The points at which the last test is far below both of the first two, or none if they are only a few."""
    earlier = db[:-1][:2].clip(min=0)
    points = np.flatnonzero(earlier.min(axis=0) - db[-1].clip(min=0) >= _DEEP_DB) if len(earlier) else np.arange(0)
    return points if len(points) >= _DEEP_POINTS else points[:0]


@lru_cache(maxsize=64)
def _log_p(tests: int) -> Floats:
    """At even steps of a correlation's inverse hyperbolic tangent."""
    log_p: Floats = np.log(
        stdtr(tests - 2, np.sinh(np.linspace(-_REACH, _REACH, _KNOTS + 1)) * math.sqrt(tests - 2)).clip(min=1e-300)
    )
    return log_p
