"""The three tensors of the network that belong to a grid, worked out from the grid's coordinates.

Two small networks do it: one reads each location, and one reads each pair of them. A checkpoint that was trained for
one grid has no need of them, as it holds the tensors themselves.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from wherenext.perimetry.core.arrays import Array, Floats, Namespace, float32, softmax
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.strategies.wholefield.network import Weights

_DISC = np.array([15.0, -2.0])
"""Where the nerve fibres meet, in degrees."""


def laid_out(xp: Namespace, weights: Weights, grid: Grid) -> Weights:
    """The weights, with `place`, `population` and `kernels` for this grid."""
    if "kernels" in weights:
        return weights

    def layer(name: str, inputs: Array) -> Array:
        return inputs @ weights[f"layout.{name}.weight"].mT + weights[f"layout.{name}.bias"]

    def relu(values: Array) -> Array:
        return xp.maximum(values, 0.0)

    points = relu(layer("point_hidden", relu(layer("point", float32(xp, point_features(grid))))))
    ends = layer("sender", points)[:, None, :] + layer("receiver", points)
    pairs = relu(layer("pair_hidden", relu(layer("pair", float32(xp, pair_features(grid))) + ends)))
    factors = xp.exp(4 * xp.tanh(xp.permute_dims(layer("kernels", pairs), (2, 0, 1)) / 4))
    kernels = float32(xp, averaging(grid) + 0.01 * (1 - np.eye(grid.size))) * factors
    return {
        **weights,
        "place": layer("place", points).mT[:, None, :],
        "population": softmax(xp, layer("population", points) @ weights["stages.0.curves"], axis=1) + weights["floor"],
        "kernels": kernels / (xp.sum(kernels, axis=1, keepdims=True) + 0.3),
    }


@lru_cache(maxsize=32)
def point_features(grid: Grid) -> Floats:
    """[locations, features]. Each is bounded, so that a point far outside those of training is still a fair input."""
    x, y = grid.xy.T
    eccentricity, u, v = np.hypot(x, y), np.tanh(x / 30), np.tanh(y / 30)
    crowding = np.exp(-0.5 * (grid.distance * grid.spacing / 6) ** 2).sum(axis=1)
    waves = [wave(np.pi * k * axis) for axis in (u, v) for k in (1, 2) for wave in (np.sin, np.cos)]
    radial = [2 * np.tanh(eccentricity / 40) - 1, np.exp(-eccentricity / 5), np.exp(-_from_disc(grid)[0] / 8)]
    return np.column_stack([2 * u, 2 * v, np.sign(x), np.sign(y), *radial, np.tanh(np.log(crowding / 5)), *waves])


@lru_cache(maxsize=32)
def pair_features(grid: Grid) -> Floats:
    """[sender, receiver, features]."""
    x, y = grid.xy.T
    degrees, (radius, angle) = grid.distance * grid.spacing, _from_disc(grid)
    offsets = [axis[:, None] - axis for axis in (x, abs(y), np.hypot(x, y), radius, 20 * abs(angle))]
    mirror = np.hypot(offsets[0], y[:, None] + y)
    near = [np.exp(-distance / reach) for distance, reach in ((degrees, 3), (degrees, 8), (degrees, 20), (mirror, 5))]
    sides = [np.sign(axis)[:, None] * np.sign(axis) for axis in (x, y)]
    signed, unsigned = [np.tanh(o / 12) for o in offsets], [np.exp(-abs(o) / 5) for o in offsets]
    return np.stack([*(3 * each for each in near), *sides, *signed, *unsigned], axis=-1)


@lru_cache(maxsize=32)
def averaging(grid: Grid) -> Floats:
    """Ways of weighing other locations for training to start from, [kernels, sender, receiver].

    Nerve fibres don't cross the horizontal meridian, and damage behind the chiasm doesn't cross the vertical
    one, so most of these stay on one side of a meridian.
    """
    x, y = grid.xy.T / grid.spacing
    level, side = (np.sign(axis)[:, None] == np.sign(axis) for axis in (y, x))
    rightward, outward, radial = (axis[:, None] - axis for axis in (x, abs(y), np.hypot(x, y)))
    near, wide = (np.exp(-0.5 * (grid.distance / reach) ** 2) for reach in (0.8, 1.8))
    kernels: Floats = np.array(
        [
            *(near * level * (offset > 0) for offset in (rightward, -rightward, outward, -outward)),
            near * level,
            wide * level,
            wide * ~level,
            level * side,
            level,
            side,
            np.exp(-(radial**2)),
            np.ones_like(near),
        ]
    )
    kernels *= 1 - np.eye(grid.size)
    return kernels


def _from_disc(grid: Grid) -> tuple[Floats, Floats]:
    """Each location's distance and direction. Locations in one direction lie near one bundle of fibres."""
    x, y = (grid.xy - _DISC).T
    return np.hypot(x, y), np.arctan2(y, -x)
