"""Our method on images, and the two baselines that read one view of an image."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from wherenext.files.errors import InputError
from wherenext.histology.data.appearance import Appearance
from wherenext.histology.data.collection import Collection, Rows
from wherenext.histology.data.tissue import Tissue
from wherenext.histology.diagnosis import Finding
from wherenext.histology.glimpses import features
from wherenext.histology.glimpses.encoded import Features
from wherenext.histology.glimpses.frozen import FrozenEncoder
from wherenext.histology.glimpses.layers import Probe
from wherenext.histology.glimpses.looking import Bags, allowance, look, look_at_random, pixels_spent
from wherenext.histology.glimpses.network import GlimpseNetwork
from wherenext.histology.glimpses.reading import read_all
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.histology.glimpses.survey import Layout
from wherenext.histology.glimpses.tasks import GlimpseTask, ProbeTask
from wherenext.histology.method import Method

_BATCH = 64


class OneView(FrozenEncoder):
    """Logistic regression on one feature of the image."""

    task_type = ProbeTask

    def sample(self) -> tuple[Tensor, ...]:
        return (self._example["overview"][None].float(),)

    def _build(self, width: int, classes: int) -> Probe:
        return Probe(width, classes)

    def _read(
        self, images: Sequence[Features], settings: GlimpseSettings, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        overviews, costs = zip(*((image["overview"], image["costs"][0]) for image in images), strict=True)
        return self.network(torch.stack(overviews)), torch.stack(costs)


class OverviewOnly(OneView):
    view = staticmethod(features.overview_features)


class WholeImage(OneView):
    view = staticmethod(features.whole_features)


class Glimpses(FrozenEncoder):
    view = staticmethod(features.site_features)
    task_type = GlimpseTask
    network: GlimpseNetwork

    @classmethod
    def settle(cls, settings: GlimpseSettings, collection: Collection) -> tuple[GlimpseSettings, Collection]:
        settings, collection = super().settle(settings, collection)
        if settings.most_glimpses and 2 * (blind := _without_room(collection, settings)) > len(collection.entries):
            raise InputError(_NO_ROOM.format(blind, settings).removesuffix("."), collection.source)
        return settings, collection

    def diagnose(self, tissues: Sequence[Tissue]) -> list[Finding]:
        return read_all(self, tissues)

    def inspect(self, tissue: Tissue) -> Appearance:
        return Appearance.inspect(tissue, self.settings.keep_ink, Layout.of(tissue, self.settings).overview)

    def test(self, collection: Collection, rows: Rows) -> list[Finding]:
        """Where the cache has only a sample of the sites, images are read afresh, as `predict` would read them."""
        grids = (Layout(collection.entries[row].size, 1, self.settings).grid for row in rows)
        sampled = any(math.prod(grid) > self.settings.sites for grid in grids)
        return Method.test(self, collection, rows) if sampled else super().test(collection, rows)

    def notices(self, collection: Collection) -> list[str]:
        blind = _without_room(collection, self.settings)
        return [_NO_ROOM.format(blind, self.settings).capitalize()] * bool(blind)

    def sample(self) -> tuple[Tensor, ...]:
        overview, hints = (self._example[name][None].float() for name in ("overview", "hints"))
        return overview, hints, overview[:, None].repeat(1, hints.shape[1], 1)

    def _build(self, width: int, classes: int) -> GlimpseNetwork:
        return GlimpseNetwork(width, self._example["hints"].shape[1], classes, self.settings.lesions)

    def _weigh(self, images: Sequence[Features], collection: Collection, rows: Rows) -> None:
        if self.network.lesions:
            each = (bags.notes(self.network)._replace(seen=bags.real) for bags in _batches(images))
            self.network.lesions.weigh(((n.logits, self.network.search(n)[0]) for n in each), collection, rows)

    def _read(
        self, images: Sequence[Features], settings: GlimpseSettings, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        network, logits, pixels = self.network, [], []
        for bags in _batches(images):
            notes = look_at_random(network, bags, settings, rng) if rng else look(network, bags, settings, self.ceiling)
            logits.append(network.belief(notes))
            pixels.append(pixels_spent(notes, bags.costs))
        return torch.cat(logits), torch.cat(pixels)


_NO_ROOM = "in {0:,} images a budget of {1.budget:g} leaves no room for a glimpse; raise budget, or lower glimpse."


def _without_room(collection: Collection, settings: GlimpseSettings) -> int:
    costs = torch.tensor([Layout(entry.size, 1, settings).costs for entry in collection.entries], dtype=torch.float64)
    return int((allowance(costs, settings) == 0).sum())


def _batches(images: Sequence[Features]) -> Iterator[Bags]:
    return (Bags.of(images[start : start + _BATCH]) for start in range(0, len(images), _BATCH))
