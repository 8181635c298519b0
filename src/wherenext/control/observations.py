"""An environment's observations, as the one array that a network takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from wherenext.files.errors import InputError

_MOST_INPUTS = 2**20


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
        return flat, partial(spaces.flatten, space)
    if has_channels_last(space):
        height, width, channels = *space.shape[:2], math.prod(space.shape[2:])

        def channels_first(picture: Any) -> Any:
            return np.reshape(picture, (height, width, channels)).transpose(2, 0, 1)

        return spaces.Box(channels_first(space.low), channels_first(space.high), dtype=np.uint8), channels_first
    return space, None


def is_picture(space: spaces.Space[Any]) -> bool:
    """Whether it is bytes, with two sides large enough for convolutions."""
    return space.dtype == np.uint8 and len(space.shape or ()) in (2, 3) and sorted(space.shape or ())[-2] >= 16


def has_channels_last(space: spaces.Box) -> bool:
    """Whether it is a picture of [height, width] or [height, width, channels]."""
    return is_picture(space) and (len(space.shape) == 2 or space.shape[-1] < space.shape[0])
