"""ROS 1 and ROS 2 bags, with no ROS installed."""

from __future__ import annotations

import heapq
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from wherenext.demos.importing.messages import is_mp3, pixels_of, samples_of
from wherenext.demos.importing.recording import Mark, Recording
from wherenext.demos.importing.settings import GREET, ImportSettings
from wherenext.demos.streams import Frame, Sound
from wherenext.files.errors import InputError

SUFFIXES = frozenset({".bag", ".mcap", ".db3"})
_CLOSING = ("reward", "end")
_SPLIT_GAP = 5.0
"""A bag that starts within this many seconds of an unfinished one is the rest of it."""
_SAME_CLOCK = 1.0
"""A stream whose first stamps are usually further than this from the bag's own time is by another machine's clock."""
_FIRST, _LONGEST_STALL = 50, 10.0
_AUDIO_TYPES = {
    "audio_common_msgs/msg/AudioData": "uint8[] data",
    "audio_common_msgs/msg/AudioDataStamped": "std_msgs/Header header\naudio_common_msgs/AudioData audio",
    "naoqi_bridge_msgs/msg/AudioBuffer": "std_msgs/Header header\nuint16 frequency\nuint8[] channel_map\nint16[] data",
}
"""For bags from before ROS 2 Iron, which hold no definitions."""


class Bag(NamedTuple):
    path: Path
    start: float
    end: float
    marks: list[Mark]
    """Up to the first reward or end."""
    topics: list[str]

    @property
    def closed(self) -> bool:
        return bool(self.marks) and self.marks[-1].action in _CLOSING


def survey_bag(path: Path, settings: ImportSettings) -> Bag:
    """Its span and its actions. Each is moved back to when the robot began it."""
    leads = {GREET: settings.voice, "prompt": settings.voice, "reward": settings.reward_seconds, "end": 0}
    with _opened(path) as reader:
        bag = Bag(path, reader.start_time / 1e9, reader.end_time / 1e9, [], sorted(reader.topics))
        for time, message in _messages(reader, settings.action_topic):
            action = settings.action(getattr(message, "data", message.__msgtype__))
            bag.marks.append(Mark(time - leads[action], action, f"{settings.action_topic} at {time - bag.start:.1f} s"))
            if bag.closed:
                break
    return bag


def join_bags(bags: Sequence[Bag]) -> list[list[Bag]]:
    """The bags of each episode. Those of one lie in the same folder, and follow on in time."""
    episodes: list[list[Bag]] = []
    for bag in sorted(bags, key=lambda bag: (bag.path.parent, bag.start)):
        last = episodes[-1][-1] if episodes else None
        greeted = episodes and any(own.marks for own in episodes[-1]) and any(m.action == GREET for m in bag.marks)
        if (
            last
            and last.path.parent == bag.path.parent
            and not (last.closed or greeted)
            and abs(bag.start - last.end) < _SPLIT_GAP
        ):
            episodes[-1].append(bag)
        else:
            episodes.append([bag])
    return episodes


def bag_recording(bags: Sequence[Bag], settings: ImportSettings, actions_needed: bool = True) -> Recording:
    name, topics = " + ".join(str(bag.path) for bag in bags), sorted({topic for bag in bags for topic in bag.topics})
    present = f"its topics are {', '.join(topics) or 'none'}"
    wanted = {key: topic for key in ("image_topic", "audio_topic") if (topic := getattr(settings, key))}
    missing = {key: topic for key, topic in wanted.items() if not _variants(topic) & set(topics)}
    if actions_needed and not _variants(settings.action_topic) & set(topics):
        raise InputError(f"there is no topic {settings.action_topic}, so set action_topic; {present}", name)
    if missing == wanted:
        raise InputError(
            f"there is no topic {' or '.join(wanted.values())}, so set image_topic or audio_topic; {present}", name
        )
    for key, topic in missing.items():
        warnings.warn(
            f"{name}: there is no topic {topic}, so that stream is missing (see {key}); {present}", stacklevel=1
        )
    if actions_needed and all(mark.action != GREET for bag in bags for mark in bag.marks):
        warnings.warn(f"{name}: there is no greeting, so the episode's start may be missing", stacklevel=1)
    marks = [mark for bag in bags for mark in bag.marks]
    return Recording(
        name, settings.participant_of(bags[0].path), bags[0].start, marks, partial(_events, bags, settings)
    )


