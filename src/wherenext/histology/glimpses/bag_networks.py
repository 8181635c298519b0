"""Networks that read every site of an image, or every patch of a feature bag."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from wherenext.histology.glimpses.layers import Probe, Standardise
from wherenext.histology.glimpses.lesions import LesionFinder, centred
from wherenext.histology.glimpses.looking import Bags

_ABMIL_WIDTH, _ATTENTION_WIDTH = 128, 64


class BagNetwork(nn.Module, ABC):
    temperature: Tensor
    input: Standardise
    lesions: LesionFinder | None

    def forward(self, *parts: Tensor) -> Tensor:
        """The fields of `Bags` -> logits."""
        logits = self.read(bags := Bags(*parts))
        return self.lesions.mix(logits, self.search(bags)) if self.lesions else logits

    def scores(self, bags: Bags) -> Tensor:
        """[batch, sites, classes]: the lesion finder's."""
        assert self.lesions
        scores: Tensor = self.lesions.score(self.input(bags.glimpses))
        return scores

    def search(self, bags: Bags) -> Tensor:
        """The lesion detectors' log odds."""
        assert self.lesions
        logits: Tensor = self.lesions(self.scores(bags), bags.real, bags.neighbours)
        return logits

    @abstractmethod
    def read(self, bags: Bags) -> Tensor:
        """Logits, without any lesion finder's."""

    @abstractmethod
    def evidence(self, bags: Bags) -> Tensor:
        """[batch, sites, classes]."""

    @abstractmethod
    def fit_inputs(self, images: Sequence[Mapping[str, Tensor]]) -> None: ...

    @abstractmethod
    def roughness(self) -> Tensor: ...


class MeanAndLesions(BagNetwork):
    """Ours, where every feature is at hand: a linear reading of the mean, and the search for a lesion."""

    def __init__(self, features: int, classes: int, lesions: bool) -> None:
        super().__init__()
        self.probe, self.input = Probe(features, classes), Standardise(features)
        self.lesions = LesionFinder(features, classes) if lesions else None
        self.register_buffer("temperature", torch.tensor(1.0))

    def read(self, bags: Bags) -> Tensor:
        logits: Tensor = self.probe(bags.overview)
        return logits

    def evidence(self, bags: Bags) -> Tensor:
        read: Tensor = self.probe(bags.glimpses)
        if not self.lesions:
            return read
        contrasts = centred(self.scores(bags), bags.real)
        return self.lesions.mix(read, self.lesions.evidence(contrasts, bags.neighbours))

    def fit_inputs(self, images: Sequence[Mapping[str, Tensor]]) -> None:
        self.probe.fit_inputs(images)
        self.input.fit_sites(images, "glimpses")

    def roughness(self) -> Tensor:
        return self.probe.roughness() + (self.lesions.roughness() if self.lesions else 0)


class GatedAttention(BagNetwork):
    """Attention-based multiple-instance learning, ABMIL (Ilse, Tomczak and Welling, 2018), with CLAM's dropout."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.input, self.lesions = Standardise(features), None
        self.embed = nn.Sequential(nn.Linear(features, _ABMIL_WIDTH), nn.ReLU(), nn.Dropout(0.25))
        self.content, self.gate = (nn.Linear(_ABMIL_WIDTH, _ATTENTION_WIDTH) for _ in range(2))
        self.attend, self.classify = nn.Linear(_ATTENTION_WIDTH, 1), nn.Linear(_ABMIL_WIDTH, classes)
        self.register_buffer("temperature", torch.tensor(1.0))

    def read(self, bags: Bags) -> Tensor:
        return self._parts(bags).sum(1)

    def evidence(self, bags: Bags) -> Tensor:
        return self._parts(bags) * bags.real.sum(1)[:, None, None]

    def fit_inputs(self, images: Sequence[Mapping[str, Tensor]]) -> None:
        self.input.fit_sites(images, "glimpses")

    def roughness(self) -> Tensor:
        """It is held back by dropout, weight decay and the choice of checkpoint."""
        return torch.tensor(0.0)

    def _parts(self, bags: Bags) -> Tensor:
        """What each site adds to the logits."""
        embedded = self.embed(self.input(bags.glimpses) * bags.glimpses.shape[2] ** 0.5)
        scores = self.attend(self.content(embedded).tanh() * self.gate(embedded).sigmoid())
        parts: Tensor = scores.masked_fill(~bags.real[..., None], -torch.inf).softmax(1) * self.classify(embedded)
        return parts
