"""The agent as an Optuna sampler."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, PartialFixedSampler
from optuna.samplers._base import _process_constraints_after_trial
from optuna.trial import FrozenTrial, TrialState

from wherenext.tuning.advisor import Advisor
from wherenext.tuning.agent.candidates import scattered
from wherenext.tuning.agent.proposer import Proposer
from wherenext.tuning.sources import Objective, Source, objectives_of
from wherenext.tuning.space import Params, Space, spelling
from wherenext.tuning.studies import PLAN, intended, space_of, trials_of, widest

_ATTEMPTS = 5
_MOST_LEVELS = 1e12
"""Past this, coordinates can't tell a parameter's steps apart."""
_lock = threading.RLock()


class Sampler(BaseSampler):
    """Makes every trial count, from the first.

    `history` is a table with `task`, the parameters and `score`, as a file or a DataFrame; an earlier study; a storage
    or its URL; or a list of those. A table's scores follow this study's directions. `policy` is `shipped`, `ei` for
    plain expected improvement, or the folder of a run of `wherenext tuning train`. `constraints_func` gives a finished
    trial's constraints, as `trial.set_constraint` does: it is feasible if none is over 0.

    An objective reveals its space one parameter at a time. So each trial follows a plan over all the parameters seen
    so far, and makes a new one, around the values it has already taken, when it is asked for one that the plan lacks.
    """

    def __init__(
        self,
        history: Source | Sequence[Source] | None = None,
        seed: int | None = None,
        *,
        policy: str | os.PathLike[str] = "auto",
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
    ) -> None:
        self._advisor, self._constraints_func = Advisor(history, seed, policy), constraints_func

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        plan = study._storage.get_trial_system_attrs(trial._trial_id).get(PLAN, {})
        parameter = Space({param_name: param_distribution}).parameters[param_name]
        followed = all(spelling(plan.get(name, value)) == spelling(value) for name, value in trial.params.items())
        if not (followed and param_name in plan and parameter.allows(plan[param_name])):
            with _lock:
                plan = self._claim(study, trial, param_name, param_distribution)
        value = plan[param_name]
        # A storage may have changed the type of a choice, and a wider range may have other steps.
        return parameter.decode(parameter.encode([value]))[0] if parameter.levels < _MOST_LEVELS else value

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if self._constraints_func:
            _process_constraints_after_trial(self._constraints_func, study, trial, state)

    def _claim(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Params:
        """Publish a plan, then look: of two processes that chose alike, at least one sees the other, and moves."""
        plan: Params = {}
        for attempt in range(_ATTEMPTS):
            # Under Hyperband, the study itself shows only the trials of one bracket.
            every = study._storage.get_all_trials(study._study_id, deepcopy=False)
            others = [other for other in every if other.number != trial.number]
            if attempt and plan not in map(intended, others):
                break
            plan = self._plan(study, trial, others, name, distribution, attempt)
            study._storage.set_trial_system_attr(trial._trial_id, PLAN, dict(plan))
            if plan in map(intended, others):  # nothing else is left
                break
        return plan

    def _plan(
        self,
        study: Study,
        trial: FrozenTrial,
        others: list[FrozenTrial],
        name: str,
        distribution: BaseDistribution,
        attempt: int,
    ) -> Params:
        objectives = objectives_of(study)
        known = widest([*(each.distributions for each in (*others, trial)), {name: distribution}])
        settled = any(other.state in (TrialState.COMPLETE, TrialState.PRUNED) for other in others)
        memories = self._advisor.memories(objectives, Space(known), settled)
        foreseen = {} if settled else self._foreseen(known, objectives)
        space = space_of(known | foreseen | {name: distribution}, others)
        # Whatever was inferred, these parameters are now known to be active, and this one over just this range.
        conditions = {child: rule for child, rule in space.conditions.items() if child not in (name, *trial.params)}
        space = replace(space, conditions=conditions, limits=[limit for limit in space.limits if limit.name != name])
        proposer = Proposer(space, memories, self._advisor.policies[bool(memories)], self._advisor.seed)

        fixed = study.sampler._fixed_params if isinstance(study.sampler, PartialFixedSampler) else {}
        fixed = {k: v for k, v in (fixed | trial.system_attrs.get("fixed_params", {})).items() if k in known}
        held = space.encode([fixed | trial.params])[0]
        rng = np.random.default_rng([self._advisor.seed, trial.number, len(trial.params), attempt])
        choice = proposer.propose(trials_of(space, others, [own.sign for own in objectives]), rng, held)
        if choice is None:
            point = scattered(space, 1, rng)[0]
        else:  # after a clash, the two must not make the same second choice as well
            point = choice.candidates.points[rng.choice(choice.shortlist[:8])] if attempt else choice.point
        plan = {key: fixed.get(key, value) for key, value in space.decode(point).items()} | trial.params
        return {key: value for key, value in plan.items() if key not in foreseen}

    def _foreseen(
        self, known: dict[str, BaseDistribution], objectives: Sequence[Objective]
    ) -> dict[str, BaseDistribution]:
        """The history's other columns, which a first trial has probably yet to ask for."""
        history = next(iter(self._advisor.histories(objectives, known).values()), None)
        names = {name.casefold() for name in known}
        if history is None or not names & set(history.columns):
            return {}
        return {name: own for name, own in history.space.distributions.items() if name not in names}
