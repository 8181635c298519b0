"""Ask and tell, with no study."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from optuna.distributions import BaseDistribution

from wherenext.files.errors import InputError
from wherenext.tuning.advisor import Advisor
from wherenext.tuning.agent.pareto import times_dominated
from wherenext.tuning.agent.proposer import Proposer
from wherenext.tuning.agent.trials import FAILED, PENDING, PRUNED, SCORED, Trials, constraint_table
from wherenext.tuning.history import sign_of
from wherenext.tuning.sources import Objective, Source
from wherenext.tuning.space import Params, stated_space


class Best(NamedTuple):
    params: dict[str, Any]
    score: Any
    """A number, or with several objectives a tuple of them."""


@dataclass
class _Trial:
    params: dict[str, Any]
    scores: list[float]
    state: int = PENDING
    constraints: dict[str, float] = field(default_factory=dict)


class Search:
    """A search of `space`, whose values are Optuna's distributions.

    `when` makes a parameter conditional on an earlier one: `{"gamma": {"kernel": ["rbf"]}}`. `direction` is a list if
    there are several objectives. The other arguments are as for `Sampler`.
    """

    def __init__(
        self,
        space: Mapping[str, BaseDistribution],
        *,
        direction: str | Sequence[str] = "maximize",
        when: Mapping[str, Params] | None = None,
        history: Source | Sequence[Source] | None = None,
        seed: int | None = None,
        policy: str | os.PathLike[str] = "auto",
    ) -> None:
        self._space = stated_space(space, when or {})
        self._signs = [sign_of(own) for own in ([direction] if isinstance(direction, str) else direction)]
        if not self._signs:
            raise InputError("a search needs a direction")
        advisor = Advisor(history, seed, policy)
        memories = advisor.memories([Objective("", sign) for sign in self._signs], self._space)
        self._proposer = Proposer(self._space, memories, advisor.policies[bool(memories)], advisor.seed)
        self._trials: list[_Trial] = []

    def ask(self) -> dict[str, Any] | None:
        """The parameters to try next, or None if every point has been tried. Asking again gives a different trial."""
        rng = np.random.default_rng([self._proposer.seed, len(self._trials)])
        if (choice := self._proposer.propose(self._so_far(), rng)) is None:
            return None
        return dict(self._open(self._space.decode(choice.point)).params)

    def tell(
        self,
        score: float | Sequence[float] | None,
        params: Params | None = None,
        *,
        pruned: bool = False,
        constraints: Mapping[str, float] | Sequence[float] = (),
    ) -> None:
        """How a trial went. A score that is None, NaN or infinite is a failure, unless the trial was `pruned`.

        `params` says which trial, if several are open. They needn't have been asked for. The trial is feasible if
        none of its `constraints` is over 0.
        """
        count = len(self._signs)
        scores = [math.nan] * count if score is None else _numbers(score)
        if scores is None or len(scores) != count:
            raise InputError(f"a score is {f'{count} numbers' if count > 1 else 'a number'} or None, not {score!r:.60}")
        values = _numbers(list(constraints.values()) if isinstance(constraints, Mapping) else constraints)
        if values is None or any(map(math.isnan, values)):
            raise InputError(f"constraints are numbers, in a list or by name, not {constraints!r:.60}")
        names: Iterable[object] = constraints if isinstance(constraints, Mapping) else range(len(values))
        trial = self._find(params)
        trial.scores, trial.constraints = scores, dict(zip(map(str, names), values, strict=True))
        trial.state = PRUNED if pruned else SCORED if all(map(math.isfinite, scores)) else FAILED

    def result(self) -> Best | None:
        """The best feasible trial so far, if any has a score."""
        if len(self._signs) > 1:
            raise InputError("with several objectives no one trial is best; use pareto_front()")
        return next(iter(self.pareto_front()), None)

    def pareto_front(self) -> list[Best]:
        """The feasible trials that no other beats in one objective without losing in another."""
        trials = self._so_far()
        rows = np.flatnonzero(trials.feasible)
        front = [self._trials[row] for row in rows[times_dominated(trials.scores[rows]) == 0]]
        return [Best(dict(own.params), tuple(own.scores) if own.scores[1:] else own.scores[0]) for own in front]

    def _so_far(self) -> Trials:
        return Trials(
            self._space.encode(trial.params for trial in self._trials),
            np.reshape([trial.scores for trial in self._trials], (-1, len(self._signs))) * self._signs,
            np.array([trial.state for trial in self._trials], dtype=np.intp),
            constraint_table([trial.constraints for trial in self._trials]),
        )

    def _open(self, params: Params) -> _Trial:
        self._trials.append(_Trial(dict(params), [math.nan] * len(self._signs)))
        return self._trials[-1]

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
        return self._open(params)


def _numbers(given: Any) -> list[float] | None:
    """One number or several, as a list. None if it is anything else."""
    try:
        several = isinstance(given, list | tuple) or (np.ndim(given) == 1 and len(given) != 1)
        return [float(own) for own in (given if several else [given.item() if np.ndim(given) else given])]
    except (TypeError, ValueError, AttributeError):
        return None
