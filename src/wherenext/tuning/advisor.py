"""What `Search` and `Sampler` share: a policy, and a history that is fitted to the space when it is known."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable, Sequence

from wherenext.files.errors import InputError
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import find_policy
from wherenext.tuning.history import History, Past, warn_of
from wherenext.tuning.sources import Objective, Source
from wherenext.tuning.space import Space

_LEAST_ROWS = 3


class Advisor:
    def __init__(
        self, history: Source | Sequence[Source] | None, seed: int | None, policy: str | os.PathLike[str]
    ) -> None:
        if seed is not None and (not hasattr(seed, "__index__") or seed < 0):
            raise InputError(f"a seed is a whole number from 0, not {seed!r}")
        self.seed = secrets.randbits(63) if seed is None else int(seed)
        self._past = None if history is None else Past(history)
        self.policies = {informed: find_policy(policy, informed) for informed in (False, True)}
        """By whether there is a history to use."""
        self._read: tuple[object, dict[int, History], list[str]] | None = None
        self._usable: tuple[object, dict[int, History]] | None = None
        self._fitted: tuple[object, dict[int, Memory]] | None = None

    def histories(self, objectives: Sequence[Objective], parameters: Iterable[str]) -> dict[int, History]:
        """By objective, for a search that is known to have these parameters."""
        if self._past is None:
            return {}
        claimed = {name.casefold() for name in parameters} & set(self._past.outcomes)
        if not self._read or self._read[0] != (objectives, claimed):
            self._read = (objectives, claimed), *self._past.histories(objectives, claimed)
        return self._read[1]

    def memories(self, objectives: Sequence[Objective], space: Space, settled: bool = True) -> dict[int, Memory]:
        """Of as much history as fits the space, or of all of it while the space isn't yet `settled`.

        They are fitted again only if need be.
        """
        if not (histories := self.histories(objectives, space.names)):
            return {}
        assert self._past and self._read
        asked, left_out = (self._read[0], settled and space.distributions), list[str]()
        if not self._usable or self._usable[0] != asked:
            parts = {number: own.within(space) if settled else (own, []) for number, own in histories.items()}
            self._usable = asked, {number: part for number, (part, _) in parts.items()}
            left_out = next(iter(parts.values()))[1]
        if settled and self._read[2]:
            warn_of(self._past.name, [self._read[2].pop()])
        usable = self._usable[1]
        kept = self._read[0], [(len(own.trials), list(own.columns)) for own in usable.values()]
        if not self._fitted or self._fitted[0] != kept:
            warn_of(self._past.name, left_out)
            self._fitted = kept, {n: Memory(own) for n, own in usable.items() if len(own.trials) >= _LEAST_ROWS}
        return self._fitted[1]
