"""A recording of any kind as ticks, with the episodes and actions that its demonstrator marked."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wherenext.demos.dataset import INDEX, Dataset, Observation
from wherenext.demos.importing import bags
from wherenext.demos.importing.media import read_media
from wherenext.demos.importing.recording import Recording
from wherenext.demos.importing.settings import ImportSettings
from wherenext.demos.importing.transitions import read_transition
from wherenext.demos.importing.videos import listed_videos, table_beside
from wherenext.demos.streams import TICK, Ticks
from wherenext.files import records
from wherenext.files.errors import MISSING, InputError

Shown = list[tuple[int, str]]
"""A demonstrator's actions, each after its count of ticks."""


class Source(NamedTuple):
    ticks: Iterable[Ticks]
    episodes: dict[int, Shown]
    """By the tick at which each starts. There are none if no one marked them."""
    zero: float = 0
    """The recording's own seconds at the first tick."""


def is_dataset(path: Path) -> bool:
    return (path / INDEX).is_file()


def voice_in(path: Path, episode: int) -> float | None:
    """How long the robot speaks in a dataset's episode. Other recordings don't say."""
    episodes = Dataset.open(path).index.episodes[episode - 1 :] if is_dataset(path) else []
    return TICK * max(own.voice for own in episodes[0].observations) if episodes else None


def dataset_episode(path: Path, episode: int) -> Source:
    dataset = Dataset.open(path)
    if episode > len(dataset.index.episodes):
        raise InputError(f"there are only {len(dataset.index.episodes):,} episodes", path)
    own = dataset.index.episodes[episode - 1]
    return _one_episode(np.asarray(dataset.recording(own)), own.observations)


def recording_in(path: Path, table: Path | None, settings: ImportSettings, voice: float) -> Source:
    """A video, a bag from its greeting, or a TFRecord, for an agent that doesn't listen for `voice` seconds."""
    if not path.exists():
        raise InputError(MISSING, path)
    if path.suffix.casefold() in records.SUFFIXES:
        if not (found := list(islice(records.read_records(path), 2))):
            raise InputError("the file is empty", path)
        if found[1:]:
            warnings.warn(f"{path}: only its first record is played; import it to play the others", stacklevel=1)
        observations, ticks = zip(*read_transition(found[0], settings), strict=True)
        return _one_episode(np.concatenate(ticks), observations)
    if path.is_dir() or path.suffix.casefold() in bags.SUFFIXES:
        parts = sorted(path.glob("*.bag")) if path.is_dir() else []
        joined = bags.join_bags([bags.survey_bag(own, settings) for own in parts or [path]], settings)
        if len(joined) > 1:
            raise InputError(f"these bags hold {len(joined)} recordings; name one", path)
        return _marked(bags.bag_recording(joined[0], settings, actions_needed=False), voice)
    recording = Recording(str(path), "", 0, [], partial(read_media, path), settings)
    if table:
        recording = _listed(path, table, settings)
    elif beside := table_beside(path):
        try:
            recording = _listed(path, beside, settings)
        except InputError as error:
            warnings.warn(f"the demonstrator's actions are not shown: {error}", stacklevel=1)
    return _marked(recording, voice)


def _listed(video: Path, table: Path, settings: ImportSettings) -> Recording:
    for own in listed_videos(table, settings, video):
        if isinstance(own, Recording) and Path(own.name).resolve() == video.resolve():
            return own
    raise InputError(f"it gives no usable actions for {video}", table)


def _marked(recording: Recording, voice: float) -> Source:
    episodes = {
        max(0, recording.tick(own.start)): [(recording.tick(m.time), m.action or m.label) for m in own.actions]
        for own in recording.marked()
    }
    if unknown := sorted({mark.label for mark in recording.marks if mark.action is None}):
        warnings.warn(f"{recording.name}: the run doesn't know the label {unknown[0]!r:.40}", stacklevel=1)
    return Source(recording.ticks(voice), episodes, recording.origin - recording.start)


def _one_episode(ticks: Ticks, observations: Sequence[Observation]) -> Source:
    first = observations[0].start
    return Source(ticks[first : observations[-1].end, None], {0: [(o.end - first, o.action) for o in observations]})
