"""An Optuna study's trials, as a space and its points."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from wherenext.tuning.agent.trials import FAILED, PENDING, PRUNED, SCORED, Trials, constraint_table
from wherenext.tuning.space import Limit, Params, Space, observed_space

PLAN = "wherenext:plan"
"""The system attribute in which a running trial shows other workers all that it means to try."""


def private_study(sampler: BaseSampler) -> optuna.Study:
    """One for our own use, which maximises, in memory, and whose making isn't announced."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(level)


def widest(spaces: Sequence[Mapping[str, BaseDistribution]]) -> dict[str, BaseDistribution]:
    """Each parameter over every range that it has had."""
    known: dict[str, BaseDistribution] = {}
    for name, new in (pair for space in spaces for pair in space.items()):
        old = known.setdefault(name, new)
        if old is new or old == new:
            continue
        if isinstance(old, IntDistribution) and isinstance(new, IntDistribution):
            step = math.gcd(old.step, new.step, old.low - new.low)
            known[name] = IntDistribution(min(old.low, new.low), max(old.high, new.high), old.log and new.log, step)
        elif isinstance(old, FloatDistribution) and isinstance(new, FloatDistribution):
            known[name] = FloatDistribution(min(old.low, new.low), max(old.high, new.high), old.log and new.log)
    return known


def is_whole(trial: FrozenTrial) -> bool:
    """Whether it surely asked for all its parameters. One that ended before reporting anything may not have."""
    return trial.state == TrialState.COMPLETE or (trial.state.is_finished() and bool(trial.intermediate_values))


def space_of(distributions: Mapping[str, BaseDistribution], trials: Sequence[FrozenTrial]) -> Space:
    """With the conditions that the trials show, and the ranges that depend on another parameter's value."""
    space = observed_space(distributions, [intended(trial) for trial in trials if is_whole(trial)])
    limits = []
    for name in (
        name
        for name in space.names
        if any(t.distributions.get(name, distributions[name]) != distributions[name] for t in trials)
    ):
        users = [trial for trial in trials if name in trial.params]
        for parent in (key for key in space.names if key != name and space.parameters[key].levels < math.inf):
            ranges = defaultdict(set)
            for trial, place in zip(
                users, space.encode(map(intended, users))[:, space.names.index(parent)], strict=True
            ):
                ranges[-1.0 if math.isnan(place) else place].add(trial.distributions[name])
            if -1.0 not in ranges and all(len(own) == 1 for own in ranges.values()):
                limits += [Limit(name, own.pop(), parent, place) for place, own in ranges.items()]
                break
    return replace(space, limits=limits)


def trials_of(space: Space, trials: Sequence[FrozenTrial], signs: Sequence[float]) -> Trials:
    """A trial that was cut short stands for one point; or, the second time, for all that start as it did."""
    begun = [trial for trial in trials if intended(trial)]
    points = space.encode(map(intended, begun))
    endings = Counter(repr(trial.params) for trial in begun)
    cut = np.array([not is_whole(trial) and endings[repr(trial.params)] == 1 for trial in begun], dtype=bool)
    planned = space.encode(trial.system_attrs.get(PLAN, {}) | intended(trial) for trial in begun)
    completed = space.deactivate(np.where(np.isnan(planned), space.snap(np.full(planned.shape, 0.5)), planned))
    points = np.where(cut[:, None] & np.isnan(points), completed, points)
    scores = np.full((len(begun), len(signs)), math.nan)
    for row, trial in enumerate(begun):
        if trial.state == TrialState.COMPLETE:
            scores[row] = trial.values
    states = np.array([_state(trial) for trial in begun], dtype=np.intp)
    return Trials(points, scores * signs, states, constraint_table([trial.constraints for trial in begun]))


def intended(trial: FrozenTrial) -> Params:
    """What it tried, or is to try. Optuna records a choice as the first that equals it, so that 1.0 may become 1."""
    plan = trial.system_attrs.get(PLAN, {})
    taken = {name: plan[name] if name in plan and plan[name] == own else own for name, own in trial.params.items()}
    return taken if trial.state.is_finished() else dict(plan | taken)


def _state(trial: FrozenTrial) -> int:
    if trial.state == TrialState.COMPLETE:
        return SCORED if all(map(math.isfinite, trial.values)) else FAILED
    return {TrialState.FAIL: FAILED, TrialState.PRUNED: PRUNED}.get(trial.state, PENDING)
