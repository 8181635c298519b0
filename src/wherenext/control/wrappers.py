"""What a user's environment may need before a learner can take it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, SupportsFloat

from gymnasium import ActionWrapper, Env, ObservationWrapper, Wrapper, registry, spaces, wrappers

from wherenext.learn.environments import CUT_OFF

_UNDRAWN = {"render_mode": ""}
_KEEP_REWARDS = (
    *(ObservationWrapper, ActionWrapper, wrappers.FrameStackObservation, wrappers.RecordEpisodeStatistics),
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
)


def wrappers_of(env: Env[Any, Any]) -> Iterator[Env[Any, Any]]:
    while isinstance(env, Wrapper):
        yield env
        env = env.env


def reward_threshold(env: Env[Any, Any]) -> float | None:
    """The score at which the environment is registered as solved, if it is still the task that was registered.

    Other arguments, another time limit, or a wrapper that may change rewards can make that score trivial or impossible.
    """
    own, wrapped = env.unwrapped.spec, list(wrappers_of(env))
    if not (own and (registered := registry.get(own.id))):
        return None
    limits = [wrapper._max_episode_steps for wrapper in wrapped if type(wrapper) is wrappers.TimeLimit]
    arguments = [{key: repr(value) for key, value in spec.kwargs.items()} | _UNDRAWN for spec in (own, registered)]
    same = min(limits, default=None) == registered.max_episode_steps and arguments[0] == arguments[1]
    kept = all(isinstance(wrapper, (*_KEEP_REWARDS, MasksInInfo)) for wrapper in wrapped)
    return registered.reward_threshold if same and kept else None


class DefaultTimeLimit(wrappers.TimeLimit[Any, Any]):
    """For an environment that declares no limit, where an untrained agent could go round in circles for ever.

    The limit is far, so that an environment which counts its own steps ends first. With discrete states it is nearer,
    since there a loop is the usual way to fail, and every evaluation would play it out.
    """

    _elapsed_steps: Any

    def __init__(self, env: Env[Any, Any]) -> None:
        super().__init__(env, 1000 if isinstance(env.observation_space, spaces.Discrete) else 10_000)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._elapsed_steps = (self._elapsed_steps or 0) + 1
        if self._elapsed_steps < self._max_episode_steps or terminated or truncated:
            return observation, reward, terminated, truncated, info
        advice = "give the environment its own limit with max_episode_steps"
        warnings.warn(f"an episode was cut off after {self._max_episode_steps:,} steps; {advice}", stacklevel=1)
        return observation, reward, terminated, True, info | {CUT_OFF: True}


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
