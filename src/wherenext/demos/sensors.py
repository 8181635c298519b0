"""Whether the camera and the microphone were working. Black frames and silence count, as they may be all there is."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wherenext.demos.settings import HEARD, Stream
from wherenext.demos.streams import Ticks

SENSORS = ("camera", "microphone")
RECENT = 10
"""A sensor that has sent nothing for this many ticks is dead."""
_ENOUGH = 1 / 3
"""The share of a wait that a sensor must cover, to say that nothing happened in it."""


def sensed(ticks: Ticks, streams: Collection[Stream]) -> NDArray[np.bool_]:
    """[time, SENSORS]: which gave something that a method with these streams can use."""
    heard = ticks["heard"] & ("audio" in streams or ("speech" in streams and ticks["speech"].any(axis=1)))
    return np.stack([ticks["seen"] & any(stream not in HEARD for stream in streams), heard], axis=1)


def working(had: ArrayLike) -> tuple[str, ...]:
    """The sensors that covered enough of these ticks, and were still there at their end."""
    flags = np.asarray(had)
    alive = (flags.mean(axis=0) >= _ENOUGH) & flags[-RECENT:].any(axis=0)
    return tuple(name for name, own in zip(SENSORS, alive, strict=True) if own)
