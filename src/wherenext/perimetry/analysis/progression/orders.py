"""The orders that a series might have come in. If the eye is stable, its own is as likely as any other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations, product

import numpy as np

from wherenext.perimetry.core.arrays import Floats, Ints


def count_orders(groups: tuple[int, ...]) -> int:
    return math.prod(math.factorial(groups.count(group)) for group in set(groups))


def visits(years: Floats, groups: Sequence[int]) -> tuple[Floats, Ints, tuple[int, ...]]:
    """Each visit's time, each test's visit, and each visit's group.

    Tests at one time share that day's shift, so they change places together, and only with tests of the same groups.
    """
    times, visit = np.unique(years, return_inverse=True)
    held = [set(np.array(groups)[visit == number].tolist()) for number in range(len(times))]
    return times, visit, tuple(map(held.index, held))


@lru_cache(maxsize=64)
def orders(groups: tuple[int, ...], most: int, seed: int = 0) -> Ints:
    """All that keep each test within its group, or `most` at random, [orders, tests]. The real one is first."""
    places = [np.flatnonzero(np.equal(groups, group)) for group in set(groups)]
    if count_orders(groups) <= most:
        shuffled = np.array([np.concatenate(parts) for parts in product(*map(permutations, places))])
    else:
        rng = np.random.default_rng(seed)
        shuffled = np.hstack([np.vstack([own, rng.permuted(np.tile(own, (most - 1, 1)), axis=1)]) for own in places])
    arranged: Ints = shuffled[:, np.argsort(np.concatenate(places))]
    return arranged


def shares_at_least(statistic: Floats) -> Floats:
    """For each order, the share of all whose statistic is as large. The first is the series' p."""
    below = np.searchsorted(np.sort(statistic), statistic - 1e-5 * (1 + abs(statistic)))
    return 1 - below / len(statistic)
