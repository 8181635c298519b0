"""Our method, and the two baselines that share its frozen encoder."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.files.errors import InputError
from wherenext.histology.calibration import calibrate
from wherenext.histology.data.balance import balance
from wherenext.histology.data.collection import Collection, Rows
from wherenext.histology.data.lens import PLAIN, Lens, Variant, draw_stains
from wherenext.histology.data.splits import Split
from wherenext.histology.data.tissue import Tissue, require_tissue, whole
from wherenext.histology.diagnosis import Finding
from wherenext.histology.glimpses import features
from wherenext.histology.glimpses.encoded import Encoded, Features, Recall
from wherenext.histology.glimpses.features import FeatureCache, View
from wherenext.histology.glimpses.lesson import GlimpseLesson, ProbeLesson
from wherenext.histology.glimpses.looking import Bags, allowance, look, look_at_random, pixels_spent
from wherenext.histology.glimpses.network import GlimpseNetwork, Probe
from wherenext.histology.glimpses.reading import Reading, tell_all
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.histology.glimpses.survey import Layout, survey
from wherenext.histology.method import Method
from wherenext.histology.settings import MODULE
from wherenext.learn.pretrained.loading import lasting_name, load_backbone
from wherenext.learn.supervised import Supervised
from wherenext.runs.metrics import Row
from wherenext.runs.trainer import Trainer, seeded
from wherenext.study.tracking import Track, untracked

_BATCH = 64


class FrozenEncoder(Method[GlimpseSettings]):
    """A small network on cached features. A subclass says which features, and how they are read."""

    settings_type = GlimpseSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}, "tiny": {"steps": 20, "warmup_steps": 2}}
    view: View
    lesson: ClassVar[type[ProbeLesson]]
    network: Probe | GlimpseNetwork

    def __init__(self, settings: GlimpseSettings, classes: int, encoder: nn.Module | None = None) -> None:
        super().__init__(settings, classes)
        self.backbone = load_backbone(settings.encoder if encoder is None else encoder)
        self._example = self._survey_noise()
        response = [part.float().norm().item() for part in self._example["overview"].chunk(8)]
        self.fingerprint = {"weights": (weights := self.backbone.fingerprint()), "response": response}
        # The weights of a user's own module don't say what its code does with them.
        code = "".join(f" {value:.3g}" for value in response) * (settings.encoder == MODULE)
        self._cache = FeatureCache(self.view, self.backbone, weights + code, settings)
        with seeded(settings.seed):
            self.network = self._build(len(self._example["overview"]), classes)

    @classmethod
    def settle(cls, settings: GlimpseSettings, collection: Collection) -> tuple[GlimpseSettings, Collection]:
        side = median(min(entry.size) for entry in collection.entries)
        glimpse = settings.glimpse or min(64, max(16, int(side / 6)))
        settled = {"glimpse": glimpse, "encoder": lasting_name(settings.encoder)}
        return settings.model_copy(update=settled), collection.at_least(glimpse)

    def screen(self, collection: Collection, track: Track) -> Collection:
        found = self._features(collection, [(row, PLAIN) for row in range(len(collection.entries))], track)
        return collection.without({row: error for row, error in enumerate(found) if isinstance(error, InputError)})

    def recognises(self, fingerprint: dict[str, Any] | None) -> bool:
        ours = self.fingerprint
        if not (ours and fingerprint and ours["weights"] == fingerprint["weights"]):
            return False
        return bool(np.allclose(ours["response"], fingerprint["response"], rtol=0.01))

    def trainer(self, collection: Collection, split: Split, track: Track) -> Trainer:
        settings, plain = self.settings, balance(collection, split.training, self.settings)
        examples = plain.repeat(1 + settings.stain_copies) if settings.stain else plain
        shown = []
        for index, (row, turn) in enumerate(zip(examples.rows.tolist(), examples.turns.tolist(), strict=True)):
            # Stains follow from the image, so that every fold and seed finds the same copies in the cache.
            copy = index // len(plain.rows)
            rng = np.random.default_rng([int(collection.entries[row].digest, 16), copy])
            shown.append((row, Variant(turn, draw_stains(settings.stain if copy else 0, rng))))
        encoded = self.encode(collection, shown + [(row, PLAIN) for row in split.validation], track)
        training, validation = encoded[: len(shown)], encoded[len(shown) :]

        evaluate = partial(self.validate, validation, collection, split.validation)
        labels = torch.as_tensor(collection.labels[examples.rows])
        lesson = self.lesson(self.network, training, labels, examples, settings, evaluate=evaluate, sample=self.sample)
        return Supervised(lesson, settings)

    @torch.no_grad()
    def validate(
        self, images: Sequence[Features], collection: Collection, rows: Rows, rng: np.random.Generator | None = None
    ) -> Row:
        """Calibrate on these validation images, and give their figures. With `rng`, it is for random glimpses."""
        logits, pixels = self._read(images, self.settings, rng)
        return calibrate(logits, self.network.temperature, collection, rows) | {"pixels": pixels.mean().item()}

    def encode(self, collection: Collection, shown: Sequence[tuple[int, Variant]], track: Track = untracked) -> Encoded:
        def each() -> Iterator[tuple[Features, Recall | None]]:
            for (row, variant), found in zip(shown, self._features(collection, shown, track), strict=True):
                if isinstance(found, InputError):
                    raise found
                yield found, self._cache.recaller(collection.entries[row], variant)

        return Encoded.of(each())

    def test(self, collection: Collection, rows: Rows) -> list[Finding]:
        return self.conclude(self.encode(collection, [(row, PLAIN) for row in rows]), self.settings)

    @torch.no_grad()
    def conclude(
        self, images: Sequence[Features], settings: GlimpseSettings, rng: np.random.Generator | None = None
    ) -> list[Finding]:
        """Findings from features. With `rng`, any glimpses are taken at random."""
        logits, pixels = self._read(images, settings, rng)
        beliefs = (logits / self.network.temperature).softmax(1)
        return [
            Finding(belief, int(belief.argmax()), float(cost)) for belief, cost in zip(beliefs, pixels, strict=True)
        ]

    @abstractmethod
    def _build(self, width: int, classes: int) -> Probe | GlimpseNetwork: ...

    @abstractmethod
    def _read(
        self, images: Sequence[Features], settings: GlimpseSettings, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Logits before calibration, and the share of pixels that each image cost."""

    def _features(
        self, collection: Collection, shown: Sequence[tuple[int, Variant]], track: Track
    ) -> Iterator[Features | InputError]:
        found = self._cache.features([(collection.entries[row], variant) for row, variant in shown], self.workers)
        return (each for _, each in zip(track(shown, "Encoding images"), found, strict=True))

    @torch.no_grad()
    def _survey_noise(self) -> Features:
        """Learn the encoder's widths, and that it takes both an overview's shape and a glimpse's."""
        side = self.settings.glimpse
        assert side
        layout = Layout((7 * side, 5 * side), 1, self.settings)
        noise = np.random.default_rng(0).integers(256, size=(*layout.overview.size[::-1], 3), dtype=np.uint8)
        try:
            self.backbone(torch.zeros(2, 3, side, side))
            return survey(layout, noise, Lens(noise, "none"), self.backbone, most=8)
        except (RuntimeError, ValueError, TypeError, AssertionError) as error:
            cause = f"the encoder must take RGB images of any size from {side} pixels, and it said: {error!s:.200}"
            raise InputError(cause, self.settings.encoder) from error


