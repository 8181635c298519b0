"""What the methods on frozen features share: the encoder, its cache, training and calibration."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median, mode
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wherenext.files.errors import InputError
from wherenext.histology.calibration import believe, calibrate
from wherenext.histology.data.bags import Bag, BagTissue, read_bag
from wherenext.histology.data.balance import balance
from wherenext.histology.data.collection import Collection, Rows
from wherenext.histology.data.lens import PLAIN, Lens, Variant, draw_stains
from wherenext.histology.data.splits import Split
from wherenext.histology.data.tissue import Tissue
from wherenext.histology.diagnosis import Finding, Heatmap
from wherenext.histology.glimpses.bag_networks import BagNetwork
from wherenext.histology.glimpses.encoded import Encoded, Features, Recall
from wherenext.histology.glimpses.features import FeatureCache, View, bag_features
from wherenext.histology.glimpses.layers import Probe
from wherenext.histology.glimpses.network import GlimpseNetwork
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.histology.glimpses.survey import Layout, Overview, survey
from wherenext.histology.glimpses.tasks import ProbeTask
from wherenext.histology.method import Method
from wherenext.histology.settings import MODULE
from wherenext.learn.pretrained.loading import lasting_name, load_backbone
from wherenext.learn.supervised import Supervised
from wherenext.runs.metrics import Row
from wherenext.runs.trainer import Trainer, seeded
from wherenext.study.tracking import Track, untracked

_BATCH_PATCHES = 2**16


class FrozenEncoder(Method[GlimpseSettings]):
    """A small network on cached features. A subclass says which features, and how they are read."""

    settings_type = GlimpseSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {"default": {}, "tiny": {"steps": 20, "warmup_steps": 2}}
    view: View
    task_type: ClassVar[type[ProbeTask]]
    network: Probe | GlimpseNetwork | BagNetwork

    def __init__(self, settings: GlimpseSettings, classes: Sequence[str], encoder: nn.Module | None = None) -> None:
        super().__init__(settings, classes)
        self.takes_bags = bool(settings.bag_width)
        if settings.bag_width:
            self._example = bag_features(Bag(torch.zeros(8, settings.bag_width), None, 1))
        else:
            self.backbone = load_backbone(settings.encoder if encoder is None else encoder)
            self._try_encoder()
        with seeded(settings.seed):
            self.network = self._build(len(self._example["overview"]), len(classes))

    @classmethod
    def settle(cls, settings: GlimpseSettings, collection: Collection) -> tuple[GlimpseSettings, Collection]:
        if collection.of_bags:
            return _settle_on_bags(settings, collection)
        side = median(min(entry.size) for entry in collection.entries)
        glimpse = settings.glimpse or min(64, max(16, int(side / 6)))
        settled = {"glimpse": glimpse, "encoder": lasting_name(settings.encoder), "bag_width": None}
        return settings.model_copy(update=settled), collection.at_least(glimpse)

    def screen(self, collection: Collection, track: Track) -> Collection:
        if self.takes_bags:
            return collection
        found = self._features(collection, [(row, PLAIN) for row in range(len(collection.entries))], track)
        return collection.without({row: error for row, error in enumerate(found) if isinstance(error, InputError)})

    def recognises(self, fingerprint: dict[str, Any] | None) -> bool:
        if not (self.fingerprint and fingerprint):
            return self.takes_bags and not fingerprint
        if self.fingerprint["weights"] != fingerprint["weights"]:
            self.backbone.suit(fingerprint["weights"])
            self._try_encoder()
        same_weights = self.fingerprint["weights"] == fingerprint["weights"]
        return same_weights and bool(np.allclose(self.fingerprint["response"], fingerprint["response"], rtol=0.01))

    @torch.no_grad()
    def diagnose(self, tissues: Sequence[Tissue]) -> list[Finding]:
        findings = []
        for tissue in tissues:
            appearance, image = self.inspect(tissue), self._encode_now(tissue)
            (finding,) = self.conclude([image], self.settings)
            whole_image, heatmap = image["overview"].double().numpy(force=True), self._heatmap(tissue, image)
            findings.append(finding._replace(appearance=appearance, features=whole_image, heatmap=heatmap))
        return findings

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

        def evaluate() -> Row:
            self._weigh(validation, collection, split.validation)
            return self.validate(validation, collection, split.validation)

        labels = torch.as_tensor(collection.labels[examples.rows])
        task = self.task_type(self.network, training, labels, examples, settings, evaluate=evaluate, sample=self.sample)
        return Supervised(task, settings)

    @torch.no_grad()
    def validate(
        self, images: Sequence[Features], collection: Collection, rows: Rows, rng: np.random.Generator | None = None
    ) -> Row:
        """Calibrate on these validation images, and give their figures. With `rng`, it is for random glimpses."""
        logits, pixels = self._read(images, self.settings, rng)
        return calibrate(logits, self.network.temperature, collection, rows) | {"pixels": pixels.mean().item()}

    def encode(self, collection: Collection, shown: Sequence[tuple[int, Variant]], track: Track = untracked) -> Encoded:
        if self.takes_bags:
            recalls = (partial(_read_bag, collection.specimens[row].path) for row, _ in shown)
            return Encoded.of((recall(), recall) for recall in recalls)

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
        beliefs = believe(logits, self.network.temperature, self.ceiling)
        return [
            Finding(belief, int(belief.argmax()), float(cost)) for belief, cost in zip(beliefs, pixels, strict=True)
        ]

    @abstractmethod
    def _build(self, width: int, classes: int) -> Probe | GlimpseNetwork | BagNetwork: ...

    @abstractmethod
    def _read(
        self, images: Sequence[Features], settings: GlimpseSettings, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Logits before calibration, and the share of pixels that each image cost."""

    def _weigh(self, images: Sequence[Features], collection: Collection, rows: Rows) -> None:
        """Choose the lesion finder's share in the belief, if there is one, on these validation images."""

    def _heatmap(self, tissue: Tissue, image: Features) -> Heatmap | None:
        return None

    def _embed(self, collection: Collection, rows: Rows) -> NDArray[np.float64]:
        images = self.encode(collection, [(row, PLAIN) for row in rows])
        return torch.stack([image["overview"] for image in images]).double().numpy(force=True)

    def _encode_now(self, tissue: Tissue) -> Features:
        if not isinstance(tissue, BagTissue):
            return self.view(tissue, PLAIN, self.backbone, self.settings)
        if (width := tissue.bag.features.shape[1]) != self.settings.bag_width:
            raise InputError(f"its patches have {width} features, and the run's had {self.settings.bag_width}")
        return bag_features(tissue.bag)

    def _try_encoder(self) -> None:
        self._example = self._survey_noise()
        response = [part.float().norm().item() for part in self._example["overview"].chunk(8)]
        self.fingerprint = {"weights": (weights := self.backbone.fingerprint()), "response": response}
        # The weights of a user's own module don't say what its code does with them.
        code = "".join(f" {value:.3g}" for value in response) * (self.settings.encoder == MODULE)
        self._cache = FeatureCache(self.view, self.backbone, weights + code, self.settings)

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
        overview = Overview(layout, noise)
        overview.image = Lens(noise, "none")(noise[None])  # as it is, so that the fingerprint is the encoder's alone
        try:
            self.backbone(torch.zeros(2, 3, side, side))
            return survey([overview], self.backbone, most=8)[0]
        except (RuntimeError, ValueError, TypeError, AssertionError) as error:
            cause = f"the encoder takes no RGB image of {side} pixels or of its usual size; it said: {error!s:.200}"
            raise InputError(cause, self.settings.encoder) from error


def _settle_on_bags(settings: GlimpseSettings, collection: Collection) -> tuple[GlimpseSettings, Collection]:
    """Bags of another width are left out, and large bags make for small batches."""
    if settings.stain or settings.balance == "turns" or settings.normalise != "none":
        raise InputError("stain, normalise and turns need pixels, and these are feature bags", collection.source)
    width, patches = mode(e.size[0] for e in collection.entries), median(e.size[1] for e in collection.entries)
    batch = min(settings.batch_size, max(2, int(_BATCH_PATCHES / patches)))
    settled = {"bag_width": width} | ({} if "batch_size" in settings.model_fields_set else {"batch_size": batch})
    odd = {
        row: InputError(f"its patches have {entry.size[0]} features, and the others' have {width}", entry.specimen.name)
        for row, entry in enumerate(collection.entries)
        if entry.size[0] != width
    }
    return settings.model_copy(update=settled), collection.without(odd)


def _read_bag(path: Path) -> Features:
    return bag_features(read_bag(path))
