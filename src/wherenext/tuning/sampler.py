"""The agent as an Optuna sampler."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from wherenext.files.errors import InputError
from wherenext.tuning.advisor import DEFAULT_POLICY, Advisor
from wherenext.tuning.agent.belief import FAILED, PENDING, PRUNED, SCORED, Trials
from wherenext.tuning.agent.candidates import scattered
from wherenext.tuning.history import Source
from wherenext.tuning.space import Params, Space, observed_space

PLAN = "wherenext:plan"
"""The system attribute in which a running trial shows other workers all that it means to try."""
_ATTEMPTS = 5
_lock = threading.RLock()


class Sampler(BaseSampler):
    """Makes every trial count, from the first.

    `history` is a CSV file with `task`, the parameters and `score`; an earlier study; or a list of those. A file's
    scores follow this study's direction. `policy` is `shipped`, the folder of a run of `wherenext tuning train`, or
    `ei` for plain expected improvement.

    An objective reveals its space one parameter at a time. So each trial follows a plan over all the parameters seen
    so far, and makes a new one, around the values it has already taken, when it is asked for one that the plan lacks.
    """

    def __init__(
        self,
        history: Source | Sequence[Source] | None = None,
        seed: int | None = None,
        *,
        policy: str | os.PathLike[str] = DEFAULT_POLICY,
    ) -> None:
        self._advisor = Advisor(history, seed, policy)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        if len(study.directions) > 1:
            raise InputError("this sampler is for studies with one objective")
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        parameter = Space({param_name: param_distribution}).parameters[param_name]
        plan = study._storage.get_trial_system_attrs(trial._trial_id).get(PLAN, {})
        followed = all(plan.get(name, value) == value for name, value in trial.params.items())
        if not (followed and param_name in plan and parameter.holds(plan[param_name])):
            with _lock:
                plan = self._claim(study, trial, param_name, param_distribution)
        if math.isinf(parameter.levels) and param_distribution._contains(plan[param_name]):
            return plan[param_name]
        return parameter.decode(parameter.encode([plan[param_name]]))[0]

    def _claim(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Params:
        """Publish a plan, then look: of two processes that chose alike, at least one sees the other, and moves."""
        plan: Params = {}
        for attempt in range(_ATTEMPTS):
            others = [other for other in study.get_trials(deepcopy=False) if other.number != trial.number]
            if attempt and plan not in map(_params, others):
                break
            plan = self._plan(study, trial, others, name, distribution, attempt)
            study._storage.set_trial_system_attr(trial._trial_id, PLAN, dict(plan))
            if plan in map(_params, others):  # nothing else is left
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
        sign = 1.0 if study.direction == StudyDirection.MAXIMIZE else -1.0
        finished = [other for other in others if other.state in (TrialState.COMPLETE, TrialState.PRUNED)]
        known = {key: own for each in (*others, trial) for key, own in each.distributions.items()} | {
            name: distribution
        }
        foreseen = {} if finished else self._foreseen(known, sign)
        space = observed_space(known | foreseen, [other.params for other in finished])
        space = Space(space.distributions, {child: rule for child, rule in space.conditions.items() if child != name})

        begun = [other for other in others if _params(other)]
        scores = np.array(
            [sign * other.values[0] if other.state == TrialState.COMPLETE else math.nan for other in begun]
        )
        states = np.array([_state(other) for other in begun], dtype=np.intp)
        trials = Trials(space.encode(map(_params, begun)), scores, states)

        fixed = {key: value for key, value in trial.system_attrs.get("fixed_params", {}).items() if key in known}
        held = space.encode([fixed | trial.params])[0]
        rng = np.random.default_rng([self._advisor.seed, trial.number, len(trial.params), attempt])
        choice = self._advisor.proposer(space, sign, settled=bool(finished)).propose(trials, rng, held)
        if choice is None:
            point = scattered(space, 1, rng)[0]
        else:  # after a clash, the two must not make the same second choice as well
            point = choice.candidates.points[rng.choice(choice.shortlist[:8])] if attempt else choice.point
        plan = space.decode(point) | fixed | trial.params
        return {key: value for key, value in plan.items() if key not in foreseen}

    def _foreseen(self, known: dict[str, BaseDistribution], sign: float) -> dict[str, BaseDistribution]:
        """The history's other columns, which a first trial has probably yet to ask for."""
        history, names = self._advisor.history(sign), {name.casefold() for name in known}
        if history is None or not names & set(history.columns):
            return {}
        return {name: own for name, own in history.space.distributions.items() if name not in names}


def _params(trial: FrozenTrial) -> Params:
    if trial.state.is_finished():
        return trial.params
    return dict(trial.system_attrs.get(PLAN, {}) | trial.params)


def _state(trial: FrozenTrial) -> int:
    if trial.state == TrialState.COMPLETE:
        return SCORED if math.isfinite(trial.values[0]) else FAILED
    return {TrialState.FAIL: FAILED, TrialState.PRUNED: PRUNED}.get(trial.state, PENDING)
