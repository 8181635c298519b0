"""A task of a table, as something to search: its rows are the only points, and every score is known."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wherenext.tuning.agent.proposer import Choice, Proposer
from wherenext.tuning.agent.trials import Trials
from wherenext.tuning.history import History
from wherenext.tuning.space import Floats, Space


@dataclass(frozen=True)
class Pool:
    name: str
    space: Space
    points: Floats
    scores: Floats
    constraints: Floats | None = None
    """[rows, constraints], in practice searches."""

    @classmethod
    def of(cls, table: History, task: str) -> Pool:
        """Rows that repeat a point become one, with their mean score. They are put in an order of no meaning."""
        own = table[table.tasks == task]
        points = table.space.encode(own.trials)
        _, first, same = np.unique(np.nan_to_num(points, nan=-9), axis=0, return_index=True, return_inverse=True)
        scores = np.bincount(same.ravel(), own.scores) / np.bincount(same.ravel())
        order = np.random.default_rng(0).permutation(len(first))
        return cls(task, table.space, points[first][order], scores[order])

    @cached_property
    def embedded(self) -> Floats:
        return self.space.embed(self.points)

    def regrets(self, rows: list[int], trials: int) -> Floats:
        """(best - found) / (best - worst) after each trial. A search that runs out of rows stays where it ended."""
        found = np.maximum.accumulate(self.scores[rows])
        return np.pad((self.scores.max() - found) / np.ptp(self.scores), (0, trials - len(rows)), "edge")

    def search(self, proposer: Proposer, trials: int) -> Iterator[tuple[Choice, list[int]]]:
        """Each choice, with the rows that it was made among."""
        everything, tried = proposer.prepare(self.points), list[int]()
        results = Trials.scored(self.points, self.scores, self.constraints)
        while len(tried) < min(trials, len(self.scores)):
            seen, left = np.array(tried, dtype=np.intp), np.setdiff1d(np.arange(len(self.scores)), tried)
            choice = proposer.choose(everything.take(seen), results.take(seen), everything.take(left))
            tried.append(int(left[choice.chosen]))
            yield choice, left.tolist()

    def rows_chosen(self, proposer: Proposer, trials: int) -> list[int]:
        return [left[choice.chosen] for choice, left in self.search(proposer, trials)]


def pools_of(table: History) -> list[Pool]:
    """Those tasks in which the parameters make a difference."""
    pools = [Pool.of(table, str(task)) for task in np.unique(table.tasks)]
    return [pool for pool in pools if np.ptp(pool.scores) > 0]
