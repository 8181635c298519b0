"""From the trials so far to the next. It keeps no state, so resumed and parallel searches need nothing more."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wherenext.tuning.agent.belief import Belief
from wherenext.tuning.agent.branches import neglected
from wherenext.tuning.agent.candidates import Candidates, every_point, hold, nearby, scattered, untried
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import Policy, shortlist
from wherenext.tuning.agent.threads import one_blas_thread
from wherenext.tuning.agent.trials import PENDING, SCORED, Trials
from wherenext.tuning.space import Floats, Space

POLICY_TRIALS = 20
"""The policy is trained for searches of up to this many trials. Expected improvement takes over from there."""
_SCATTERED, _NEARBY, _REFINED, _MOST_CANDIDATES = 300, 300, 150, 1000
_LEADERS = 4
"""The number of best trials whose neighbours are candidates. All of a Pareto front's are."""


class Choice(NamedTuple):
    belief: Belief
    candidates: Candidates
    shortlist: NDArray[np.intp]
    chosen: int
    """Among the candidates."""

    @property
    def point(self) -> Floats:
        return np.asarray(self.candidates.points[self.chosen])


@dataclass(frozen=True)
class Proposer:
    space: Space
    memories: Mapping[int, Memory]
    """By objective, for those that have a history."""
    policy: Policy | None
    seed: int
    """It moves the point that a search with no history starts near."""

    @one_blas_thread()
    def prepare(self, points: Floats) -> Candidates:
        recalled = {objective: memory.recall(self.space, points) for objective, memory in self.memories.items()}
        return Candidates.of(self.space, points, self._middle, recalled)

    @one_blas_thread()
    def choose(
        self, tried: Candidates, trials: Trials, candidates: Candidates, near: Callable[[Floats], Floats] | None = None
    ) -> Choice:
        """The best of these candidates, and of the further ones that `near` finds around the most promising."""
        policy, offered = self.policy if len(trials.points) < POLICY_TRIALS else None, np.arange(len(candidates.points))
        if branch := neglected(self.space, trials, candidates.points):
            rows, offered = branch
            tried, trials, near = tried.take(rows), trials.take(rows), None
        belief = Belief(self.space, tried, trials, self.memories)
        promise = belief.promise(candidates.take(offered) if branch else candidates)
        if near and len(more := near(candidates.points[np.argsort(-promise)[:5]])):
            refined = self.prepare(more)
            candidates, promise = candidates.joined(refined), np.r_[promise, belief.promise(refined)]
            offered = np.arange(len(promise))
        listed, best = offered[shortlist(promise)], 0
        if policy and belief.suits_policy:
            finalists = candidates.take(listed)
            best = int(np.argmax(policy(belief.features(finalists)) + belief.safety(finalists)))
        return Choice(belief, candidates, listed, int(listed[best]))

    @one_blas_thread()
    def propose(self, trials: Trials, rng: np.random.Generator, held: Floats | None = None) -> Choice | None:
        """The best point that hasn't been tried and that agrees with `held`. None if there is no such point."""
        space = self.space
        held = np.full(len(space.names), np.nan) if held is None else held

        def admit(points: Floats) -> Floats:
            points = hold(space, points, held)
            return np.asarray(points[untried(points, trials.points) & space.permits(points)])

        def near(points: Floats) -> Floats:
            return admit(nearby(space, points, _REFINED, rng))

        listed = every_point(space, held, _MOST_CANDIDATES)
        points = admit(self._draw(trials, rng) if listed is None else listed)
        if not len(points) and listed is None:  # nearly everything has been tried, and sampling missed the rest
            listed = every_point(space, held)
            points = points if listed is None else admit(listed)[:_MOST_CANDIDATES]
        if not len(points):
            return None
        candidates = self.prepare(points[rng.permutation(len(points))])
        refine = listed is None and (trials.states != PENDING).any()
        return self.choose(self.prepare(trials.points), trials, candidates, near if refine else None)

    def _draw(self, trials: Trials, rng: np.random.Generator) -> Floats:
        space = self.space
        drawn = [scattered(space, _SCATTERED, rng), scattered(space, _SCATTERED // 3, rng, self._middle)]
        scored = trials.take(np.flatnonzero(trials.states == SCORED))
        if len(merit := scored.merit()):
            leaders = merit >= np.sort(merit)[-_LEADERS:][0]
            drawn.append(nearby(space, scored.points[leaders], _NEARBY, rng))
        names = {name.casefold(): name for name in space.names}
        for memory in self.memories.values():
            liked = space.encode({names.get(k, ""): v for k, v in trial.items()} for trial in memory.favourites)
            snapped = np.where(space.numeric, space.snap(np.nan_to_num(liked)), liked)
            drawn.append(np.where(np.isnan(liked), scattered(space, len(liked), rng, self._middle), snapped))
        return np.concatenate(drawn)

    @property
    def _middle(self) -> Floats:
        return np.random.default_rng(self.seed).uniform(0.4, 0.6, len(self.space.names))
