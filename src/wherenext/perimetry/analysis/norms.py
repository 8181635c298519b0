"""What healthy eyes are like."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import GRID_10_2, GRID_24_2, Grid, common_grid
from wherenext.perimetry.core.population import BUNDLED
from wherenext.perimetry.core.record import OURS, STANDARD_STIMULUS, Record
from wherenext.perimetry.strategies.registry import canonical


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
    """The spread of each of `deviations.zone_scores`."""
    limits: dict[str, Floats] = field(default_factory=dict)
    """For each of `deviations.Deviations.measures`, the values that `P_LEVELS` of healthy tests fall below."""
    strategy: str | None = None
    """For norms of simulated exams of the healthy eyes, the strategy that gave those. The next is its hash."""
    weights_sha256: str | None = None
    stimulus: str = STANDARD_STIMULUS
    shipped: bool = False

    def parts(self) -> dict[str, Any]:
        """For JSON."""
        parts = {name: value for name, value in vars(self).items() if name not in ("grid", "stimulus", "shipped")}
        plain: dict[str, Any] = json.loads(json.dumps(parts, default=lambda array: array.round(6).tolist()))
        return plain


def bundled_file(grid: Grid, of_exams: bool = False) -> Path:
    return BUNDLED / f"norms-{grid.name}{'-exams' * of_exams}.json"


@cache
def bundled_norms(grid: Grid, strategy: str | None = None, weights_sha256: str | None = None) -> Norms | None:
    """Those of a shipped strategy, if it still has these weights, or else those of the Humphrey's own tests."""
    if grid not in (GRID_24_2, GRID_10_2):
        return None
    own = _read(bundled_file(grid, of_exams=True)).get(strategy) if strategy else None
    parts = own if own and own["weights_sha256"] == weights_sha256 else _read(bundled_file(grid))
    arrays = {name: np.array(value) for name, value in parts.items() if isinstance(value, list)}
    limits = {name: np.array(value) for name, value in parts["limits"].items()}
    return Norms(**parts | arrays | {"grid": grid, "limits": limits, "shipped": True})


def norms_for(test: Record) -> Norms | None:
    """The shipped norms that suit a test: for its stimulus, its points, and its strategy if that is ours."""
    strategy = canonical(test.strategy.removeprefix(OURS)) if test.strategy.startswith(OURS) else None
    suited = test.stimulus == STANDARD_STIMULUS
    return bundled_norms(common_grid(test.grid), strategy, test.weights_sha256) if suited else None


@cache
def _read(path: Path) -> dict[str, Any]:
    parts: dict[str, Any] = json.loads(path.read_text())
    return parts
