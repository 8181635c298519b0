"""More eyes than a cohort holds, and stranger ones.

A network that has only met ordinary glaucoma smooths away whatever else it is shown.
"""

from typing import NamedTuple

import numpy as np

from wherenext.perimetry.core.arrays import Bools, Floats
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import GRID_10_2, GRID_24_2C, GRID_30_2, Grid, grid_of
from wherenext.perimetry.core.retest import retest_sd
from wherenext.perimetry.core.scale import MAX_DB

MOST_PRACTICE_POINTS = 76


class Variations(NamedTuple):
    """Eyes to examine. `truth` and `previous` are dB, [eyes, locations]; `age` and `previous` may be NaN."""

    truth: Floats
    age: Floats
    previous: Floats


def augment(cohort: Cohort, onto: Grid, rng: np.random.Generator) -> Variations:
    """A random variation on each field of a cohort whose rows are in random order, on its own grid or another."""
    fields, grid, eyes = cohort.fields, cohort.grid, len(cohort)

    def some(share: float) -> Bools:
        return rng.random((eyes, 1)) < share

    # Work on the share of normal sensitivity that is left, so that blind stays blind and the hill stays put.
    normal = np.quantile(fields, 0.7, axis=0).clip(min=1)
    left = fields / normal
    left = np.where(some(0.4), left[:, grid.nearest(grid.xy * [1, -1])], left)
    other_eye = np.roll(left, 1, axis=0)
    damage = (other_eye / np.quantile(other_eye, 0.7, axis=1, keepdims=True).clip(min=0.1)).clip(max=1)
    left = np.where(some(0.12), left * damage, left)
    left = left ** rng.lognormal(0, 0.15, (eyes, 1))

    if moved := not onto.matches(grid):
        left, normal, grid = _resampled(left, grid, onto, rng), _hill(normal, grid, onto), onto
    x, y = grid.xy.T / abs(grid.xy).max().clip(min=1)
    radius = np.hypot(x, y)
    shape = rng.normal(0, 1, (eyes, 4)) * [1.1, 0.3, 0.3, 1.6 if moved else 0.8]
    hill = normal + shape @ [x**0, x, y, radius - radius.mean()]
    # A few eyes have little or no hill, as under a test script or with central loss.
    level, flat = rng.uniform(18, 34, (eyes, 1)), some(0.05) * np.where(some(0.6), 1, rng.random((eyes, 1)))
    fields = (1 - flat) * left * hill + flat * level
    # A cohort may hold fitted values, which are smoother than any one test. Resampled fields are smoother still.
    rough = rng.uniform(0.4, 1.3, (eyes, 1))
    roughness = np.where(some(0.7 if moved else 0.3), rough, 0.5 if moved else 0.15) * (1 - flat)
    fields = fields + roughness * retest_sd(fields) * rng.normal(size=fields.shape)

    # Some eyes come with a previous exam, from before the defects below were planted. A few such exams were
    # better or worse throughout, of another eye, taken with a dead button, or are only partly known.
    drift = np.where(some(0.1), rng.normal(0, 3, (eyes, 1)), rng.normal(0, 0.9, (eyes, 1)))
    previous = fields + drift + rng.uniform(0.7, 1.4, (eyes, 1)) * retest_sd(fields) * rng.normal(size=fields.shape)
    previous = np.where(some(0.03), np.roll(previous, 2, axis=0), previous) * ~some(0.01)
    previous = np.where(some(0.02) & _regions(eyes, grid, rng), 0, previous)
    followed_up = some(0.2)
    known = followed_up & ~(some(0.05) & (rng.random(fields.shape) < rng.random((eyes, 1))))
    previous = np.where(known, previous.round().clip(0, MAX_DB), np.nan)

    fields = fields - (followed_up & some(0.3)) * _spots(eyes, grid, 0.9, rng) * rng.uniform(5, 15, (eyes, 1))
    fields = fields - some(0.2) * _spots(eyes, grid, 0.25, rng) * rng.uniform(6, 23, (eyes, 1))
    depth = np.where(some(0.6), MAX_DB, rng.uniform(8, 25, (eyes, 1)))
    fields = fields - some(0.04) * _regions(eyes, grid, rng) * depth
    return Variations(fields.round().clip(0, MAX_DB), np.where(some(0.15)[:, 0], np.nan, cohort.age), previous)