class OneView(FrozenEncoder):
    """Logistic regression on one feature of the image."""

    lesson = ProbeLesson

    def diagnose(self, tissues: Sequence[Tissue]) -> list[Finding]:
        for tissue in tissues:
            require_tissue(tissue.read(whole(tissue.size, 256)))
        return self.conclude([self.view(t, PLAIN, self.backbone, self.settings) for t in tissues], self.settings)

    def sample(self) -> tuple[Tensor, ...]:
        return (self._example["overview"][None].float(),)

    def _build(self, width: int, classes: int) -> Probe:
        return Probe(width, classes)

    def _read(
        self, images: Sequence[Features], settings: GlimpseSettings, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        overviews, costs = (torch.stack([image[name] for image in images]) for name in ("overview", "costs"))
        return self.network(overviews), costs[:, 0]


class OverviewOnly(OneView):
    view = staticmethod(features.overview_features)


class WholeImage(OneView):
    view = staticmethod(features.whole_features)


class Glimpses(FrozenEncoder):
    view = staticmethod(features.site_features)
    lesson = GlimpseLesson
    network: GlimpseNetwork

    def diagnose(self, tissues: Sequence[Tissue]) -> list[Finding]:
        readings = [Reading(self.network, self.backbone, Layout(t.size, t.scale, self.settings)) for t in tissues]
        pairs = list(zip(readings, tissues, strict=True))
        while asking := [(reading, tissue.read(asked)) for reading, tissue in pairs if (asked := reading.ask())]:
            tell_all(*zip(*asking, strict=True))
        return [reading.finding() for reading in readings]

    def test(self, collection: Collection, rows: Rows) -> list[Finding]:
        """Where the cache has only a sample of the sites, images are read afresh, as `predict` would read them."""
        grids = (Layout(collection.entries[row].size, 1, self.settings).grid for row in rows)
        sampled = any(math.prod(grid) > self.settings.sites for grid in grids)
        return Method.test(self, collection, rows) if sampled else super().test(collection, rows)

    def notices(self, collection: Collection) -> list[str]:
        costs = torch.tensor([Layout(entry.size, 1, self.settings).costs for entry in collection.entries])
        if not (blind := int((allowance(costs.double(), self.settings) == 0).sum())):
            return []
        return [f"In {blind:,} images the budget leaves no room for a glimpse; raise budget, or lower glimpse."]

    def sample(self) -> tuple[Tensor, ...]:
        overview, hints = (self._example[name][None].float() for name in ("overview", "hints"))
        return overview, hints, overview[:, None].repeat(1, hints.shape[1], 1)

    def _build(self, width: int, classes: int) -> GlimpseNetwork:
        return GlimpseNetwork(width, self._example["hints"].shape[1], classes)

    def _read(
        self, images: Sequence[Features], settings: GlimpseSettings, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        def batches() -> Iterator[tuple[Tensor, Tensor]]:
            for start in range(0, len(images), _BATCH):
                bags = Bags.of(images[start : start + _BATCH])
                notes = look_at_random(self.network, bags, settings, rng) if rng else look(self.network, bags, settings)
                yield notes.logits, pixels_spent(notes, bags.costs)

        logits, pixels = zip(*batches(), strict=True)
        return torch.cat(logits), torch.cat(pixels)
