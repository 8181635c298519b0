"""Practice searches, in which the score of every candidate is known, chosen or not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import Policy
from wherenext.tuning.agent.proposer import POLICY_TRIALS, Choice, Proposer
from wherenext.tuning.agent.trials import Trials
from wherenext.tuning.history import History
from wherenext.tuning.pool import Pool
from wherenext.tuning.space import Floats
from wherenext.tuning.teaching.lookahead import rollouts
from wherenext.tuning.teaching.synthetic import Landscape, random_family

_SETTLED = 0.05
"""Progress is over the regret that is left plus this, so that late trials count, but not without limit."""
_CONSTRAINED = 0.2
"""The share of searches among rows that get a made-up constraint."""
_MOST_ROWS = 500


class Decision(NamedTuple):
    features: NDArray[np.float32]
    """[shortlist, features]."""
    progress: Floats
    """[shortlist]: the share of the remaining regret that each candidate would have removed, or led to removing."""


class Practice(Protocol):
    def __call__(self, policy: Policy | None, steps: int, rng: np.random.Generator) -> Iterator[Decision]:
        """The decisions of a few searches, each judged over this many trials."""


def synthetic_practice(policy: Policy | None, steps: int, rng: np.random.Generator) -> Iterator[Decision]:
    """Four tasks of a new family: with its history and without, among a table's rows and over the whole space."""
    table, landscapes = random_family(rng, tasks=4 + int(rng.choice([1, 2, 4, 8, 16])))
    searched = list(landscapes)[:4]
    memories = _thinned(table[~np.isin(table.tasks, searched)], rng)
    for number, task in enumerate(searched):
        pool, proposer = Pool.of(table, task), Proposer(table.space, memories if number % 2 else {}, policy, _seed(rng))
        if number < 2:
            yield from _among_rows(pool, proposer, steps, rng)
        else:
            yield from _anywhere(landscapes[task], pool, proposer, steps, rng)


def table_practice(table: History, searched: list[Pool]) -> Practice:
    """Searches of these tasks of a table, half of them with a sample of `table`'s other tasks as their history."""

    def practise(policy: Policy | None, steps: int, rng: np.random.Generator) -> Iterator[Decision]:
        pools = [searched[index] for index in rng.integers(len(searched), size=2)]
        others = np.setdiff1d(table.tasks, [pool.name for pool in pools])
        memories = _thinned(table[np.isin(table.tasks, rng.permutation(others)[:16])], rng) if len(others) else {}
        # A table's tasks can be so alike that the policy wins at once, and would forget how to search.
        for pool, chooser in zip(pools, (policy, None), strict=True):
            for own in (memories, {}):
                yield from _among_rows(pool, Proposer(pool.space, own, chooser, _seed(rng)), steps, rng)

    return practise


def mixed_practice(tables: Sequence[Practice], synthetic_share: float) -> Practice:
    def practise(policy: Policy | None, steps: int, rng: np.random.Generator) -> Iterator[Decision]:
        chosen = synthetic_practice if rng.random() < synthetic_share else tables[rng.integers(len(tables))]
        return chosen(policy, steps, rng)

    return practise


def _among_rows(pool: Pool, proposer: Proposer, steps: int, rng: np.random.Generator) -> Iterator[Decision]:
    kept = np.r_[pool.scores.argmax(), pool.scores.argmin(), rng.permutation(len(pool.scores))[:_MOST_ROWS]]
    pool = replace(pool, points=pool.points[np.unique(kept)], scores=pool.scores[np.unique(kept)])
    if rng.random() < _CONSTRAINED:
        costs = Landscape.draw(pool.space, rng)(pool.points, rng)
        pool = replace(pool, constraints=costs[:, None] - np.quantile(costs, rng.uniform(0.2, 0.8)))
    everything, tried = Trials.scored(pool.points, pool.scores, pool.constraints), list[int]()
    for choice, left in pool.search(proposer, _length(rng)):
        so_far, listed = everything.take(np.array(tried, np.intp)), everything.take(np.array(left)[choice.shortlist])
        yield from _decision(choice, so_far, listed, pool.scores[everything.feasible], steps)
        tried.append(left[choice.chosen])


def _anywhere(
    landscape: Landscape, pool: Pool, proposer: Proposer, steps: int, rng: np.random.Generator
) -> Iterator[Decision]:
    points, found = pool.points[:0], list[float]()
    for _ in range(_length(rng)):
        choice = proposer.propose(so_far := Trials.scored(points, np.array(found)), rng)
        assert choice
        scores = landscape(listed := choice.candidates.points[choice.shortlist], rng)
        yield from _decision(choice, so_far, Trials.scored(listed, scores), pool.scores, steps)
        points = np.concatenate([points, choice.point[None]])
        found.append(scores[choice.shortlist == choice.chosen].item())


def _decision(choice: Choice, so_far: Trials, listed: Trials, possible: Floats, steps: int) -> Iterator[Decision]:
    """The choice, if it is one that a policy makes. Progress is the mean over the next `steps` trials."""
    if not choice.belief.suits_policy or np.ptp(possible) == 0:
        return
    finalists, scores, found = choice.candidates.take(choice.shortlist), listed.scores[:, 0], so_far.scores[:, 0]
    best, top = max(found[so_far.feasible], default=np.median(possible)), max(possible.max(), scores.max())
    gains = (scores - best).clip(min=0) * listed.feasible / (max(top - best, 0) + _SETTLED * np.ptp(possible))
    paths = rollouts(choice, finalists, scores, found, listed.feasible, steps)
    yield Decision(choice.belief.features(finalists), np.maximum.accumulate(gains[paths], axis=1).mean(1))


def _thinned(history: History, rng: np.random.Generator) -> dict[int, Memory]:
    """Real histories range from a dozen trials of each task to thousands."""
    per_task = len(history.tasks) / len(set(history.tasks))
    kept = history[rng.random(len(history.tasks)) * per_task < rng.choice([12, 50, 200, 400])]
    return {0: Memory(kept)} if len(kept.trials) > 2 else {}


def _length(rng: np.random.Generator) -> int:
    return POLICY_TRIALS if rng.random() < 0.25 else 10


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