def practice_grid(rng: np.random.Generator) -> Grid:
    """A named grid, or points at random. The G is never among them, so that it can stand for an unseen grid."""
    if rng.random() < 0.4:
        return (GRID_10_2, GRID_30_2, GRID_24_2C)[rng.integers(3)]
    count, reach = rng.integers(16, MOST_PRACTICE_POINTS + 1), rng.choice([10, 20, 28, 30, 32, 50])
    # The power crowds the points towards fixation. Each is the candidate that lies furthest from those before it.
    power, chosen = rng.uniform(1, 1.8), [rng.uniform(-0.3, 0.3, 2)]
    while len(chosen) < count:
        candidates = rng.uniform(-1, 1, (8, 2))
        room = np.linalg.norm(candidates[:, None] - chosen, axis=-1).min(axis=1) * (np.hypot(*candidates.T) < 1)
        chosen.append(candidates[room.argmax()])
    xy = reach * np.array(chosen) * np.hypot(*np.array(chosen).T)[:, None] ** (power - 1)
    return grid_of("practice", list(dict.fromkeys(map(tuple, xy.round().tolist()))))


def _resampled(left: Floats, grid: Grid, onto: Grid, rng: np.random.Generator) -> Floats:
    """Each eye's damage at other points. Its edges are sharp or soft, but none is smeared across the horizontal."""
    eyes, side = len(left), np.sign(onto.xy[:, 1])
    xy = onto.xy * rng.uniform(0.9, np.clip(22 / abs(onto.xy).max(), 1.1, 2), (eyes, 1, 1))
    xy = xy + rng.normal(0, 1.2, xy.shape)
    across = side[:, None] * np.sign(grid.xy[:, 1]) < 0
    squares = ((xy[:, :, None] - grid.xy) ** 2).sum(axis=-1) + 1e4 * across
    weights = np.exp((squares.min(axis=-1, keepdims=True) - squares) / rng.uniform(5, 25, (eyes, 1, 1)))
    resampled: Floats = (weights * left[:, None]).sum(axis=-1) / weights.sum(axis=-1)
    return resampled


def _hill(normal: Floats, grid: Grid, onto: Grid) -> Floats:
    """The hill of vision at other points: a tilted cone, with a peak at the fovea and a steeper rim."""

    def cone(xy: Floats) -> Floats:
        return np.column_stack([np.ones(len(xy)), *xy.T, np.hypot(*xy.T)])

    radius = np.hypot(*onto.xy.T)
    hill: Floats = cone(onto.xy) @ np.linalg.lstsq(cone(grid.xy), normal)[0]
    hill += 1.5 * np.exp(-radius / 1.5) - 0.15 * (radius - 24).clip(min=0)
    return hill


def _spots(eyes: int, grid: Grid, clustered: float, rng: np.random.Generator) -> Bools:
    """One location in each eye, and in a share of eyes a few of its neighbours too."""
    distance = grid.distance[rng.integers(grid.size, size=eyes)]
    spread = rng.choice([0, 0.3], (eyes, 1), p=[1 - clustered, clustered])
    spots: Bools = (distance == 0) | ((distance < 1.5) & (rng.random(distance.shape) < spread))
    return spots


def _regions(eyes: int, grid: Grid, rng: np.random.Generator) -> Bools:
    """A run of quadrants, a band of eccentricities, or both: the shapes of neurological and retinal loss."""
    x, y = grid.xy.T
    quadrant = np.floor(np.arctan2(y, x) / (np.pi / 2))
    span = rng.choice([1, 2, 3, 4], (eyes, 1), p=[0.25, 0.35, 0.03, 0.37])
    sector = (quadrant - rng.integers(4, size=(eyes, 1))) % 4 < span

    radius = np.hypot(x, y) / np.hypot(x, y).max().clip(min=1)
    inner = rng.uniform(-0.2, 0.7, (eyes, 1))
    band = (radius >= inner) & (radius < inner + rng.uniform(0.25, 0.8, (eyes, 1)))
    regions: Bools = sector & (band | (rng.random((eyes, 1)) < np.where(span == 4, 0.2, 0.85)))
    return regions
