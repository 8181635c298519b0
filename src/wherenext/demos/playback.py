"""A recording played through an agent, and the timeline of what it saw, heard and thought."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from wherenext.demos.agent import Agent, Decision
from wherenext.demos.dataset import INDEX, SCRIPTED, Dataset
from wherenext.demos.importing import bags
from wherenext.demos.importing.media import read_media
from wherenext.demos.importing.settings import ImportSettings
from wherenext.demos.importing.transitions import read_transition
from wherenext.demos.streams import BANDS, TICK, Frame, Sound, Ticker, Ticks
from wherenext.files import records
from wherenext.files.errors import MISSING, InputError
from wherenext.study.charts import chart, colour
from wherenext.study.pages import Page, Table

_FRAMES = 16
_COLOURS = {"reward": colour(1), "wait": colour(0), "prompt": colour(4), "end": colour(3)}


@dataclass(frozen=True)
class Playback:
    name: str
    ticks: Ticks
    values: list[dict[str, float]]
    decisions: list[Decision]
    notices: list[str]
    voice: float

    def table(self) -> Table:
        return ["action", "seconds"], [[decision.action, f"{decision.seconds:.1f}"] for decision in self.decisions]

    def page(self) -> Page:
        page = Page(f"Decisions on {self.name}")
        for notice in self.notices:
            page.notice(notice)
        if self.decisions:
            page.table(*self.table())
        page.figure(self.timeline(), "Frames, the spectrogram, and the value of each choice over time")
        if "wait" in self.values[0]:
            page.text("Prompting or ending has the value of waiting, and takes its place at the deadline.")
        page.text("Where a stream was missing, the camera is black and the sound is blank.")
        return page

    def timeline(self) -> Figure:
        seconds = len(self.ticks) * TICK
        figure, (film, sound, worth) = chart(10, 5, rows=3)
        shown = self.ticks[((np.arange(_FRAMES) + 0.5) / _FRAMES * len(self.ticks)).astype(int)]
        film.imshow(np.hstack(list(shown["rgb"])), extent=(0, seconds, 0, seconds / _FRAMES))
        spectrum = self.ticks["audio"].astype(np.float32)
        loudest, spectrum[~self.ticks["heard"]] = float(spectrum.max()), np.nan
        limits = Normalize(loudest - 60, loudest)
        sound.imshow(
            spectrum.reshape(-1, BANDS).T, "magma", limits, origin="lower", aspect="auto", extent=(0, seconds, 0, 1)
        )
        for start in (0, *(d.seconds for d in self.decisions if d.action == "prompt")) if self.voice else ():
            worth.axvspan(
                start, start + self.voice, color="grey", alpha=0.15, label=None if start else "robot speaking"
            )
        times = TICK * np.arange(1, len(self.ticks) + 1)
        # Where there is a value for waiting, those of prompting and ending are the same.
        for name in ("reward", "wait") if "wait" in self.values[0] else self.values[0]:
            worth.plot(times, [values[name] for values in self.values], color=_COLOURS[name], label=name)
        for action, time, _ in self.decisions:
            worth.axvline(time, color=_COLOURS[action], ls="--", clip_on=False)
            worth.text(time, 1.02, action, transform=worth.get_xaxis_transform(), ha="right", color=_COLOURS[action])
        for panel, label in ((film, "camera"), (sound, "sound")):
            panel.set(xticks=[], yticks=[], ylabel=label)
        worth.set(xlim=(0, seconds), xlabel="seconds", ylabel="Q-value")
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        return figure


def play(agent: Agent, ticks: Iterator[Ticks], name: str) -> Playback:
    """Until the episode or the recording ends."""
    played, values = [], []
    for tick in ticks:
        played.append(tick)
        values.append(agent.step(tick))
        if agent.over:
            break
    if not played:
        raise InputError(f"it is shorter than {TICK} s", name)
    notices = [f"The run learned from assembled episodes. {SCRIPTED}"] * agent.scripted
    if not agent.over:
        notices.append(f"The recording ended at {len(played) * TICK:.1f} s, with the agent still waiting.")
    return Playback(name, np.concatenate(played), values, agent.result(), notices, agent.voice)


def voice_in(path: Path, episode: int) -> float | None:
    """How long the robot speaks in a dataset's episode. Other recordings don't say."""
    episodes = Dataset.open(path).index.episodes[episode - 1 :] if (path / INDEX).is_file() else []
    return TICK * max(own.voice for own in episodes[0].observations) if episodes else None


def ticks_in(path: Path, episode: int, settings: ImportSettings) -> Iterator[Ticks]:
    """Of a video, a bag from its greeting, a TFRecord, or this episode of a dataset."""
    if (path / INDEX).is_file():
        dataset = Dataset.open(path)
        if episode > len(dataset.index.episodes):
            raise InputError(f"there are only {len(dataset.index.episodes):,} episodes", path)
        own = dataset.index.episodes[episode - 1]
        return iter(np.asarray(dataset.recording(own))[own.observations[0].start : own.observations[-1].end, None])
    if not path.exists():
        raise InputError(MISSING, path)
    if episode != 1:
        raise InputError("--episode is for a dataset, and this is one recording", path)
    if path.suffix.casefold() in records.SUFFIXES:
        parts = [
            ticks for record in islice(records.read_records(path), 1) for _, ticks in read_transition(record, settings)
        ]
        return (tick for ticks in parts for tick in ticks[:, None])
    if path.is_dir() or path.suffix.casefold() in bags.SUFFIXES:
        halves = sorted(path.glob("*.bag")) if path.is_dir() else []
        joined = bags.join_bags([bags.survey_bag(own, settings) for own in halves or [path]])
        if len(joined) > 1:
            raise InputError(f"these bags hold {len(joined)} episodes; name one", path)
        recording = bags.bag_recording(joined[0], settings, actions_needed=False)
        return _ticked(recording.events(), recording.origin, settings.side)
    return _ticked(read_media(path), 0, settings.side)


def _ticked(events: Iterator[Frame | Sound], origin: float, side: int) -> Iterator[Ticks]:
    ticker, last = Ticker(origin, side), origin
    for event in events:
        ticker.add(event)
        last = max(last, event.time)
        yield from ticker.ready()
    yield from ticker.ready(until=last + TICK / 2)
