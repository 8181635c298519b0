"""What `Search` and `Sampler` share: a policy, and a history that is fitted to the space when it is known."""

from __future__ import annotations

import os
import secrets
from collections.abc import Sequence

from wherenext.files.errors import InputError
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import find_policy
from wherenext.tuning.agent.proposer import Proposer
from wherenext.tuning.history import History, Source, read_history, warn_of
from wherenext.tuning.space import Space

DEFAULT_POLICY = "shipped"
_LEAST_ROWS = 3


class Advisor:
    def __init__(
        self, history: Source | Sequence[Source] | None, seed: int | None, policy: str | os.PathLike[str]
    ) -> None:
        if seed is not None and (not hasattr(seed, "__index__") or seed < 0):
            raise InputError(f"a seed is a whole number from 0, not {seed!r}")
        self.seed, self._policy = secrets.randbits(63) if seed is None else int(seed), find_policy(policy)
        self._histories = {} if history is None else read_history(history)
        self._fitted_to: object = None
        self._kept: object = None
        self._memory: Memory | None = None
        self._warned: list[str] = []

    def history(self, sign: float) -> History | None:
        return self._histories.get(sign)

    def proposer(self, space: Space, sign: float, settled: bool = True) -> Proposer:
        """Until the space is `settled`, the history is used whole, and nothing is said of what doesn't fit."""
        key = sign, dict(space.distributions) if settled else None
        if (history := self.history(sign)) and key != self._fitted_to:
            usable, left_out = history.within(space) if settled else (history, [])
            if left_out != self._warned:
                warn_of(history.name, left_out)
            if (sign, left_out) != self._kept:
                self._memory = Memory(usable) if len(usable.trials) >= _LEAST_ROWS else None
            self._fitted_to, self._kept, self._warned = key, (sign, left_out), left_out
        return Proposer(space, self._memory, self._policy, self.seed)
