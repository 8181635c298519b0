"""Running statistics of observations and returns, so that the same settings suit a task in any units.

Andrychowicz et al. (2021), "What matters in on-policy reinforcement learning?", measure what both are worth.
"""

from __future__ import annotations

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from wherenext.learn.spaces import Array
from wherenext.runs.state import Stateful

_CLIP = 10.0


def measured_entries(space: Box) -> Array:
    """Which entries may need statistics. Bytes do not, nor do whole numbers or a picture's values from 0 to 1."""
    fixed = _unit_entries(space) & (len(space.shape) > 2 or not np.issubdtype(space.dtype, np.floating))
    entries: Array = ~fixed & (space.dtype != np.uint8)
    return entries


def _unit_entries(space: Box) -> Array:
    entries: Array = (space.low == 0) & (space.high == 1)
    return entries


class ObservationNormaliser(nn.Module):
    """A first layer that gives each entry in standard deviations from its mean in training, clipped to 10.

    Declared bounds don't set the scale, since they are often far looser than the values. A flag, which is bounded by 0
    and 1 and has never lain between them, is left as it is. The statistics are buffers, so they are saved and exported
    with the weights, and only `update` changes them.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, space: Box) -> None:
        super().__init__()
        self._measured, self._unit = measured_entries(space), _unit_entries(space)
        self.register_buffer("count", torch.zeros(1, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(space.shape, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(space.shape, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(space.shape))
        self.register_buffer("scale", torch.ones(space.shape))

    def forward(self, observation: Tensor) -> Tensor:
        shift = self.mean * (self.shift != 0) if observation.dtype == torch.float64 else self.shift
        return ((observation - shift).float() * self.scale).clamp(-_CLIP, _CLIP)

    @property
    def needs_float64(self) -> bool:
        """Whether an entry is so far from zero that float32 would round it by 1% of its spread."""
        return bool((self.shift.abs() * self.scale).max() * torch.finfo(torch.float32).eps > 0.01)

    def update(self, observations: Array) -> None:
        """Add a batch to the statistics (Chan et al., 1979). An entry that has never varied is given as 0."""
        count, mean, variance = (moment.numpy(force=True) for moment in (self.count, self.mean, self.variance))
        deviations, total = observations - mean, count + len(observations)
        share, change = len(observations) / total, deviations.mean(axis=0)
        mean = mean + share * change
        variance = (1 - share) * (variance + share * change**2) + share * deviations.var(axis=0)
        scale = np.divide(1, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 1e-60)
        flags = self._unit & np.isclose(variance, mean * (1 - mean), atol=0)  # no other values in 0..1 spread so far
        measured = self._measured & ~flags
        values = total, mean, variance, mean * measured, np.where(measured, scale, 1)
        for buffer, value in zip(self.buffers(), values, strict=True):
            buffer.copy_(torch.as_tensor(value))


class ReturnScale(Stateful):
    """The standard deviation of a discounted running sum of rewards, over the whole run."""

    saved = ("_sum", "_moments")

    def __init__(self, environments: int, discount: float) -> None:
        self._discount, self._sum, self._moments = discount, np.zeros(environments), np.zeros(3)

    def update(self, reward: Array, running: Array, ended: Array) -> None:
        """Add one step of every environment. Each argument is [environments]."""
        sums = self._discount * self._sum + reward
        self._sum, counted = sums * ~ended, sums[running]
        self._moments += np.array([len(counted), counted.sum(), counted @ counted])

    @property
    def value(self) -> float:
        """It is 1 until there has been a reward."""
        _, mean, square = self._moments / max(self._moments[0], 1)
        # The floor is for returns that hardly vary, which would otherwise be blown up without limit.
        return float(np.sqrt(max(square - mean**2, 0.01 * square))) or 1.0
