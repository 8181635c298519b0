"""Gymnasium's action spaces, in the two forms that learners know."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from wherenext.files.errors import InputError

Array = NDArray[Any]


@dataclass(frozen=True)
class DiscreteActions:
    """An action is one choice in each branch, [branches]. A plain discrete space has one branch.

    Values over choices are [..., branches, choices], padded to the largest branch. A mask of that shape says
    which are allowed, and padding never is.
    """

    space: spaces.Discrete[Any] | spaces.MultiDiscrete

    @cached_property
    def unmasked(self) -> Array:
        """The mask that allows everything but padding."""
        sizes = np.ravel(self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec)
        unmasked: Array = np.arange(sizes.max()) < sizes[:, None]
        return unmasked

    def read_mask(self, allowed: Any) -> Array:
        """An environment's mask, whose branches lie end to end or in a tuple, as [branches, choices]."""
        allowed, mask = np.hstack(allowed) if isinstance(allowed, tuple) else np.ravel(allowed), self.unmasked.copy()
        if len(allowed) != (choices := np.count_nonzero(mask)):
            raise InputError(f"the environment gave a mask of {len(allowed)} values for {choices} choices")
        mask[self.unmasked] = allowed
        # A last state may allow nothing. Its values are never used, but they must stay finite.
        return np.where(mask.any(axis=1, keepdims=True), mask, self.unmasked)

    def for_environment(self, actions: Array) -> list[Any]:
        if isinstance(self.space, spaces.Discrete):
            return list((actions[:, 0] + self.space.start).tolist())
        return list((actions.reshape(-1, *self.space.shape) + self.space.start).astype(self.space.dtype))


@dataclass(frozen=True)
class ContinuousActions:
    """An action is real numbers, [controls]. From -1 to 1 spans a bounded control, and more is clipped."""

    space: spaces.Box

    @cached_property
    def unmasked(self) -> Array:
        """A mask of no choices, so that masks pass through a learner whatever its space."""
        return np.zeros((self.space.low.size, 0), dtype=np.bool_)

    def for_environment(self, actions: Array) -> list[Any]:
        box, (centre, reach) = self.space, self._span
        return list((centre + reach * actions.reshape(-1, *box.shape)).clip(box.low, box.high).astype(box.dtype))

    @cached_property
    def _span(self) -> tuple[Array, Array]:
        return span(self.space)


def read_actions(space: spaces.Space[Any]) -> DiscreteActions | ContinuousActions:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return DiscreteActions(space)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return ContinuousActions(space)
    raise InputError(f"its actions are {space}; learners take Discrete, MultiDiscrete, or a Box of floats")


def observation_type(space: spaces.Space[Any]) -> type[np.generic]:
    """Bytes stay bytes. What float32 could round, such as a timestamp, stays wide until its mean has been taken off."""
    if space.dtype in (np.uint8, np.bool_):
        return np.uint8
    return np.float32 if np.can_cast(np.dtype(space.dtype), np.float32) else np.float64


def span(box: spaces.Box) -> tuple[Array, Array]:
    """The centre and half-width of each entry, or 0 and 1 where its bounds say nothing about its scale."""
    low, high = box.low.astype(np.float64), box.high.astype(np.float64)
    bounded = (low > -1e6) & (high < 1e6) & (low < high)
    low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
    return (high + low) / 2, (high - low) / 2
