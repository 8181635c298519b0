"""`wherenext/CNNTraining-v0`: Gym's CNNClassifierTraining, in which an action is a network and how to train it."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray
from torch import nn

from wherenext.files.errors import InputError
from wherenext.runs.trainer import seeded
from wherenext.tuning.networks.datasets import DIGITS, read_dataset
from wherenext.tuning.networks.fitting import Diverged, Recipe, fit, hits, steps_per_epoch

Vector = NDArray[np.float32]
CONVOLUTIONS, DENSE_LAYERS, MOST_CHANNELS, MOST_UNITS = 5, 2, 128, 1024
LAYERS = [f"conv{n + 1}" for n in range(CONVOLUTIONS)] + [f"dense{n + 1}" for n in range(DENSE_LAYERS)]
BOUNDS = {
    **{"log10_learning_rate": (-5, 0), "log10_decay": (-7, -2), "log10_momentum": (-5, 0)},
    **{"log2_batch_size": (2, 8), "log10_l1": (-6, 1), "log10_l2": (-6, 1)},
    **{f"{layer}_{part}": (0, 1) for layer in LAYERS for part in ("size", "switch")},
}
"""The numbers of an action, in order."""


class CNNTrainingEnv(gymnasium.Env[Vector, Vector]):
    """An episode draws one of `data` and a training size within `sizes`, and allows `trials` trials of `epochs`.

    An action is 20 numbers:

    - 0-2: the log10 of the learning rate (-5 to 0), its decay (-7 to -2) and the momentum (-5 to 0).
    - 3: the log2 of the batch size (2 to 8).
    - 4-5: the log10 of the L1 and L2 penalties (-6 to 1), on weights and biases.
    - 6-15: a size and a switch, each in 0-1, for five 3 x 3 convolutions of 1-128 channels, with ReLU and 2 x 2
      pooling. A layer is on from 0.5. Pooling rounds up, so five of them fit any image.
    - 16-19: the same for two dense layers of 1-1,024 units.

    Training is Nesterov SGD at the rate / (1 + decay x step), in batches that are evened out so that none is small.

    The observation is the training size and the last validation accuracy. With r the best accuracy so far times the
    number of classes, each trial earns r + r². A trial that diverges stops at once, with an accuracy of 0. Validation
    is the last 10,000 training images, or the last fifth of a smaller set. The test set is never read.
    """

    def __init__(
        self,
        data: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = DIGITS,
        epochs: int = 10,
        trials: int = 10,
        sizes: Sequence[int] = (2000, 40_000),
    ) -> None:
        sources = [data] if isinstance(data, str | os.PathLike) else list(data)
        if not (sources and epochs >= 1 and trials >= 1 and len(sizes) == 2 and 1 <= sizes[0] <= sizes[1]):
            raise InputError("there must be some data, an epoch and a trial, and sizes must be (least, most)")
        self._datasets, self._epochs, self._trials, self._sizes = (
            list(map(read_dataset, sources)),
            epochs,
            trials,
            sizes,
        )
        self.action_space = Box(*np.array(list(BOUNDS.values()), dtype=np.float32).T)
        self.observation_space = Box(0, np.array([sizes[1], 1], np.float32))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        dataset = self._datasets[self.np_random.integers(len(self._datasets))]
        training, self._validation = dataset.hold_out()
        least, most = (min(end, len(training)) for end in self._sizes)
        size = self.np_random.integers(least, most, endpoint=True)
        self._training, self._classes = training[self.np_random.permutation(len(training))[:size]], len(dataset.classes)
        self._best, self._tried = 0.0, 0
        return np.array([size, 0], np.float32), {"dataset": dataset.name}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        if self._tried >= self._trials:
            raise gymnasium.error.ResetNeeded("the episode is over")
        numbers = np.asarray(action, dtype=np.float64)
        if numbers.shape != (len(BOUNDS),) or np.isnan(numbers).any():
            raise InputError(f"an action is {len(BOUNDS)} numbers, not {action!r:.80}")
        try:
            accuracy, diverged = self._try(numbers.clip(*np.array(list(BOUNDS.values())).T).tolist()), False
        except Diverged:
            accuracy, diverged = 0.0, True
        self._best, self._tried = max(self._best, accuracy), self._tried + 1
        r = self._best * self._classes
        observation = np.array([len(self._training), accuracy], np.float32)
        return observation, r + r**2, self._tried >= self._trials, False, {"diverged": diverged}

    def _try(self, action: list[float]) -> float:
        rng = np.random.default_rng(self.np_random.integers(2**63))
        with seeded(int(rng.integers(2**63))):
            network = published_network(action[6:], self._training.pixels.shape[1:], self._classes)
        recipe = published_recipe(action[:6])
        steps = self._epochs * steps_per_epoch(self._training, recipe.batch_size)
        deque(islice(fit(network, recipe, self._training, rng), steps), maxlen=0)
        return float(hits(network, self._validation).mean())


def published_recipe(exponents: Sequence[float]) -> Recipe:
    rate, decay, momentum, _, l1, l2 = (10**exponent for exponent in exponents)
    return Recipe(lambda step: rate / (1 + decay * step), momentum, int(2 ** exponents[3]), l1, l2)


def published_network(layers: Sequence[float], shape: Sequence[int], classes: int) -> nn.Sequential:
    """From each layer's size and switch, in turn, for images of this height, width and channels."""
    (height, width, inputs), network = shape, nn.Sequential()
    pairs = list(zip(layers[::2], layers[1::2], strict=True))
    for size in (size for size, switch in pairs[:CONVOLUTIONS] if switch >= 0.5):
        channels = 1 + int(size * (MOST_CHANNELS - 1))
        # Rounding up, a side of 1 stays 1, so any number of poolings fits any image.
        network.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)])
        height, width, inputs = math.ceil(height / 2), math.ceil(width / 2), channels
    network.append(nn.Flatten())
    inputs *= height * width
    for size in (size for size, switch in pairs[CONVOLUTIONS:] if switch >= 0.5):
        network.extend([nn.Linear(inputs, units := 1 + int(size * (MOST_UNITS - 1))), nn.ReLU()])
        inputs = units
    return network.append(nn.Linear(inputs, classes))
