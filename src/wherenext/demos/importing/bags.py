"""ROS 1 and ROS 2 bags, with no ROS installed."""

from __future__ import annotations

import heapq
import re
import warnings
from array import array
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wherenext.demos.importing.clocks import STEP, Timeline, by_stamps
from wherenext.demos.importing.images import Camera
from wherenext.demos.importing.recording import Mark, Recording
from wherenext.demos.importing.settings import ImportSettings
from wherenext.demos.importing.sounds import is_mp3, samples_of
from wherenext.demos.importing.storage import messages, opened
from wherenext.demos.streams import Frame, Sound
from wherenext.files.errors import InputError, counted

SUFFIXES = frozenset({".bag", ".mcap", ".db3", ".zstd"})
METADATA = "metadata.yaml"
_LISTED = re.compile(r"""^\s*- (?:path: )?["']?(?:.*/)?(.+?\.(?:mcap|db3))(?:\.zstd)?["']?\s*$""", re.MULTILINE)
_PART = re.compile(r"(.*?)(?:_?\d{4}(?:-\d\d){5})?_(\d+)(?:\.\w+)+")
"""A recorder numbers the parts of a split bag, and may put the time before each number."""
_SPLIT_GAP = 5.0
"""A bag that starts within this many seconds of an unfinished one is the rest of it."""


class Bag(NamedTuple):
    path: Path
    start: float
    end: float
    offset: float
    """What was added to its last times, as its clock had stepped back."""
    marks: list[Mark]
    topics: list[str]
    times: dict[str, NDArray[np.float64]]
    """Of each frame, and of each piece of sound, by topic."""

    def moved(self, seconds: float) -> Bag:
        marks = [mark._replace(time=mark.time + seconds) for mark in self.marks]
        times = {topic: own + seconds for topic, own in self.times.items()}
        return Bag(
            self.path, self.start + seconds, self.end + seconds, self.offset + seconds, marks, self.topics, times
        )


def files_of(folder: Path) -> set[str]:
    """The names, less any `.zstd`, of the files that make this folder a ROS 2 bag."""
    listing = folder / METADATA
    return set(_LISTED.findall(listing.read_text("utf-8", "replace"))) if listing.is_file() else set()


def survey_bag(path: Path, settings: ImportSettings) -> Bag:
    """When each of its messages happened. An action is moved back to when the robot began it."""
    timeline, said = Timeline(), []
    with opened(path) as reader:
        topics, span = sorted(reader.topics), (reader.start_time / 1e9, reader.end_time / 1e9)
        action, image, audio = (_find(own, topics) for own in settings.topics)
        pairs, mp3 = {topic: array("d") for topic in (image, audio) if topic}, list[bool]()
        for topic, time, message in messages(reader, [own for own in (action, image, audio) if own]):
            if topic == action:
                said.append((time + timeline.offset, getattr(message, "data", message.__msgtype__)))
                continue
            arrival = timeline.place(topic, time)
            if topic == audio:  # a message is recorded after its last sample
                samples, rate = samples_of(message, settings)
                arrival -= len(samples) / max(rate, 1)
                mp3 += [is_mp3(message)] * (len(mp3) < 5)
            pairs[topic].extend((arrival, _stamp(message)))
    if mp3 and all(mp3):
        raise InputError("its sound is MP3; record it with format:=wave, or --set audio_topic=none", path)
    if timeline.joins:
        warnings.warn(f"{path}: {timeline.notice()}", stacklevel=1)
    start, end = (timeline.start, timeline.end) if timeline.joins else span
    marks = [Mark.of(time, label, f"{action} at {time - start:.1f} s", settings) for time, label in said]
    marks = [mark._replace(time=mark.time - settings.lead(mark.action)) for mark in sorted(marks, key=lambda m: m.time)]
    times = {topic: by_stamps(own[::2], own[1::2]) for topic, own in pairs.items()}
    return Bag(path, start, end, timeline.offset, marks, topics, times)


def join_bags(bags: Sequence[Bag], settings: ImportSettings) -> list[list[Bag]]:
    """The bags of each recording. Those of one lie in the same folder, and follow on in the middle of an episode."""
    recordings: list[list[Bag]] = []
    for bag in _in_order(bags):
        if recordings and _follows(bag, recordings[-1], settings):
            last = recordings[-1][-1]
            if stepped := last.end - (bag.start + last.offset) > STEP:
                warnings.warn(f"{bag.path}: it starts before {last.path.name} ends, so it was moved on", stacklevel=1)
            recordings[-1].append(bag.moved(last.end - bag.start if stepped else last.offset))
        else:
            recordings.append([bag])
    return recordings


