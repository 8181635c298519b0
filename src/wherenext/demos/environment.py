"""`wherenext/Greeting-v0`: watch and listen to a recorded observation, and choose when and how to answer."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from wherenext.demos.assembly.script import Cast, script, ticks_of
from wherenext.demos.assembly.synthetic import synthetic_clips
from wherenext.demos.assembly.tasks import TASKS
from wherenext.demos.dataset import Dataset
from wherenext.demos.frames import FLOW_SIDE, SIDE
from wherenext.demos.splits import hold_out
from wherenext.demos.streams import BANDS, HOPS, SILENCE, TICK
from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up

_TASK = TASKS["greeting"]


class GreetingEnv(gymnasium.Env[Mapping[str, Any], np.int64]):
    """A step is a tick. The first actions are the dataset's, such as prompt, reward and end. Each ends the episode, and
    earns 1 if it is what the demonstrator did and doesn't come too soon for its script. The last action waits, and
    costs `price`. Waiting past the demonstrator's answer ends it with nothing.

    Observations are newly drawn, or come from this `part` of the dataset `source`.
    """

    def __init__(
        self, source: str | os.PathLike[str] | None = None, part: str = "training", price: float = 0.002
    ) -> None:
        self._dataset, self._price = None if source is None else Dataset.open(Path(source)), price
        if self._dataset:
            self._cases = look_up("part", part, hold_out(self._dataset, seed=0, test=True)._asdict())
        else:
            self._clips = synthetic_clips(np.random.default_rng(0))
        side = self._dataset.index.side if self._dataset else SIDE
        self._actions = (self._dataset.index.actions if self._dataset else _TASK.actions).names
        self.action_space = spaces.Discrete(len(self._actions) + 1)
        self.observation_space = spaces.Dict(
            rgb=spaces.Box(0, 255, (side, side, 3), np.uint8),
            flow=spaces.Box(-1, 1, (FLOW_SIDE, FLOW_SIDE, 2)),
            audio=spaces.Box(SILENCE, 0, (HOPS, BANDS)),
            prompted=spaces.Discrete(2),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Mapping[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        rng, self._now = self.np_random, 0
        if self._dataset:
            case = self._cases[rng.integers(len(self._cases))]
            self._shown, self._ticks = case.observation, self._dataset.ticks(case)
        else:
            owners = (self._clips.films, self._clips.speech, self._clips.noises)
            film, sound, seen = script(
                Cast.of(self._clips, *(str(rng.choice(list(own))) for own in owners)), _TASK, rng
            )
            self._shown = seen[rng.integers(len(seen))]
            self._ticks = np.concatenate(list(ticks_of(film, sound)))[self._shown.start : self._shown.end]
        return self._observe(), {}

    def step(self, action: np.int64) -> tuple[Mapping[str, Any], float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise InputError(f"{action!r} is not an action of {self.action_space}")
        if action < len(self._actions) or self._now + 1 == len(self._ticks):
            early = self._shown.too_soon((self._now + 1) * TICK)
            right = action == self._actions.index(self._shown.action) and not early
            return self._observe(), float(right), True, False, {}
        self._now += 1
        return self._observe(), -self._price, False, False, {}

    def _observe(self) -> Mapping[str, Any]:
        tick = self._ticks[self._now]
        flow, audio = tick["flow"].astype(np.float32).clip(-1, 1), tick["audio"].astype(np.float32).clip(SILENCE, 0)
        return {"rgb": np.array(tick["rgb"]), "flow": flow, "audio": audio, "prompted": int(self._shown.prompts > 0)}
