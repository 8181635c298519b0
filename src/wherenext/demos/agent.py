"""A trained run on a live stream, through ask and tell."""

from __future__ import annotations

import math
import os
from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from wherenext.demos.dataset import USUAL_VOICE
from wherenext.demos.methods.batches import Window
from wherenext.demos.methods.method import CHOICES, PROMPT, WAIT
from wherenext.demos.streams import TICK, Frame, Sound, Ticker, Ticks
from wherenext.demos.training import KIND, restore
from wherenext.files.errors import InputError
from wherenext.runs.folder import Run
from wherenext.study.device import one_thread

MAX_DEADLINE, MAX_LAG = 3600, 3.0
"""Seconds. Nothing may be told that is older than the lag."""
_LOUDEST = 4
"""Filters overshoot full scale a little, but not this far."""


class Decision(NamedTuple):
    action: str
    seconds: float
    """From the start of the episode."""
    values: dict[str, float]


class Agent:
    """One episode: start it as the robot begins to greet. Each default is what the demonstrations had.

    With no response after `deadline` seconds it prompts, up to `prompts` times, and then ends. It doesn't listen for
    `voice` seconds after the greeting and each prompt, while the robot is speaking. Assembled episodes have no robot in
    them, so a run that learned from those takes 2.5.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        deadline: float | None = None,
        prompts: int | None = None,
        voice: float | None = None,
    ) -> None:
        self._method, about = restore(Run.open(Path(run), KIND))
        self.deadline: float = about["deadline"] if deadline is None else deadline
        self.prompts: int = about["prompts"] if prompts is None else prompts
        self.voice: float = (USUAL_VOICE if about["scripted"] else about["voice"]) if voice is None else voice
        self.side: int = about["side"]
        self.scripted: bool = about["scripted"]
        if not (TICK <= self.deadline <= MAX_DEADLINE and self.prompts >= 0 and 0 <= self.voice <= MAX_DEADLINE):
            raise InputError(
                f"deadline must be from {TICK} to {MAX_DEADLINE} seconds, and prompts and voice at least 0"
            )
        self.reset()

    def reset(self) -> None:
        """Start a new episode, at the next time that it is told of."""
        self._ticker: Ticker | None = None
        self._latest = 0.0
        self._recent: deque[Ticks] = deque(maxlen=self._method.memory)
        self._decisions: list[Decision] = []
        self._announced = self._ticks = self._began = 0

    def tell(
        self,
        time: float,
        frame: ArrayLike | None = None,
        audio: ArrayLike | None = None,
        rate: int = 16_000,
        *,
        speaking: bool = False,
    ) -> None:
        """What came at `time`, in seconds on any one clock: a frame, sound that starts then, both, or nothing.

        A frame is uint8 RGB, [height, width, 3]. Sound is int16, or floats in -1..1, and of [samples, channels] the
        first channel is used. `speaking` says that the sound holds the robot's own voice.
        """
        if not math.isfinite(time):
            raise InputError(f"a time must be finite, not {time}")
        events: list[Frame | Sound] = [] if frame is None else [Frame(time, _checked_frame(frame))]
        events += [] if audio is None or speaking else [Sound(time, _checked_sound(audio), int(rate))]
        if self.over or self._announced < len(self._decisions):
            return
        if self._ticker is None:
            self._ticker, self._latest = Ticker(time, self.side), time
        if time < self._latest - MAX_LAG:
            raise InputError(f"the time has gone back from {self._latest:.1f} to {time:.1f} s; use a monotonic clock")
        ticker, self._latest = self._ticker, max(self._latest, time)
        ticker.pass_time(time)
        for event in events:
            ticker.add(event)
        for tick in ticker.ready():
            self.step(tick)
            if self._announced < len(self._decisions):
                self._ticker = None  # the wait for a reply starts once the robot has been told to prompt
                break

    def ask(self) -> str | None:
        """`wait`, or each of `prompt`, `reward` and `end` once as it is decided. None when the episode is over."""
        if self._announced < len(self._decisions):
            self._announced += 1
            return self._decisions[self._announced - 1].action
        return None if self.over else "wait"

    def result(self) -> list[Decision]:
        return list(self._decisions)

    @property
    def over(self) -> bool:
        return bool(self._decisions) and self._decisions[-1].action != CHOICES[PROMPT]

    @one_thread()
    @torch.no_grad()
    def step(self, tick: Ticks) -> dict[str, float]:
        """Take one tick that is already made, as a dataset holds them, and give the value of each choice."""
        self._recent.append(tick)
        self._ticks += 1
        waited, prompts = self._ticks - self._began, len(self._decisions)
        voice = round(self.voice / TICK) - (waited - len(self._recent))
        values = self._method.values(self._method.batcher([Window(np.concatenate(self._recent), prompts, voice)]))[
            0, -1
        ]
        named = {name: value for name, value in zip(CHOICES, values.tolist(), strict=True) if math.isfinite(value)}
        choice = self._method.choose(values, waited >= round(self.deadline / TICK), self.prompts - prompts)
        if choice != WAIT:
            self._decisions.append(Decision(CHOICES[choice], round(self._ticks * TICK, 6), named))
            self._recent.clear()
            self._began = self._ticks
        return named


def _checked_frame(frame: ArrayLike) -> np.ndarray:
    pixels = np.asarray(frame)
    pixels = pixels[..., None].repeat(3, axis=2) if pixels.ndim == 2 else pixels
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise InputError(f"a frame is uint8 of shape (height, width, 3), not {pixels.dtype} of {pixels.shape}")
    return pixels


def _checked_sound(audio: ArrayLike) -> np.ndarray:
    samples = np.asarray(audio)
    channels_first = samples.ndim == 2 and samples.shape[1] > max(len(samples), 8)
    if samples.ndim not in (1, 2) or channels_first or not (samples.dtype == np.int16 or samples.dtype.kind == "f"):
        raise InputError(
            f"sound is int16 or floats, perhaps with channels last, not {samples.dtype} of {samples.shape}"
        )
    first = (samples if samples.ndim == 1 else samples[:, 0]) / (32768 if samples.dtype == np.int16 else 1)
    if not (abs(first) <= _LOUDEST).all():
        raise InputError("sound in floats must be within -1..1, and not NaN")
    return np.asarray(first, dtype=np.float32)
