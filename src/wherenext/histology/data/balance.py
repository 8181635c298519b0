"""Which training images are shown how often, so that no class or case drowns out the rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wherenext.histology.data.collection import Collection, Rows
from wherenext.histology.data.lens import TURNS
from wherenext.histology.settings import TissueSettings


class Examples(NamedTuple):
    """Each is [examples]."""

    rows: Rows
    turns: Rows
    chances: NDArray[np.float64]
    weights: Tensor
    """Of each example's loss. Their mean over draws is 1."""

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        return rng.choice(len(self.rows), count, p=self.chances)

    def repeat(self, times: int) -> Examples:
        """The whole list, this many times over."""
        rows, turns = np.tile(self.rows, times), np.tile(self.turns, times)
        return Examples(rows, turns, np.tile(self.chances / times, times), self.weights.repeat(times))


def balance(collection: Collection, rows: Rows, settings: TissueSettings) -> Examples:
    """`sampling` draws rare classes more often, `weights` makes their losses count more, and `turns` adds their
    flips and quarter turns, up to all eight.
    """
    labels = collection.labels[rows]
    chances = image_shares(collection, rows) if settings.equal_groups else np.ones(len(rows))
    totals = np.bincount(labels, chances)
    rarity = totals.max() / totals[labels]

    copies = np.rint(rarity).clip(max=TURNS).astype(int) if settings.balance == "turns" else np.ones_like(labels)
    chances = np.repeat(chances * rarity if settings.balance == "sampling" else chances, copies)
    weights = np.repeat(rarity if settings.balance == "weights" else np.ones(len(rows)), copies)
    chances /= chances.sum()
    turns = np.concatenate([np.arange(count) for count in copies])
    return Examples(np.repeat(rows, copies), turns, chances, torch.tensor(weights / (weights @ chances)).float())


def image_shares(collection: Collection, rows: Rows) -> NDArray[np.float64]:
    """One over the number of these images that have its group and class."""
    pairs = collection.groups[rows] * len(collection.classes) + collection.labels[rows]
    _, index, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return 1 / counts[index]
