"""Training one trial's network, by Nesterov SGD in Keras's form, in which the velocity includes the rate."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from wherenext.runs.trainer import seeded
from wherenext.tuning.networks.datasets import Images

_PIXELS_AT_ONCE = 2**18


class Diverged(ArithmeticError):
    pass


@dataclass(frozen=True)
class Recipe:
    rate: Callable[[int], float]
    """The learning rate at each step."""
    momentum: float
    batch_size: int
    l1: float = 0.0
    l2: float = 0.0
    """These add their multiple of the sum of the sizes, and of the squares, of every weight and bias to the loss."""
    augment: Callable[[Tensor, np.random.Generator], Tensor] | None = None


def as_tensor(images: Images) -> Tensor:
    """[images, channels, height, width], in 0..1."""
    return (torch.tensor(images.pixels) / 255).permute(0, 3, 1, 2)


def fit(network: nn.Module, recipe: Recipe, images: Images, rng: np.random.Generator) -> Iterator[float]:
    """Take a step and give its loss, epoch after epoch. A loss that isn't finite raises `Diverged` at once."""
    weights = list(network.parameters())
    velocities, step = [torch.zeros_like(weight) for weight in weights], 0
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)]
    while True:
        for rows in np.array_split(rng.permutation(len(images)), steps_per_epoch(images, recipe.batch_size)):
            for norm in norms:  # on a small dataset, the statistics that it starts with would never wash out
                norm.momentum = max(0.1, 2 / (step + 2))
            batch = images[rows]
            inputs = recipe.augment(as_tensor(batch), rng) if recipe.augment else as_tensor(batch)
            with seeded(int(rng.integers(2**63))):  # dropout draws from torch's generator
                loss = cross_entropy(network.train()(inputs), torch.as_tensor(batch.labels))
            if not math.isfinite(loss.item()):
                raise Diverged
            rate, gradients = recipe.rate(step), torch.autograd.grad(loss, weights)
            with torch.no_grad():
                for weight, gradient, velocity in zip(weights, gradients, velocities, strict=True):
                    gradient.add_(weight, alpha=2 * recipe.l2)
                    if recipe.l1:
                        gradient.add_(weight.sign(), alpha=recipe.l1)
                    velocity.mul_(recipe.momentum).sub_(gradient, alpha=rate)
                    weight.add_(velocity, alpha=recipe.momentum).sub_(gradient, alpha=rate)
            step += 1
            yield loss.item()


def steps_per_epoch(images: Images, batch_size: int) -> int:
    """Batches are of even size, so that none is too small for batch norm."""
    return max(1, len(images) // batch_size)


@torch.no_grad()
def hits(network: nn.Module, images: Images) -> np.ndarray:
    """Whether each image is classified rightly."""
    size = max(1, _PIXELS_AT_ONCE // math.prod(images.pixels.shape[1:3]))
    logits = torch.cat(
        [network.eval()(as_tensor(images[start : start + size])) for start in range(0, len(images), size)]
    )
    if not logits.isfinite().all():
        raise Diverged
    return np.asarray(logits.argmax(1).numpy(force=True) == images.labels)
