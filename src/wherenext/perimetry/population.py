"""What thresholds are like before anything is known about the eye."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from wherenext.perimetry.arrays import LEVELS, Floats
from wherenext.perimetry.grid import GRID_24_2, Grid
from wherenext.perimetry.posterior import quantiles

BUNDLED = Path(__file__).parent / "data"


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
        return np.asarray(quantiles(self.prior, 0.5)[0])


@cache
def bundled_population(grid: Grid) -> Population:
    """The population of the shipped model's training eyes. Another grid borrows from the nearest 24-2 points."""
    counts = np.loadtxt(BUNDLED / "population.csv", delimiter=",")
    return Population(grid, counts[GRID_24_2.nearest(grid.xy)])
