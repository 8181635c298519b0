"""The frames and sound of several sources, on one clock."""

from __future__ import annotations

import errno
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread

from av.container import InputContainer

from wherenext.demos.agent import MAX_LAG
from wherenext.demos.importing.decoding import Decoder, packets, timeline_of, tracks_of
from wherenext.demos.live.sources import LiveSource, Opened
from wherenext.demos.streams import PATIENCE, Frame, Sound

_QUEUED = 32


def arrivals(sources: Opened) -> Iterator[tuple[float, Frame | Sound | None]]:
    """The time so far and what came, on one clock. It follows the sources, and the wall while they are quiet.

    If the last source breaks off, that is an OSError.
    """
    queue, stop = Queue[tuple[LiveSource, Frame | Sound | Exception | None]](_QUEUED), Event()
    readers = [Thread(target=_read, args=(*own, queue, stop), daemon=True) for own in sources]
    now, offsets, running = 0.0, dict[LiveSource, float](), len(sources)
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
            cause = f"has broken off ({getattr(event, 'strerror', event)})" if event else "has ended"
            if running:
                warnings.warn(f"{source.name} {cause}", stacklevel=1)
            elif event:
                raise OSError(errno.EIO, f"it {cause}", source.name)
    finally:
        stop.set()
        for reader in readers:
            reader.join(timeout=1)


def _read(
    source: LiveSource,
    container: InputContainer,
    queue: Queue[tuple[LiveSource, Frame | Sound | Exception | None]],
    stop: Event,
) -> None:
    """Queues each event, and at last None or what went wrong."""

    def put(item: Frame | Sound | Exception | None) -> None:
        while not stop.is_set():
            with suppress(Full):
                return queue.put((source, item), timeout=0.1)
        return None

    def damaged(_: float) -> None:
        warnings.warn(f"{source.name}: some packets are damaged, and are left out", stacklevel=1)

    try:
        with container:
            tracks = [own for own in tracks_of(container) if source.kind in (None, own.type)]
            decoders = {own.index: Decoder(own, 0, damaged) for own in tracks}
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
