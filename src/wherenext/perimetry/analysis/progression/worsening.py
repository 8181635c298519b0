"""Our test of "no worsening": a scan over clusters and the whole field's slope, judged together by permutation.

The two are joined by nonparametric combination (Pesarin and Salmaso, Permutation Tests for Complex Data, 2010).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wherenext.perimetry.analysis.progression.orders import orders, shares_at_least
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.change import Evidence, clusters, scan
from wherenext.perimetry.core.grid import Grid

ALPHA = 0.05
AGEING = -0.06
"""The dB a year that a healthy eye loses, as in the shipped norms."""

_ORDERS = 1000
_WHOLE_FIELD = 0.55
"""The share of the test's false alarms that the whole field's slope may use."""
_TIES = 0.1
_MOST_PLACES = 4


class Series(NamedTuple):
    """One eye's tests in order."""

    years: Floats
    db: Floats
    """[tests, locations], with NaN where a test has no value."""
    likelihoods: Sequence[Floats | None]
    """What each test's own answers say, if they are known, [locations, levels]."""
    groups: tuple[int, ...]
    """Tests are compared only with those of the same number, such as those by one strategy."""


class Worsening(NamedTuple):
    p_value: float
    whole_field_p: float
    """Of the whole field's slope alone."""
    places: list[Ints]
    """The locations of each cluster that declines faster than the rest, if the test is significant."""


def worsening(grid: Grid, series: Series, seed: int = 0) -> Worsening:
    years, groups = series.years, np.array(series.groups)
    centred, reported, measured = np.zeros(len(years)), np.zeros((2, *series.db.shape)), np.zeros((2, *series.db.shape))
    for group in set(series.groups):
        tests = np.flatnonzero(groups == group)
        centred[tests] = years[tests] - years[tests].mean()
        own, answers = Evidence.of_thresholds(series.db[tests]), [series.likelihoods[test] for test in tests]
        reported[:, tests] = _for_age(own, centred[tests])
        known = [likelihood for likelihood in answers if likelihood is not None]
        measured[:, tests] = _for_age(
            Evidence.of_likelihoods(np.array(known)) if len(known) == len(tests) else own, centred[tests]
        )
    times, (score, weight) = centred[orders(series.groups, _ORDERS, seed)] / np.ptp(years), measured

    # A response time says nothing of the whole field, as its baseline is each exam's own. So that uses thresholds.
    whole, variance = Evidence(*reported).shifts().centred().decline(times)
    whole_p = shares_at_least(whole[:, 0] / np.sqrt(variance[:, 0] + 1e-9))
    local_p, best = _local(grid, Evidence(score, weight), times)
    # The other p breaks ties, of which a short series has many.
    joint = -np.log(np.minimum(whole_p / _WHOLE_FIELD, local_p / (1 - _WHOLE_FIELD))) - _TIES * np.log(
        whole_p * local_p
    )
    p_value, places = float(shares_at_least(joint)[0]), list[Ints]()
    while p_value < ALPHA and local_p[0] < ALPHA and len(places) < _MOST_PLACES:
        places.append(np.flatnonzero(best * weight.any(axis=0)))
        score[:, places[-1]] = weight[:, places[-1]] = 0
        local_p, best = _local(grid, Evidence(score, weight), times)
    return Worsening(p_value, float(whole_p[0]), places)


def _for_age(evidence: Evidence, years: Floats) -> Evidence:
    return Evidence(evidence.score - evidence.weight * AGEING * years[:, None], evidence.weight).centred()


def _local(grid: Grid, evidence: Evidence, times: Floats) -> tuple[Floats, Floats]:
    """Each order's p for a decline in some cluster, and the likeliest cluster in the real order."""
    ratios = scan(evidence.without_shifts(), times, members := clusters(grid))
    top = ratios.max(axis=1)
    return shares_at_least(top + np.log(np.exp((ratios - top[:, None]).clip(min=-30)).sum(axis=1))), members[
        ratios[0].argmax()
    ]
