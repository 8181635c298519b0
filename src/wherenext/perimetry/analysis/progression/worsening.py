"""Our test of "no worsening": a scan over clusters and the whole field's slope, judged together by permutation.

The two are joined by nonparametric combination (Pesarin and Salmaso, Permutation Tests for Complex Data, 2010).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wherenext.perimetry.analysis.progression.answers import log_ratios, scan_answers
from wherenext.perimetry.analysis.progression.orders import orders, shares_at_least, visits
from wherenext.perimetry.core.arrays import Bools, Floats, Ints
from wherenext.perimetry.core.change import Evidence, clusters, scan
from wherenext.perimetry.core.grid import Grid

ALPHA = 0.05
AGEING = -0.06
"""The dB a year that a healthy eye loses, as in the shipped norms."""

_ORDERS = 1000
_WHOLE_FIELD = 0.7
"""The share of the test's false alarms that the whole field's slope may use."""
_REPORTED = 0.5
"""The weight of the thresholds beside the answers. Our thresholds have pooled neighbours as only the network can."""
_TIES = 0.1
_ALPHAS = ALPHA, 0.01, 0.01, 0.01, 0
"""For each place in turn. The later ones are further looks at the same data."""


class Series(NamedTuple):
    """One eye's tests in order."""

    years: Floats
    db: Floats
    """[tests, locations], with NaN where a test has no value."""
    likelihoods: Floats | None
    """What each test's own answers say, if all are known, [tests, locations, levels]."""
    groups: tuple[int, ...]
    """Tests are compared only with those of the same number, such as those by one strategy."""


class Worsening(NamedTuple):
    p_value: float
    whole_field_p: float
    """Of the whole field's slope alone."""
    places: list[Ints]
    """The locations of each cluster that declines faster than the rest, if the test is significant."""


def worsening(grid: Grid, series: Series, seed: int = 0) -> Worsening:
    years, members = series.years, clusters(grid)
    groups = [np.flatnonzero(np.equal(series.groups, group)) for group in set(series.groups)]
    centred, parts = np.zeros(len(years)), np.zeros((2, *series.db.shape))
    for tests in groups:
        centred[tests] = years[tests] - years[tests].mean()
        score, weight = Evidence.of_thresholds(series.db[tests])
        parts[:, tests] = Evidence(score - weight * AGEING * centred[tests, None], weight).centred()
    dates, visit, alike = visits(years, series.groups)
    evidence, times = (
        Evidence(*parts),
        (dates[orders(alike, _ORDERS, seed)][:, visit] - years + centred) / np.ptp(years),
    )
    answers = series.likelihoods
    ratios = None if answers is None else np.sum([log_ratios(answers[own], times[:, own]) for own in groups], axis=0)

    def local(among: Bools) -> tuple[Floats, Ints]:
        """Each order's p for a decline in some cluster of these locations, and the likeliest in the real order."""
        found = scan(Evidence(*(parts * among)).without_shifts(), times, members)
        total = _REPORTED * _log_sum(found)
        if ratios is not None:
            total += _log_sum(found := scan_answers(ratios * among, members))
        return shares_at_least(total), np.flatnonzero(members[found[0].argmax()] * among)

    # A response time says nothing of the whole field, as its baseline is each exam's own. So that uses thresholds.
    whole, variance = evidence.shifts().centred().decline(times)
    whole_p = shares_at_least(whole[:, 0] / np.sqrt(variance[:, 0] + 1e-9))
    local_p, place = local(among := np.array(evidence.weight.any(axis=0)))
    # The other p breaks ties, of which a short series has many.
    least = np.minimum(whole_p / _WHOLE_FIELD, local_p / (1 - _WHOLE_FIELD))
    p_value, places = float(shares_at_least(-np.log(least) - _TIES * np.log(whole_p * local_p))[0]), list[Ints]()
    while p_value < ALPHA and len(place) and local_p[0] < _ALPHAS[len(places)]:
        places.append(place)
        among[place] = False
        local_p, place = local(among)
    return Worsening(p_value, float(whole_p[0]), places)


def _log_sum(ratios: Floats) -> Floats:
    """Over clusters. It is several times quicker than SciPy's, as it keeps clear of subnormal numbers."""
    top = ratios.max(axis=1)
    total: Floats = top + np.log(np.exp((ratios - top[:, None]).clip(min=-30)).sum(axis=1))
    return total
