"""The evidence that a series of tests gives for a decline, at each location and in each cluster of them.

Glaucoma spreads along the nerve fibres, so a cluster is some neighbouring locations in one hemifield. Scanning over
clusters is the idea of the spatial scan statistic (Kulldorff, Communications in Statistics 26(6), 1997).
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.retest import retest_sd

SHIFT_SD = 0.6
"""How much the whole field moves from one visit to the next, in dB. Weekly tests in Halifax show about this."""

_SIZES = (1, 2, 3, 4, 6, 8, 12)
_LOSS_DB, _LOSS_SD = 4.0, 1.8
"""What a cluster that is getting worse is expected to lose over a series."""
_RECENCY = 0.7
"""In a forecast, each test counts for this share of the next."""
_YEARS_OF_LOSS = 3.0
"""A loss is expected to take this long, so a shorter history shows only a part of it."""
_OUTLIER_SDS = 3


class Evidence(NamedTuple):
    """Each test's departure from the eye's usual threshold, and its precision. Both are [tests, locations]."""

    score: Floats
    """The departure in dB, times the weight."""
    weight: Floats
    """In 1/dB^2. It is 0 where a test has no value."""

    @classmethod
    def of_thresholds(cls, db: Floats) -> Evidence:
        """Noise grows with damage, and a location says less the more often it lies at the floor."""
        known, db = ~np.isnan(db), np.nan_to_num(db).clip(min=0)
        tests = known.sum(axis=0).clip(min=1)
        usual = db.sum(axis=0) / tests
        sd = retest_sd(usual)
        weight = known * ((db > 0).sum(axis=0) / tests) / sd**2
        return cls(weight * (db - usual).clip(-_OUTLIER_SDS * sd, _OUTLIER_SDS * sd), weight)

    def centred(self) -> Evidence:
        """About each location's weighted mean."""
        mean = self.score.sum(axis=0) / self.weight.sum(axis=0).clip(min=1e-9)
        return Evidence(self.score - self.weight * mean, self.weight)

    def shifts(self) -> Evidence:
        """The whole field's departure at each visit, [tests, 1]."""
        weight = self.weight.sum(axis=1, keepdims=True)
        damping = 1 / (1 + SHIFT_SD**2 * weight)
        return Evidence(self.score.sum(axis=1, keepdims=True) * damping, weight * damping)

    def without_shifts(self) -> Evidence:
        shift = self.score.sum(axis=1, keepdims=True) / self.weight.sum(axis=1, keepdims=True).clip(min=1e-9)
        return Evidence(self.score - self.weight * shift, self.weight).centred()

    def decline(self, times: Floats) -> tuple[Floats, Floats]:
        """The score for a falling line, and its variance, under each row of times. Both are [rows, locations]."""
        totals = times @ self.weight
        variance = times**2 @ self.weight - totals**2 / self.weight.sum(axis=0).clip(min=1e-9)
        return -times @ self.score, variance.clip(min=0)


@lru_cache(maxsize=16)
def clusters(grid: Grid) -> Floats:
    """Which locations each holds, [clusters, locations]. They are round, or drawn out along or across the fibres."""
    found, (_, y) = set(), grid.xy.T
    apart = np.where(y[:, None] * y < 0, np.inf, 1)
    for stretch in ([1, 1], [1, 1.6], [1.6, 1]):
        for lean in ([1, 1], [1, -1], [-1, 1], [-1, -1]):
            gaps = np.linalg.norm((grid.xy[:, None] + 0.2 * grid.spacing * np.array(lean) - grid.xy) * stretch, axis=2)
            for row in gaps * apart:
                order = np.argsort(row, kind="stable")[: np.isfinite(row).sum()].tolist()
                found |= {tuple(sorted(order[:size])) for size in _SIZES}
    members = np.zeros((len(found), grid.size))
    for row, cluster in enumerate(sorted(found)):
        members[row, list(cluster)] = 1
    return members


def scan(evidence: Evidence, times: Floats, members: Floats) -> Floats:
    """The log likelihood ratio for a decline in each cluster, [rows of times, clusters].

    The evidence is without its shifts, and times are in units of the series' length.
    """
    score, variance = (part.astype(np.float32) @ members.T.astype(np.float32) for part in evidence.decline(times))
    # Taking out a visit's shift takes out a part of the cluster's own loss.
    shares = members @ evidence.weight.sum(axis=0) / max(evidence.weight.sum(), 1e-9)
    variance *= (1 - shares).clip(min=0).astype(np.float32)
    mean, spread = _LOSS_DB, _LOSS_SD**2
    precision = variance + 1 / spread
    ratio: Floats = 0.5 * (
        (score + mean / spread).clip(min=0) ** 2 / precision - mean**2 / spread - np.log(spread * precision)
    )
    return ratio


def outlook(grid: Grid, db: Floats, years: Floats) -> tuple[Floats, Floats]:
    """From earlier tests in order, [tests, locations]: the thresholds to expect at the next, and the probability
    that each location is in a cluster that is getting worse.
    """
    known = ~np.isnan(db)
    recency = known * _RECENCY ** np.arange(len(db))[::-1, None]
    expected = np.nansum(recency * db, axis=0) / np.where(known.any(axis=0), recency.sum(axis=0), np.nan)
    if len(db) < 2 or not np.ptp(years):
        return expected, np.zeros(grid.size)
    members, evidence = clusters(grid), Evidence.of_thresholds(db).centred().without_shifts()
    (ratios,) = scan(evidence, (years - years.mean())[None] / max(float(np.ptp(years)), _YEARS_OF_LOSS), members)
    odds = np.exp(ratios - ratios.max(), dtype=np.float64) / len(members)
    suspicion = odds @ members / (odds.sum() + np.exp(-float(ratios.max())))
    last = db[np.argmax(known * np.arange(1, len(db) + 1)[:, None], axis=0), np.arange(grid.size)]
    return expected + suspicion * (last - expected), suspicion