def _events(bags: Sequence[Bag], settings: ImportSettings) -> Iterator[Frame | Sound]:
    """Each stream is read on its own, so that one which reaches the bag late is still there for its ticks."""
    streams = [_stream(bags, topic, settings) for topic in (settings.image_topic, settings.audio_topic) if topic]
    return heapq.merge(*streams, key=lambda event: event.time)


def _stream(bags: Sequence[Bag], topic: str, settings: ImportSettings) -> Iterator[Frame | Sound]:
    """At the times of their own stamps, where they have any. Stamps by another clock keep only their spacing."""
    first = [(event.time, stamp) for event, stamp in islice(_arrivals(bags, topic, settings), _FIRST) if stamp]
    lags, running = [time - stamp for time, stamp in first], len({stamp for _, stamp in first}) > len(first) / 2
    offset = median(lags) if lags and abs(median(lags)) > _SAME_CLOCK else 0
    for event, stamp in _arrivals(bags, topic, settings):
        credible = running and stamp and abs(event.time - stamp - offset) < _LONGEST_STALL
        yield event._replace(time=stamp + offset) if credible else event


def _arrivals(bags: Sequence[Bag], topic: str, settings: ImportSettings) -> Iterator[tuple[Frame | Sound, float]]:
    """Each at the time that the bag gives it, with its stamp or 0."""
    for bag in bags:
        with _opened(bag.path) as reader:
            first = [message for _, message in islice(_messages(reader, topic), 5)]
            if topic == settings.audio_topic and first and all(map(is_mp3, first)):
                raise InputError("its sound is MP3; record it with format:=wave, or --set audio_topic=none")
            for time, message in _messages(reader, topic):
                stamp = (
                    message.header.stamp.sec + message.header.stamp.nanosec / 1e9 if hasattr(message, "header") else 0
                )
                if topic == settings.image_topic:
                    yield Frame(time, pixels_of(message)), stamp
                else:  # a message is recorded after its last sample
                    samples, rate = samples_of(message, settings)
                    yield Sound(time - len(samples) / max(rate, 1), samples, rate), stamp


def _messages(reader: AnyReader, topic: str) -> Iterator[tuple[float, Any]]:
    """Each with the seconds at which it was recorded."""
    name = min(_variants(topic) & reader.topics.keys(), default=None)
    if connections := [connection for connection in reader.connections if connection.topic == name]:
        for connection, time, raw in reader.messages(connections):
            yield time / 1e9, reader.deserialize(raw, connection.msgtype)


def _variants(topic: str) -> set[str]:
    return {slash + topic.lstrip("/") + suffix for slash in ("", "/") for suffix in ("", "/compressed")}


@contextmanager
def _opened(path: Path) -> Iterator[AnyReader]:
    try:
        with AnyReader([path], default_typestore=_usual_types()) as reader:
            yield reader
    except InputError as error:
        raise InputError(error.cause, path) from error
    except (MemoryError, Warning):
        raise
    except Exception as error:  # damage surfaces as the errors of rosbags, SQLite, struct or a decompressor
        remedy = {".bag": "; try rosbag reindex", ".mcap": "; try mcap recover"}.get(path.suffix, "")
        raise InputError(f"the bag is damaged or cut short ({error!s:.120}){remedy}", path) from error


@cache
def _usual_types() -> Typestore:
    store = get_typestore(Stores.ROS2_HUMBLE)
    for name, definition in _AUDIO_TYPES.items():
        store.register(get_types_from_msg(definition, name))
    return store
