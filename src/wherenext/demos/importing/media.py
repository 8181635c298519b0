"""Ordinary video and sound files, through FFmpeg."""

from __future__ import annotations

import heapq
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
from av.container import InputContainer

from wherenext.demos.importing.decoding import FORMATS, RATE, Decoder, packets, timeline_of, tracks_of
from wherenext.demos.streams import Frame, Sound
from wherenext.files.errors import InputError

VIDEO_SUFFIXES = frozenset(".mp4 .m4v .mov .3gp .mkv .avi .webm .ogv .flv .mpg .mpeg .mts .m2ts .ts .wmv".split())  # noqa: SIM905
SOUND_SUFFIXES = frozenset({".wav", ".flac", ".ogg", ".mp3", ".m4a"})
_MISSED = 0.5
"""A file that holds this many seconds less than it says is cut short."""
_TRANSPORT_PACKETS = 188, 192, 204
"""Bytes. A transport stream doesn't say how long it is, but it is a whole number of these."""


def read_media(path: Path, rate: int = RATE) -> Iterator[Frame | Sound]:
    """The first video and the first sound track, in about the order of their times, which count from 0."""
    with _opened(path) as container:
        if not (count := len(tracks_of(container))):
            raise InputError("it has neither video nor sound", path)
        for fault in _faults(container, path.stat().st_size):
            warnings.warn(f"{path}: {fault}", stacklevel=1)
    # Each track is read on its own, as a file may hold all of one before any of the other.
    return heapq.merge(*(_track(path, number, rate) for number in range(count)), key=lambda event: event.time)


def _faults(container: InputContainer, size: int) -> Iterator[str]:
    """From a pass that decodes nothing, as the reader may never get to the file's end."""
    timeline, tracks, broken = timeline_of(container), tracks_of(container), dict[int, bool]()
    if len(container.streams.audio) > 1:
        yield f"only the first of its {len(container.streams.audio)} sound tracks is read"
    shown = 0.0
    try:
        for packet in packets(container, tracks, timeline):
            if packet.size:
                broken[packet.stream.index] = packet.is_corrupt
                shown = max(shown, float(((packet.pts or 0) + (packet.duration or 0)) * (packet.time_base or 0)))
    except av.FFmpegError:
        broken = {0: True}
    if timeline.joins:
        yield timeline.notice()
    held, kind = max(0, max(shown, timeline.end) - timeline.start), container.format.name
    stated = [float(own.duration * own.time_base) for own in tracks if own.duration and own.time_base]
    if kind == "avi":  # FFmpeg shortens its duration to suit the file's size, but leaves the count of frames
        stated += [float(own.frames * own.time_base) for own in tracks if own.type == "video" and own.time_base]
    length = max(stated, default=(container.duration or 0) / av.time_base - max(0, timeline.start))
    if kind not in ("mpegts", "mpeg") and held < length - _MISSED:
        yield f"it is cut short: it holds {held:.1f} s of {length:.1f} s"
    elif any(broken.values()) or (kind == "mpegts" and all(size % own for own in _TRANSPORT_PACKETS)):
        yield f"it is cut short after {held:.1f} s"


def _track(path: Path, number: int, rate: int) -> Iterator[Frame | Sound]:
    damaged: list[float] = []
    with _opened(path) as container:
        tracks = tracks_of(container)
        decoder = Decoder(tracks[number], (container.start_time or 0) / av.time_base, damaged.append, rate)
        try:
            with suppress(av.FFmpegError):  # where the file breaks off, which `_faults` has told of
                for packet in packets(container, tracks, timeline_of(container)):
                    if packet.stream.index == tracks[number].index:
                        yield from decoder.decode(packet)
        finally:
            if damaged:
                lost = f"{len(damaged):,} of its {tracks[number].type} packets, from {damaged[0]:.1f} s"
                warnings.warn(f"{path}: left out {lost}, which are damaged", stacklevel=1)


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    options = {"format_whitelist": FORMATS}
    try:
        with path.open("rb") as file, av.open(file, "r", options=options, metadata_errors="replace") as container:
            yield container
    except av.FFmpegError as error:
        raise InputError(f"not a video or sound file, or cut short ({error.strerror})", path) from error
    except OSError as error:
        raise InputError((error.strerror or "can't be read").lower(), path) from error
