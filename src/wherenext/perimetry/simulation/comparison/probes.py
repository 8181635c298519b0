"""Healthy eyes with known damage planted in them. A mean error can't show whether rare damage is found."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wherenext.perimetry.core.arrays import Bools, Floats
from wherenext.perimetry.core.cohort import Cohort

DEFECT_DB, SHALLOW_DB = 15, 10


@dataclass(frozen=True)
class Probe:
    eyes: Cohort
    """With the damage in place."""
    healthy: Floats
    """The same fields before, [fields, locations]."""
    planted: Bools
    depth: float = DEFECT_DB

    def found(self, threshold: Floats) -> Bools:
        """Where the estimate is below the healthy value by over half the depth."""
        return threshold < self.healthy - self.depth / 2


def healthiest(cohort: Cohort) -> Cohort:
    """The quarter of a cohort whose worst few locations are best, in the cohort's own order."""
    health = cohort.fields.mean(axis=1) + np.quantile(cohort.fields, 0.05, axis=1)
    return cohort[np.sort(np.argsort(-health, kind="stable")[: -(-len(cohort) // 4)])]


def small_defects(healthy: Cohort, count: int, rng: np.random.Generator, depth: float = DEFECT_DB) -> Probe:
    """`count` eyes, each with one random location lowered by `depth`, if it has one with that much to lose."""
    eyes = _evenly(healthy, count, rng)
    room = eyes.fields >= depth
    planted = room & (np.arange(eyes.grid.size) == (rng.random(room.shape) * room).argmax(axis=1, keepdims=True))
    return Probe(replace(eyes, fields=eyes.fields - depth * planted), eyes.fields, planted, depth)


def patterns(healthy: Cohort, count: int, rng: np.random.Generator) -> dict[str, Probe]:
    """`count` eyes with each shape of total loss that glaucoma doesn't make, on a random side.

    Our strategy meets shapes like these in training, all but the diagonal band.
    """
    eyes = _evenly(healthy, count, rng)
    x, y = eyes.grid.xy.T
    sideways, upward = rng.choice([-1, 1], (2, count, 1))
    radius = np.hypot(x, y) / np.hypot(x, y).max()
    shapes = {
        "hemianopia": sideways * x > 0,
        "quadrant": (sideways * x > 0) & (upward * y > 0),
        "ring": np.tile((radius > 0.4) & (radius < 0.75), (count, 1)),
        "diagonal": abs(x + sideways * y) < 0.3 * abs(y).max(),
        "blind": np.ones(eyes.fields.shape, dtype=np.bool_),
    }
    return {
        name: Probe(replace(eyes, fields=np.where(lost, 0.0, eyes.fields)), eyes.fields, lost)
        for name, lost in shapes.items()
    }


def retested(healthy: Cohort, mild: Cohort, count: int, rng: np.random.Generator) -> Probe:
    """`count` healthy eyes and as many mild ones, with no damage added, and then all of them again."""
    once = [_evenly(cohort, count, rng) for cohort in (healthy, mild if len(mild) else healthy)]
    eyes = Cohort.joined(2 * once)
    return Probe(eyes, eyes.fields, np.zeros(eyes.fields.shape, dtype=np.bool_))


def _evenly(cohort: Cohort, count: int, rng: np.random.Generator) -> Cohort:
    """`count` random rows, with none repeated until all have been used."""
    return cohort[np.resize(rng.permutation(len(cohort)), count)]
