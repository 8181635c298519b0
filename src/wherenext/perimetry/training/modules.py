"""The weights of our networks as torch modules, to be trained. The engine's own code does their arithmetic."""

from __future__ import annotations

import numpy as np
import torch
from array_api_compat import torch as xp
from torch import Tensor, nn

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.scale import LEVELS, MAX_DB
from wherenext.perimetry.strategies.wholefield.layout import averaging, laid_out, pair_features, point_features
from wherenext.perimetry.strategies.wholefield.model import Trained
from wherenext.perimetry.strategies.wholefield.network import Network, Weights
from wherenext.perimetry.strategies.wholefield.planner import Planner

_DEFECT_FLOOR = 1.5e-4 * (LEVELS <= 22) + 2e-6
"""Added to every prior. However normal its neighbours are, a location may hold a defect of its own."""
_POINT_WIDTH, _PAIR_WIDTH = 64, 32


class _Module(nn.Module):
    """Its submodules only hold weights. `runs inspect` hooks into modules, so outputs pass through them."""

    def weights(self) -> Weights:
        return dict(self.state_dict(keep_vars=True))

    def _watch(self, name: str, output: Tensor) -> None:
        self.get_submodule(name)(output)


class BeliefNet(_Module):
    """The weights of a `Network`."""

    population: Tensor

    def __init__(self, grid: Grid, width: int, stages: int, blocks: int, any_grid: bool = False) -> None:
        """`grid` is the one that it is for, or with `any_grid` the one that `forward` takes by default."""
        super().__init__()
        self._grid, self._shape = grid, (stages, blocks)
        # Features of each level that a previous exam may have given, and then zeros for none.
        last_exam, kernels = np.pad(_summaries(), ((0, 0), (0, 1))), averaging(grid)
        if not any_grid:
            self.register_buffer("population", torch.full((grid.size, len(LEVELS)), 1 / len(LEVELS)))
            averages = kernels / kernels.sum(axis=1, keepdims=True).clip(min=0.3)
            self.kernels = nn.Parameter(torch.tensor(averages, dtype=torch.float32))
            self.place = nn.Parameter(0.1 * torch.randn(width, 1, grid.size))
        self.register_buffer("floor", torch.tensor(_DEFECT_FLOOR, dtype=torch.float32))
        self.register_buffer("last_exam", torch.tensor(last_exam, dtype=torch.float32))
        self.age = nn.Parameter(0.1 * torch.randn(width, 2))
        self.history = _weights(width, len(last_exam))
        self.stages = nn.ModuleList(_Stage(width, blocks, len(kernels)) for _ in range(stages))
        if any_grid:
            self.layout = _layout(grid, width, len(kernels))

    def forward(self, likelihood: Tensor, age: Tensor, previous: Tensor, grid: Grid | None = None) -> Tensor:
        """Posteriors, from likelihoods, both [exams, locations, levels]."""
        network = Network(xp, laid_out(xp, self.weights(), grid or self._grid), *self._shape)
        weight: Tensor = network.prior(likelihood, network.context(age, previous), self._watch) * likelihood
        return weight / weight.sum(-1, keepdim=True)

    def trained(self) -> Trained:
        """A copy of the weights as they stand, to give exams with."""
        return Trained(snapshot(self), *self._shape)


def _layout(grid: Grid, width: int, kernels: int) -> nn.ModuleDict:
    """The layers of `laid_out`."""
    shapes = {
        "point": (point_features(grid).shape[-1], _POINT_WIDTH),
        "point_hidden": (_POINT_WIDTH, _POINT_WIDTH),
        "place": (_POINT_WIDTH, width),
        "population": (_POINT_WIDTH, len(_curves())),
        "sender": (_POINT_WIDTH, _PAIR_WIDTH),
        "receiver": (_POINT_WIDTH, _PAIR_WIDTH),
        "pair": (pair_features(grid).shape[-1], _PAIR_WIDTH),
        "pair_hidden": (_PAIR_WIDTH, _PAIR_WIDTH),
        "kernels": (_PAIR_WIDTH, kernels),
    }
    return nn.ModuleDict({name: nn.Linear(*shape) for name, shape in shapes.items()})


class _Stage(nn.Identity):
    def __init__(self, width: int, blocks: int, kernels: int) -> None:
        super().__init__()
        self.register_buffer("summaries", torch.tensor(_summaries(), dtype=torch.float32))
        self.register_buffer("curves", torch.tensor(_curves(), dtype=torch.float32))
        self.read = _weights(width, len(_summaries()))
        self.blocks = nn.ModuleList(_Block(width, kernels) for _ in range(blocks))
        self.write = nn.Parameter(0.1 * _weights(len(_curves()), width))


class _Block(nn.Identity):
    def __init__(self, width: int, kernels: int) -> None:
        super().__init__()
        self.blend = nn.Parameter(torch.randn(width // 2, kernels) / kernels**0.5)
        self.expand = _weights(width, width)
        self.bias = nn.Parameter(torch.zeros(width, 1))
        self.update = _weights(width, width)


class PlannerNet(_Module):
    """The weights of a `Planner`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.belief, self.terms = _Linear(len(LEVELS), width, bias=False), _Linear(4, width)
        self.hidden, self.value = _Linear(width, width), _Linear(width, len(LEVELS))

    def planner(self) -> Planner:
        return Planner(xp, self.weights())

    def forward(self, posterior: Tensor, terms: Tensor) -> Tensor:
        """`Planner.later`, with a row for each posterior."""
        later: Tensor = self.planner().later(posterior.mT, terms.mT, self._watch)
        return later.mT


class _Linear(nn.Linear):
    def forward(self, output: Tensor) -> Tensor:
        return output


def snapshot(network: nn.Module) -> Weights:
    return {name: weight.numpy(force=True).copy() for name, weight in network.state_dict().items()}


def _weights(outputs: int, inputs: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs) * (2 * inputs) ** -0.5)


def _summaries() -> Floats:
    """Functions whose expectations describe a posterior: its total, two moments, then tail masses. [n, levels]."""
    z = (LEVELS - 26) / 7
    tails = 1 / (1 + np.exp(LEVELS - np.array([2, 8, 14, 19, 23, 26, 29, 32])[:, None]))
    return np.vstack([z**0, z, z**2, 2 * tails - 1])


def _curves() -> Floats:
    """The shapes that a log prior is made of: smooth bumps, a parabola, and the spike at 0 dB. [n, levels]."""
    z = (LEVELS - 26) / 7
    bumps = np.exp(-0.5 * ((LEVELS - np.arange(0, MAX_DB + 1, 2)[:, None]) / 2) ** 2)
    return np.vstack([bumps, z, 0.3 * z**2, LEVELS == 0])
