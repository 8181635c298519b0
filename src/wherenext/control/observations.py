"""An environment's observations, as the one array that a network takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from torch import Tensor

from wherenext.files.errors import InputError
from wherenext.learn.spaces import observation_type

_MOST_INPUTS = 2**20


class Leaf(NamedTuple):
    """One array of an observation."""

    name: str
    keys: tuple[str | int, ...]
    """The way to it through any `Dict` and `Tuple`."""
    space: spaces.Space[Any]


def leaves(space: spaces.Space[Any], keys: tuple[str | int, ...] = ()) -> Iterator[Leaf]:
    """In the order in which Gymnasium flattens them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*keys, key))
    else:
        yield Leaf(".".join(map(str, ("observation", *keys))), keys, space)


def as_box(space: spaces.Space[Any]) -> tuple[spaces.Box, Callable[[Any], Any] | None]:
    """The space that the network takes, and the function that converts an observation to it, if one is needed.

    A picture gets its channels first, and any other `Box` stays as it is. The rest are flattened, with each discrete
    value one-hot.
    """
    if isinstance(space, spaces.Text) or not space.is_np_flattenable:
        kinds = "Box, Discrete, MultiDiscrete, MultiBinary, and a Tuple or Dict of those"
        raise InputError(f"its observations are {type(space).__name__}; learners take {kinds}")
    if spaces.flatdim(space) > _MOST_INPUTS:
        raise InputError(f"an observation has {spaces.flatdim(space):,} values, over the limit of {_MOST_INPUTS:,}")
    if isinstance(space, spaces.Discrete):
        states = np.arange(space.n) + space.start
        return spaces.Box(0, 1, states.shape, np.uint8), lambda state: (states == state).view(np.uint8)
    if not isinstance(space, spaces.Box) or not space.shape:
        flat = spaces.flatten_space(space)
        assert isinstance(flat, spaces.Box)
        boxes = [leaf.space for leaf in leaves(space) if isinstance(leaf.space, spaces.Box)]
        if flat.dtype != np.uint8 and np.float64 not in map(observation_type, boxes):  # one-hot values widen the type
            flat = spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32))
        return flat, partial(spaces.flatten, space)
    if _has_channels_last(space):
        height, width, channels = *space.shape[:2], math.prod(space.shape[2:])

        def turn(picture: Any) -> Any:
            return np.reshape(picture, (height, width, channels)).transpose(2, 0, 1)

        return spaces.Box(turn(space.low), turn(space.high), dtype=np.uint8), turn
    return space, None


def is_picture(space: spaces.Space[Any]) -> bool:
    """Whether it is bytes, with two sides large enough for convolutions."""
    return space.dtype == np.uint8 and len(space.shape or ()) in (2, 3) and sorted(space.shape or ())[-2] >= 16


def has_pictures(space: spaces.Space[Any]) -> bool:
    return any(is_picture(leaf.space) for leaf in leaves(space))


def channels_first(batch: Tensor, space: spaces.Box) -> Tensor:
    """A batch of a `Box`'s observations, laid out as `as_box` lays one out."""
    if not _has_channels_last(space):
        return batch
    return (batch if len(space.shape) == 3 else batch.unsqueeze(-1)).permute(0, 3, 1, 2)


def _has_channels_last(space: spaces.Box) -> bool:
    """Whether it is a picture of [height, width] or [height, width, channels]."""
    return is_picture(space) and (len(space.shape) == 2 or space.shape[-1] < space.shape[0])
