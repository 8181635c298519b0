"""Ordinary video and sound files, through FFmpeg."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from wherenext.demos.streams import Frame, Sound
from wherenext.files.errors import InputError

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".mts", ".ts", ".wmv"})
SOUND_SUFFIXES = frozenset({".wav", ".flac", ".ogg", ".mp3", ".m4a"})
RATE = 16_000
_FORMATS = "mov,matroska,avi,mpeg,mpegts,asf,wav,flac,ogg,mp3"
"""Not playlists, which would have FFmpeg open whatever they name."""


def read_media(path: Path, rate: int = RATE) -> Iterator[Frame | Sound]:
    """The first video and the first sound track, in about the order of their times, which count from 0."""
    with _opened(path) as container:
        streams = [stream.index for stream in (*container.streams.video[:1], *container.streams.audio[:1])]
        if not streams:
            raise InputError("it has neither video nor sound", path)
        origin = (container.start_time or 0) / av.time_base
    tracks = [_track(path, index, origin, rate) for index in streams]
    # Each track is read on its own, as a file may hold all of one before any of the other.
    return heapq.merge(*tracks, key=lambda event: event.time)


def _track(path: Path, index: int, origin: float, rate: int) -> Iterator[Frame | Sound]:
    mixer, time = av.AudioResampler("flt", "mono", rate), 0.0
    with _opened(path) as container:
        for packet in container.demux(container.streams[index]):
            for decoded in packet.decode():
                if isinstance(decoded, av.VideoFrame):
                    time = time + 1 / 25 if decoded.pts is None else decoded.time - origin
                    yield Frame(time, np.rot90(decoded.to_ndarray(format="rgb24"), round(decoded.rotation / 90)))
                elif isinstance(decoded, av.AudioFrame):
                    for mixed in mixer.resample(decoded):
                        time = time if mixed.time is None else mixed.time - origin
                        yield Sound(time, np.nan_to_num(mixed.to_ndarray()[0]).astype(np.float32), rate)
                        time += mixed.samples / rate


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        with path.open("rb") as file, av.open(file, "r", options={"format_whitelist": _FORMATS}) as container:
            yield container
    except av.FFmpegError as error:
        raise InputError(f"not a video or sound file, or cut short ({error.strerror})", path) from error
    except OSError as error:
        raise InputError((error.strerror or "can't be read").lower(), path) from error
