"""Practice searches, in which the score of every candidate is known, chosen or not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wherenext.tuning.agent.belief import Trials
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.policy import Policy
from wherenext.tuning.agent.proposer import POLICY_TRIALS, Proposer
from wherenext.tuning.history import History
from wherenext.tuning.pool import Pool
from wherenext.tuning.space import Floats
from wherenext.tuning.teaching.synthetic import Landscape, random_family

_SETTLED = 0.05
"""Progress is over the regret that is left plus this, so that late trials count, but not without limit."""


class Decision(NamedTuple):
    features: NDArray[np.float32]
    """[shortlist, features]."""
    progress: Floats
    """[shortlist]: the share of the remaining regret that each candidate would have removed."""


class Practice(Protocol):
    def __call__(self, policy: Policy | None, rng: np.random.Generator) -> Iterator[Decision]:
        """The decisions of a few searches."""


def synthetic_practice(policy: Policy | None, rng: np.random.Generator) -> Iterator[Decision]:
    """Four tasks of a new family: with its history and without, among a table's rows and over the whole space."""
    table, landscapes = random_family(rng, tasks=4 + int(rng.choice([1, 2, 4, 8, 16, 30])))
    searched = list(landscapes)[:4]
    memory = _thinned(table[~np.isin(table.tasks, searched)], rng)
    for number, task in enumerate(searched):
        pool, proposer = Pool.of(table, task), Proposer(table.space, memory if number % 2 else None, policy, _seed(rng))
        yield from _among_rows(pool, proposer, rng) if number < 2 else _anywhere(landscapes[task], pool, proposer, rng)


def table_practice(table: History, searched: list[Pool]) -> Practice:
    """Searches of these tasks of a table, half of them with a sample of `table`'s other tasks as their history."""

    def practise(policy: Policy | None, rng: np.random.Generator) -> Iterator[Decision]:
        pools = [searched[index] for index in rng.integers(len(searched), size=2)]
        others = np.setdiff1d(table.tasks, [pool.name for pool in pools])
        memory = _thinned(table[np.isin(table.tasks, rng.permutation(others)[:16])], rng) if len(others) else None
        # A table's tasks can be so alike that the policy wins at once, and would forget how to search.
        for pool, chooser in zip(pools, (policy, None), strict=True):
            for own in (memory, None):
                yield from _among_rows(pool, Proposer(pool.space, own, chooser, _seed(rng)), rng)

    return practise


def _among_rows(pool: Pool, proposer: Proposer, rng: np.random.Generator) -> Iterator[Decision]:
    found: list[float] = []
    for choice, left in pool.search(proposer, _length(rng)):
        yield _decision(choice.features, pool.scores[left][choice.shortlist], found, pool)
        found.append(pool.scores[left[choice.chosen]])


def _anywhere(landscape: Landscape, pool: Pool, proposer: Proposer, rng: np.random.Generator) -> Iterator[Decision]:
    points, found = pool.points[:0], list[float]()
    for _ in range(_length(rng)):
        choice = proposer.propose(Trials.scored(points, np.array(found)), rng)
        assert choice
        scores = landscape(choice.candidates.points[choice.shortlist], rng)
        yield _decision(choice.features, scores, found, pool)
        points = np.concatenate([points, choice.point[None]])
        found.append(scores[choice.shortlist == choice.chosen].item())


def _decision(features: NDArray[np.float32], scores: Floats, found: list[float], pool: Pool) -> Decision:
    best, top = max(found, default=np.median(pool.scores)), max(pool.scores.max(), scores.max())
    return Decision(features, (scores - best).clip(min=0) / (max(top - best, 0) + _SETTLED * np.ptp(pool.scores)))


def _thinned(history: History, rng: np.random.Generator) -> Memory | None:
    """Real histories range from a dozen trials of each task to thousands."""
    per_task = len(history.tasks) / len(set(history.tasks))
    kept = history[rng.random(len(history.tasks)) * per_task < rng.choice([12, 50, 200, 400])]
    return Memory(kept) if len(kept.trials) > 2 else None


def _length(rng: np.random.Generator) -> int:
    return POLICY_TRIALS if rng.random() < 0.25 else 10


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
