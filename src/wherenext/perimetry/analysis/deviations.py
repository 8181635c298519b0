"""How fields differ from normal: deviations, their probabilities, and the global indices."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from wherenext.perimetry.analysis.norms import Norms
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import GRID_24_2, Grid

P_LEVELS = np.array([0.05, 0.02, 0.01, 0.005])
NORMAL = "Within normal limits"
SEVERE_MD = -20
"""Below this, too little of the field is intact to give a general height, and pattern deviation misleads."""

_ZONES = (
    ((-9, 3), (-3, 3), (3, 3)),
    ((-9, 9), (-3, 9), (3, 9), (9, 9)),
    ((-27, 3), (-21, 3), (-15, 3), (-21, 9), (-15, 9)),
    ((-15, 15), (-9, 15), (-3, 15), (3, 15), (-9, 21), (-3, 21)),
    ((9, 15), (15, 15), (3, 21), (9, 21)),
)
"""Clusters of the upper 24-2 that follow the nerve fibres. Each is compared with its mirror image."""


class Deviations:
    """Of some fields in dB, [fields, locations], with their ages. Each attribute's first axis is the field."""

    def __init__(self, db: Floats, age: Floats, norms: Norms) -> None:
        self.norms, self._db = norms, db
        self._normal = norms.intercept + np.outer(age, norms.slope)
        self.total = db - self._normal
        self.height = general_height(self.total)
        self.pattern = self.total - self.height[:, None]
        self.md: Floats = np.average(self.total, axis=1, weights=1 / norms.total_sd)
        self.psd = weighted_sd(self.pattern, 1 / norms.pattern_sd)

    @cached_property
    def measures(self) -> dict[str, Floats]:
        """All that has normal limits, turned so that low is abnormal."""
        gaps, sums = np.split(zone_scores(self.pattern, self.norms.grid) / self.norms.zone_sd, 2, axis=1)
        return {
            "total": self.total,
            "pattern": self.pattern,
            "md": self.md,
            "psd": -self.psd,
            "low_height": self.height,
            "high_height": -self.height,
            "asymmetry": -abs(gaps).max(axis=1),
            "both_sides": sums.min(axis=1),
        }

    def probability(self, measure: str) -> Floats:
        """The least of `P_LEVELS` whose limit the measure is past, or 1."""
        values = self.vfi if measure == "vfi" else self.measures[measure]
        passed = sum(values < limit for limit in self.norms.limits[measure])
        least: Floats = np.append(1, P_LEVELS)[passed]
        return least

    @cached_property
    def vfi(self) -> Floats:
        """Percent of a normal field. Only significant loss counts, and the centre counts most."""
        judged = np.where(self.md[:, None] >= SEVERE_MD, self.probability("pattern"), self.probability("total"))
        left = np.where(judged <= P_LEVELS[0], 100 * (1 - abs(self.total) / self._normal), 100)
        weights = 1 / (np.hypot(*self.norms.grid.xy.T) + 0.8)
        vfi: Floats = np.average(np.where(self._db < 0, 0, left), axis=1, weights=weights)
        return vfi

    @cached_property
    def hemifield(self) -> list[str]:
        asymmetry, both_sides, low, high = map(
            self.probability, ("asymmetry", "both_sides", "low_height", "high_height")
        )
        verdicts = {
            "Abnormally high sensitivity": high <= 0.005,
            "Outside normal limits": (asymmetry <= 0.01) | (both_sides <= 0.005),
            "Borderline and general reduction in sensitivity": (asymmetry <= 0.05) & (low <= 0.005),
            "General reduction in sensitivity": low <= 0.005,
            "Borderline": asymmetry <= 0.05,
        }
        names = [*verdicts, NORMAL]
        return [names[first] for first in np.select(list(verdicts.values()), range(len(verdicts)), -1).tolist()]


def general_height(total: Floats) -> Floats:
    """The 85th percentile of total deviation, which on the 24-2 is the 7th highest."""
    return np.sort(total, axis=1)[:, -max(int(0.15 * total.shape[1]), 1)]


def weighted_sd(values: Floats, weights: Floats) -> Floats:
    """Along the last axis, with weights as frequencies."""
    deviations = values - np.average(values, axis=-1, weights=weights, keepdims=True)
    sd: Floats = np.sqrt(deviations**2 @ weights / max(weights.sum() - 1, weights.sum() / 2))
    return sd


def zone_scores(pattern: Floats, grid: Grid) -> Floats:
    """Each upper zone's mean less its mirror's, and then the sum of the two, [fields, 2 x zones].

    Another grid than the 24-2 has one zone, which is the upper half.
    """
    if grid.matches(GRID_24_2):
        sides = [[grid.nearest(np.multiply(zone, [1, side])) for zone in _ZONES] for side in (1, -1)]
    else:
        sides = [[np.flatnonzero(side * grid.xy[:, 1] > 0)] for side in (1, -1)]
    upper, lower = ([pattern[:, zone].sum(axis=1) / max(len(zone), 1) for zone in zones] for zones in sides)
    return np.vstack([np.subtract(upper, lower), np.add(upper, lower)]).T
