"""Every episode of a recording, through an agent."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from wherenext.demos.agent import Agent, Decision
from wherenext.demos.methods.method import Values
from wherenext.demos.playback.sources import Source
from wherenext.demos.streams import SILENCE, TICK, Ticks, ticks_covering

_LULL = 6.0
"""Seconds. A longer stretch between the marked episodes is named, as it could hold another."""


@dataclass
class Played:
    """One episode. Its times are the recording's."""

    number: int
    start: float
    shown: list[tuple[float, str]]
    """The demonstrator's actions."""
    ticks: list[Ticks] = field(default_factory=list)
    values: list[Values] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    over: bool = False

    @property
    def end(self) -> float:
        return self.start + len(self.ticks) * TICK

    @property
    def wants_more(self) -> bool:
        """Whether the agent or the demonstrator has still to act."""
        return not self.over or any(time > self.end + TICK / 2 for time, _ in self.shown)


def play(agent: Agent, source: Source, pause: float) -> Iterator[Played]:
    """Episodes start where the demonstrator's did. If none are marked, each is `pause` seconds after the last.

    The recorded robot speaks when the demonstrator acted, not when the agent does, so the agent is spared that too.
    """
    current, number, resumes = None, 0, 0
    unplayed = [[0.0, source.zero]]
    acted = [at for shown in source.episodes.values() for at, _ in shown]
    speaking = {at + later for at in acted for later in range(ticks_covering(agent.voice))}
    for count, tick in enumerate(source.ticks):
        if count in source.episodes if source.episodes else count == resumes:
            yield from [current] if current else []
            agent.reset()
            number += 1
            shown = [(round(source.zero + at * TICK, 6), action) for at, action in source.episodes.get(count, [])]
            current = Played(number, source.zero + count * TICK, shown)
        if not (current and current.wants_more):
            now = source.zero + count * TICK
            unplayed += [[now, now]] * (now - unplayed[-1][1] > TICK / 2)
            unplayed[-1][1] = now + TICK
            continue
        current.ticks.append(tick)
        if not current.over:
            current.values.append(agent.step(_muted(tick) if count in speaking else tick))
            current.decisions = [own._replace(seconds=round(current.start + own.seconds, 6)) for own in agent.result()]
            current.over = agent.over
            resumes = count + 1 + round(pause / TICK) if agent.over else resumes
    yield from [current] if current else []
    if source.episodes and (spans := [f"{start:.0f}-{end:.0f} s" for start, end in unplayed if end - start > _LULL]):
        warnings.warn(f"No episode is marked at {', '.join(spans)}, so that was not played.", stacklevel=1)


def _muted(tick: Ticks) -> Ticks:
    muted = tick.copy()
    muted["audio"] = SILENCE
    return muted
