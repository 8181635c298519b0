"""Environments stepped in a batch."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env, spaces

from wherenext.files.errors import InputError
from wherenext.learn.spaces import Array, DiscreteActions, observation_type, read_actions
from wherenext.runs.checkpoint import State
from wherenext.runs.metrics import Row

MakeEnv = Callable[[], Env[Any, Any]]

CUT_OFF = "wherenext.cut_off"
"""The key in `info` that says an episode was ended by a limit which is no part of the task."""


class Outcome(NamedTuple):
    """What a step brought, each [environments]."""

    reward: Array
    terminated: Array
    """Nothing can follow. An episode that merely ran out of time has not terminated."""


class Environments:
    """Nothing is reset until `restart` is called, so `observation` is always what the last action led to.

    Each episode has its own seed. An episode in progress is saved as that seed and its actions, and restored by
    playing them again, which works for any environment whose randomness comes from its seed.

    An environment offers masks as `info["action_mask"]`, with the branches' end to end or in a tuple.
    """

    def __init__(self, make: MakeEnv, count: int, masks: bool = True) -> None:
        self._envs = [make() for _ in range(count)]
        for env in self._envs:
            weakref.finalize(self, env.close)
        space = self._envs[0].observation_space
        if not isinstance(space, spaces.Box):
            raise InputError(f"its observations are {space}; learners take a Box")
        self.observations, self.actions = space, read_actions(self._envs[0].action_space)

        self.observation: Array = np.zeros((count, *space.shape), dtype=observation_type(space))
        self.mask = np.repeat(self.actions.unmasked[None], count, axis=0)
        self.running = np.zeros(count, dtype=np.bool_)
        self._masks, self.steps = masks, 0
        self.cut_off = 0
        """How many episodes have ended with `CUT_OFF`."""
        self.returns = np.zeros(count)
        self._seeds = [0] * count
        self._history: list[list[Array]] = [[] for _ in range(count)]
        self._episodes: list[Row] = []

    def __len__(self) -> int:
        return len(self._envs)

    @property
    def lengths(self) -> Array:
        """The steps in each environment's current episode, or in the one that it has just ended."""
        return np.array([len(actions) for actions in self._history])

    def restart(self, seeds: Iterable[int]) -> None:
        """Start an episode in each environment that isn't running, for as long as the seeds last."""
        for row, seed in zip(np.flatnonzero(~self.running).tolist(), seeds, strict=False):
            self._reset(row, seed)

    def step(self, actions: Array) -> Outcome:
        """Step the environments that are running. The others get no reward, and stay as they are."""
        actions, commands = actions.copy(), self.actions.for_environment(actions)
        outcome = Outcome(np.zeros(len(self), dtype=np.float32), np.zeros(len(self), dtype=np.bool_))
        for row in np.flatnonzero(self.running).tolist():
            outcome.reward[row], outcome.terminated[row] = self._step(row, actions[row], commands[row])
            self.steps += 1
            if not self.running[row]:
                length = len(self._history[row])
                self._episodes.append({"step": self.steps, "reward": float(self.returns[row]), "length": length})
        for name, values in (("reward", outcome.reward), ("observation", self.observation)):
            if values.dtype != np.uint8 and not np.isfinite(values).all():
                raise InputError(f"the environment's {name} was NaN or infinite by step {self.steps:,}")
        return outcome

    def take_episodes(self) -> list[Row]:
        """A row of metrics for every episode that has ended since the last call."""
        episodes, self._episodes = self._episodes, []
        return episodes

    def render(self, row: int) -> Array:
        return np.asarray(self._envs[row].render())

    def state_dict(self) -> State:
        played = [np.array(actions) for actions in self._history]
        state = {"steps": self.steps, "seeds": self._seeds, "actions": played}
        return state | {"running": self.running, "observation": self.observation}

    def load_state_dict(self, state: State) -> None:
        self.steps, repeated = state["steps"], True
        self.running[:] = False
        for row in np.flatnonzero(state["running"]).tolist():
            self._reset(row, state["seeds"][row])
            for action in state["actions"][row]:
                if self.running[row]:
                    self._step(row, action, self.actions.for_environment(action[None])[0])
            stored = state["observation"][row]
            if not (self.running[row] and np.array_equal(self.observation[row].astype(stored.dtype), stored)):
                self._reset(row, state["seeds"][row])
                repeated = False
        if not repeated:
            cause = "the environment has changed, or doesn't repeat itself from a seed"
            warnings.warn(f"{cause}, so this resume isn't exact", stacklevel=1)

    def _reset(self, row: int, seed: int) -> None:
        self._see(row, *self._envs[row].reset(seed=seed))
        self._seeds[row], self._history[row], self.returns[row], self.running[row] = seed, [], 0, True

    def _step(self, row: int, action: Array, command: Any) -> tuple[float, bool]:
        observation, reward, terminated, truncated, info = self._envs[row].step(command)
        self._history[row].append(action)
        self.returns[row] += float(reward)
        if terminated or truncated:
            self.running[row] = False
            self.cut_off += CUT_OFF in info
        self._see(row, observation, info)
        return float(reward), terminated

    def _see(self, row: int, observation: Any, info: dict[str, Any]) -> None:
        if np.shape(observation) != self.observations.shape:
            shapes = f"{np.shape(observation)}, but its space says {self.observations.shape}"
            raise InputError(f"the environment gave an observation of shape {shapes}")
        self.observation[row] = observation
        if (
            self._masks
            and isinstance(self.actions, DiscreteActions)
            and (allowed := info.get("action_mask")) is not None
        ):
            self.mask[row] = self.actions.read_mask(allowed)
