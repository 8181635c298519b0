"""What a user's environment may need before a learner can take it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, SupportsFloat

from gymnasium import ActionWrapper, Env, ObservationWrapper, Wrapper, wrappers

_TIME_LIMIT = 1000
_KEEP_REWARDS = (
    *(ObservationWrapper, ActionWrapper, wrappers.FrameStackObservation, wrappers.RecordEpisodeStatistics),
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
)


def wrappers_of(env: Env[Any, Any]) -> Iterator[Env[Any, Any]]:
    while isinstance(env, Wrapper):
        yield env
        env = env.env


def reward_threshold(env: Env[Any, Any]) -> float | None:
    """The score at which the environment is registered as solved, unless a wrapper may have changed its rewards."""
    kept = all(isinstance(wrapper, (*_KEEP_REWARDS, MasksInInfo)) for wrapper in wrappers_of(env))
    return env.unwrapped.spec.reward_threshold if kept and env.unwrapped.spec else None


class DefaultTimeLimit(wrappers.TimeLimit[Any, Any]):
    """For an environment that declares no limit, where an untrained agent could go round in circles for ever."""

    def __init__(self, env: Env[Any, Any]) -> None:
        super().__init__(env, _TIME_LIMIT)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._elapsed_steps = (self._elapsed_steps or 0) + 1
        if self._elapsed_steps >= _TIME_LIMIT and not (terminated or truncated):
            advice = "give the environment its own limit with max_episode_steps"
            warnings.warn(f"an episode was cut off after {_TIME_LIMIT:,} steps; {advice}", stacklevel=1)
            truncated = True
        return observation, reward, terminated, truncated, info


class MasksInInfo(Wrapper[Any, Any, Any, Any]):
    """For an environment that offers masks through an `action_masks` method, as sb3-contrib asks."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._with_mask(info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._with_mask(info)

    def _with_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        return {"action_mask": self.env.get_wrapper_attr("action_masks")()} | info
