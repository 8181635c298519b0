"""What `Search` and `Sampler` share: a policy, and a history that is fitted to the space when it is known."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from optuna.distributions import BaseDistribution

from wherenext.files.errors import InputError
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import find_policy
from wherenext.tuning.past import Matched, Past, warn_of
from wherenext.tuning.sources import Objective, Source
from wherenext.tuning.space import Space

_LEAST_ROWS = 3


class _Request(NamedTuple):
    """What decides how the past is read."""

    objectives: tuple[Objective, ...]
    parameters: frozenset[str]
    """Those whose names look like outcomes."""
    study: str | None
    """The search itself, if the past holds it."""


class _Fitted(NamedTuple):
    """The history, as fitted to one space."""

    request: _Request
    distributions: Mapping[str, BaseDistribution] | None
    """None while the space isn't settled."""
    kept: dict[int, tuple[int, list[str]]]
    """For each objective, the number of rows and the columns."""
    memories: dict[int, Memory]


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
        self._matched: dict[_Request, Matched] = {}
        self._fitted: _Fitted | None = None
        self._warned: set[str] = set()

    def memories(
        self, objectives: Sequence[Objective], space: Space, settled: bool = True, study: str | None = None
    ) -> dict[int, Memory]:
        """By objective. They are of as much history as fits the space, or of all of it while the space isn't yet
        `settled`, and are fitted again only if need be. A `study` is no part of its own history.
        """
        if (past := self._past) is None:
            return {}
        claimed = frozenset(name.casefold() for name in space.names).intersection(past.outcomes)
        request = _Request(tuple(objectives), claimed, study if study in past.studies else None)
        last, distributions = self._fitted, space.distributions if settled else None
        if last and (last.request, last.distributions) == (request, distributions):
            return last.memories
        if request not in self._matched:
            self._matched[request] = past.match(objectives, claimed, without_study=request.study)

        histories, left_out = self._matched[request]
        if settled:
            parts = {number: own.within(space) for number, own in histories.items()}
            histories = {number: part for number, (part, _) in parts.items()}
            few = any(0 < len(own.trials) < _LEAST_ROWS for own in histories.values())
            self._warn(past.name, left_out)
            self._warn(past.name, (phrase for _, phrases in parts.values() for phrase in phrases))
            self._warn(past.name, [f"its rows, which are fewer than {_LEAST_ROWS}"] * few)
        kept = {number: (len(own.trials), list(own.columns)) for number, own in histories.items()}
        if last and (last.request, last.kept) == (request, kept):
            memories = last.memories
        else:
            memories = {number: Memory(own) for number, own in histories.items() if len(own.trials) >= _LEAST_ROWS}
        self._fitted = _Fitted(request, distributions, kept, memories)
        return memories

    def _warn(self, name: str, left_out: Iterable[str]) -> None:
        new = [phrase for phrase in dict.fromkeys(left_out) if phrase not in self._warned]
        self._warned.update(new)
        warn_of(name, new)
