"""The network that turns the evidence at all locations into a prior for each."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.perimetry.arrays import LEVELS, MAX_DB, Floats
from wherenext.perimetry.grid import Grid

LEAST_WEIGHT = 1e-20
"""The floor on a likelihood whose largest value is about 1. It keeps float32 clear of subnormal numbers."""

_DEFECT_FLOOR = 1.5e-4 * (LEVELS <= 22) + 2e-6
"""Added to every prior. However normal its neighbours are, a location may hold a defect of its own."""


def rescale(weight: Tensor) -> Tensor:
    """Scale to a sum of 1, with a floor so that no run of answers can underflow to nothing."""
    return (weight / weight.sum(-1, keepdim=True)).clamp_(min=LEAST_WEIGHT)


class BeliefNet(nn.Module):
    """Learned message passing over a visual field.

    A location's posterior is its own exact likelihood times a prior that the rest of the field implies, and
    this network supplies the prior. It works in stages. Each one summarises the current posteriors, passes
    the summaries between locations and revises the priors, so that the next starts from better posteriors.

    Hidden tensors are [channels, exams, locations]. In that order both a mix of channels and a mix of
    locations are plain matrix products, with nothing to transpose.
    """

    population: Tensor
    """The prior of each location before anything is known, [locations, levels]."""
    floor: Tensor
    last_exam: Tensor
    """Features of each level that a previous exam may have given, and then zeros for none."""

    def __init__(self, grid: Grid, width: int, stages: int, blocks: int) -> None:
        super().__init__()
        self.register_buffer("population", torch.full((grid.size, len(LEVELS)), 1 / len(LEVELS)))
        self.register_buffer("floor", torch.tensor(_DEFECT_FLOOR, dtype=torch.float32))
        self.register_buffer("last_exam", torch.tensor(np.pad(_summaries(), ((0, 0), (0, 1))), dtype=torch.float32))
        self.kernels = nn.Parameter(torch.tensor(_initial_kernels(grid), dtype=torch.float32))
        self.place = nn.Parameter(0.1 * torch.randn(width, 1, grid.size))
        self.age = nn.Parameter(0.1 * torch.randn(width, 2))
        self.history = _weights(width, len(self.last_exam))
        self.stages = nn.ModuleList(_Stage(width, blocks, len(self.kernels)) for _ in range(stages))

    def forward(self, likelihood: Tensor, age: Tensor, previous: Tensor) -> Tensor:
        """Posteriors, from likelihoods, both [exams, locations, levels].

        `age` is years, [exams], and `previous` is the last exam in dB, [exams, locations]. Either may be NaN.
        """
        weight = self.prior(likelihood, age, previous) * likelihood
        return weight / weight.sum(-1, keepdim=True)

    def prior(self, likelihood: Tensor, age: Tensor, previous: Tensor) -> Tensor:
        """What the patient and the rest of the field imply at each location."""
        years = torch.stack([((age - 60) / 30).nan_to_num().clamp(-2, 2), age.isnan().float()])
        hidden = self.place + (self.age @ years)[..., None]
        if torch.compiler.is_exporting() or not previous.isnan().all():
            level = torch.where(previous.isnan(), len(LEVELS), previous.clamp(0, MAX_DB).round()).long()
            hidden = hidden + (self.history @ self.last_exam)[:, level]
        prior = self.population
        for stage in self.stages:
            hidden, prior = stage(hidden, prior * likelihood, self.kernels)
            prior = prior + self.floor
        return prior


class _Stage(nn.Module):
    """Posteriors in, which need not sum to 1, and revised priors out."""

    summaries: Tensor
    curves: Tensor

    def __init__(self, width: int, blocks: int, kernels: int) -> None:
        super().__init__()
        self.register_buffer("summaries", torch.tensor(_summaries(), dtype=torch.float32))
        self.register_buffer("curves", torch.tensor(_curves(), dtype=torch.float32))
        self.read = _weights(width, len(self.summaries))
        self.blocks = nn.ModuleList(_Block(width, kernels) for _ in range(blocks))
        self.write = nn.Parameter(0.1 * _weights(len(self.curves), width))

    def forward(self, hidden: Tensor, weight: Tensor, kernels: Tensor) -> tuple[Tensor, Tensor]:
        totals = self.summaries @ weight.flatten(0, 1).T
        summary = totals / totals[0]
        # The first row is now all ones, so it makes room for the log of the variance.
        summary[0] = 0.5 * (summary[2] - summary[1].clone().square() + 0.01).log() + 1
        hidden = torch.addmm(hidden.flatten(1), self.read, summary).view_as(hidden)
        for block in self.blocks:
            hidden = block(hidden, kernels)
        log_prior = hidden.flatten(1).T @ (self.write.T @ self.curves)
        return hidden, log_prior.softmax(-1).view_as(weight)


class _Block(nn.Module):
    """A residual step. Half of the channels also hear from other locations, each by its own blend of kernels."""

    def __init__(self, width: int, kernels: int) -> None:
        super().__init__()
        self.blend = nn.Parameter(torch.randn(width // 2, kernels) / kernels**0.5)
        self.expand = _weights(width, width)
        self.bias = nn.Parameter(torch.zeros(width, 1))
        self.update = _weights(width, width)

    def forward(self, hidden: Tensor, kernels: Tensor) -> Tensor:
        messages = len(self.blend)
        inner = torch.addmm(self.bias, self.expand, hidden.flatten(1))
        heard = hidden[:messages] @ torch.tensordot(self.blend, kernels, dims=1)
        inner[:messages] += heard.flatten(1)
        return torch.addmm(hidden.flatten(1), self.update, inner.relu_()).view_as(hidden)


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


def _initial_kernels(grid: Grid) -> Floats:
    """Ways of averaging over other locations for training to start from, [kernels, sender, receiver].

    Nerve fibres don't cross the horizontal meridian, and damage behind the chiasm doesn't cross the vertical
    one, so most of these stay on one side of a meridian.
    """
    x, y = grid.xy.T / grid.spacing
    level, side = (np.sign(axis)[:, None] == np.sign(axis) for axis in (y, x))
    rightward, outward, radial = (axis[:, None] - axis for axis in (x, abs(y), np.hypot(x, y)))
    near, wide = (np.exp(-0.5 * (grid.distance / reach) ** 2) for reach in (0.8, 1.8))
    kernels = np.array(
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
    averages: Floats = kernels / kernels.sum(axis=1, keepdims=True).clip(min=0.3)
    return averages
