"""Times that run on, from clocks that step back or restart."""

from __future__ import annotations

import math
from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike, NDArray

STEP = 0.2
"""Time that goes back by more than this many seconds is a step of the clock, and not jitter."""
_SAME_CLOCK = 1.0
"""Stamps that are usually further than this from a bag's own time are by another machine's clock."""
_FIRST, _LONGEST_STALL = 50, 10.0


class Timeline:
    """Takes the times of several tracks in the order that they were written, and joins each stretch to the last.

    The tracks share each join, so they stay in step. A jump forward of over `leap` seconds is a restart too.
    """

    def __init__(self, leap: float = math.inf) -> None:
        self.joins: list[float] = []
        self.start, self.end = math.inf, -math.inf
        self._leap, self._offsets = leap, [0.0]
        self._latest: dict[Hashable, tuple[int, float]] = {}

    @property
    def offset(self) -> float:
        """What is added to the newest stretch."""
        return self._offsets[-1]

    def place(self, track: Hashable, time: float, seconds: float = 0) -> float:
        stretch, last = self._latest.get(track, (len(self.joins), time + self.offset))
        # A track may still have a little of one stretch to come when another has begun the next.
        stretch = min(range(stretch, len(self._offsets)), key=lambda own: abs(time + self._offsets[own] - last))
        placed = time + self._offsets[stretch]
        if placed < last - STEP or (track in self._latest and placed > self.end + self._leap):
            stretch, placed = len(self._offsets), self.end
            self._offsets.append(placed - time)
            self.joins.append(placed - self.start)
        self._latest[track] = stretch, placed
        self.start, self.end = min(self.start, placed), max(self.end, placed + seconds)
        return placed

    def notice(self) -> str:
        more = f" and {len(self.joins) - 1:,} more times" * (len(self.joins) > 1)
        return (
            f"its clock steps back or restarts at {self.joins[0]:.1f} s{more}, so what follows was moved to follow on"
        )


def by_stamps(arrivals: ArrayLike, stamps: ArrayLike) -> NDArray[np.float64]:
    """When each message of a stream happened, on the clock of its `arrivals`. A missing stamp is 0.

    Stamps give the spacing. Where they are by another clock, and after each step of it, arrivals give the place.
    """
    arrived, stamped = np.asarray(arrivals, float), np.asarray(stamps, float)
    times, latency = arrived.copy(), None
    steps = (np.diff(stamped) < -STEP / 4) | (np.diff(stamped) > np.diff(arrived) + _SAME_CLOCK)
    for stretch in np.split(np.arange(len(times)), np.flatnonzero(steps) + 1):
        own = stretch[stamped[stretch] != 0]
        if len(set(stamped[own[:_FIRST]])) <= len(own[:_FIRST]) / 2:
            continue  # this clock has stopped
        lag = float(np.median((arrived - stamped)[own[:_FIRST]]))
        if latency is None:
            latency = lag if abs(lag) <= _SAME_CLOCK else 0
        placed = stamped[own] + lag - latency
        times[own] = np.where(abs(placed - arrived[own]) < _LONGEST_STALL, placed, arrived[own])
    return times
