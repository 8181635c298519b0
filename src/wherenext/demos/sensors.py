"""Whether the camera and the microphone were working. Black frames and silence count, as they may be all there is."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wherenext.demos.settings import HEARD, Stream
from wherenext.demos.streams import Ticks

SENSORS = ("camera", "microphone")
_RECENT = 10
"""A sensor that has sent nothing for this many ticks is dead."""
_ENOUGH = 1 / 3
"""The share of a wait that a sensor must cover, to say that nothing happened in it."""


def sensed(ticks: Ticks, streams: Collection[Stream]) -> NDArray[np.bool_]:
    """[time, SENSORS]: which gave something that a method with these streams can use."""
    heard = ticks["heard"] & ("audio" in streams or ("speech" in streams and ticks["speech"].any(axis=1)))
    return np.stack([ticks["seen"] & any(stream not in HEARD for stream in streams), heard], axis=1)


def lately(had: ArrayLike, voice: int) -> tuple[str, ...]:
    """The sensors that were still there at the end of these ticks."""
    return tuple(name for name, own in _attended(had, voice).items() if own[-_RECENT:].any())


def working(had: ArrayLike, voice: int) -> tuple[str, ...]:
    """Those of them that also covered enough of the ticks."""
    return tuple(name for name in lately(had, voice) if _attended(had, voice)[name].mean() >= _ENOUGH)


def sensors_in(observations: Iterable[Ticks], streams: Collection[Stream]) -> list[str]:
    """Those that any of these had. A run notices nothing through one that it never learned from."""
    return list(compress(SENSORS, np.any([sensed(ticks, streams).any(axis=0) for ticks in observations], axis=0)))


def _attended(had: ArrayLike, voice: int) -> dict[str, NDArray[np.bool_]]:
    """The microphone counts only after the first `voice` ticks, in which the robot speaks."""
    seen, heard = np.asarray(had).T
    return dict(zip(SENSORS, (seen, heard[voice:]), strict=True))
