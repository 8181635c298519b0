"""Frames and sound, at any rates, turned into ticks of three aligned streams. Importing and running share this."""

from __future__ import annotations

import math
from bisect import insort
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wherenext.files.errors import InputError

Ticks = NDArray[np.void]
"""Records of `tick_type`."""
Samples = NDArray[np.float32]

TICK = 0.2
"""Seconds."""
SIDE, FLOW_SIDE, BANDS, HOPS = 64, 32, 40, 10
SILENCE = -100.0
"""Decibels below full scale."""
PATIENCE = 0.5
"""A stream whose next frame or chunk is this many seconds overdue has dropped out, and is not waited for."""
_WINDOW, _LOWEST, _HIGHEST = 0.032, 60, 3800
"""Seconds and hertz. The top suits a sample rate of 8 kHz, so every microphone gives the same bands."""
_FLOW_GAP = 0.07
"""Flow is measured from the latest frame that is at least this much older, so that a fast camera still shows motion."""
_COVERED = 0.85
"""The share of a tick that sound must fill. A gap would be taken for a quiet room, and all after it for an event."""
_JITTER = 0.1
"""Sound that is stamped within this of where the last ended follows on from it."""


class Frame(NamedTuple):
    time: float
    pixels: NDArray[np.uint8]
    """[height, width, 3], RGB."""


class Sound(NamedTuple):
    time: float
    """Of the first sample."""
    samples: Samples
    """One channel, in -1..1."""
    rate: int


@cache
def tick_type(side: int) -> np.dtype[np.void]:
    """`flow` is x and y in frame widths a second, and `audio` is in decibels. A stream that was missing is blank."""
    return np.dtype(
        [
            ("rgb", "u1", (side, side, 3)),
            ("flow", "<f2", (FLOW_SIDE, FLOW_SIDE, 2)),
            ("audio", "<f2", (HOPS, BANDS)),
            ("seen", "?"),
            ("heard", "?"),
        ]
    )


class Ticker:
    """Ticks count from `origin`. It holds only what the next few need, so memory doesn't grow with time."""

    def __init__(self, origin: float, side: int = SIDE) -> None:
        self.count, self._origin, self._side = 0, origin, side
        self._frames: list[Frame] = []
        self._sounds: list[Sound] = []
        self._reached = {Frame: origin, Sound: origin}
        self._expected_by = {Frame: origin + PATIENCE, Sound: origin + PATIENCE}
        self._now = origin

    def add(self, event: Frame | Sound) -> None:
        if isinstance(event, Frame):
            insort(self._frames, Frame(event.time, square(event.pixels, self._side)), key=lambda frame: frame.time)
            end = event.time
        else:
            if not 8000 <= event.rate <= 384_000:
                raise InputError(f"sound must be sampled at 8 to 384 kHz, not at {event.rate} Hz")
            follows = abs(event.time - self._reached[Sound]) < _JITTER and self._sounds
            self._sounds.append(event := event._replace(time=self._reached[Sound] if follows else event.time))
            end = event.time + len(event.samples) / event.rate
        self._reached[type(event)] = max(self._reached[type(event)], end)
        self._now = max(self._now, event.time)
        self._expected_by[type(event)] = max(self._now, end) + PATIENCE + (end - event.time)
        if end < self._origin:
            self._forget(self._origin)

    def pass_time(self, time: float) -> None:
        self._now = max(self._now, time)

    def ready(self, until: float | None = None) -> Iterator[Ticks]:
        """The ticks that every live stream has passed, each an array of one. With `until`, all that end by then."""
        if until is None:
            until = min(
                (self._reached[kind] for kind, due in self._expected_by.items() if due > self._now), default=self._now
            )
        while (end := self._origin + (self.count + 1) * TICK) <= until + 1e-6:
            tick = np.zeros(1, tick_type(self._side))
            self._look(tick, end)
            self._listen(tick, end)
            self._forget(end)
            self.count += 1
            yield tick

    def _look(self, tick: Ticks, end: float) -> None:
        past = [frame for frame in self._frames if frame.time <= end + 1e-6]
        if past and past[-1].time > end - PATIENCE:
            latest = past[-1]
            tick["rgb"], tick["seen"] = latest.pixels, True
            if earlier := [frame for frame in past if _FLOW_GAP <= latest.time - frame.time <= 2 * PATIENCE]:
                tick["flow"] = optical_flow(earlier[-1].pixels, latest.pixels) / (latest.time - earlier[-1].time)

    def _listen(self, tick: Ticks, end: float) -> None:
        tick["audio"] = SILENCE
        if not self._sounds:
            return
        rate, start = self._sounds[-1].rate, end - TICK - _WINDOW
        samples, filled = np.zeros(round((TICK + _WINDOW) * rate), np.float32), 0
        for sound in (sound for sound in self._sounds if sound.rate == rate):
            offset = round((sound.time - start) * rate)
            piece = sound.samples[max(0, -offset) : max(0, len(samples) - offset)]
            samples[max(0, offset) : max(0, offset) + len(piece)], filled = piece, filled + len(piece)
        if filled > _COVERED * len(samples) and np.count_nonzero(samples) > len(samples) / 4:
            tick["audio"], tick["heard"] = log_mel(samples, rate), True

    def _forget(self, before: float) -> None:
        self._frames = [frame for frame in self._frames if frame.time > before - 3 * PATIENCE]
        self._sounds = [s for s in self._sounds if s.time + len(s.samples) / s.rate > before - _WINDOW]


def square(pixels: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    """The middle square of a frame, shrunk."""
    size = min(pixels.shape[:2])
    top, left = ((length - size) // 2 for length in pixels.shape[:2])
    middle = np.ascontiguousarray(pixels[top : top + size, left : left + size])
    return np.asarray(cv2.resize(middle, (side, side), interpolation=cv2.INTER_AREA), dtype=np.uint8)


def optical_flow(before: NDArray[np.uint8], after: NDArray[np.uint8]) -> NDArray[Any]:
    """Farnebäck's dense flow, in frame widths. Its scale is fixed, so a still scene stays still."""
    first, second = (cv2.cvtColor(square(frame, SIDE), cv2.COLOR_RGB2GRAY) for frame in (before, after))
    flow = cv2.calcOpticalFlowFarneback(first, second, np.zeros((SIDE, SIDE, 2), np.float32), 0.5, 2, 7, 2, 5, 1.1, 0)
    return cv2.resize(flow, (FLOW_SIDE, FLOW_SIDE), interpolation=cv2.INTER_AREA) / SIDE


def log_mel(samples: Samples, rate: int) -> NDArray[Any]:
    """[HOPS, BANDS]: the power in each band, in decibels, for a tick's samples and one window's before them."""
    size = round(_WINDOW * rate)
    starts = np.linspace(0, len(samples) - size, HOPS + 1)[1:].round().astype(int)
    taper = np.hanning(size)
    power = np.square(abs(np.fft.rfft(samples[starts[:, None] + np.arange(size)] * taper) * 2 / taper.sum()))
    return np.asarray(10 * np.log10(power @ _mel_filters(rate, size) + 10 ** (SILENCE / 10)))


@cache
def _mel_filters(rate: int, size: int) -> NDArray[Any]:
    low, high = (math.log1p(hertz / 700) for hertz in (_LOWEST, _HIGHEST))
    edges, hertz = 700 * np.expm1(np.linspace(low, high, BANDS + 2)), np.fft.rfftfreq(size, 1 / rate)
    return np.stack([np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)], axis=1)
