"""Features from the frozen encoder, computed once and kept on disk."""

from __future__ import annotations

import hashlib
import json
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from wherenext.files.errors import InputError
from wherenext.histology.data.bags import Bag
from wherenext.histology.data.collection import Entry
from wherenext.histology.data.lens import Lens, Variant
from wherenext.histology.data.opening import open_tissue
from wherenext.histology.data.region import Region, read_to_encode
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Glimpse, Tissue, whole, working_size
from wherenext.histology.glimpses.encoded import Features, Recall
from wherenext.histology.glimpses.lesions import neighbours
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.histology.glimpses.survey import BATCH_PIXELS, Layout, Overview, compact, survey
from wherenext.learn.pretrained.backbone import Backbone, pooled
from wherenext.runs.checkpoint import load_checkpoint, save_checkpoint
from wherenext.study.cluster import Workers

View = Callable[[Tissue, Variant, Backbone, GlimpseSettings], Features]
"""What a method takes from an image: all give `overview` and `costs`, and ours adds its sites."""

MAX_WHOLE_MEGAPIXELS = 25
_VERSION = 3
"""Raise it when the same settings would give other features."""
_SHAPED_BY = ("glimpse", "shrink", "sites", "mpp", "normalise", "keep_ink")


def overview_features(tissue: Tissue, variant: Variant, backbone: Backbone, settings: GlimpseSettings) -> Features:
    overview = Overview.of(tissue, settings, variant)
    features = compact(pooled(backbone(overview.image))[0])
    return {"overview": features, "costs": torch.tensor(overview.layout.costs, dtype=torch.float64)}


def site_features(tissue: Tissue, variant: Variant, backbone: Backbone, settings: GlimpseSettings) -> Features:
    """The survey, and `glimpses`, [sites, features]: what a look at each site would show."""
    overview = Overview.of(tissue, settings, variant)
    (surveyed,) = survey([overview], backbone, settings.sites)
    glimpses = encode_sites(tissue, overview, surveyed["sites"], backbone)
    return surveyed | {"glimpses": glimpses, "costs": torch.tensor(overview.layout.costs, dtype=torch.float64)}


def encode_sites(tissue: Tissue, overview: Overview, sites: Tensor, backbone: Backbone) -> Tensor:
    batches = sites.split(max(1, BATCH_PIXELS // math.prod(overview.layout.site(0).size)))
    crops = (np.stack([tissue.read(overview.layout.site(site)) for site in batch.tolist()]) for batch in batches)
    return torch.cat([compact(pooled(backbone(overview.lens(batch)))) for batch in crops])


def whole_features(tissue: Tissue, variant: Variant, backbone: Backbone, settings: GlimpseSettings) -> Features:
    """Every pixel at its native size. A large image is encoded in equal blocks, whose features are averaged."""
    if too_large_to_read_whole(working_size(tissue)):
        raise InputError(f"it is over {MAX_WHOLE_MEGAPIXELS} megapixels, too large to be read whole")
    Layout.of(tissue, settings)  # refuses what the other views refuse
    lens = Lens(read_to_encode(tissue, whole(tissue.size, 128)), settings.normalise, variant)
    across, down = (math.ceil(side / 1024) for side in working_size(tissue))
    width, height = tissue.size[0] // across, tissue.size[1] // down
    size = round(width / tissue.scale), round(height / tissue.scale / tissue.aspect)
    blocks = [Glimpse(x * width, y * height, width, height, size) for x in range(across) for y in range(down)]
    blocks = [block for block in blocks if not isinstance(tissue, Region) or tissue.inside(block).any()] or blocks
    features = torch.cat([pooled(backbone(lens(read_to_encode(tissue, block)[None]))) for block in blocks])
    return {"overview": compact(features.mean(0)), "costs": torch.ones(2, dtype=torch.float64)}


def bag_features(bag: Bag) -> Features:
    """A feature bag as if every site of an image had been encoded. The mean stands for the overview."""
    glimpses, count = compact(bag.features), len(bag.features)
    return {
        "overview": compact(bag.features.mean(0)),
        "sites": torch.arange(count),
        "neighbours": neighbours(bag.places),
        "hints": torch.zeros(count, 0),
        "glimpses": glimpses,
        "costs": torch.tensor([1, 1 / count], dtype=torch.float64),
    }


def too_large_to_read_whole(size: tuple[int, int]) -> bool:
    return math.prod(size) > MAX_WHOLE_MEGAPIXELS * 10**6


class FeatureCache:
    """Entries are named by the pixels, the encoder's weights and the settings, so a stale one is never found."""

    def __init__(self, view: View, backbone: Backbone, fingerprint: str, settings: GlimpseSettings) -> None:
        self._compute = partial(_compute, view, backbone, settings)
        self._key = [_VERSION, view.__name__, fingerprint, [getattr(settings, name) for name in _SHAPED_BY]]
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wherenext"
        self._folder = Path(os.environ.get("WHERENEXT_CACHE") or home) / "features"

    def features(self, wanted: Sequence[tuple[Entry, Variant]], workers: Workers) -> Iterator[Features | InputError]:
        """In order. Workers compute what is missing and send it back, so only this process needs the cache."""
        paths = [self._path(entry, variant) for entry, variant in wanted]
        jobs = [(entry.specimen.absolute(), variant) for entry, variant in wanted]
        missing: dict[Path, tuple[Specimen, Variant]] = {}
        for path, job in zip(paths, jobs, strict=True):
            if not os.access(path, os.R_OK):
                missing.setdefault(path, job)
        computed = workers.map(self._compute, list(missing.values()))
        for (entry, _), path, job in zip(wanted, paths, jobs, strict=True):
            found = self._keep(path, next(computed)) if missing.pop(path, None) else self._recall(path, job)
            yield entry.specimen.blamed(found) if isinstance(found, InputError) else found
        next(computed, None)  # which ends the map, so that a scheduler lets go of the encoder

    def recaller(self, entry: Entry, variant: Variant) -> Recall | None:
        """A way to read these features again, if the cache has them."""
        path = self._path(entry, variant)
        return partial(self._again, path, entry.specimen, variant) if os.access(path, os.R_OK) else None

    def _again(self, path: Path, specimen: Specimen, variant: Variant) -> Features:
        if isinstance(found := self._recall(path, (specimen.absolute(), variant)), InputError):
            raise specimen.blamed(found)
        return found

    def _path(self, entry: Entry, variant: Variant) -> Path:
        key = [*self._key, entry.digest, entry.size, variant, *["scanned"] * entry.scanned]
        name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:40]
        return self._folder / name[:2] / f"{name}.safetensors"

    def _recall(self, path: Path, job: tuple[Specimen, Variant]) -> Features | InputError:
        with suppress(InputError):  # damaged, or it could not be kept
            return load_checkpoint(path)
        return self._keep(path, self._compute(job))

    def _keep(self, path: Path, features: Features | InputError) -> Features | InputError:
        try:
            if not isinstance(features, InputError):
                save_checkpoint(path, features)
        except OSError as error:
            warnings.warn(f"features can't be kept in {self._folder}: {error.strerror}", stacklevel=1)
        return features


def _compute(
    view: View, backbone: Backbone, settings: GlimpseSettings, job: tuple[Specimen, Variant]
) -> Features | InputError:
    """An error is given, not raised, so that one bad image doesn't stop the rest."""
    specimen, variant = job
    try:
        with open_tissue(specimen, settings) as tissue, torch.no_grad():
            return view(tissue, variant, backbone, settings)
    except InputError as error:
        return error
