"""From the trials so far to the next. It keeps no state, so resumed and parallel searches need nothing more."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wherenext.tuning.agent.belief import SCORED, Belief, Candidates, Trials
from wherenext.tuning.agent.candidates import every_point, hold, nearby, scattered, untried
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import Policy, shortlist
from wherenext.tuning.agent.threads import one_blas_thread
from wherenext.tuning.space import Floats, Space

POLICY_TRIALS = 20
"""The policy is trained for searches of up to this many trials. Expected improvement takes over from there."""
_SCATTERED, _NEARBY, _REFINED, _MOST_CANDIDATES = 300, 300, 150, 1000


class Choice(NamedTuple):
    candidates: Candidates
    shortlist: NDArray[np.intp]
    features: NDArray[np.float32]
    """Of the shortlist."""
    chosen: int
    """Among the candidates."""

    @property
    def point(self) -> Floats:
        return np.asarray(self.candidates.points[self.chosen])


@dataclass(frozen=True)
class Proposer:
    space: Space
    memory: Memory | None
    policy: Policy | None
    seed: int
    """It moves the point that a search with no history starts near."""

    @one_blas_thread()
    def prepare(self, points: Floats) -> Candidates:
        return Candidates.of(self.space, points, self.memory, self._middle)

    @one_blas_thread()
    def choose(self, tried: Candidates, trials: Trials, candidates: Candidates) -> Choice:
        """The best of these candidates."""
        return self._choose(Belief(self.space, tried, trials, self.memory), len(trials.scores), candidates)

    @one_blas_thread()
    def propose(self, trials: Trials, rng: np.random.Generator, held: Floats | None = None) -> Choice | None:
        """The best point that hasn't been tried and that agrees with `held`. None if there is no such point."""
        space = self.space
        held = np.full(len(space.names), np.nan) if held is None else held

        def admit(points: Floats) -> Floats:
            points = hold(space, points, held)
            return np.asarray(points[untried(points, trials.points) & space.permits(points)])

        listed = every_point(space, held, _MOST_CANDIDATES)
        points = admit(self._draw(trials, rng) if listed is None else listed)
        if not len(points) and listed is None:  # nearly everything has been tried, and sampling missed the rest
            listed = every_point(space, held)
            points = points if listed is None else admit(listed)[:_MOST_CANDIDATES]
        if not len(points):
            return None

        belief = Belief(space, self.prepare(trials.points), trials, self.memory)
        candidates = self.prepare(points[rng.permutation(len(points))])
        promise = belief.promise(candidates)
        if listed is None and len(trials.scores):
            refined = admit(nearby(space, candidates.points[np.argsort(-promise)[:5]], _REFINED, rng))
            more = self.prepare(refined)
            candidates, promise = candidates.joined(more), np.r_[promise, belief.promise(more)]
        return self._choose(belief, len(trials.scores), candidates, promise)

    def _choose(self, belief: Belief, count: int, candidates: Candidates, promise: Floats | None = None) -> Choice:
        listed = shortlist(belief.promise(candidates) if promise is None else promise)
        finalists = candidates.take(listed)
        features, best = belief.features(finalists), 0
        if self.policy and count < POLICY_TRIALS:
            best = int(np.argmax(self.policy(features) + belief.safety(finalists)))
        return Choice(candidates, listed, features, int(listed[best]))

    def _draw(self, trials: Trials, rng: np.random.Generator) -> Floats:
        space = self.space
        drawn = [scattered(space, _SCATTERED, rng), scattered(space, _SCATTERED // 3, rng, self._middle)]
        scored = np.flatnonzero(trials.states == SCORED)
        if len(scored):
            drawn.append(nearby(space, trials.points[scored[np.argsort(-trials.scores[scored])[:4]]], _NEARBY, rng))
        if self.memory:
            names = {name.casefold(): name for name in space.names}
            liked = space.encode({names.get(k, ""): v for k, v in trial.items()} for trial in self.memory.favourites)
            snapped = np.where(space.numeric, space.snap(np.nan_to_num(liked)), liked)
            drawn.append(np.where(np.isnan(liked), scattered(space, len(liked), rng, self._middle), snapped))
        return np.concatenate(drawn)

    @property
    def _middle(self) -> Floats:
        return np.random.default_rng(self.seed).uniform(0.4, 0.6, len(self.space.names))
