"""What `Search` and `Sampler` share: a policy, and a history that is fitted to the space when it is known."""

from __future__ import annotations

import os
import secrets
from collections.abc import Sequence

from wherenext.files.errors import InputError
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import find_policy
from wherenext.tuning.history import History, Source, read_history, warn_of
from wherenext.tuning.space import Space

_LEAST_ROWS = 3


class Advisor:
    def __init__(
        self, history: Source | Sequence[Source] | None, seed: int | None, policy: str | os.PathLike[str]
    ) -> None:
        if seed is not None and (not hasattr(seed, "__index__") or seed < 0):
            raise InputError(f"a seed is a whole number from 0, not {seed!r}")
        self.seed = secrets.randbits(63) if seed is None else int(seed)
        self.histories = {} if history is None else read_history(history)
        """By the sign of the search."""
        self.policies = {informed: find_policy(policy, informed) for informed in (False, True)}
        """By whether there is a history to use."""
        self._usable: tuple[object, History] | None = None
        self._fitted: tuple[object, Memory | None] | None = None

    def memory(self, sign: float, space: Space | None) -> Memory | None:
        """Of as much history as fits the space. With no space, of all of it. It is fitted again only if need be."""
        if not (history := self.histories.get(sign)):
            return None
        asked, left_out = (sign, space and space.distributions), list[str]()
        if not self._usable or self._usable[0] != asked:
            usable, left_out = history.within(space) if space else (history, [])
            self._usable = asked, usable
        usable = self._usable[1]
        kept = sign, len(usable.trials), list(usable.columns)
        if not self._fitted or self._fitted[0] != kept:
            warn_of(history.name, left_out)
            self._fitted = kept, Memory(usable) if len(usable.trials) >= _LEAST_ROWS else None
        return self._fitted[1]
