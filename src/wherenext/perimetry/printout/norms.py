"""What healthy eyes are like, fitted by the rules of the R package visualFields."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.arrays import Floats
from wherenext.perimetry.cohort import Cohort, read_unclipped
from wherenext.perimetry.grid import GRID_10_2, GRID_24_2, Grid
from wherenext.perimetry.population import BUNDLED
from wherenext.perimetry.printout import indices

LEAST_PEOPLE, LEAST_YEARS = 20, 10


@dataclass(frozen=True)
class Norms:
    """Arrays are over the grid's locations."""

    name: str
    grid: Grid
    people: int
    ages: Floats
    """The youngest and the oldest."""
    intercept: Floats
    slope: Floats
    """dB a year."""
    total_sd: Floats
    pattern_sd: Floats
    zone_sd: Floats
    """The spread of each of `indices.zone_scores`."""
    limits: dict[str, Floats] = field(default_factory=dict)
    """For each of `indices.Indices.measures`, the values that `indices.LEVELS` of healthy tests fall below."""

    def as_json(self) -> str:
        parts = {name: value for name, value in vars(self).items() if name != "grid"}
        return json.dumps(parts, default=lambda array: array.round(6).tolist()) + "\n"


def fit_norms(healthy: Cohort, name: str | None = None) -> Norms:
    """Each person counts once, however many tests they took. Means and spreads are smoothed over the field."""
    healthy = healthy[np.flatnonzero(~np.isnan(healthy.age))]
    _, person, tests = np.unique(healthy.patient, return_inverse=True, return_counts=True)
    if len(tests) < LEAST_PEOPLE or np.ptp(healthy.age) < LEAST_YEARS:
        cause = f"norms need at least {LEAST_PEOPLE} people whose ages are known and span {LEAST_YEARS} years"
        raise InputError(f"{cause}; there are {len(tests)} with an age", healthy.name)
    weights, grid = 1 / tests[person], healthy.grid
    x, y = grid.xy.T
    surface = np.column_stack([np.ones(grid.size), x, y, x**2, y**2])
    smooth = surface @ np.linalg.pinv(surface)

    slope, intercept = np.polyfit(healthy.age, healthy.fields, 1, w=np.sqrt(weights)) @ smooth
    total = healthy.fields - intercept - np.outer(healthy.age, slope)
    pattern = total - indices.general_height(total)[:, None]
    total_sd, pattern_sd = (smooth @ indices.weighted_sd(values.T, weights) for values in (total, pattern))
    if min(total_sd.min(), pattern_sd.min()) < 0.05:
        raise InputError("these fields hardly differ from each other, so they give no normal limits", healthy.name)
    zone_sd = indices.weighted_sd(indices.zone_scores(pattern, grid).T, weights).clip(min=0.05)
    ages = np.array([healthy.age.min(), healthy.age.max()])
    norms = Norms(name or healthy.name, grid, len(tests), ages, intercept, slope, total_sd, pattern_sd, zone_sd)

    measures = indices.Indices(healthy.fields, healthy.age, norms).measures
    norms = replace(norms, limits={key: _limits(values, weights) for key, values in measures.items()})
    vfi = indices.Indices(healthy.fields, healthy.age, norms).vfi  # it rests on the other limits
    return replace(norms, limits=norms.limits | {"vfi": _limits(vfi, weights)})


def read_norms(path: Path, grid: Grid) -> Norms:
    return fit_norms(read_unclipped(path, grid))


def bundled_file(grid: Grid) -> Path:
    return BUNDLED / f"norms-{grid.name}.json"


@cache
def bundled_norms(grid: Grid) -> Norms | None:
    if grid not in (GRID_24_2, GRID_10_2):
        return None
    parts = json.loads(bundled_file(grid).read_text())
    arrays = {name: np.array(value) for name, value in parts.items() if isinstance(value, list)}
    limits = {name: np.array(value) for name, value in parts["limits"].items()}
    return Norms(**parts | arrays | {"grid": grid, "limits": limits})


def _limits(values: Floats, weights: Floats) -> Floats:
    """Quantiles as Hmisc weights them, [tests, ...] -> [levels, ...]: a weight of 1 is one order statistic."""
    order = values.argsort(axis=0)
    ranked, reached = np.take_along_axis(values, order, 0), weights[order].cumsum(axis=0)

    def at(rank: float) -> Floats:
        value: Floats = np.take_along_axis(ranked, (reached >= rank - 1e-9).argmax(axis=0)[None], 0)[0]
        return value

    wholes, parts = np.divmod(1 + (weights.sum() - 1) * indices.LEVELS, 1)
    return np.array([(1 - part) * at(whole) + part * at(whole + 1) for whole, part in zip(wholes, parts, strict=True)])
