"""What thresholds are like before anything is known about the eye."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import GRID_24_2, Grid
from wherenext.perimetry.core.posterior import quantiles
from wherenext.perimetry.core.scale import LEVELS, MAX_DB

BUNDLED = Path(__file__).parents[1] / "data"


@dataclass(frozen=True)
class Population:
    grid: Grid
    counts: Floats
    """How many fields have each threshold, [locations, levels]."""

    @classmethod
    def of(cls, grid: Grid, fields: Floats) -> Population:
        """Count `fields`, in dB, [fields, locations]."""
        return cls(grid, np.array([np.bincount(db, minlength=len(LEVELS)) for db in fields.round().astype(int).T]))

    @cached_property
    def prior(self) -> Floats:
        """The histograms as probabilities, none of them zero."""
        smoothed = self.counts + 0.5
        prior: Floats = smoothed / smoothed.sum(axis=1, keepdims=True)
        return prior

    @cached_property
    def typical(self) -> Floats:
        """The median threshold, [locations]."""
        return np.asarray(quantiles(self.prior, 0.5)[0].clip(0, MAX_DB))


@cache
def bundled_population(grid: Grid) -> Population:
    """The population of the shipped model's training eyes. Another grid borrows from the nearest 24-2 points."""
    counts = np.loadtxt(BUNDLED / "population.csv", delimiter=",")
    return Population(grid, counts[GRID_24_2.nearest(grid.xy)])
