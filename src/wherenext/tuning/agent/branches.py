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

from wherenext.tuning.agent.trials import Trials
from wherenext.tuning.space import Floats, Space

_FIRST, _PATIENCE = 10, 3
"""The trials before any second chance, and those with no new best after which a search is stalled."""
_SHARE = 0.45
"""A branch is owed this times the root of the number of trials, for itself and for each parameter of its own."""
_PLATEAU = 0.25
"""A branch is on a plateau if its scores differ by no more than this much of their distance from the best."""
_FLAT = 0.03
"""The leading branch is flat if all its scores lie within this much of the range of all scores."""
_MOST_COVERED = 200


class Branch(NamedTuple):
    trials: NDArray[np.intp]
    """The rows of the trials to learn from."""
    candidates: NDArray[np.intp]
    """The rows of the candidates to choose among."""


class _Debt(NamedTuple):
    paid: float
    """How much of its share the branch will have had, with one more trial."""
    branch: Branch
    has_parameters: bool


def first_chance(space: Space, trials: Trials, candidates: Floats) -> Branch | None:
    """The branches that have had no trial, of a category that is known to switch parameters on and off."""
    unseen = np.zeros(len(candidates), dtype=bool)
    for column in {space.names.index(rule.parent) for rule in (*space.conditions.values(), *space.limits)}:
        if not space.numeric[column] and len(trials.points) >= space.parameters[space.names[column]].levels / 2:
            unseen |= ~np.isnan(candidates[:, column]) & ~np.isin(candidates[:, column], trials.points[:, column])
    return Branch(np.arange(len(trials.points)), np.flatnonzero(unseen)) if unseen.any() else None


def second_chance(space: Space, trials: Trials, candidates: Floats) -> Branch | None:
    """The branch that the next trial is owed to, if it is owed to any."""
    if (count := len(trials.points)) < _FIRST or count % 2:
        return None
    halves = trials.filled() / 2  # so that no difference overflows
    debts = _debts(space, trials.points, halves, int(trials.merit().argmax()), candidates)
    if (debt := min(debts, key=lambda own: own.paid, default=None)) is None:
        return None
    tried, offered = debt.branch
    if not debt.has_parameters or not len(tried):
        return Branch(np.arange(count), offered)
    if (np.ptp(halves[tried], axis=0) <= _PLATEAU * (halves.max(0) - halves[tried].max(0))).all():
        offered = offered[:_MOST_COVERED]
        offered = offered[[_middle_of_gap(space.embed(trials.points[tried]), space.embed(candidates[offered]))]]
    return Branch(tried, offered)


def _debts(space: Space, tried: Floats, scores: Floats, best: int, candidates: Floats) -> Iterator[_Debt]:
    """The choices that have had less than their share. Where the leading one is flat, the shares are equal."""
    rules = [(child, rule.parent) for child, rule in space.conditions.items()]
    rules += [(limit.name, limit.parent) for limit in space.limits]
    for column, (name, parameter) in enumerate(space.parameters.items()):
        children = list({space.names.index(child) for child, parent in rules if parent == name})
        if (space.numeric[column] and not children) or parameter.levels > len(tried):
            continue
        leading = scores[tried[:, column] == tried[best, column]]
        flat = len(leading) > _PATIENCE and (np.ptp(leading, axis=0) <= _FLAT * np.ptp(scores, axis=0)).all()
        if not (flat and children) and best >= len(tried) - _PATIENCE:
            continue
        fair = (~np.isnan(tried[:, column])).sum() / parameter.levels
        for level in parameter.every():
            branch = Branch(*(np.flatnonzero(abs(own[:, column] - level) < 1e-9) for own in (tried, candidates)))
            if not len(branch.candidates):
                continue
            own = (~np.isnan(candidates[branch.candidates[0], children])).sum()
            owed = fair if flat and own else min(_SHARE * (1 + own) * math.sqrt(len(tried)), 0.75 * fair)
            if len(branch.trials) + 1 < owed:
                yield _Debt((len(branch.trials) + 1) / owed, branch, own > 0)


def _middle_of_gap(tried: Floats, candidates: Floats) -> int:
    """The candidate that most shortens the way from all of them to their nearest trial."""
    nearest = cdist(candidates, tried, "sqeuclidean").min(1)
    return int(np.minimum(cdist(candidates, candidates, "sqeuclidean"), nearest).sum(1).argmin())
