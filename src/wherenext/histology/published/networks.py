"""SaNet, which classifies patches, and DeNet, which picks them."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, one_hot

FEATURES, MEMORY = 128, 24


class ResidualUnit(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for channels, size in ((inputs, 1), (width, 3), (width, 1)):
            layers += nn.Conv2d(channels, width, size, padding=size // 2, bias=False), *_activation(width)
        self.path, self.shortcut = nn.Sequential(*layers), nn.Conv2d(inputs, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        joined: Tensor = self.path(maps) + self.shortcut(maps)
        return joined


class SaNet(nn.Module):
    """[batch, 3, side, side] -> logits, and the feature that they come from."""

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()

        def units(count: int) -> list[nn.Module]:
            return [ResidualUnit(width, width) for _ in range(count)]

        self.stem, self.trunk = ResidualUnit(3, width), nn.Sequential(*units(2))
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(3, stride=2, padding=1), *units(2)) for _ in range(2))
        self.up = nn.ModuleList(nn.Sequential(*_activation(width), *units(1)) for _ in range(2))
        self.mask = nn.Sequential(nn.Conv2d(width, width, 1), nn.Sigmoid())
        self.feature = nn.Sequential(nn.Linear(width, FEATURES), nn.PReLU())
        self.classes = nn.Linear(FEATURES, classes)

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        stem = mask = self.stem(2 * patches - 1)
        sizes = []
        for stage in self.down:
            sizes.append(mask.shape[2:])
            mask = stage(mask)
        for stage in self.up:
            mask = stage(interpolate(mask, sizes.pop(), mode="bilinear"))
        feature = self.feature(((1 + self.mask(mask)) * self.trunk(stem)).mean((2, 3)))
        return self.classes(feature), feature


class Decision(NamedTuple):
    keep: Tensor
    """[batch]: the log odds of keeping this patch."""
    position: Tensor
    """[batch, 2]: the mean x and y of the next, in 0..1."""
    memory: tuple[Tensor, Tensor]


class DeNet(nn.Module):
    """No argument carries a label, and `history` is only ever of steps that are over."""

    history: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("history", torch.zeros(3))  # progress, running loss, best validation accuracy
        self.feature, self.state = nn.Linear(FEATURES, 32), nn.Linear(3 + classes + 2, 10)
        self.joint, self.lstm = nn.Linear(32 + 10, 24), nn.LSTMCell(24, MEMORY)
        self.keep, self.position = nn.Linear(MEMORY, 1), nn.Linear(MEMORY, 2)
        self.log_sd = nn.Parameter(torch.full((2,), -1.4))

    def forward(
        self, logits: Tensor, feature: Tensor, position: Tensor, memory: tuple[Tensor, Tensor] | None = None
    ) -> Decision:
        predicted = one_hot(logits.argmax(1), logits.shape[1])
        state = torch.cat([self.history.expand(len(logits), -1), predicted, position], dim=1)
        joint = self.joint(torch.cat([self.feature(feature), self.state(state)], dim=1).relu()).relu()
        hidden, cell = self.lstm(joint, memory)
        return Decision(self.keep(hidden)[:, 0], self.position(hidden).sigmoid(), (hidden, cell))


class SaNetDeNet(nn.Module):
    temperature: Tensor

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.sanet, self.denet = SaNet(classes, width), DeNet(classes)
        self.register_buffer("temperature", torch.tensor(1.0))

    def forward(self, patches: Tensor, position: Tensor) -> tuple[Tensor, ...]:
        """For drawing the network: one round."""
        logits, feature = self.sanet(patches)
        return logits, *self.denet(logits, feature, position)[:2]


def _activation(width: int) -> tuple[nn.Module, nn.Module]:
    return nn.BatchNorm2d(width), nn.PReLU(width)
