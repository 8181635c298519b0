"""Ask and tell, with no study."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from optuna.distributions import BaseDistribution

from wherenext.files.errors import InputError
from wherenext.tuning.advisor import Advisor
from wherenext.tuning.agent.belief import FAILED, PENDING, PRUNED, SCORED, Trials
from wherenext.tuning.agent.proposer import Proposer
from wherenext.tuning.history import Source, sign_of
from wherenext.tuning.space import Params, stated_space


class Best(NamedTuple):
    params: dict[str, Any]
    score: float


@dataclass
class _Trial:
    params: dict[str, Any]
    state: int = PENDING
    score: float = math.nan


class Search:
    """A search of `space`, whose values are Optuna's distributions.

    `when` makes a parameter conditional on an earlier one: `{"gamma": {"kernel": ["rbf"]}}`. The other arguments are
    as for `Sampler`.
    """

    def __init__(
        self,
        space: Mapping[str, BaseDistribution],
        *,
        direction: str = "maximize",
        when: Mapping[str, Params] | None = None,
        history: Source | Sequence[Source] | None = None,
        seed: int | None = None,
        policy: str | os.PathLike[str] = "auto",
    ) -> None:
        self._space, self._sign = stated_space(space, when or {}), sign_of(direction)
        advisor = Advisor(history, seed, policy)
        memory = advisor.memory(self._sign, self._space)
        self._proposer = Proposer(self._space, memory, advisor.policies[memory is not None], advisor.seed)
        self._trials: list[_Trial] = []

    def ask(self) -> dict[str, Any] | None:
        """The parameters to try next, or None if every point has been tried. Asking again gives a different trial."""
        trials = Trials(
            self._space.encode(trial.params for trial in self._trials),
            np.array([self._sign * trial.score for trial in self._trials]),
            np.array([trial.state for trial in self._trials], dtype=np.intp),
        )
        choice = self._proposer.propose(trials, np.random.default_rng([self._proposer.seed, len(self._trials)]))
        if choice is None:
            return None
        self._trials.append(_Trial(self._space.decode(choice.point)))
        return dict(self._trials[-1].params)

    def tell(self, score: float | None, params: Params | None = None, *, pruned: bool = False) -> None:
        """How a trial went. A score that is None, NaN or infinite is a failure, unless the trial was `pruned`.

        `params` says which trial, if several are open. They needn't have been asked for.
        """
        try:
            value = math.nan if score is None else float(score)
        except (TypeError, ValueError):
            raise InputError(f"a score is a number or None, not {score!r:.60}") from None
        trial = self._find(params)
        trial.state, trial.score = PRUNED if pruned else SCORED if math.isfinite(value) else FAILED, value

    def result(self) -> Best | None:
        """The best trial so far, if any has a score."""
        scored = [trial for trial in self._trials if trial.state == SCORED]
        best = max(scored, key=lambda trial: self._sign * trial.score, default=None)
        return Best(dict(best.params), best.score) if best else None

    def _find(self, params: Params | None) -> _Trial:
        waiting = [trial for trial in self._trials if trial.state == PENDING and params in (None, trial.params)]
        if params is None and len(waiting) != 1:
            raise InputError(f"{len(waiting)} trials are open, so say which: tell(score, params)")
        if waiting or params is None:
            return waiting[0]
        for name, value in params.items():
            if name not in self._space.parameters or not self._space.parameters[name].holds(value):
                raise InputError(f"{name}={value!r:.60} is not in the space")
        if missing := [name for name in self._space.names if name not in {*params, *self._space.conditions}]:
            raise InputError(f"the trial has no {missing[0]}")
        self._trials.append(_Trial(dict(params)))
        return self._trials[-1]
