"""Where to look next and when to stop, and whole readings of cached features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from wherenext.histology.calibration import believe
from wherenext.histology.glimpses.encoded import Features
from wherenext.histology.glimpses.network import GlimpseNetwork, Notes
from wherenext.histology.glimpses.settings import GlimpseSettings

STOP = -1


class Bags(NamedTuple):
    """The cached features of a batch of images, padded to the same number of sites."""

    overview: Tensor
    hints: Tensor
    real: Tensor
    neighbours: Tensor
    glimpses: Tensor
    costs: Tensor

    @classmethod
    def of(cls, images: Sequence[Features]) -> Bags:
        marked = [image | {"real": torch.ones(len(image["sites"]), dtype=torch.bool)} for image in images]
        return cls(*(pad_sequence([image[name] for image in marked], batch_first=True) for name in cls._fields))

    def notes(self, network: GlimpseNetwork) -> Notes:
        return network.start(self.overview, self.hints, self.real, self.neighbours, self.glimpses)


def allowance(costs: Tensor, settings: GlimpseSettings) -> Tensor:
    """How many glimpses the budget leaves room for, from the costs of the overview and of a glimpse, [batch, 2]."""
    return ((settings.budget - costs[:, 0]) / costs[:, 1] + 1e-9).floor().clamp(0, settings.most_glimpses)


def next_sites(
    network: GlimpseNetwork, notes: Notes, allowed: Tensor, settings: GlimpseSettings, ceiling: float
) -> Tensor:
    """[batch]: the site that appeals most, or `STOP`."""
    appeal, doubt = network.choose(notes)
    most, site = appeal.max(1)
    unsure = (doubt >= settings.doubt) | ~notes.seen.any(1)  # it takes one glimpse to see whether an image is in focus
    if settings.abstain_below:
        unsure |= believe(network.belief(notes), network.temperature, ceiling).amax(1) < settings.abstain_below
    return site.where(unsure & most.isfinite() & (notes.seen.sum(1) < allowed), STOP)


def mark(notes: Notes, sites: Tensor) -> Notes:
    return notes._replace(seen=notes.seen | (torch.arange(notes.seen.shape[1]) == sites[:, None]))


def look(network: GlimpseNetwork, bags: Bags, settings: GlimpseSettings, ceiling: float) -> Notes:
    notes, allowed = bags.notes(network), allowance(bags.costs, settings)
    while ((sites := next_sites(network, notes, allowed, settings, ceiling)) != STOP).any():
        notes = mark(notes, sites)
    return notes


def look_at_random(network: GlimpseNetwork, bags: Bags, settings: GlimpseSettings, rng: np.random.Generator) -> Notes:
    """The baseline: the same reader spends the whole budget, on tissue chosen by chance."""
    seen = bags.real & (shuffled_ranks(bags.real, rng) < allowance(bags.costs, settings)[:, None])
    return bags.notes(network)._replace(seen=seen)


def shuffled_ranks(real: Tensor, rng: np.random.Generator) -> Tensor:
    """Each site's place in a random order that has the padding last."""
    return (torch.as_tensor(rng.random(real.shape)) + ~real).argsort(1).argsort(1)


def pixels_spent(notes: Notes, costs: Tensor) -> Tensor:
    return costs[:, 0] + notes.seen.sum(1) * costs[:, 1]
