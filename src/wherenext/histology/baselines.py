"""Networks that are trained end to end on the whole image, shrunk to a square.

`resnet18` fine-tunes all of ResNet-18, and `backbone` the last quarter of any encoder. Both keep the pretrained batch
statistics. `cnn` is four convolutions from scratch.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from wherenext.histology.calibration import believe, calibrate
from wherenext.histology.data.balance import balance
from wherenext.histology.data.collection import Collection
from wherenext.histology.data.lens import PLAIN, TURNS, Lens, Variant, draw_stains
from wherenext.histology.data.region import read_to_encode
from wherenext.histology.data.splits import Split
from wherenext.histology.data.tissue import Glimpse, Tissue
from wherenext.histology.diagnosis import Finding
from wherenext.histology.method import Method
from wherenext.histology.settings import TissueSettings
from wherenext.learn.pretrained.backbone import Backbone, pooled
from wherenext.learn.pretrained.loading import RESNET_18, lasting_name, load_backbone
from wherenext.learn.supervised import Supervised
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful
from wherenext.runs.trainer import Trainer, seeded
from wherenext.study.tracking import Track

_TINY = {"steps": 4, "side": 32, "batch_size": 4, "threads": 1}


class BaselineSettings(TissueSettings):
    fixed = TissueSettings.fixed | {"encoder", "frozen", "side"}
    at_prediction = (*TissueSettings.at_prediction, "encoder")

    encoder: str | None = RESNET_18
    """A name on the Hugging Face hub, or a folder. Unset, a small CNN is trained from scratch."""
    frozen: float = Field(0.0, ge=0, le=1)
    """The share of the encoder's weight tensors, from its input on, that don't learn."""
    side: int = Field(224, ge=32, le=2048)
    dropout: float = Field(0.5, ge=0, lt=1)
    augment: bool = True
    """Show every training image at a random flip and quarter turn."""

    steps: PositiveInt = 150
    decay_steps: PositiveInt | None = 150
    evaluate_every: PositiveInt = 50
    warmup_steps: NonNegativeInt = 10
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 5e-4
    weight_decay: NonNegativeFloat = 0.05
    threads: int = Field(2, ge=1, le=1024)


class _Network(nn.Module):
    temperature: Tensor

    def __init__(self, body: nn.Module, side: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.body = body.eval()
        with torch.no_grad():
            features = self._features(torch.zeros(1, 3, side, side)).shape[1]
        self.head = nn.Sequential(nn.LayerNorm(features), nn.Dropout(dropout), nn.Linear(features, classes))
        self.register_buffer("temperature", torch.tensor(1.0))

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self._features(images))
        return logits

    def _features(self, images: Tensor) -> Tensor:
        return pooled(self.body(images) if isinstance(self.body, Backbone) else [self.body(2 * images - 1)])


def _small_cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64), (64, 128)):
        layers += nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    return nn.Sequential(*layers)


class FineTuned(Method[BaselineSettings]):
    settings_type = BaselineSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}, "tiny": _TINY}
    defined_by = frozenset({"encoder", "frozen"})
    network: _Network

    def __init__(self, settings: BaselineSettings, classes: Sequence[str], encoder: nn.Module | None = None) -> None:
        super().__init__(settings, classes)
        with seeded(settings.seed):
            body = self._pretrained(encoder) if settings.encoder else _small_cnn()
            self.network = _Network(body, settings.side, len(classes), settings.dropout)
        self.fingerprint = {"colours": body.colours()} if isinstance(body, Backbone) else None

    def recognises(self, fingerprint: dict[str, Any] | None) -> bool:
        """A run that doesn't record its colours was trained with the encoder's `first_colours`."""
        if isinstance(body := self.network.body, Backbone) and not fingerprint:
            body.use_first_colours()
            self.fingerprint = {"colours": body.colours()}
            return True
        return super().recognises(fingerprint)

    @classmethod
    def settle(cls, settings: BaselineSettings, collection: Collection) -> tuple[BaselineSettings, Collection]:
        return settings.model_copy(update={"encoder": settings.encoder and lasting_name(settings.encoder)}), collection

    def trainer(self, collection: Collection, split: Split, track: Track) -> Trainer:
        return Supervised(_Task(self, collection, split), self.settings)

    def diagnose(self, tissues: Sequence[Tissue]) -> list[Finding]:
        logits = self.network(torch.cat([self.shrink(tissue) for tissue in tissues]))
        costs = [
            (self.settings.side * tissue.scale) ** 2 * tissue.aspect / math.prod(tissue.size) for tissue in tissues
        ]
        beliefs = believe(logits, self.network.temperature, self.ceiling)
        return [Finding(belief, int(belief.argmax()), cost) for belief, cost in zip(beliefs, costs, strict=True)]

    def shrink(self, tissue: Tissue, variant: Variant = PLAIN) -> Tensor:
        pixels = read_to_encode(tissue, Glimpse(0, 0, *tissue.size, (self.settings.side, self.settings.side)))
        return Lens(pixels, self.settings.normalise, variant)(pixels[None])

    def sample(self) -> tuple[Tensor, ...]:
        side = self.settings.side
        return (torch.as_tensor(np.random.default_rng(0).random((2, 3, side, side), np.float32)),)

    def _pretrained(self, encoder: nn.Module | None) -> Backbone:
        backbone = load_backbone(str(self.settings.encoder) if encoder is None else deepcopy(encoder))
        backbone.freeze(self.settings.frozen)
        for weights in backbone.parameters():  # the optimiser keeps them in one flat tensor
            weights.data = weights.data.clone(memory_format=torch.contiguous_format)
        return backbone


class PartlyFrozen(FineTuned):
    defined_by = frozenset()
    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {"frozen": 0.75}, "tiny": _TINY | {"frozen": 0.75}}


class FromScratch(FineTuned):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "default": {"encoder": None, "steps": 400, "decay_steps": 400, "learning_rate": 3e-3, "dropout": 0.2},
        "tiny": _TINY | {"encoder": None},
    }


class _Task(Stateful):
    saved = ()

    def __init__(self, method: FineTuned, collection: Collection, split: Split) -> None:
        self.network, self.sample = method.network, method.sample
        self._method, self._settings, self._collection = method, method.settings, collection
        self._examples, self._validation = balance(collection, split.training, method.settings), split.validation

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        settings, examples = self._settings, self._examples
        drawn = examples.draw(settings.batch_size, rng)
        turns = rng.integers(TURNS, size=len(drawn)) if settings.augment else examples.turns[drawn]
        variants = [Variant(int(turn), draw_stains(settings.stain, rng)) for turn in turns]
        logits = self.network(torch.cat(list(map(self._image, examples.rows[drawn], variants))))
        labels = torch.as_tensor(self._collection.labels[examples.rows[drawn]])
        loss = (cross_entropy(logits, labels, reduction="none") * examples.weights[drawn]).mean()
        return loss, {"accuracy": (logits.argmax(1) == labels).float().mean().item()}

    def evaluate(self) -> Row:
        logits = torch.cat([self.network(self._image(row)) for row in self._validation])
        return calibrate(logits, self.network.temperature, self._collection, self._validation)

    def _image(self, row: int, variant: Variant = PLAIN) -> Tensor:
        with self._method.open(self._collection.specimens[row]) as tissue:
            return self._method.shrink(tissue, variant)
