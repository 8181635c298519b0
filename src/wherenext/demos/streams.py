"""Frames and sound, at any rates, turned into ticks of aligned streams. Importing and running share this."""

from __future__ import annotations

import math
from bisect import insort
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wherenext.demos.frames import (
    FLOW_SIDE,
    SIDE,
    WHOLE,
    Pixels,
    Region,
    busiest_place,
    coarse,
    optical_flow,
    shrink,
    square,
)
from wherenext.demos.speech import SPEECH_FEATURES, VoiceDetector
from wherenext.files.errors import InputError

Ticks = NDArray[np.void]
"""Records of `tick_type`."""
Samples = NDArray[np.float32]

TICK = 0.2
"""Seconds."""
BANDS, HOPS = 40, 10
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
    pixels: Pixels


class Sound(NamedTuple):
    time: float
    """Of the first sample."""
    samples: Samples
    """One channel, in -1..1."""
    rate: int


@cache
def tick_type(side: int, speech: bool = True) -> np.dtype[np.void]:
    """`rgb` is the square of the frame that has the most motion, and `flow` is x and y in its widths a second.

    `audio` is a log-mel spectrogram in decibels, and `speech` the voice detector's features, which datasets of format 1
    lack. `seen` and `heard` say whether each sensor was there. A missing stream is blank.
    """
    return np.dtype(
        [
            ("rgb", "u1", (side, side, 3)),
            ("flow", "<f2", (FLOW_SIDE, FLOW_SIDE, 2)),
            ("audio", "<f2", (HOPS, BANDS)),
            ("seen", "?"),
            ("heard", "?"),
            *[("speech", "<f2", (SPEECH_FEATURES,))] * speech,
        ]
    )


def ticks_covering(seconds: float) -> int:
    return math.ceil(seconds / TICK - 1e-6)


class Ticker:
    """Ticks count from `origin`. It holds only what the next few need, so memory doesn't grow with time.

    The voice detector starts afresh at the ticks in `voice_ends`, or it would still be hearing the robot's own voice.
    """

    def __init__(
        self, origin: float, side: int = SIDE, region: Region = WHOLE, voice_ends: Collection[int] = ()
    ) -> None:
        self.count, self._origin, self._side, self._region = 0, origin, side, region
        self._place, self._voice_ends = 0.5, voice_ends
        self._detector: VoiceDetector | None = None
        self._frames: list[Frame] = []
        self._sounds: list[Sound] = []
        self._reached = {Frame: origin, Sound: origin}
        self._expected_by = {Frame: origin + PATIENCE, Sound: origin + PATIENCE}
        self._now = origin

    def add(self, event: Frame | Sound) -> None:
        if isinstance(event, Frame):
            small = Frame(event.time, shrink(event.pixels, self._side, self._region))
            insort(self._frames, small, key=lambda frame: frame.time)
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
        if not past or past[-1].time <= end - PATIENCE:
            return
        latest = past[-1]
        earlier = [frame for frame in past if _FLOW_GAP <= latest.time - frame.time <= 2 * PATIENCE]
        if earlier and earlier[-1].pixels.shape == latest.pixels.shape:
            flow = optical_flow(earlier[-1].pixels, latest.pixels)
            self._place = self._place if (place := busiest_place(flow)) is None else place
            tick["flow"] = coarse(square(flow, self._place)) / (latest.time - earlier[-1].time)
        tick["rgb"], tick["seen"] = square(latest.pixels, self._place), True

    def _listen(self, tick: Ticks, end: float) -> None:
        tick["audio"] = SILENCE
        detector, self._detector = None if self.count in self._voice_ends else self._detector, None
        if not self._sounds:
            return
        rate, start = self._sounds[-1].rate, end - TICK - _WINDOW
        samples, filled = np.zeros(round((TICK + _WINDOW) * rate), np.float32), 0
        for sound in (sound for sound in self._sounds if sound.rate == rate):
            offset = round((sound.time - start) * rate)
            piece = sound.samples[max(0, -offset) : max(0, len(samples) - offset)]
            samples[max(0, offset) : max(0, offset) + len(piece)], filled = piece, filled + len(piece)
        if filled > _COVERED * len(samples):
            self._detector = detector if detector and detector.rate == rate else VoiceDetector(rate)
            tick["heard"], tick["speech"] = True, self._detector.hear(samples[-round(TICK * rate) :])
            if np.count_nonzero(samples) > len(samples) / 4:  # a muted microphone says nothing of the room's noise
                tick["audio"] = log_mel(samples, rate)

    def _forget(self, before: float) -> None:
        self._frames = [frame for frame in self._frames if frame.time > before - 3 * PATIENCE]
        self._sounds = [s for s in self._sounds if s.time + len(s.samples) / s.rate > before - _WINDOW]


def audible(ticks: Ticks) -> NDArray[np.bool_]:
    """Whether each tick had sound that was more than digital silence."""
    return np.asarray(ticks["heard"] & (ticks["audio"] != SILENCE).any(axis=(1, 2)))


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
