"""Second chances for the branches of a space.

A model that is good only for a narrow range of its parameters looks like one that is bad everywhere, and a process
that is fitted mostly to other branches can't tell. So while a search is stalled, every second trial goes to a branch
that has had less than its share, and is chosen from that branch's own trials alone.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from wherenext.tuning.agent.trials import Trials
from wherenext.tuning.space import Floats, Space

_FIRST, _PATIENCE = 10, 3
"""The trials before any second chance, and those with no new best after which a search is stalled."""
_SHARE = 0.45
"""A branch is owed this times the root of the number of trials, for itself and for each parameter of its own."""


def neglected(space: Space, trials: Trials, candidates: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]] | None:
    """The rows of `trials` and of `candidates` in the branch that the next trial is owed to, if it is owed to any."""
    count = len(trials.points)
    if count < _FIRST or count % 2 or trials.merit().argmax() >= count - _PATIENCE:
        return None
    parents, lowest, found = {condition.parent for condition in space.conditions.values()}, 1.0, None
    for column, (name, parameter) in enumerate(space.parameters.items()):
        if (space.numeric[column] and name not in parents) or parameter.levels > count:
            continue
        children = [space.names.index(child) for child, rule in space.conditions.items() if rule.parent == name]
        fair = (~np.isnan(trials.points[:, column])).sum() / parameter.levels
        for level in parameter.every():
            tried, offered = (np.flatnonzero(abs(p[:, column] - level) < 1e-9) for p in (trials.points, candidates))
            if not len(offered):
                continue
            own = (~np.isnan(candidates[offered[0], children])).sum()
            owed = min(_SHARE * (1 + own) * math.sqrt(count), 0.75 * fair)
            if len(tried) + 1 < lowest * owed:
                lowest, found = (len(tried) + 1) / owed, (tried, offered)
    return found
