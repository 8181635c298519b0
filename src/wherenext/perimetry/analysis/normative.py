"""Fitting norms to healthy eyes, by the rules of the R package visualFields, but for the 1% and 0.5% limits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.analysis.deviations import P_LEVELS, Deviations, general_height, weighted_sd, zone_scores
from wherenext.perimetry.analysis.norms import Norms
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import Grid, common_grid
from wherenext.perimetry.core.record import Record

LEAST_PEOPLE, LEAST_YEARS = 20, 10
_TAIL = 0.15
_DEEP_DB, _DEEP_POINTS, _MOST_DAMAGED = 15, 3, 0.2


def own_norms(healthy: Sequence[Record], path: Path | None = None) -> Callable[[Record], Norms | None]:
    """What fits a test's norms on those of a lab's healthy eyes that have its stimulus."""

    @cache
    def fitted(grid: Grid, stimulus: str) -> Norms | None:
        alike = [test for test in healthy if test.stimulus == stimulus]
        whole = sum(test.grid.picks(grid) is not None for test in alike) >= LEAST_PEOPLE
        return fit_norms(Cohort.of(alike, grid if whole else common_grid(grid), path)) if alike else None

    return lambda test: fitted(test.grid, test.stimulus)


def fit_norms(healthy: Cohort, name: str | None = None) -> Norms:
    """Each person counts once, however many tests they took. Means and spreads are smoothed over the field."""
    healthy = healthy[np.flatnonzero(~np.isnan(healthy.age))]
    _, person, tests = np.unique(healthy.patient, return_inverse=True, return_counts=True)
    if len(tests) < LEAST_PEOPLE or np.ptp(healthy.age) < LEAST_YEARS:
        cause = f"norms need at least {LEAST_PEOPLE} people whose ages are known and span {LEAST_YEARS} years"
        raise InputError(f"{cause}; there are {len(tests)} with an age", healthy.name)
    weights, grid = 1 / tests[person], healthy.grid
    deep = np.sum(healthy.fields < np.quantile(healthy.fields, 0.9, axis=0) - _DEEP_DB, axis=1) >= _DEEP_POINTS
    if (damaged := np.average(deep, weights=weights)) > _MOST_DAMAGED:
        cause = f"{damaged:.0%} of these eyes have deep defects, so norms fitted on them would pass glaucoma as normal"
        raise InputError(cause, healthy.name)
    x, y = grid.xy.T
    surface = np.column_stack([np.ones(grid.size), x, y, x**2, y**2])
    smooth = surface @ np.linalg.pinv(surface)

    slope, intercept = np.polyfit(healthy.age, healthy.fields, 1, w=np.sqrt(weights)) @ smooth
    total = healthy.fields - intercept - np.outer(healthy.age, slope)
    pattern = total - general_height(total)[:, None]
    total_sd, pattern_sd = (smooth @ weighted_sd(values.T, weights) for values in (total, pattern))
    if min(total_sd.min(), pattern_sd.min()) < 0.05:
        raise InputError("these fields hardly differ from each other, so they give no normal limits", healthy.name)
    zone_sd = weighted_sd(zone_scores(pattern, grid).T, weights).clip(min=0.05)
    ages = np.array([healthy.age.min(), healthy.age.max()])
    norms = Norms(
        name or healthy.name,
        grid,
        len(tests),
        ages,
        intercept,
        slope,
        total_sd,
        pattern_sd,
        zone_sd,
        stimulus=healthy.stimulus,
    )

    measures = Deviations(healthy.fields, healthy.age, norms).measures
    limits = {
        key: _point_limits(measures.pop(key), sd, weights) for key, sd in (("total", total_sd), ("pattern", pattern_sd))
    }
    norms = replace(norms, limits=limits | {key: _global_limits(values, weights) for key, values in measures.items()})
    vfi = Deviations(healthy.fields, healthy.age, norms).vfi  # it rests on the other limits
    return replace(norms, limits=norms.limits | {"vfi": _global_limits(vfi, weights)})


def _point_limits(deviations: Floats, sd: Floats, weights: Floats) -> Floats:
    """No one point has tests enough for its rare limits, so they come from all points, each in units of its own SD."""
    own = _quantiles(deviations, weights, P_LEVELS[:2])
    pooled = _quantiles((deviations / sd).ravel(), weights.repeat(len(sd)), P_LEVELS[2:])
    return np.vstack([own, np.minimum(np.outer(pooled, sd), own[-1])])


def _global_limits(values: Floats, weights: Floats) -> Floats:
    """The rare limits come from an exponential tail, which is fitted to the lowest tests.

    They are those of its predictive distribution, which allows for how few people the fit rests on.
    """
    edge, *own = _quantiles(values, weights, np.array([_TAIL, *P_LEVELS[:2]]))
    excess, people = (edge - values).clip(min=0) @ weights, _TAIL * weights.sum()
    return np.append(own, np.minimum(edge - excess * ((_TAIL / P_LEVELS[2:]) ** (1 / people) - 1), own[-1]))


def _quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Quantiles as Hmisc weights them, [tests, ...] -> [levels, ...]: a weight of 1 is one order statistic."""
    order = values.argsort(axis=0)
    ranked, reached = np.take_along_axis(values, order, 0), weights[order].cumsum(axis=0)

    def at(rank: float) -> Floats:
        value: Floats = np.take_along_axis(ranked, (reached >= rank - 1e-9).argmax(axis=0)[None], 0)[0]
        return value

    wholes, parts = np.divmod(1 + (weights.sum() - 1) * levels, 1)
    return np.array([(1 - part) * at(whole) + part * at(whole + 1) for whole, part in zip(wholes, parts, strict=True)])
