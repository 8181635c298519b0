"""Frames and sound from anything that FFmpeg has opened: a file, a device or a stream."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition, Stream

from wherenext.demos.frames import Pixels
from wherenext.demos.importing.clocks import Timeline
from wherenext.demos.streams import Frame, Sound

RATE = 16_000
FORMATS = "mov,matroska,avi,mpeg,mpegts,asf,flv,wav,flac,ogg,mp3"
"""Not playlists, which would have FFmpeg open whatever they name."""
_LEAP = 10
"""In a format whose clock may restart, FFmpeg's own tools take a jump of this many seconds for that."""


def tracks_of(container: InputContainer) -> list[Stream]:
    """The first video, which an album's cover is not, and the first sound."""
    moving = [own for own in container.streams.video if not own.disposition & Disposition.attached_pic]
    return [own for own in (*moving[:1], *container.streams.audio[:1]) if own.codec_context]


def timeline_of(container: InputContainer) -> Timeline:
    restarts: int = av.format.Flags.ts_discont.value  # type: ignore[assignment]  # PyAV's stub has the wrong type
    return Timeline(_LEAP if container.format.flags & restarts else math.inf)


def packets(container: InputContainer, tracks: Sequence[Stream], timeline: Timeline) -> Iterator[av.Packet[Stream]]:
    """With their times moved onto the timeline."""
    for packet in container.demux(tracks):
        if unit := packet.time_base:
            offset = timeline.offset
            if packet.dts is not None:  # the times at which pictures are shown go back and forth anyway
                time = float(packet.dts * unit)
                offset = timeline.place(packet.stream.index, time, float((packet.duration or 0) * unit)) - time
            shift = round(offset / unit)
            packet.pts, packet.dts = (None if own is None else own + shift for own in (packet.pts, packet.dts))
        yield packet


class Decoder:
    """One track's. Times count from `origin`, and `damaged` is told the time of each packet that can't be decoded."""

    def __init__(self, track: Stream, origin: float, damaged: Callable[[float], None], rate: int = RATE) -> None:
        self._origin, self._damaged, self._rate, self._time = origin, damaged, rate, 0.0
        self._stretch = min(max(float(getattr(track, "sample_aspect_ratio", None) or 1), 1 / 8), 8)
        self._mixers: dict[tuple[str, str, int], av.AudioResampler] = {}

    def decode(self, packet: av.Packet[Stream]) -> Iterator[Frame | Sound]:
        try:
            decoded = packet.decode()
        except av.FFmpegError:
            self._damaged(self._time)
            return
        for own in decoded:
            if isinstance(own, av.VideoFrame):
                self._time = self._time + 1 / 25 if own.pts is None else own.time - self._origin
                yield Frame(self._time, self._as_shown(own))
            elif isinstance(own, av.AudioFrame):
                self._time = self._time if own.time is None else own.time - self._origin
                yield from self._mixed(own)

    def _as_shown(self, frame: av.VideoFrame) -> Pixels:
        """With square pixels, and turned or mirrored as its display matrix says."""
        pixels = frame.to_ndarray(format="rgb24", width=max(1, round(frame.width * self._stretch)))
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            # The matrix takes the point (x, y) to (a x + c y, b x + d y).
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
            pixels, across, down = (pixels.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (pixels, a, d)
            pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        return np.asarray(pixels, np.uint8)

    def _mixed(self, frame: av.AudioFrame) -> Iterator[Sound]:
        """A mixer takes only one kind of sound, and a track may change its channels or its rate."""
        if (kind := (frame.format.name, frame.layout.name, frame.sample_rate)) not in self._mixers:
            self._mixers = {kind: av.AudioResampler("flt", "mono", self._rate)}
        frame.pts = None
        for mixed in self._mixers[kind].resample(frame):
            yield Sound(self._time, np.nan_to_num(mixed.to_ndarray()[0]).clip(-1, 1).astype(np.float32), self._rate)
            self._time += mixed.samples / self._rate
