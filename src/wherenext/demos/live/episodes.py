"""One episode after another, for as long as the sources last."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import NamedTuple

from wherenext.demos.actions import WAIT
from wherenext.demos.agent import MAX_LAG, Agent, Decision
from wherenext.demos.live.arrivals import arrivals
from wherenext.demos.live.sources import Opened
from wherenext.demos.streams import Frame, Sound

_GREET = Decision("greet", 0, {}, ())


class Announcement(NamedTuple):
    episode: int
    time: float
    """The sources' seconds since they were opened."""
    lag: float
    """The seconds by which that is behind the wall clock. It grows on a machine that can't keep up."""
    decision: Decision


def run_live(agent: Agent, sources: Opened, pause: float) -> Iterator[Announcement]:
    """Each decision as it is made, until every source has ended.

    The first episode starts at once. Each later one starts `pause` seconds after the last, with a `greet`, once a
    sensor has sent something.
    """
    episode, starts, now, resting, began = 1, -MAX_LAG, 0.0, False, time.monotonic()

    def announce(decision: Decision) -> Announcement:
        return Announcement(episode, round(now, 3), round(max(0, time.monotonic() - began - now), 3), decision)

    try:
        for now, event in arrivals(sources):
            if now < starts or (resting and event is None):
                continue
            if resting:
                resting = False
                yield announce(_GREET)
            if isinstance(event, Frame):
                agent.tell(event.time, frame=event.pixels)
            elif isinstance(event, Sound):
                agent.tell(event.time, audio=event.samples, rate=event.rate)
            else:
                agent.tell(now)
            if agent.ask() != WAIT:
                yield announce(agent.result()[-1])
                if agent.over:
                    agent.reset()
                    episode, starts, resting = episode + 1, now + pause, True
    except OSError as error:
        yield announce(Decision(None, agent.seconds, {}, (), f"{error.filename}: {error.strerror}"))
        raise
    if not resting:
        yield announce(Decision(None, agent.seconds, {}, (), "every source has ended"))
