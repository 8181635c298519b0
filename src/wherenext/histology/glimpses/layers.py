"""The small layers that the networks on frozen features share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def fit(self, examples: Tensor) -> None:
        """To vectors of about unit length. The floor keeps a feature that is nearly always zero from being loud."""
        sd, mean = torch.std_mean(examples.float(), 0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(1 / (sd + 0.05 * sd.mean() + 1e-6) / math.sqrt(len(sd)))

    def fit_sites(self, images: Sequence[Mapping[str, Tensor]], name: str) -> None:
        """On about sixteen sites of each image."""
        self.fit(torch.cat([image[name][:: 1 + len(image[name]) // 16].clone() for image in images]))

    def forward(self, features: Tensor) -> Tensor:
        return features.to(torch.float32, copy=True).sub_(self.mean).mul_(self.scale)


class Probe(nn.Module):
    """A linear reading of one view of the whole image: [batch, features] -> logits."""

    temperature: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.overview_input, self.overview = Standardise(features), zeroed(nn.Linear(features, classes))
        self.register_buffer("temperature", torch.tensor(1.0))

    def forward(self, overview: Tensor) -> Tensor:
        logits: Tensor = self.overview(self.overview_input(overview))
        return logits

    def fit_inputs(self, images: Sequence[Mapping[str, Tensor]]) -> None:
        self.overview_input.fit(torch.stack([image["overview"] for image in images]))

    def roughness(self) -> Tensor:
        return roughness(self.overview)


def roughness(layer: nn.Linear) -> Tensor:
    """The sum of squared weights, as they would be on features of unit variance."""
    return layer.weight.square().sum() / layer.in_features


def zeroed(layer: nn.Linear) -> nn.Linear:
    for weights in layer.parameters():
        nn.init.zeros_(weights)
    return layer
