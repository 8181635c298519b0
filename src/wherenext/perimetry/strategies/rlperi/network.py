"""Running a trained RLPeri Q-network with no need of torch. `training/rlperi_network.py` builds the one that learns.

Each of its units is a convolution, perhaps a grouped pair of them, and a batch norm. Maps are [batch, row, column,
channel] here, so that a convolution is one matrix product and a sum of shifted copies.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wherenext.perimetry.core.arrays import Array, Floats, Ints, Namespace, float32, namespace, on_host
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.strategies.rlperi.progress import COUNT_SCALE, Progress
from wherenext.study.device import one_thread

_Weights = Mapping[str, NDArray[Any]]
_EPSILON = 1e-5
"""That of torch's batch norm."""
_CHUNK = 32


class Greedy:
    """The chooser that takes each branch's best allowed action."""

    def __init__(self, weights: _Weights, pooled: bool) -> None:
        self.weights, self.pooled = weights, pooled

    @one_thread()
    def __call__(self, progress: Progress, exams: Ints, chance: Floats) -> tuple[Ints, Ints]:
        network, untested = _network(namespace(), self), progress.untested[exams]
        chunks = np.split(exams, range(_CHUNK, len(exams), _CHUNK))
        q = np.concatenate([on_host(network.advantages(progress.counts[chunk])) for chunk in chunks])
        return np.where(untested, q[:, 0, : untested.shape[1]], -np.inf).argmax(1), q[:, 1, : len(LEVELS)].argmax(1)


class _Network:
    def __init__(self, xp: Namespace, greedy: Greedy) -> None:
        weights = {name.removeprefix("encoder."): weight for name, weight in greedy.weights.items()}
        self._xp, self._pooled = xp, greedy.pooled
        self._blocks = sorted({name.split(".")[0] for name in weights if name.startswith("block")})
        units = [name.removesuffix(".0.weight") for name in weights if name.endswith(".0.weight")]
        self._units = {name: [(float32(xp, k), float32(xp, b)) for k, b in _folded(weights, name)] for name in units}
        self._dense, self._head = (
            (float32(xp, weights[f"{name}.weight"].T), float32(xp, weights[f"{name}.bias"]))
            for name in ("dense", "head.advantage")
        )

    def advantages(self, counts: NDArray[np.uint8]) -> Array:
        """[exams, branches, choices]. A dueling head's value is the same for every choice, so it is left out."""
        xp, (exams, *_) = self._xp, counts.shape
        maps = float32(xp, np.moveaxis(counts.reshape(-1, *counts.shape[2:]), 1, -1))
        maps = xp.maximum(self._unit("stem", maps * (1 / COUNT_SCALE)), 0.0)
        for block in self._blocks:
            stride = 2 if block.endswith("_1") and block != "block1_1" else 1
            inner = self._unit(f"{block}.second", xp.maximum(self._unit(f"{block}.first", maps, stride), 0.0))
            maps = xp.maximum(inner + self._unit(f"{block}.shortcut", maps, stride), 0.0)
        features = xp.mean(maps, axis=(1, 2)) if self._pooled else xp.permute_dims(maps, (0, 3, 1, 2))
        hidden = xp.maximum(xp.reshape(features, (exams, -1)) @ self._dense[0] + self._dense[1], 0.0)
        return xp.reshape(hidden @ self._head[0] + self._head[1], (exams, 2, -1))

    def _unit(self, name: str, maps: Array, stride: int = 1) -> Array:
        """A shortcut that has no weights is the identity."""
        for kernel, bias in self._units.get(name, ()):
            maps, stride = self._convolve(maps, kernel)[:, ::stride, ::stride, :] + bias, 1
        return maps

    def _convolve(self, maps: Array, kernel: Array) -> Array:
        """With zeros around the map. `kernel` is [row, column, inputs, outputs]."""
        xp, (batch, rows, columns, inputs), (side, *_, outputs) = self._xp, maps.shape, kernel.shape
        rim = side // 2
        padded = xp.zeros((batch, rows + 2 * rim, columns + 2 * rim, inputs), dtype=xp.float32)
        padded[:, rim : rim + rows, rim : rim + columns, :] = maps
        flat, width = xp.reshape(padded, (-1, inputs)), columns + 2 * rim
        length = flat.shape[0] - 2 * rim * (width + 1)
        summed = xp.zeros((flat.shape[0], outputs), dtype=xp.float32)
        for row, column in np.ndindex(side, side):
            summed[:length, :] += flat[row * width + column :][:length, :] @ kernel[row, column, ...]
        return xp.reshape(summed, (*padded.shape[:3], outputs))[:, :rows, :columns, :]


_network = lru_cache(maxsize=16)(_Network)


def _folded(weights: _Weights, unit: str) -> list[tuple[Floats, Floats]]:
    """A unit as one or two plain convolutions, each a kernel and a bias. The batch norm goes into the last."""
    kernel = weights[f"{unit}.0.weight"]
    layers, norm = [(kernel, np.zeros(len(kernel)))], f"{unit}.1"
    if f"{unit}.1.places.weight" in weights:
        places, values = (_ungrouped(weights[f"{unit}.1.{part}.weight"]) for part in ("places", "values"))
        places[..., 1, 1] += values[..., 0, 0]
        layers.append((places, weights[f"{unit}.1.places.bias"] + weights[f"{unit}.1.values.bias"]))
        norm = f"{unit}.2"
    scale, (kernel, bias) = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON), layers[-1]
    layers[-1] = (
        kernel * scale[:, None, None, None],
        (bias - weights[f"{norm}.running_mean"]) * scale + weights[f"{norm}.bias"],
    )
    return [(kernel.transpose(2, 3, 1, 0), bias) for kernel, bias in layers]


def _ungrouped(kernel: NDArray[Any]) -> Floats:
    """A grouped convolution's kernel, [outputs, inputs of a group, ...], with zeros for the other groups' inputs."""
    width, group = kernel.shape[:2]
    own = np.arange(width)[:, None] // group == np.arange(width) // group
    whole: Floats = np.tile(kernel, (1, width // group, 1, 1)) * own[..., None, None]
    return whole
