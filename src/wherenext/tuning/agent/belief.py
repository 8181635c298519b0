"""What the trials so far, and any history, say about candidates for the next."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from wherenext.tuning.agent.candidates import BOWL, Candidates
from wherenext.tuning.agent.feasibility import fit_constraints
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.pareto import Front
from wherenext.tuning.agent.process import Scales
from wherenext.tuning.agent.surrogate import Surrogate
from wherenext.tuning.agent.trials import FAILED, PENDING, Trials, representative
from wherenext.tuning.space import Floats, Space

FEATURES = 22
_MOST_MODELLED = 120
"""Beyond this, the best half and an even sample of the rest stand for all, which bounds the time of a suggestion."""
_CAUTION = 2.0
"""The power of the chance of success that a candidate's promise is multiplied by."""
_RETRY, _RETRY_POWER = 0.1, 8.0
"""Nearer to a failed trial than this, promise falls as this power of the distance. The process alone is too smooth to
rule out one point on the border of a failing region."""
_SPREAD_FOR_TWO, _SPREAD_FOR_MORE, _SMOOTHER = 6, 10, 1.6
"""A front is wide. So with two objectives, or more, this many trials are spread out first, and lengths are longer."""
_MARGIN = 0.25
"""How far the reference point of the hypervolume lies below the worst scores, in SDs."""


class Belief:
    """A surrogate for each objective, a process for each constraint, and one that learns where trials fail."""

    def __init__(self, space: Space, tried: Candidates, trials: Trials, memories: Mapping[int, Memory]) -> None:
        merit, usual = trials.merit(), Scales.usual(trials.points)
        self._space, self._tried, self._informed = space, tried, bool(memories)
        self._best = tried.plain.embedded[merit.argsort()[-1:]]
        ended = np.flatnonzero(trials.states != PENDING)[-_MOST_MODELLED:]
        failed = np.where(trials.states[ended, None] == FAILED, 1.0, -1.0)
        self._failures = fit_constraints(tried.plain.embedded[ended], failed, space.owners, usual)
        self._failed = tried.plain.embedded[ended[trials.states[ended] == FAILED]]

        rows = representative(merit, _MOST_MODELLED)
        tried, trials = tried.take(rows), trials.take(rows)
        self._constraints = fit_constraints(tried.plain.embedded, trials.measured(), space.owners, usual)
        self._none_feasible = bool(self._constraints) and not trials.feasible.any()
        # A failure says nothing of the score. As the worst, it would be a cliff, and the best is often just beside one.
        rows = np.flatnonzero(trials.states != FAILED)
        tried, trials, several = tried.take(rows), trials.take(rows), trials.scores.shape[1] > 1
        spread = _SPREAD_FOR_TWO if trials.scores.shape[1] == 2 else _SPREAD_FOR_MORE
        self._space_filling = several and not memories and 0 < len(rows) < spread
        usual = usual._replace(lengths=_SMOOTHER * usual.lengths) if several else usual
        self.surrogates = [
            Surrogate(space, tried, trials, objective, memories.get(objective), usual)
            for objective in range(trials.scores.shape[1])
        ]
        self._front = None
        if several and trials.feasible.sum() > 1:
            scores = np.column_stack([own.scores for own in self.surrogates])
            self._front = Front(scores[trials.feasible], scores.min(0) - _MARGIN)

    def promise(self, candidates: Candidates) -> Floats:
        """The log of the expected improvement by a feasible trial, less a charge for the risk of failure.

        Until one trial has been feasible, any that is would be an improvement.
        """
        chance = self.feasibility(candidates) + self.safety(candidates)
        if self._none_feasible:
            return chance
        if self._space_filling:  # any of the further half, as the very furthest are corners
            apart = cdist(candidates.plain.embedded, self._tried.plain.embedded).min(1)
            return np.asarray(chance + np.log(1e-9 + apart.clip(max=np.median(apart))))
        if self._front:
            mean, sd = np.stack([own.predict(candidates) for own in self.surrogates], axis=2)
            return chance + self._front.log_improvement(mean, sd)
        return chance + sum(own.promise(candidates) for own in self.surrogates)

    @property
    def suits_policy(self) -> bool:
        """Whether the promise is a plain expected improvement, which is what a policy corrects."""
        return len(self.surrogates) == 1 and not (self._none_feasible or self.surrogates[0].follows_portfolio)

    def feasibility(self, candidates: Candidates) -> Floats:
        """The log of the chance of meeting every constraint."""
        return sum(
            (own.log_met(candidates.plain.embedded) for own in self._constraints), np.zeros(len(candidates.points))
        )

    def safety(self, candidates: Candidates) -> Floats:
        """The log of the share of its promise that each candidate keeps, for the risk that it fails."""
        apart = cdist(candidates.plain.embedded, self._failed).min(1, initial=_RETRY)
        charges = (_CAUTION * own.log_met(candidates.plain.embedded) for own in self._failures)
        return np.asarray(sum(charges, _RETRY_POWER * np.log(np.maximum(apart / _RETRY, 1e-9))))

    def features(self, candidates: Candidates) -> NDArray[np.float32]:
        """What the policy reads, [candidates, FEATURES]. The first is how far its promise is behind the best's."""
        surrogate, dimensions, count = self.surrogates[0], len(self._space.names), len(self._tried.points)
        plain, informed = surrogate.forecasts(candidates)
        promise = self.feasibility(candidates) + surrogate.promise(candidates)

        def behind(values: Floats) -> Floats:
            return np.asarray(-np.log1p(values.max() - values))

        def nearness(others: Floats) -> Floats:
            apart = cdist(candidates.plain.embedded, others).min(1, initial=math.sqrt(dimensions))
            return np.asarray(np.log(0.02 + apart / math.sqrt(dimensions)) / 2 + 1)

        columns: list[Floats | float] = [behind(promise)]
        for lead, sd, own in (plain, informed):
            columns += np.arcsinh(lead), np.log(sd + 0.02) / 2, np.arcsinh(lead / sd), behind(own)
        prior = surrogate.informed_inputs(candidates).mean
        edges = abs(candidates.points[:, self._space.numeric] - 0.5) > 0.45
        columns += nearness(self._tried.plain.embedded), nearness(self._best), prior - prior.max()
        columns += candidates.plain.mean / BOWL, edges.sum(1) / dimensions
        columns += surrogate.trust, float(self._informed), math.log1p(count) / 2, 1 / (1 + count)
        columns += math.log(dimensions) / 2, math.log(surrogate.informed.scales.noise) / 5
        columns += float(np.log(surrogate.plain.scales.lengths).mean()), float(np.arcsinh(promise.max())) / 2
        return np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.float32)
