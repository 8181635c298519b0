"""A trained run on a live stream, through ask and tell."""

from __future__ import annotations

import math
import os
import warnings
from collections import deque
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from pydantic import TypeAdapter, ValidationError

from wherenext.demos.actions import WAIT
from wherenext.demos.dataset import USUAL_VOICE
from wherenext.demos.frames import WHOLE, Region
from wherenext.demos.methods.batches import Window
from wherenext.demos.methods.method import Prompts, Values, called_for
from wherenext.demos.sensors import SENSORS, lately, sensed, working
from wherenext.demos.streams import TICK, Frame, Sound, Ticker, Ticks, ticks_covering
from wherenext.demos.training import KIND, restore
from wherenext.files.errors import InputError
from wherenext.runs.folder import Run
from wherenext.study.device import one_thread

MAX_DEADLINE, MAX_LAG = 3600, 3.0
"""Seconds. Nothing may be told that is older than the lag."""
_LOUDEST = 4
"""Filters overshoot full scale a little, but not this far."""
_LULL = 5
"""A response that has been answered is answered again only after it has stopped for this many ticks."""
_DEAD = "no sensor that the run learned from was working, so a response could not have been noticed"
_UNSHOWN = "there was no response, and the demonstrations don't show how to end without one"


class Decision(NamedTuple):
    action: str | None
    """None if the episode stopped with no action, for the `reason` given."""
    seconds: float
    """From the start of the episode."""
    values: Values
    """Each action's chance. At a deadline they are from the moment of the wait that was most like a response."""
    streams: tuple[str, ...]
    """Which of `camera` and `microphone` it had."""
    reason: str | None = None


