"""Past experience, in arrays that are allocated once."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wherenext.learn.environments import Environments, Outcome
from wherenext.learn.spaces import Array
from wherenext.learn.targets import n_step_return
from wherenext.runs.checkpoint import State


class Transitions(NamedTuple):
    """Each [batch, ...]. The reward and the discount span all the steps from `observation` to the next."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    observation_next: Tensor
    mask_next: Tensor


class Sequences(NamedTuple):
    """Runs of steps, padded at the end. `observation` and `mask` are [batch, time + 1, ...], the rest [batch, time]."""

    observation: Tensor
    mask: Tensor
    action: Tensor
    reward: Tensor
    terminated: Tensor
    taken: Tensor
    """False in the padding."""


class Replay:
    """A ring of states for each environment, each state stored once and in its own type, so frames stay uint8.

    An episode's last state has a slot of its own, in which no action is taken. So the slot after an action always
    holds what that action led to. The newest slot has no action yet either, which keeps samples from running
    over into the oldest.
    """

    def __init__(self, environments: Environments, capacity: int) -> None:
        self._environments = environments
        self._slots, self._rings = max(capacity // len(environments), 4), np.arange(len(environments))
        self._written = np.zeros(len(environments), dtype=np.int64)

        def slots(like: Array) -> Array:
            return np.zeros((self._slots, *like.shape), dtype=like.dtype)

        self._observation, self._mask = slots(environments.observation), slots(environments.mask)
        self._action = np.zeros(self._mask.shape[:3], dtype=np.int64)
        self._reward = slots(self._written.astype(np.float32))
        self._age = slots(self._written)
        """Steps since the episode began."""
        self._terminal, self._taken = slots(environments.running), slots(environments.running)

    def begin(self, rings: Array) -> None:
        """Record the first states of these environments, which have just restarted."""
        self._record(rings, age=0, terminal=False)

    def add(self, action: Array, outcome: Outcome) -> None:
        """Record a step of every environment, before any is restarted."""
        last = (self._written - 1) % self._slots, self._rings
        self._action[last], self._reward[last], self._taken[last] = action, outcome.reward, True
        self._record(self._rings, self._age[last] + 1, outcome.terminated)

    def transitions(self, count: int, steps: int, discount: float, rng: np.random.Generator) -> Transitions:
        """Random transitions of this many steps, or fewer at the end of an episode."""
        slot, ring = self._draw(count, rng)
        window = (slot[:, None] + np.arange(steps)) % self._slots, ring[:, None]
        reward, taken = n_step_return(reward_t=self._reward[window], taken_t=self._taken[window], discount=discount)
        start, end = (slot, ring), ((slot + taken) % self._slots, ring)
        discounts = (discount**taken * ~self._terminal[end]).astype(np.float32)
        parts = (
            self._observation[start],
            self._action[start],
            reward,
            discounts,
            self._observation[end],
            self._mask[end],
        )
        return Transitions(*map(torch.as_tensor, parts))

    def sequences(self, count: int, length: int, rng: np.random.Generator) -> Sequences:
        """Runs of up to `length` steps, from the start of an episode or a multiple of `length` into it.

        Every step lies in exactly one such run. Drawing runs around random steps would favour long episodes.
        """

        def begins(slot: Array, ring: Array) -> Array:
            begins: Array = (self._age[slot, ring] % length == 0) | (slot == self._written[ring] % self._slots)
            return begins

        first, ring = self._draw(count, rng, begins)
        window, ring = (first[:, None] + np.arange(length + 1)) % self._slots, ring[:, None]
        taken = np.logical_and.accumulate(self._taken[window[:, :-1], ring], axis=1)
        longest = taken.sum(axis=1).max()
        states, steps, results = ((window[:, a:b], ring) for a, b in ((0, longest + 1), (0, longest), (1, longest + 1)))
        parts = self._observation[states], self._mask[states], self._action[steps], self._reward[steps]
        return Sequences(*map(torch.as_tensor, (*parts, self._terminal[results], taken[:, :longest])))

    def state_dict(self) -> State:
        return {"written": self._written} | {
            name: array[: self._written.max()] for name, array in self._arrays().items()
        }

    def load_state_dict(self, state: State) -> None:
        self._written[:] = state["written"]
        for name, array in self._arrays().items():
            array[: self._written.max()] = state[name]

    def _arrays(self) -> dict[str, Array]:
        names = ("observation", "mask", "action", "reward", "age", "terminal", "taken")
        return {name: getattr(self, f"_{name}") for name in names}

    def _record(self, rings: Array, age: Array | int, terminal: Array | bool) -> None:
        new = self._written[rings] % self._slots, rings
        self._observation[new], self._mask[new] = self._environments.observation[rings], self._environments.mask[rings]
        self._age[new], self._terminal[new], self._taken[new] = age, terminal, False
        self._written[rings] += 1

    def _draw(
        self, count: int, rng: np.random.Generator, suits: Callable[[Array, Array], Array] | None = None
    ) -> tuple[Array, Array]:
        """The slots and rings of steps that were taken, and that suit, all equally likely."""
        filled, found = self._taken[: self._written.max()].size, np.empty(0, dtype=np.int64)
        while len(found) < count:
            tried = rng.integers(filled, size=max(2 * count, 256))
            place = np.divmod(tried, len(self._rings))
            found = np.concatenate([found, tried[self._taken[place] & (suits(*place) if suits else True)]])
        slot, ring = np.divmod(found[:count], len(self._rings))
        return slot, ring
