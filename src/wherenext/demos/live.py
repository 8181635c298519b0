"""An agent on a camera and a microphone, or on a stream, as they happen."""

from __future__ import annotations

import re
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import NamedTuple

import av
from av.container import InputContainer

from wherenext.demos.actions import WAIT
from wherenext.demos.agent import MAX_LAG, Agent, Decision
from wherenext.demos.importing.decoding import FORMATS, Decoder, packets, timeline_of, tracks_of
from wherenext.demos.streams import PATIENCE, Frame, Sound
from wherenext.files.errors import InputError

_SCHEMES = ("tcp", "udp", "rtp", "rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
_DRIVERS = ("v4l2", "alsa", "pulse", "oss", "avfoundation", "dshow", "lavfi")
_USUAL_DRIVERS = {
    "linux": {"video": "v4l2:{}", "audio": "alsa:{}"},
    "darwin": {"video": "avfoundation:{}:none", "audio": "avfoundation:none:{}"},
    "win32": {"video": "dshow:video={}", "audio": "dshow:audio={}"},
}
_STREAM_OPTIONS = {
    "format_whitelist": f"{FORMATS},rtsp,rtp,mpjpeg,nut",
    "protocol_whitelist": ",".join([*_SCHEMES, "tls"]),
    "analyzeduration": "1000000",
}
_TIMEOUTS = 10.0, 30.0
"""Seconds to wait for a source to open, and for its next packet."""
_QUEUED = 32


class Source(NamedTuple):
    address: str
    kind: str | None = None
    """`video` or `audio`, to take only that."""

    @property
    def name(self) -> str:
        """Without any password or token."""
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", self.address)

    def open(self) -> InputContainer:
        address, driver, options = self.address, None, _STREAM_OPTIONS
        if "://" not in address:
            if address.partition(":")[0] not in _DRIVERS:
                address = _USUAL_DRIVERS.get(sys.platform, _USUAL_DRIVERS["linux"])[self.kind or "video"].format(
                    address
                )
            (driver, _, address), options = address.partition(":"), {}
        elif address.partition(":")[0] not in _SCHEMES:
            raise InputError(f"a stream's address starts with one of {', '.join(_SCHEMES)}", self.name)
        try:
            container = av.open(address, "r", driver, options, metadata_errors="replace", timeout=_TIMEOUTS)
        except av.FFmpegError as error:
            raise OSError(error.errno, f"it can't be opened ({error.strerror})", self.name) from None
        except ValueError:
            raise InputError(f"this build of PyAV has no driver {driver}", self.name) from None
        if not any(self.kind in (None, own.type) for own in tracks_of(container)):
            container.close()
            raise InputError(f"it has no {self.kind or 'video or audio'}", self.name)
        return container


Opened = Sequence[tuple[Source, InputContainer]]


class Announcement(NamedTuple):
    episode: int
    time: float
    """Seconds since the sources were opened."""
    decision: Decision


def run_live(agent: Agent, sources: Opened, pause: float) -> Iterator[Announcement]:
    """Each decision as it is made, until every source has ended. An episode starts `pause` seconds after the last."""
    episode, starts, now = 1, -MAX_LAG, 0.0
    for now, event in _arrivals(sources):
        if now < starts:
            continue
        if isinstance(event, Frame):
            agent.tell(event.time, frame=event.pixels)
        elif isinstance(event, Sound):
            agent.tell(event.time, audio=event.samples, rate=event.rate)
        else:
            agent.tell(now)
        if agent.ask() != WAIT:
            yield Announcement(episode, round(now, 3), agent.result()[-1])
            if agent.over:
                agent.reset()
                episode, starts = episode + 1, now + pause
    if now >= starts:
        yield Announcement(episode, round(now, 3), Decision(None, agent.seconds, {}, (), "every source has ended"))


def _arrivals(sources: Opened) -> Iterator[tuple[float, Frame | Sound | None]]:
    """The time so far and what came, on one clock. It follows the sources, and the wall while they are quiet."""
    queue, stop = Queue[tuple[Source, Frame | Sound | Exception | None]](_QUEUED), Event()
    readers = [Thread(target=_read, args=(*own, queue, stop), daemon=True) for own in sources]
    now, offsets, running = 0.0, dict[Source, float](), len(sources)
    try:
        for reader in readers:
            reader.start()
        while running:
            began = time.monotonic()
            try:
                source, event = queue.get(timeout=PATIENCE)
            except Empty:
                now += time.monotonic() - began
                yield now, None
                continue
            if isinstance(event, Frame | Sound):
                if source not in offsets or event.time + offsets[source] < now - (MAX_LAG - 1):
                    offsets[source] = now - event.time  # it is new, or back after a stall
                event = event._replace(time=event.time + offsets[source])
                now = max(now, event.time)
                yield now, event
                continue
            running -= 1
            if event or running:
                cause = f"has broken off ({getattr(event, 'strerror', event)})" if event else "has ended"
                warnings.warn(f"{source.name} {cause}", stacklevel=1)
    finally:
        stop.set()
        for reader in readers:
            reader.join(timeout=1)


def _read(
    source: Source,
    container: InputContainer,
    queue: Queue[tuple[Source, Frame | Sound | Exception | None]],
    stop: Event,
) -> None:
    """Queues each event, and at last None or what went wrong."""

    def put(item: Frame | Sound | Exception | None) -> None:
        while not stop.is_set():
            with suppress(Full):
                return queue.put((source, item), timeout=0.1)
        return None

    try:
        with container:
            tracks = [own for own in tracks_of(container) if source.kind in (None, own.type)]
            decoders = {own.index: Decoder(own, 0, damaged=lambda _: None) for own in tracks}
            untimed = container.format.name == "mpjpeg"  # FFmpeg numbers its pictures as if they came 25 a second
            for packet in packets(container, tracks, timeline_of(container)):
                if stop.is_set():
                    break
                for event in decoders[packet.stream.index].decode(packet):
                    put(event._replace(time=time.monotonic()) if untimed else event)
    except Exception as error:  # the loop must hear of it, or it would wait for ever
        put(error)
    else:
        put(None)
