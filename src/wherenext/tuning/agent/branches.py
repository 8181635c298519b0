"""First and second chances for the branches of a space.

A model that is good only for a narrow range of its parameters looks like one that is bad everywhere, and a process
that is fitted mostly to other branches can't tell. So each branch is tried early. Then, while a search is stalled or
its leading branch is flat, every second trial goes to a branch that has had less than its share, and is chosen from
that branch's own trials alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from wherenext.tuning.agent.trials import FAILED, Trials
from wherenext.tuning.space import Floats, Space

_FIRST, _PATIENCE = 10, 3
"""The trials before any second chance; and those after which a search with no new best is stalled, and a branch that
has only failed is given up."""
_SHARE = 0.45
"""A branch is owed this times the root of the number of trials, for itself and for each parameter of its own."""
_PLATEAU = 0.25
"""A branch is on a plateau if its scores differ by no more than this much of their distance from the best."""
_FLAT = 0.03
"""The leading branch is flat if all its scores lie within this much of the range of all scores."""
_MOST_COVERED = 200


class Branch(NamedTuple):
    """Where the next trial must go."""

    candidates: NDArray[np.intp]
    trials: NDArray[np.intp] | None = None
    """The trials to learn from, if not all."""
    on_plateau: bool = False


class _Debt(NamedTuple):
    paid: float
    """How much of its share the branch will have had, with one more trial."""
    candidates: NDArray[np.intp]
    trials: NDArray[np.intp]
    has_parameters: bool


def first_chance(space: Space, trials: Trials, candidates: Floats) -> Branch | None:
    """The branches that have had no trial, of a category that is known to switch parameters on and off."""
    unseen = np.zeros(len(candidates), dtype=bool)
    for column in {space.names.index(parent) for _, parent in _dependencies(space)}:
        if not space.numeric[column] and len(trials.points) >= space.parameters[space.names[column]].levels / 2:
            unseen |= ~np.isnan(candidates[:, column]) & ~np.isin(candidates[:, column], trials.points[:, column])
    return Branch(np.flatnonzero(unseen)) if unseen.any() else None


def second_chance(space: Space, trials: Trials, candidates: Floats) -> Branch | None:
    """The branch that the next trial is owed to, if it is owed to any."""
    if len(trials.points) < _FIRST or len(trials.points) % 2:
        return None
    halves = trials.filled() / 2  # so that no difference overflows
    if (debt := min(_debts(space, trials, halves, candidates), key=lambda own: own.paid, default=None)) is None:
        return None
    if not (debt.has_parameters and len(debt.trials)):
        return Branch(debt.candidates)
    own = halves[debt.trials]
    on_plateau = (np.ptp(own, axis=0) <= _PLATEAU * (halves.max(0) - own.max(0))).all()
    return Branch(debt.candidates, debt.trials, bool(on_plateau))


def middle_of_gap(tried: Floats, candidates: Floats) -> int:
    """The candidate that most shortens the way from all of them to their nearest trial. Both are embedded."""
    candidates = candidates[:_MOST_COVERED]
    nearest = cdist(candidates, tried, "sqeuclidean").min(1)
    return int(np.minimum(cdist(candidates, candidates, "sqeuclidean"), nearest).sum(1).argmin())


def _debts(space: Space, trials: Trials, scores: Floats, candidates: Floats) -> Iterator[_Debt]:
    """The choices that have had less than their share. Where the leading one is flat, the shares are equal."""
    points, best = trials.points, trials.merit().argmax()
    # Nearly any trial adds to a Pareto front, so with several objectives progress is no reason to wait.
    stalled = scores.shape[1] > 1 or best < len(points) - _PATIENCE
    for column, (name, parameter) in enumerate(space.parameters.items()):
        children = [space.names.index(child) for child, parent in _dependencies(space) if parent == name]
        if (space.numeric[column] and not children) or parameter.levels > len(points):
            continue
        leading = scores[points[:, column] == points[best, column]]
        flat = len(leading) > _PATIENCE and (np.ptp(leading, axis=0) <= _FLAT * np.ptp(scores, axis=0)).all()
        if not (stalled or (flat and children)):
            continue
        fair = (~np.isnan(points[:, column])).sum() / parameter.levels
        for level in parameter.every():
            tried, offered = (np.flatnonzero(abs(own[:, column] - level) < 1e-9) for own in (points, candidates))
            if not len(offered) or (len(tried) >= _PATIENCE and (trials.states[tried] == FAILED).all()):
                continue
            own = (~np.isnan(candidates[offered[0], children])).sum()
            owed = fair if flat and own else min(_SHARE * (1 + own) * math.sqrt(len(points)), 0.75 * fair)
            if len(tried) + 1 < owed:
                yield _Debt((len(tried) + 1) / owed, offered, tried, own > 0)


def _dependencies(space: Space) -> set[tuple[str, str]]:
    """Each parameter that another switches on or sets the range of, with that other."""
    switched = {(child, rule.parent) for child, rule in space.conditions.items()}
    return switched | {(limit.name, limit.parent) for limit in space.limits}
