"""Atari Pong as small binary frames."""

from __future__ import annotations

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import Env, Wrapper, spaces
from numpy.typing import NDArray

from wherenext.control.atari import register_games
from wherenext.files.errors import InputError

Frames = NDArray[np.uint8]

_BACKGROUND = (144, 109)
_BUTTONS = (0, 2, 3)
"""The emulator's actions for staying, going up and going down."""
_LONGEST_WAIT = 30


def simplify(screen: Frames) -> Frames:
    """The 210 x 160 colour screen as 80 x 80, with 1 for the ball and the paddles. The screen is left as it is."""
    red = screen[35:195:2, ::2, 0]
    frame: Frames = ((red != _BACKGROUND[0]) & (red != _BACKGROUND[1]) & (red != 0)).view(np.uint8)
    return frame


class Pong(Wrapper[Frames, Any, Frames, int]):
    """The last two frames, which show motion, and three actions.

    Without sticky actions the game is deterministic, so each begins with up to 30 idle steps. A trained agent's
    games are still much alike.
    """

    def __init__(self, env: Env[Frames, int]) -> None:
        super().__init__(env)
        self.observation_space = spaces.Box(0, 1, (2, 80, 80), np.uint8)
        self.action_space = spaces.Discrete(len(_BUTTONS))
        self._frames = np.zeros((2, 80, 80), dtype=np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Frames, dict[str, Any]]:
        screen, info = self.env.reset(seed=seed, options=options)
        self._frames = np.stack([simplify(screen)] * 2)
        for _ in range(self.np_random.integers(_LONGEST_WAIT + 1)):
            info = self.step(0)[-1]
        return self._frames, info

    def step(self, action: int) -> tuple[Frames, SupportsFloat, bool, bool, dict[str, Any]]:
        screen, reward, terminated, truncated, info = self.env.step(_BUTTONS[action])
        self._frames = np.stack([self._frames[1], simplify(screen)])
        return self._frames, reward, terminated, truncated, info


def make_pong(sticky_actions: float = 0.0, render_mode: str | None = None) -> Pong:
    if isinstance(sticky_actions, bool) or not 0 <= sticky_actions < 1:
        raise InputError(f"sticky_actions is the chance that an action repeats, such as 0.25, not {sticky_actions}")
    register_games()
    return Pong(gymnasium.make("ALE/Pong-v5", repeat_action_probability=sticky_actions, render_mode=render_mode))
