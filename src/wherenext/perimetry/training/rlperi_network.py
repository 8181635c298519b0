"""RLPeri's Q-network, as torch trains it. `strategies/rlperi/network.py` runs a trained one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import MultiDiscrete
from torch import Tensor, nn

from wherenext.learn.dqn import QNetwork
from wherenext.learn.encoders import Encoder
from wherenext.learn.spaces import DiscreteActions
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.strategies.rlperi.progress import COUNT_SCALE, layout

_HIDDEN = 128


def encoder(grid: Grid, channels: Sequence[int], blocks: int, pooled: bool) -> Encoder:
    """One residual network reads the seen and the unseen counts in turn. Each stage after the first halves the map."""
    layers: dict[str, nn.Module] = {"input": _Apart(), "stem": _unit(len(LEVELS), channels[0], 3, 1, grouped=False)}
    layers["stem_relu"], width = nn.ReLU(), channels[0]
    sides = np.array([axis.max() + 1 for axis in layout(grid)])
    for stage, wider in enumerate(channels):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            layers[f"block{stage + 1}_{block + 1}"], width = _Block(width, wider, stride), wider
            sides = -(-sides // stride)
    if pooled:
        layers["pool"] = nn.AdaptiveAvgPool2d(1)
    features = 2 * width * (1 if pooled else int(sides.prod()))
    return Encoder(
        layers | {"together": _Together(), "dense": nn.Linear(features, _HIDDEN), "relu": nn.ReLU()}, _HIDDEN
    )


class _Apart(nn.Module):
    def forward(self, counts: Tensor) -> Tensor:
        return counts.flatten(0, 1).to(torch.float32, memory_format=torch.channels_last) / COUNT_SCALE


class _Together(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.reshape(maps.shape[0] // 2, -1)


class _Grouped(nn.Module):
    """The sum of a 3 x 3 convolution in groups of 8 channels, across locations, and a 1 x 1 in groups of 16."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.places = nn.Conv2d(width, width, 3, padding=1, groups=width // 8 if width % 8 == 0 else 1)
        self.values = nn.Conv2d(width, width, 1, groups=width // 16 if width % 16 == 0 else 1)

    def forward(self, maps: Tensor) -> Tensor:
        summed: Tensor = self.places(maps) + self.values(maps)
        return summed


def _unit(inputs: int, outputs: int, kernel: int, stride: int, grouped: bool = True) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, *([_Grouped(outputs)] if grouped else []), nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first, self.second = _unit(inputs, outputs, 3, stride), _unit(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if (inputs, stride) == (outputs, 1) else _unit(inputs, outputs, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(self.second(self.first(maps).relu()) + self.shortcut(maps))


def q_network(about: Mapping[str, Any]) -> QNetwork:
    """An untrained network, from what a checkpoint says about it."""
    grid = Grid(**about["grid"])
    actions = DiscreteActions(MultiDiscrete([grid.size, len(LEVELS)]))
    return QNetwork(encoder(grid, about["channels"], about["blocks"], about["pooled"]), actions, about["dueling"])
