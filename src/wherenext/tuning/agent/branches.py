"""First and second chances for the branches of a space.

A model that is good only for a narrow range of its parameters looks like one that is bad everywhere, and a process
that is fitted mostly to other branches can't tell. So each branch is tried early. Then, while a search is stalled, every
second trial goes to a branch that has had less than its share, and is chosen from that branch's own trials alone.
"""

from __future__ import annotations

import math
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
_FLAT = 0.25
"""A branch is on a plateau if its scores differ by no more than this much of their distance from the best."""
_MOST_COVERED = 200


class Branch(NamedTuple):
    trials: NDArray[np.intp]
    """The rows of the trials to learn from."""
    candidates: NDArray[np.intp]
    """The rows of the candidates to choose among."""


def first_chance(space: Space, trials: Trials, candidates: Floats) -> Branch | None:
    """The branches that have had no trial, of a category that is known to switch parameters on and off."""
    unseen = np.zeros(len(candidates), dtype=bool)
    for column in {space.names.index(rule.parent) for rule in (*space.conditions.values(), *space.limits)}:
        if not space.numeric[column] and len(trials.points) >= space.parameters[space.names[column]].levels / 2:
            unseen |= ~np.isnan(candidates[:, column]) & ~np.isin(candidates[:, column], trials.points[:, column])
    return Branch(np.arange(len(trials.points)), np.flatnonzero(unseen)) if unseen.any() else None


def second_chance(space: Space, trials: Trials, candidates: Floats) -> Branch | None:
    """The branch that the next trial is owed to, if it is owed to any."""
    count = len(trials.points)
    if count < _FIRST or count % 2 or trials.merit().argmax() >= count - _PATIENCE:
        return None
    if not (found := _most_neglected(space, trials.points, candidates)):
        return None
    (tried, offered), has_parameters = found
    if not has_parameters or not len(tried):
        return Branch(np.arange(count), offered)
    halves = trials.filled() / 2  # so that no difference overflows
    if (np.ptp(halves[tried], axis=0) <= _FLAT * (halves.max(0) - halves[tried].max(0))).all():
        offered = offered[:_MOST_COVERED]
        offered = offered[[_middle_of_gap(space.embed(trials.points[tried]), space.embed(candidates[offered]))]]
    return Branch(tried, offered)


def _most_neglected(space: Space, tried: Floats, candidates: Floats) -> tuple[Branch, bool] | None:
    """The choice that has had the least of its share, and whether any parameter or range is its own."""
    parents = {rule.parent for rule in (*space.conditions.values(), *space.limits)}
    lowest, found = 1.0, None
    for column, (name, parameter) in enumerate(space.parameters.items()):
        if (space.numeric[column] and name not in parents) or parameter.levels > len(tried):
            continue
        children = {child for child, rule in space.conditions.items() if rule.parent == name}
        children |= {limit.name for limit in space.limits if limit.parent == name}
        fair = (~np.isnan(tried[:, column])).sum() / parameter.levels
        for level in parameter.every():
            branch = Branch(*(np.flatnonzero(abs(own[:, column] - level) < 1e-9) for own in (tried, candidates)))
            if not len(branch.candidates):
                continue
            own = sum(not math.isnan(candidates[branch.candidates[0], space.names.index(child)]) for child in children)
            owed = min(_SHARE * (1 + own) * math.sqrt(len(tried)), 0.75 * fair)
            if len(branch.trials) + 1 < lowest * owed:
                lowest, found = (len(branch.trials) + 1) / owed, (branch, own > 0)
    return found


def _middle_of_gap(tried: Floats, candidates: Floats) -> int:
    """The candidate that most shortens the way from all of them to their nearest trial."""
    nearest = cdist(candidates, tried, "sqeuclidean").min(1)
    return int(np.minimum(cdist(candidates, candidates, "sqeuclidean"), nearest).sum(1).argmin())
