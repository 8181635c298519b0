"""A recording's decisions, with all that should be known about them."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any, NamedTuple

from wherenext.demos.agent import Agent
from wherenext.demos.dataset import SCRIPTED, Dataset
from wherenext.demos.importing.settings import ImportSettings
from wherenext.demos.playback.player import Played, play
from wherenext.demos.playback.sources import dataset_episode, is_dataset, recording_in
from wherenext.demos.playback.timeline import MOST_DRAWN
from wherenext.demos.streams import TICK
from wherenext.files import records
from wherenext.files.errors import InputError, counted

FROM_A_SCRIPT = f"The run learned from assembled episodes. {SCRIPTED}"


class Playback(NamedTuple):
    episodes: list[Played]
    notices: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "decisions": [{**own._asdict(), "episode": e.number} for e in self.episodes for own in e.decisions],
            "demonstrated": [
                {"action": action, "seconds": time, "episode": e.number}
                for e in self.episodes
                for time, action in e.shown
            ],
            "notices": self.notices,
        }


def play_back(
    agent: Agent, path: Path, episode: int | None, table: Path | None, pause: float, settings: ImportSettings
) -> Playback:
    """Every episode of a recording, or the one that is chosen. A dataset's first is played, unless another is."""
    notices, episodes = [FROM_A_SCRIPT] * agent.scripted, list[Played]()
    index = Dataset.open(path).index if is_dataset(path) else None
    if agent.needs_speech and (path.suffix.casefold() in records.SUFFIXES or (index and not index.speech)):
        raise InputError("this has no speech stream, which the run listens to; play the video or the bag itself", path)
    if index and episode is None and len(index.episodes) > 1:
        notices.append(f"This is the first of {len(index.episodes):,} episodes. Choose another with --episode.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        source = dataset_episode(path, episode or 1) if index else recording_in(path, table, settings, agent.voice)
        count = 0
        for count, played in enumerate(play(agent, source, pause), start=1):
            played.number = (episode or 1) if index else count
            if episode not in (None, played.number):
                continue
            if not played.over:
                notices.append(f"Episode {played.number} ended at {played.end:.1f} s, with the agent still waiting.")
            if len(episodes) >= MOST_DRAWN:
                played.ticks.clear()
            episodes.append(played)
    if not episodes:
        short = "it ends before the first episode that is marked" if source.episodes else f"it is shorter than {TICK} s"
        raise InputError(f"it has only {counted(count, 'episode')}" if count else short, path)
    if count < len(source.episodes):
        notices.append(f"The recording ends before {len(source.episodes) - count} of its marked episodes.")
    return Playback(episodes, [*notices, *dict.fromkeys(str(own.message) for own in caught)])
