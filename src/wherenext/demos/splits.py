"""Training, validation and test, with no person, speaker or fold of noises in two of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from wherenext.demos.dataset import Case, Dataset
from wherenext.files.errors import InputError
from wherenext.study.splits import split_by_group

_SHARE = 0.15
"""Of the groups, for validation, and again for a single split's test."""


class Split(NamedTuple):
    training: list[Case]
    validation: list[Case]
    test: list[Case]


def groups_of(cases: Sequence[Case]) -> NDArray[np.str_]:
    """Episodes are in one group if they have a participant, something that they share, or their ticks in common."""
    joined = DisjointSet()
    for episode, _ in cases:
        for name in (episode.participant, *episode.shares, f"#{episode.checksum}"):
            joined.add(name)
            joined.merge(episode.participant, name)
    return np.array([joined[case.episode.participant] for case in cases])


def hold_out(dataset: Dataset, seed: int, test: bool) -> Split:
    cases = dataset.cases
    parts = _divide(dataset, cases, [1 - (1 + test) * _SHARE, *[_SHARE] * (1 + test)], seed)
    return Split(parts[0], parts[1], parts[2] if test else [])


def cross_validation(dataset: Dataset, folds: int, seed: int) -> Iterator[Split]:
    """Each decision is tested once. There are fewer folds if there are fewer groups."""
    cases = dataset.cases
    parts = _divide(dataset, cases, [1] * max(min(folds, len(set(groups_of(cases)))), min(folds, 3)), seed)
    for number, test in enumerate(parts):
        rest = [case for other, part in enumerate(parts) if other != number for case in part]
        training, validation = _divide(dataset, rest, [1 - _SHARE, _SHARE], seed + number)
        yield Split(training, validation, test)


def _divide(dataset: Dataset, cases: list[Case], shares: Sequence[float], seed: int) -> list[list[Case]]:
    groups = groups_of(cases)
    if len(set(groups)) < len(shares):
        cause = f"a split into {len(shares)} parts needs as many separate participants, not {len(set(groups))}"
        joined = len(set(groups)) < len({case.episode.participant for case in cases})
        raise InputError(cause + "; those who share a recording or a speaker count as one" * joined, dataset.path)
    return [[cases[row] for row in rows] for rows in split_by_group(groups, shares, seed)]
