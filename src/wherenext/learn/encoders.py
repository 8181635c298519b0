"""From observations to features."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from wherenext.files.errors import InputError
from wherenext.learn.spaces import span

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


class Encoder(nn.Sequential):
    """Layers that take [batch, ...] to [batch, features]."""

    def __init__(self, layers: dict[str, nn.Module], features: int) -> None:
        super().__init__(OrderedDict(layers))
        self.features = features


def plain_encoder(
    first: nn.Module,
    shape: tuple[int, ...],
    convolutions: Sequence[tuple[int, int, int]],
    hidden: Sequence[int],
    activation: str,
    layer_norm: bool,
) -> Encoder:
    """A `first` layer that scales observations of this shape, then convolutions, then dense layers.

    A convolution is (channels, kernel, stride), and takes [channels, height, width].
    """
    layers = {"input": first}
    for number, (channels, kernel, stride) in enumerate(convolutions, start=1):
        if len(shape) != 3 or min(shape[1:]) < kernel:
            raise InputError(f"convolution {number}, of size {kernel}, doesn't fit an input of shape {shape}")
        # With a bias, the empty parts of a sparse picture would drown out the few that matter.
        layers[f"conv{number}"] = orthogonal(nn.Conv2d(shape[0], channels, kernel, stride, bias=False))
        layers[f"conv{number}_{activation}"] = ACTIVATIONS[activation]()
        shape = (channels, *((side - kernel) // stride + 1 for side in shape[1:]))
    if len(shape) != 1:
        layers["flatten"] = nn.Flatten()
    features = math.prod(shape)
    for number, width in enumerate(hidden, start=1):
        layers[f"dense{number}"] = orthogonal(nn.Linear(features, width))
        if layer_norm:
            layers[f"dense{number}_norm"] = nn.LayerNorm(width)
        layers[f"dense{number}_{activation}"] = ACTIVATIONS[activation]()
        features = width
    return Encoder(layers, features)


def orthogonal(layer: nn.Linear | nn.Conv2d, gain: float = math.sqrt(2)) -> nn.Module:
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class Rescale(nn.Module):
    """A first layer that scales by the declared bounds: pixels to 0..1, and other bounded values to -1..1."""

    scale: Tensor
    shift: Tensor

    def __init__(self, space: Box) -> None:
        super().__init__()
        centre, reach = span(space)
        if np.all((space.low == 0) & (space.high == 255)):
            centre, reach = np.array(0), np.array(255)
        self._needed = not np.all((space.low == 0) & (space.high == 1))
        self.register_buffer("scale", torch.tensor(1 / reach, dtype=torch.float32), persistent=False)
        self.register_buffer("shift", torch.tensor(-centre / reach, dtype=torch.float32), persistent=False)

    def forward(self, observation: Tensor) -> Tensor:
        # Convolutions on a CPU are quicker with channels last.
        layout = torch.channels_last if observation.dim() == 4 else torch.preserve_format
        observation = observation.to(torch.float32, memory_format=layout)
        return torch.addcmul(self.shift, observation, self.scale) if self._needed else observation
