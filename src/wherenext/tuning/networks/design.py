"""The space that `tuning search` explores, and the network and recipe that a point of it means."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from optuna import Trial
from torch import Tensor, nn
from torch.nn.functional import pad

from wherenext.tuning.networks.fitting import Recipe
from wherenext.tuning.space import Params

_WARMUP = 0.2


def suggest(trial: Trial, shape: Sequence[int]) -> dict[str, Any]:
    """For images of this height, width and channels."""
    halvings = max(1, int(math.log2(min(shape[:2]))) - 1)
    trial.suggest_float("learning_rate", 3e-3, 0.5, log=True)
    trial.suggest_float("momentum", 0.7, 0.99)
    trial.suggest_float("weight_decay", 1e-5, 1e-2, log=True)
    trial.suggest_int("batch_size", 16, 128, log=True)
    trial.suggest_int("blocks", max(1, halvings - 2), halvings)
    trial.suggest_int("width", 8, 48, log=True)
    trial.suggest_float("dropout", 0, 0.5)
    trial.suggest_int("shift", 0, min(shape[:2]) // 8)
    trial.suggest_categorical("mirror", [False, True])
    if trial.suggest_categorical("head", ["linear", "dense"]) == "dense":
        trial.suggest_int("units", 32, 256, log=True)
    return dict(trial.params)


def build_network(params: Params, shape: Sequence[int], classes: int) -> nn.Sequential:
    """[batch, channels, height, width] in 0..1 -> logits. Each block halves the sides and doubles the channels."""
    height, width, inputs = shape
    network = nn.Sequential(nn.BatchNorm2d(inputs, affine=False))
    for block in range(params["blocks"]):
        channels = params["width"] * 2 ** min(block, 2)
        convolution = nn.Conv2d(inputs, channels, 3, padding=1, bias=False)
        network.extend([convolution, nn.MaxPool2d(2, ceil_mode=True), nn.BatchNorm2d(channels), nn.ReLU()])
        height, width, inputs = math.ceil(height / 2), math.ceil(width / 2), channels
    inputs *= height * width
    network.extend([nn.Flatten(), nn.Dropout(params["dropout"])])
    if params["head"] == "dense":
        network.extend([nn.Linear(inputs, params["units"], bias=False), nn.BatchNorm1d(params["units"]), nn.ReLU()])
        inputs = params["units"]
    return network.append(nn.Linear(inputs, classes))


def build_recipe(params: Params, steps: int) -> Recipe:
    """The rate rises in a line to its peak, and falls in a line to zero at the last of `steps`."""

    def rate(step: int) -> float:
        done = (step + 0.5) / steps
        return float(params["learning_rate"] * min(done / _WARMUP, (1 - done) / (1 - _WARMUP)))

    augment = partial(_augment, params["shift"], params["mirror"])
    return Recipe(rate, params["momentum"], params["batch_size"], l2=params["weight_decay"] / 2, augment=augment)


def _augment(shift: int, mirror: bool, images: Tensor, rng: np.random.Generator) -> Tensor:
    if mirror:
        images = images.where(torch.as_tensor(rng.random((len(images), 1, 1, 1)) < 0.5), images.flip(3))
    if shift:
        (height, width), padded = images.shape[2:], pad(images, [shift] * 4, mode="replicate")
        corners = rng.integers(2 * shift + 1, size=(len(images), 2)).tolist()
        images = torch.stack(
            [own[:, y : y + height, x : x + width] for own, (y, x) in zip(padded, corners, strict=True)]
        )
    return images.contiguous(memory_format=torch.channels_last)