class Agent:
    """One episode: start it as the robot begins to greet. Each default is what the demonstrations had.

    With no response after `deadline` seconds it does as the demonstrator did then. `prompts` says instead how often
    to go on before it ends. It doesn't listen for `voice` seconds after the greeting and each action, while the robot
    is speaking. Assembled episodes have no robot in them, so a run that learned from those takes 2.5. It watches the
    `region` of each frame: left, top, right and bottom, from 0 to 1.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        deadline: float | None = None,
        prompts: int | None = None,
        voice: float | None = None,
        region: Sequence[float] | str | None = None,
    ) -> None:
        self._method, about = restore(Run.open(Path(run), KIND))
        self._deadline: float = about["deadline"] if deadline is None else deadline
        self._waits: dict[str, float] = about.get("waits", {}) if deadline is None else {}
        self.prompts: int = about["prompts"] if prompts is None else prompts
        self._insist = prompts is not None
        self.voice: float = (USUAL_VOICE if about["scripted"] else about["voice"]) if voice is None else voice
        self.region = _checked_region(about.get("region", WHOLE) if region is None else region)
        self.actions = self._method.actions
        self.needs_speech = "speech" in self._method.settings.streams
        self._taught = np.isin(SENSORS, about.get("sensors", SENSORS))
        self.labels: dict[str, object] = about.get("labels", {})
        self.side: int = about["side"]
        self.scripted: bool = about["scripted"]
        if not (TICK <= self._deadline <= MAX_DEADLINE and self.prompts >= 0 and 0 <= self.voice <= MAX_DEADLINE):
            raise InputError(
                f"deadline must be from {TICK} to {MAX_DEADLINE} seconds, and prompts and voice at least 0"
            )
        if self._deadline <= self.voice and "microphone" in about.get("sensors", ()):
            cause = f"the robot speaks for {self.voice:g} s (voice) and the deadline is {self._deadline:g} s"
            warnings.warn(f"{cause}, so it will hear nothing", stacklevel=2)
        self.reset()

    def reset(self) -> None:
        """Start a new episode, at the next time that it is told of."""
        self._ticker: Ticker | None = None
        self._latest = 0.0
        self._decisions: list[Decision] = []
        self._announced = self._ticks = self._prompted = 0
        self._begin_waiting(answered=None)

    def _begin_waiting(self, answered: str | None) -> None:
        self._recent: deque[Ticks] = deque(maxlen=self._method.memory)
        self._had: list[NDArray[np.bool_]] = []
        self._answered, self._lull = answered, 0
        self._nearest_miss: Values = {}
        self._history = tuple(own.action for own in self._decisions if own.action)
        self._prompts = Prompts(self.prompts - self._prompted, self._insist)
        self.deadline = self._waits.get(self._method.unanswered(self._history, self._prompts) or "", self._deadline)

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

        A frame is uint8 RGB, [height, width, 3]. Sound is int16, or floats in -1..1, and the channels of
        [samples, channels] are mixed. `speaking` says that the sound holds the robot's own voice.
        """
        if not math.isfinite(time):
            raise InputError(f"a time must be finite, not {time}")
        events: list[Frame | Sound] = [] if frame is None else [Frame(time, _checked_frame(frame))]
        events += [] if audio is None or speaking else [Sound(time, _checked_sound(audio), int(rate))]
        if self.over or self._announced < len(self._decisions):
            return
        if self._ticker is None:
            self._ticker, self._latest = Ticker(time, self.side, self.region, [ticks_covering(self.voice)]), time
        if time < self._latest - MAX_LAG:
            raise InputError(f"the time has gone back from {self._latest:.1f} to {time:.1f} s; use a monotonic clock")
        ticker, self._latest = self._ticker, max(self._latest, time)
        ticker.pass_time(time)
        for event in events:
            ticker.add(event)
        for tick in ticker.ready():
            self.step(tick)
            if self._announced < len(self._decisions):
                self._ticker = None  # the wait for a reply starts once the robot has been told what to do
                break

    def ask(self) -> str | None:
        """`wait`, or each action once as it is decided. None when the episode is over."""
        if self._announced < len(self._decisions):
            self._announced += 1
            return self._decisions[self._announced - 1].action
        return None if self.over else WAIT

    def result(self) -> list[Decision]:
        return list(self._decisions)

    @property
    def over(self) -> bool:
        return any(own.action is None or self.actions.ends(own.action) for own in self._decisions[-1:])

    @property
    def seconds(self) -> float:
        """How much of the episode it has taken in."""
        return round(self._ticks * TICK, 6)

    @one_thread()
    @torch.no_grad()
    def step(self, tick: Ticks) -> Values:
        """Take one tick that is already made, as a dataset holds them, and give the value of each choice."""
        method = self._method
        self._recent.append(tick)
        self._had.append(sensed(tick, method.settings.streams)[0] & self._taught)
        self._ticks += 1
        voice = ticks_covering(self.voice)
        window = Window(np.concatenate(self._recent), self._history, voice - (len(self._had) - len(self._recent)))
        values = method.named(method.values(method.batcher([window]))[0, -1])
        action = called_for(values)
        self._lull = 0 if action == self._answered else self._lull + 1
        self._answered = None if self._lull >= _LULL else self._answered
        if self._answered is None and WAIT in values:
            self._nearest_miss = min(self._nearest_miss or values, values, key=itemgetter(WAIT))
        if action and action != self._answered:
            self._decide(Decision(action, self.seconds, values, lately(self._had, voice)), answered=action)
        elif len(self._had) >= round(self.deadline / TICK):
            if not (streams := working(self._had, voice)):
                self._decide(Decision(None, self.seconds, {}, (), _DEAD))
                return values
            evidence = values if action else self._nearest_miss or values
            action, values = method.at_deadline(evidence, self._history, self._prompts)
            self._prompted += 1
            self._decide(Decision(action, self.seconds, values, streams, None if action else _UNSHOWN))
        return values

    def _decide(self, decision: Decision, answered: str | None = None) -> None:
        self._decisions.append(decision)
        self._begin_waiting(answered)


def _checked_region(region: object) -> Region:
    try:
        return TypeAdapter[Region](Region).validate_python(region)
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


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
    scaled = samples / (32768 if samples.dtype == np.int16 else 1)
    if not (abs(scaled) <= _LOUDEST).all():
        raise InputError("sound in floats must be within -1..1, and not NaN")
    return np.asarray(scaled if scaled.ndim == 1 else scaled.mean(1), dtype=np.float32)
