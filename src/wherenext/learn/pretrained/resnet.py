"""Residual networks (He et al., 2016), shaped by the weights that timm and torchvision publish."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count, takewhile

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

Weights = Mapping[str, Tensor]


class ResNet(nn.Module):
    """[batch, 3, height, width] -> the output of each stage. Weights that are not a plain ResNet's raise KeyError."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        unread = {name: tensor for name, tensor in weights.items() if not name.startswith("fc.")}
        self.stem = _convolution(unread, "conv1", "bn1", stride=2)
        self.stages = nn.ModuleList()
        for stage in range(1, 5):
            names = takewhile(lambda name: f"{name}.conv1.weight" in weights, (f"layer{stage}.{n}" for n in count()))
            blocks = [_Block(unread, name, stride=2 if stage > 1 and name.endswith(".0") else 1) for name in names]
            self.stages.append(nn.Sequential(*blocks))
        if unread:
            raise KeyError(next(iter(unread)))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [max_pool2d(self.stem(images).relu_(), 3, stride=2, padding=1)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class _Block(nn.Module):
    """Two convolutions, or a bottleneck of three. The first that is 3 x 3 takes the stride."""

    def __init__(self, unread: dict[str, Tensor], name: str, stride: int) -> None:
        super().__init__()
        depth = 3 if f"{name}.conv3.weight" in unread else 2
        self.path = nn.ModuleList(
            _convolution(unread, f"{name}.conv{n}", f"{name}.bn{n}", stride if n == depth - 1 else 1)
            for n in range(1, depth + 1)
        )
        self.shortcut: nn.Module = nn.Identity()
        if f"{name}.downsample.0.weight" in unread:
            self.shortcut = _convolution(unread, f"{name}.downsample.0", f"{name}.downsample.1", stride)

    def forward(self, maps: Tensor) -> Tensor:
        change = self.path[0](maps)
        for layer in list(self.path)[1:]:
            change = layer(change.relu_())
        joined: Tensor = change + self.shortcut(maps)
        return joined.relu_()


def _convolution(unread: dict[str, Tensor], name: str, norm: str, stride: int) -> nn.Sequential:
    """Take a convolution and its batch norm out of `unread`."""
    weight = unread.pop(f"{name}.weight")
    outputs, inputs, size, _ = weight.shape
    with torch.device("meta"):
        layers = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    unread.setdefault(f"{norm}.num_batches_tracked", torch.tensor(0))
    layers[0].load_state_dict({"weight": weight}, assign=True)
    layers[1].load_state_dict({key: unread.pop(f"{norm}.{key}") for key in layers[1].state_dict()}, assign=True)
    return nn.Sequential(*layers)
