"""A recording of any kind, and the episodes that its actions mark."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wherenext.demos.actions import GREETING
from wherenext.demos.dataset import Observation
from wherenext.demos.importing.settings import GREET, IGNORED, ImportSettings
from wherenext.demos.streams import TICK, Frame, Sound, Ticker, Ticks, ticks_covering
from wherenext.files.errors import InputError, counted

MAX_HOURS = 24
_SLACK = 1.0
"""How many seconds outside the streams an action may be, as they start and stop a little apart."""


class Mark(NamedTuple):
    time: float
    """When the robot began the action."""
    action: str | None
    """One of the dataset's, `GREET`, `IGNORED`, or None for a label that means nothing."""
    label: str
    place: str
    """Where the source says so."""

    @classmethod
    def of(cls, time: float, label: object, place: str, settings: ImportSettings) -> Mark:
        return cls(float(time), settings.action(label), str(label), place)

    @property
    def greets(self) -> bool:
        return self.action == GREET

    @property
    def ignored(self) -> bool:
        return self.action == IGNORED


class Marked(NamedTuple):
    """The marks of one episode."""

    start: float
    opened: bool
    """Whether the robot was busy as it began: with the greeting, or with the end of the episode before."""
    actions: list[Mark]


@dataclass
class Recording:
    name: str
    participant: str
    start: float
    marks: Sequence[Mark]
    """In order of time."""
    events: Callable[[], Iterator[Frame | Sound]]
    settings: ImportSettings

    def __post_init__(self) -> None:
        self._heeded, self._reached = [mark for mark in self.marks if not mark.ignored], self.start
        self.origin = max(self.start, self._heeded[0].time) if self._heeded and self._heeded[0].greets else self.start
        """When the first tick starts."""

    def ticks(self, voice: float, count: int | None = None) -> Iterator[Ticks]:
        """This many, or fewer if the recording ends first. The robot speaks for `voice` seconds after each mark."""
        spoke = [0, *(self.tick(mark.time) for mark in self._heeded)]
        voice_ends = {tick + ticks_covering(voice) for tick in spoke}
        ticker = Ticker(self.origin, self.settings.side, self.settings.region, voice_ends)
        until = self.origin + (MAX_HOURS * 3600 if count is None else count * TICK)
        for event in self.events():
            self._reached = max(self._reached, event.time)
            if event.time > until + _SLACK:
                break
            ticker.add(event)
            yield from (tick for tick in ticker.ready() if ticker.count <= (count or math.inf))
        else:
            until = min(until, self._reached + (TICK / 2 if count is None else _SLACK))
        if count or self._reached < until + _SLACK:  # playing stops at a jump of the clock past the limit
            yield from ticker.ready(until)

    def marked(self) -> Iterator[Marked]:
        """A greeting starts an episode. A lab that has its own actions and never greets starts one as the last ends."""
        actions = self.settings.action_set
        greets = actions == GREETING or any(mark.greets for mark in self._heeded)
        current: Marked | None = Marked(self.start, False, [])
        for mark in self._heeded:
            if mark.greets:
                yield from [current] if current and (current.opened or current.actions) else []
                current = Marked(mark.time, True, [])
            elif current is None:
                self._warn(f"left out {mark.label!r:.40}, which follows an episode's end with no greeting", mark)
            else:
                current.actions.append(mark)
                if mark.action in actions.ending:
                    yield current
                    current = None if greets else Marked(mark.time, True, [])
        if current and (current.actions or (current.opened and greets)):
            yield current

    def episodes(self) -> Iterator[tuple[list[Observation], Mark] | InputError]:
        """Each one's observations and last mark, or why it is left out. An observation is all between two actions."""
        if ignored := Counter(mark.label for mark in self.marks if mark.ignored):
            listed = ", ".join(f"{counted(count, 'mark')} of {label!r:.40}" for label, count in ignored.items())
            warnings.warn(f"{self.name}: ignored {listed}", stacklevel=1)
        for marked in list(self.marked()) or [Marked(self.start, False, [])]:
            try:
                yield self._observations(marked), marked.actions[-1]
            except InputError as error:
                yield error

    def too_late(self, mark: Mark) -> InputError:
        """For an action that its ticks turned out not to reach."""
        return self._outside(mark, f"after the recording, which ends at {self._reached - self.start:.1f} s")

    def tick(self, time: float) -> int:
        return round((time - self.origin) / TICK)

    def _observations(self, marked: Marked) -> list[Observation]:
        actions, observations = self.settings.action_set, list[Observation]()
        began, voice = marked.start, self.settings.voice * marked.opened
        for mark in marked.actions:
            start = max(0, self.tick(began))
            if mark.action is None:
                known = f"{mark.label!r:.40} is none of {', '.join(('greet', *actions.names))}"
                remedy = f"list it in --actions or --ignore, or say which it is: --set spellings.{actions.names[0]}=..."
                raise InputError(f"{known}, so its episode is left out; {remedy}", self.name, mark.place)
            if mark.time < self.start:
                raise self._outside(mark, "before the recording")
            if mark.time - self.origin > MAX_HOURS * 3600:
                raise self._outside(mark, f"over {MAX_HOURS} hours from the start")
            if self.tick(mark.time) <= start:
                raise InputError(f"there is nothing to observe before this {mark.action}", self.name, mark.place)
            observations.append(
                Observation(
                    start=start,
                    end=self.tick(mark.time),
                    action=mark.action,
                    prompts=len(observations),
                    voice=max(0, self.tick(began) + ticks_covering(voice) - start),
                )
            )
            began, voice = mark.time, self.settings.voice
        if not (observations and actions.ends(observations[-1].action)):
            when = f"the episode at {max(0, marked.start - self.start):.1f} s"
            raise InputError(f"{when} has no {' or '.join(actions.ending)} to close it", self.name)
        return observations

    def _outside(self, mark: Mark, where: str) -> InputError:
        return InputError(f"the {mark.action} at {mark.time - self.start:.1f} s is {where}", self.name, mark.place)

    def _warn(self, cause: str, mark: Mark) -> None:
        warnings.warn(f"{self.name}, {mark.place}: {cause}", stacklevel=1)
