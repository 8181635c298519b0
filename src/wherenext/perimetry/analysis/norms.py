"""What healthy eyes are like."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import GRID_10_2, GRID_24_2, Grid
from wherenext.perimetry.core.population import BUNDLED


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

    def as_json(self) -> str:
        parts = {name: value for name, value in vars(self).items() if name != "grid"}
        return json.dumps(parts, default=lambda array: array.round(6).tolist()) + "\n"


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
