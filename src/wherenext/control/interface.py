"""What an agent needs to know of its environment. The best checkpoint stores it, so acting needs no environment."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Env, spaces

from wherenext.files.errors import InputError
from wherenext.learn.spaces import DiscreteActions, read_actions
from wherenext.runs.checkpoint import State

_NEW_RESET = "it must be reset(self, *, seed=None, options=None), and return (observation, info)"
_NEW_STEP = "it must return (observation, reward, terminated, truncated, info)"


@dataclass(frozen=True)
class Interface:
    observations: spaces.Space[Any]
    actions: spaces.Space[Any]
    masked: bool
    """Whether the environment offers action masks."""

    @classmethod
    def of(cls, env: Env[Any, Any]) -> Interface:
        """Reset an environment and take one step, to check its API."""
        try:
            return cls(env.observation_space, env.action_space, _try_a_step(env))
        except (TypeError, ValueError) as error:
            if env.unwrapped is not env and not isinstance(error, InputError):
                _try_a_step(env.unwrapped)  # a wrapper trips over the old API before we can see it
            raise

    @classmethod
    def from_state(cls, state: State) -> Interface:
        return cls(_space_from(state["observations"]), _space_from(state["actions"]), state["masked"])

    def as_state(self) -> State:
        return {"observations": _state_of(self.observations), "actions": _state_of(self.actions), "masked": self.masked}

    def require_fit(self, other: Interface) -> None:
        """Refuse an environment that the agent would misread. The bounds of its observations may differ."""
        if _layout(other.observations) != _layout(self.observations):
            raise InputError(f"its observations are {_contrast(other.observations, self.observations)}")
        if other.actions != self.actions:
            raise InputError(f"its actions are {_contrast(other.actions, self.actions)}")


def _contrast(found: spaces.Space[Any], trained: spaces.Space[Any]) -> str:
    here, there = (" ".join(str(space).split()) for space in (found, trained))
    return f"{here:.200}, but the agent was trained on {there:.200}"


def _try_a_step(env: Env[Any, Any]) -> bool:
    """Refuse the `reset` and `step` of Gym before 0.26, and say whether there are masks."""
    try:
        inspect.signature(env.reset).bind(seed=0, options=None)
    except TypeError:
        raise InputError(f"its reset method takes no seed or no options, as in the old Gym; {_NEW_RESET}") from None
    first: Any = env.reset(seed=0)
    if not (isinstance(first, tuple | list) and len(first) == 2 and isinstance(first[1], dict)):
        raise InputError(f"its reset method returns no info, as in the old Gym; {_NEW_RESET}")

    actions, allowed = read_actions(env.action_space), first[1].get("action_mask")
    if isinstance(actions, DiscreteActions):
        action = (actions.unmasked if allowed is None else actions.read_mask(allowed)).argmax(-1)
    else:
        action = np.zeros(len(actions.unmasked))
    second: Any = env.step(actions.for_environment(action[None])[0])
    if (count := len(second) if isinstance(second, tuple | list) else 1) != 5:
        raise InputError(f"its step method returns {count} values{', as in the old Gym' * (count == 4)}; {_NEW_STEP}")
    return allowed is not None or second[4].get("action_mask") is not None


def _layout(space: spaces.Space[Any]) -> object:
    """All that decides where each value goes in the network's input."""
    match space:
        case spaces.Dict():
            return [(key, _layout(part)) for key, part in space.items()]
        case spaces.Tuple():
            return [_layout(part) for part in space]
        case spaces.Box():
            return space.shape, space.dtype == np.uint8
        case spaces.MultiBinary():
            return space.shape
    return space


def _state_of(space: spaces.Space[Any]) -> State:
    match space:
        case spaces.Box():
            return {"low": space.low, "high": space.high}
        case spaces.Discrete():
            return {"n": space.n, "start": space.start, "dtype": str(space.dtype)}
        case spaces.MultiDiscrete():
            return {"nvec": space.nvec, "start": space.start}
        case spaces.MultiBinary():
            return {"binary": space.n}
        case spaces.Dict():
            return {"dict": {key: _state_of(part) for key, part in space.items()}}
        case spaces.Tuple() | spaces.OneOf():
            return {"tuple" if isinstance(space, spaces.Tuple) else "oneof": [_state_of(part) for part in space.spaces]}
    raise InputError(f"a space of the kind {type(space).__name__} can't be stored with an agent")


def _space_from(state: State) -> spaces.Space[Any]:
    match state:
        case {"low": low, "high": high}:
            return spaces.Box(low, high, dtype=low.dtype)
        case {"n": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=dtype)
        case {"nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, nvec.dtype, start=start)
        case {"binary": n}:
            return spaces.MultiBinary(n)
        case {"dict": parts}:
            return spaces.Dict([(key, _space_from(part)) for key, part in parts.items()])
        case {"tuple": parts}:
            return spaces.Tuple(map(_space_from, parts))
    return spaces.OneOf(map(_space_from, state["oneof"]))
