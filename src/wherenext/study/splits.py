"""Splits that keep each patient, task or person on one side."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wherenext.files.errors import InputError


def split_by_group(groups: ArrayLike, shares: Sequence[float], seed: int) -> list[NDArray[np.intp]]:
    """The row numbers of each part. Parts get these shares of the groups, and at least one each.

    Which groups go where doesn't depend on the order of the rows.
    """
    names, group = np.unique(groups, return_inverse=True)
    if len(names) < len(shares):
        raise InputError(f"a split into {len(shares)} parts needs as many groups, and there are {len(names)}")
    wanted = np.asarray(shares) / sum(shares) * len(names)
    sizes = np.maximum(wanted.astype(int), 1)
    while spare := len(names) - sizes.sum():
        shortfall = wanted - sizes
        sizes[shortfall.argmax() if spare > 0 else np.where(sizes > 1, shortfall, np.inf).argmin()] += np.sign(spare)
    part = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(shares)), sizes))
    return [np.flatnonzero(part[group] == index) for index in range(len(shares))]


def split_by_class(groups: ArrayLike, classes: ArrayLike, shares: Sequence[float], seed: int) -> list[NDArray[np.intp]]:
    """As `split_by_group`, but each part gets about its share of every class's rows.

    A class reaches every part if it has enough groups. If it hasn't, the parts with larger shares come first.
    """
    group, label = (np.unique(values, return_inverse=True)[1] for values in (groups, classes))
    counts = np.zeros((group.max() + 1, label.max() + 1))
    np.add.at(counts, (group, label), 1)
    if len(counts) < len(shares):
        raise InputError(f"a split into {len(shares)} parts needs as many groups, and there are {len(counts)}")

    share, held = np.asarray(shares, dtype=np.float64), np.zeros((len(shares), counts.shape[1]))
    part, shuffled = np.full(len(counts), -1), np.random.default_rng(seed).permutation(len(counts))
    for rarest in np.argsort((counts > 0).sum(0), kind="stable"):
        for index in shuffled[(counts[shuffled, rarest] > 0) & (part[shuffled] < 0)]:
            empty = ~held.any(1)
            must_fill = empty & (empty.sum() == (part < 0).sum())
            # The last key decides first.
            part[index] = np.lexsort((held.sum(1) / share, -share, held[:, rarest] / share, ~must_fill))[0]
            held[part[index]] += counts[index]
    return [np.flatnonzero(part[group] == index) for index in range(len(shares))]
