"""A recording of any kind, and the episodes that its actions mark."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from wherenext.demos.dataset import Action, Observation
from wherenext.demos.importing.settings import GREET
from wherenext.demos.streams import TICK, Frame, Sound, Ticker, Ticks
from wherenext.files.errors import InputError

MAX_HOURS = 24
_SLACK = 1.0
"""How many seconds outside the streams an action may be, as they start and stop a little apart."""


class Mark(NamedTuple):
    time: float
    """When the robot began the action."""
    action: str
    place: str
    """Where the source says so."""


@dataclass(frozen=True)
class Recording:
    name: str
    participant: str
    start: float
    marks: Sequence[Mark]
    """In order of time."""
    events: Callable[[], Iterator[Frame | Sound]]

    @property
    def origin(self) -> float:
        """When the first tick starts."""
        return max(self.start, self.marks[0].time) if self.marks and self.marks[0].action == GREET else self.start

    def ticks(self, side: int) -> Iterator[Ticks]:
        """Up to the last action."""
        ticker, last, reached = Ticker(self.origin, side), self.marks[-1], self.start
        if last.time - self.origin > MAX_HOURS * 3600:
            raise self._outside(last, f"over {MAX_HOURS} hours from the start")
        until = self.origin + self._tick(last) * TICK
        for event in self.events():
            reached = max(reached, event.time)
            if event.time > until + _SLACK:
                break
            ticker.add(event)
            yield from (tick for tick in ticker.ready() if ticker.count <= self._tick(last))
        if reached < last.time - _SLACK:
            raise self._outside(last, f"after the recording, which ends at {reached - self.start:.1f} s")
        yield from ticker.ready(until)

    def episodes(self, voice: float) -> list[list[Observation]]:
        """An observation is all between two actions. A greeting starts an episode, and a reward or an end closes it."""
        episodes, current, start, speaking = [], list[Observation](), 0, 0
        for before, mark in zip((None, *self.marks), self.marks, strict=False):
            if mark.action != GREET:
                if before and before.action in ("reward", "end"):
                    raise InputError(
                        f"this {mark.action} follows a {before.action} with no greeting", self.name, mark.place
                    )
                if mark.time < self.start:
                    raise self._outside(mark, "before the recording")
                if self._tick(mark) <= start:
                    raise InputError(f"there is nothing to observe before this {mark.action}", self.name, mark.place)
                span = {"start": start, "end": self._tick(mark), "prompts": len(current), "voice": speaking}
                current.append(Observation(action=cast(Action, mark.action), **span))  # type: ignore[arg-type]
            if mark.action != "prompt" and current:
                if mark.action == GREET:
                    raise InputError("the episode before this greeting has no reward or end", self.name, mark.place)
                episodes.append(current)
                current = []
            start, spoke = max(0, self._tick(mark)), mark.action in (GREET, "prompt")
            speaking = max(0, round((mark.time + voice - self.origin) / TICK) - start) if spoke else 0
        if not episodes:
            raise InputError("it has no reward or end to close its episode", self.name)
        if current:
            warnings.warn(
                f"{self.name}, {self.marks[-1].place}: left out an episode with no reward or end", stacklevel=1
            )
        return episodes

    def _tick(self, mark: Mark) -> int:
        return round((mark.time - self.origin) / TICK)

    def _outside(self, mark: Mark, where: str) -> InputError:
        return InputError(f"the {mark.action} at {mark.time - self.start:.1f} s is {where}", self.name, mark.place)
