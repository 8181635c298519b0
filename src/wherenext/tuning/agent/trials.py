"""The trials of a search so far, as arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from wherenext.tuning.agent.pareto import times_dominated
from wherenext.tuning.space import Floats

SCORED, FAILED, PRUNED, PENDING = range(4)


class Trials(NamedTuple):
    points: Floats
    """[trials, parameters]."""
    scores: Floats
    """[trials, objectives]. More is better. They are read only where the state is `SCORED`."""
    states: NDArray[np.intp]
    constraints: Floats
    """[trials, constraints]. A value over 0 is a violation, and NaN is one that wasn't reported."""

    @classmethod
    def scored(cls, points: Floats, scores: Floats, constraints: Floats | None = None) -> Trials:
        """With one objective, and no trial that failed or is still running."""
        constraints = np.zeros((len(scores), 0)) if constraints is None else constraints
        return cls(points, scores[:, None], np.full(len(scores), SCORED), constraints)

    def take(self, rows: NDArray[np.intp]) -> Trials:
        return Trials(self.points[rows], self.scores[rows], self.states[rows], self.constraints[rows])

    @property
    def violating(self) -> NDArray[np.bool_]:
        return np.asarray((self.constraints > 0).any(1))

    @property
    def feasible(self) -> NDArray[np.bool_]:
        return np.asarray((self.states == SCORED) & ~self.violating)

    def filled(self) -> Floats:
        """A failure counts as the worst score, a pruned trial as a poor one, and a running one as the median."""
        known = self.scores[self.states == SCORED]
        filled = self.scores.copy()
        for state, rank in ((FAILED, 0), (PRUNED, 0.25), (PENDING, 0.5)):
            if (rows := self.states == state).any():
                filled[rows] = np.quantile(known, rank, axis=0, method="lower") if len(known) else 0
        return filled

    def merit(self) -> Floats:
        """A higher number for a better trial. One that violates a constraint is below all that don't."""
        scores, feasible = self.filled(), ~self.violating
        merit = -len(scores) - rankdata(np.fmax(self.constraints, 0).max(1, initial=0))
        merit[feasible] = rankdata(scores[feasible, 0]) if scores.shape[1] == 1 else -times_dominated(scores[feasible])
        return np.asarray(merit, dtype=np.float64)


def constraint_table(reported: Sequence[Mapping[str, float]]) -> Floats:
    """[trials, constraints], from each trial's values by name."""
    names = sorted({name for own in reported for name in own})
    values = [[own.get(name, math.nan) for name in names] for own in reported]
    return np.array(values, dtype=np.float64).reshape(len(reported), len(names))


def representative(merit: Floats, most: int) -> NDArray[np.intp]:
    """The best half of `most` trials, and an even sample of the rest."""
    if len(merit) <= most:
        return np.arange(len(merit))
    order = np.argsort(-merit, kind="stable")
    rest = order[np.linspace(most // 2, len(order) - 1, most - most // 2).astype(int)]
    return np.concatenate([order[: most // 2], rest])