def _in_order(bags: Sequence[Bag]) -> list[Bag]:
    """By time, but the next part of a split bag comes next even if its clock has stepped back."""
    ordered = sorted(bags, key=lambda bag: (bag.path.parent, bag.start))
    for bag in sorted(ordered, key=lambda bag: _part(bag.path)):
        before = next((own for own in ordered if _resumes(bag, own)), None)
        if before and (paths := [own.path for own in ordered]).index(bag.path) < paths.index(before.path):
            ordered.insert(paths.index(before.path), ordered.pop(paths.index(bag.path)))
    return ordered


@cache
def _part(path: Path) -> tuple[Path, int]:
    """The name that the parts of a split bag share, and this one's number."""
    return (path.parent / named[1], int(named[2])) if (named := _PART.fullmatch(path.name)) else (path, -1)


def _resumes(bag: Bag, earlier: Bag) -> bool:
    """Whether it is the next part by name, and doesn't open with a greeting."""
    (name, number), first = _part(earlier.path), next((mark for mark in bag.marks if not mark.ignored), None)
    return _part(bag.path) == (name, number + 1) and not (first and first.greets)


def _follows(bag: Bag, earlier: Sequence[Bag], settings: ImportSettings) -> bool:
    last = earlier[-1]
    before, after = ([m for own in some for m in own.marks if not m.ignored] for some in (earlier, [bag]))
    apart = before and (before[-1].action in settings.action_set.ending or (after and after[0].greets))
    gap = bag.start + last.offset - last.end
    near = abs(gap) < _SPLIT_GAP or (gap < 0 and _resumes(bag, last))
    return last.path.parent == bag.path.parent and not apart and near


def bag_recording(bags: Sequence[Bag], settings: ImportSettings, actions_needed: bool = True) -> Recording:
    name, topics = " + ".join(str(bag.path) for bag in bags), sorted({topic for bag in bags for topic in bag.topics})
    present = f"its topics are {', '.join(topics) or 'none'}"
    wanted = {key: topic for key in ("image_topic", "audio_topic") if (topic := getattr(settings, key))}
    missing = {key: topic for key, topic in wanted.items() if not _find(topic, topics)}
    if actions_needed and not _find(settings.action_topic, topics):
        raise InputError(f"there is no topic {settings.action_topic}, so set action_topic; {present}", name)
    if missing == wanted:
        raise InputError(
            f"there is no topic {' or '.join(wanted.values())}, so set image_topic or audio_topic; {present}", name
        )
    for key, topic in missing.items():
        warnings.warn(
            f"{name}: there is no topic {topic}, so that stream is missing (see {key}); {present}", stacklevel=1
        )
    marks = [mark for bag in bags for mark in bag.marks]
    if actions_needed and not any(mark.greets for mark in marks):
        warnings.warn(f"{name}: there is no greeting, so the episode's start may be missing", stacklevel=1)
    participant = settings.participant_of(bags[0].path)
    return Recording(name, participant, bags[0].start, marks, partial(_events, bags, settings), settings)


def _events(bags: Sequence[Bag], settings: ImportSettings) -> Iterator[Frame | Sound]:
    """Each stream is read on its own, so that one which reaches the bag late is still there for its ticks."""
    sounds = (Sound(time, *samples_of(message, settings)) for time, message in _timed(bags, settings.audio_topic))
    return heapq.merge(_frames(bags, settings.image_topic), sounds, key=lambda event: event.time)


def _frames(bags: Sequence[Bag], topic: str | None) -> Iterator[Frame]:
    """A few images that can't be read are left out. If none can, the bag is."""
    camera, cause, lost, read = Camera(), "", 0, 0
    try:
        for time, message in _timed(bags, topic):
            try:
                frame = Frame(time, camera.pixels_of(message))
            except InputError as error:
                cause, lost = error.cause, lost + 1
            else:
                read += 1
                yield frame
    finally:
        if lost and read:
            warnings.warn(f"{bags[0].path}: left out {counted(lost, 'image')}: {cause}", stacklevel=1)
    if lost and not read:
        raise InputError(cause, bags[0].path)


def _timed(bags: Sequence[Bag], wanted: str | None) -> Iterator[tuple[float, Any]]:
    for bag in bags:
        if topic := _find(wanted, bag.topics):
            with opened(bag.path) as reader:
                for time, (*_, message) in zip(bag.times[topic], messages(reader, [topic]), strict=True):
                    yield float(time), message


def _stamp(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nanosec / 1e9) if hasattr(message, "header") else 0


def _find(topic: str | None, topics: Collection[str]) -> str | None:
    """The bag's own name for a topic."""
    names = (slash + topic.lstrip("/") + suffix for suffix in ("", "/compressed") for slash in ("/", "") if topic)
    return next((name for name in names if name in topics), None)
