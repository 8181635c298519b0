"""The methods that read every site: ABMIL, and ours on feature bags, where there is no overview to choose from."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from wherenext.histology.data.bags import BagTissue
from wherenext.histology.data.collection import Collection, Rows
from wherenext.histology.data.tissue import Tissue
from wherenext.histology.diagnosis import Heatmap
from wherenext.histology.glimpses import features
from wherenext.histology.glimpses.bag_networks import BagNetwork, GatedAttention, MeanAndLesions
from wherenext.histology.glimpses.encoded import Features
from wherenext.histology.glimpses.frozen import FrozenEncoder
from wherenext.histology.glimpses.looking import Bags
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.histology.glimpses.survey import Layout
from wherenext.histology.glimpses.tasks import BagTask


class FullBag(FrozenEncoder):
    view = staticmethod(features.site_features)
    task_type = BagTask
    network: BagNetwork

    def sample(self) -> tuple[Tensor, ...]:
        glimpses = self._example["overview"].float().expand(len(self._example["sites"]), -1)
        return tuple(Bags.of([self._example | {"glimpses": glimpses, "costs": torch.ones(2)}]))

    def _read(
        self, images: Sequence[Features], settings: GlimpseSettings, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        read = [(self.network(*Bags.of([image])), image["costs"][1] * len(image["sites"])) for image in images]
        return torch.cat([logits for logits, _ in read]), torch.stack([pixels for _, pixels in read])

    def _heatmap(self, tissue: Tissue, image: Features) -> Heatmap | None:
        evidence = (self.network.evidence(Bags.of([image]))[0] / self.network.temperature).numpy(force=True)
        if isinstance(tissue, BagTissue):
            bag = tissue.bag
            return None if bag.coords is None else Heatmap(bag.coords, (bag.side, bag.side), evidence)
        layout = Layout.of(tissue, self.settings)
        return Heatmap(layout.corners(image["sites"]), layout.sides, evidence)


class OursOnBags(FullBag):
    def _build(self, width: int, classes: int) -> BagNetwork:
        return MeanAndLesions(width, classes, self.settings.lesions)

    def _weigh(self, images: Sequence[Features], collection: Collection, rows: Rows) -> None:
        if self.network.lesions:
            each = (Bags.of([image]) for image in images)
            self.network.lesions.weigh(((self.network.read(b), self.network.search(b)) for b in each), collection, rows)


class AbmilSettings(GlimpseSettings):
    learning_rate: PositiveFloat = 5e-4
    weight_decay: NonNegativeFloat = 0.05
    evaluate_every: PositiveInt = 50


class Abmil(FullBag):
    settings_type = AbmilSettings

    def _build(self, width: int, classes: int) -> BagNetwork:
        return GatedAttention(width, classes)
