"""What every method of classifying tissue offers to training, prediction and comparison."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wherenext.histology.data.appearance import Appearance
from wherenext.histology.data.collection import Collection, Rows
from wherenext.histology.data.opening import open_tissue
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.splits import Split
from wherenext.histology.data.tissue import Tissue
from wherenext.histology.diagnosis import Diagnosis, Finding
from wherenext.histology.familiarity import Familiarity
from wherenext.histology.settings import TissueSettings
from wherenext.runs.trainer import Trainer
from wherenext.study.cluster import HERE, Workers
from wherenext.study.tracking import Track

_MOST_ACQUAINTANCES = 1000
SettingsT = TypeVar("SettingsT", bound=TissueSettings)


class Method(ABC, Generic[SettingsT]):
    """A network for these classes, untrained at first. `encoder` stands in for the one that the settings name."""

    settings_type: type[SettingsT]
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]
    defined_by: ClassVar[frozenset[str]] = frozenset()
    """The settings that make the method what it is called, which one meant for every method leaves alone."""
    network: nn.Module
    fingerprint: dict[str, Any] | None = None
    """Of what the network needs and its checkpoints don't hold: a frozen encoder, or the colours that one is given."""
    workers: Workers = HERE
    """Where a frozen encoder's features are computed."""
    ceiling = 1.0
    """The highest probability that it gives."""
    familiarity = Familiarity()
    takes_bags = False

    def __init__(self, settings: SettingsT, classes: Sequence[str], encoder: nn.Module | None = None) -> None:
        self.settings, self.classes = settings, list(classes)

    @classmethod
    def settle(cls, settings: SettingsT, collection: Collection) -> tuple[SettingsT, Collection]:
        """Fill in the settings that depend on the data, and leave out the images that the method can't take."""
        return settings, collection

    @abstractmethod
    def trainer(self, collection: Collection, split: Split, track: Track) -> Trainer:
        """It must never use a test image."""

    @abstractmethod
    def diagnose(self, tissues: Sequence[Tissue]) -> list[Finding]:
        """No finding depends on the other images in the batch."""

    @abstractmethod
    def sample(self) -> tuple[Tensor, ...]:
        """Arguments for the network, made without data."""

    def screen(self, collection: Collection, track: Track) -> Collection:
        """Do the work on each image that every split needs, and leave out those for which it fails."""
        return collection

    def recognises(self, fingerprint: dict[str, Any] | None) -> bool:
        """Whether a checkpoint with this fingerprint was trained with the encoder that is here."""
        return fingerprint == self.fingerprint

    def notices(self, collection: Collection) -> list[str]:
        """What the user should know about these settings on these images."""
        return []

    def test(self, collection: Collection, rows: Rows) -> list[Finding]:
        findings = []
        self.network.eval()
        for row in rows:
            with self.open(collection.specimens[row]) as tissue, torch.no_grad():
                findings += self.diagnose([tissue])
        return findings

    def get_acquainted(self, collection: Collection, split: Split, track: Track, scale_is_stated: bool) -> None:
        """Learn what the training and validation images look like, so as to know one that is unlike them.

        The scale is stated if the user has said what the plain images are at.
        """
        known = np.concatenate([split.training, split.validation])
        rows = np.sort(np.random.default_rng(0).permutation(known)[:_MOST_ACQUAINTANCES])
        appearances = []
        for row in track(rows.tolist(), "Describing images"):
            with self.open(collection.specimens[row]) as tissue:
                appearances.append(self.inspect(tissue)._replace(mask=None))
        familiarity = Familiarity.of(appearances, self._embed(collection, rows), collection.groups[rows])
        self.familiarity = replace(familiarity, scaled=familiarity.scaled or scale_is_stated)

    def inspect(self, tissue: Tissue) -> Appearance:
        return Appearance() if self.takes_bags else Appearance.inspect(tissue, self.settings.keep_ink)

    def judge(self, finding: Finding) -> Diagnosis:
        """Name a class, unless the image is unfamiliar or the class isn't probable enough."""
        assert finding.appearance
        reasons = self.familiarity.objections(finding.appearance, finding.features)
        cautions = self.familiarity.cautions(finding.appearance)
        return Diagnosis.of(finding, self.classes, self.settings.abstain_below, reasons, cautions)

    def open(self, specimen: Specimen) -> AbstractContextManager[Tissue]:
        return open_tissue(specimen, self.settings, bags=self.takes_bags)

    def _embed(self, collection: Collection, rows: Rows) -> NDArray[np.float64] | None:
        """The `features` that these images' findings would have."""
        return None
