"""Atari games, with the screens of Mnih et al. (2015). Rewards are not clipped, and an episode is a whole game."""

from __future__ import annotations

import re
from typing import Any, SupportsFloat

from gymnasium import Env, Wrapper
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from wherenext.files.extras import require

_FIRE = 1


def register_games() -> None:
    """Importing the emulator registers its ids. It would also greet the user once for each environment."""
    ale = require("ale_py", extra="control")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)


def looks_like_a_game(name: str) -> bool:
    return bool(re.match(r"ALE/|\w+NoFrameskip-v", name))


def preprocess(env: Env[Any, Any]) -> Env[Any, Any]:
    """The last four screens in grey, at 84 x 84. A step is four frames, unless the id skips frames itself."""
    require("cv2", extra="control")
    game: Any = env.unwrapped
    env = AtariPreprocessing(env, frame_skip=4 if env.spec and env.spec.kwargs.get("frameskip") == 1 else 1)
    return FrameStackObservation(_Serve(env) if game.get_action_meanings()[_FIRE] == "FIRE" else env, 4)


class _Serve(Wrapper[Any, Any, Any, Any]):
    """Presses FIRE as the first action of each life. Games such as Breakout wait for it for ever."""

    _lives, _waiting = 0, True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._lives, self._waiting = info["lives"], True
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(_FIRE if self._waiting else action)
        self._lives, self._waiting = result[4]["lives"], result[4]["lives"] < self._lives
        return result
