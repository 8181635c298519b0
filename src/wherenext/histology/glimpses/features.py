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

from wherenext.files.errors import InputError
from wherenext.histology.data.collection import Entry
from wherenext.histology.data.lens import Lens, Variant
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Glimpse, Tissue, open_tissue, whole
from wherenext.histology.glimpses.encoded import Features, Recall
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.histology.glimpses.survey import Layout, compact, survey
from wherenext.learn.pretrained.backbone import Backbone, pooled
from wherenext.runs.checkpoint import load_checkpoint, save_checkpoint
from wherenext.study.cluster import Workers

View = Callable[[Tissue, Variant, Backbone, GlimpseSettings], Features]
"""What a method takes from an image: all give `overview` and `costs`, and ours adds its sites."""

MAX_WHOLE_MEGAPIXELS = 25
BATCH_PIXELS = 2**19
"""About the most that the encoder is given at once, which bounds memory."""
_VERSION = 1
"""Raise it when the same settings would give other features."""
_SHAPED_BY = ("glimpse", "shrink", "sites", "mpp", "untagged_mpp", "normalise")


def overview_features(tissue: Tissue, variant: Variant, backbone: Backbone, settings: GlimpseSettings) -> Features:
    layout = Layout(tissue.size, tissue.scale, settings)
    pixels = tissue.read(layout.overview)
    surveyed = survey(layout, pixels, Lens(pixels, settings.normalise, variant), backbone, settings.sites)
    return {"overview": surveyed["overview"], "costs": torch.tensor(layout.costs, dtype=torch.float64)}


def site_features(tissue: Tissue, variant: Variant, backbone: Backbone, settings: GlimpseSettings) -> Features:
    """The survey, and `glimpses`, [sites, features]: what a look at each site would show."""
    layout = Layout(tissue.size, tissue.scale, settings)
    pixels = tissue.read(layout.overview)
    lens = Lens(pixels, settings.normalise, variant)
    surveyed = survey(layout, pixels, lens, backbone, settings.sites)
    batches = surveyed["sites"].split(max(1, BATCH_PIXELS // math.prod(layout.site(0).size)))
    crops = (np.stack([tissue.read(layout.site(site)) for site in batch.tolist()]) for batch in batches)
    glimpses = torch.cat([compact(pooled(backbone(lens(batch)))) for batch in crops])
    return surveyed | {"glimpses": glimpses, "costs": torch.tensor(layout.costs, dtype=torch.float64)}


def whole_features(tissue: Tissue, variant: Variant, backbone: Backbone, settings: GlimpseSettings) -> Features:
    """Every pixel at its native size. A large image is encoded in equal blocks, whose features are averaged."""
    if too_large_to_read_whole(tissue.size, tissue.scale):
        raise InputError(f"it is over {MAX_WHOLE_MEGAPIXELS} megapixels, too large to be read whole")
    Layout(tissue.size, tissue.scale, settings)  # refuses what the other views refuse
    lens = Lens(tissue.read(whole(tissue.size, 128)), settings.normalise, variant)
    across, down = (math.ceil(side / tissue.scale / 1024) for side in tissue.size)
    width, height = tissue.size[0] // across, tissue.size[1] // down
    size = round(width / tissue.scale), round(height / tissue.scale)
    blocks = [Glimpse(x * width, y * height, width, height, size) for x in range(across) for y in range(down)]
    features = torch.cat([pooled(backbone(lens(tissue.read(block)[None]))) for block in blocks])
    return {"overview": compact(features.mean(0)), "costs": torch.ones(2, dtype=torch.float64)}


def too_large_to_read_whole(size: tuple[int, int], scale: float) -> bool:
    return math.prod(size) / scale**2 > MAX_WHOLE_MEGAPIXELS * 10**6


class FeatureCache:
    """Entries are named by the pixels, the encoder's weights and the settings, so a stale one is never found."""

    def __init__(self, view: View, backbone: Backbone, fingerprint: str, settings: GlimpseSettings) -> None:
        self._compute = partial(_compute, view, backbone, settings)
        self._key = [_VERSION, view.__name__, fingerprint, [getattr(settings, name) for name in _SHAPED_BY]]
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wherenext"
        self._folder = Path(os.environ.get("WHERENEXT_CACHE") or home) / "features"

    def features(self, wanted: Sequence[tuple[Entry, Variant]], workers: Workers) -> Iterator[Features | InputError]:
        """In order. Workers compute what is missing and send it back, so only this process needs the cache."""
        paths = [self._path(entry.digest, variant) for entry, variant in wanted]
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
        path = self._path(entry.digest, variant)
        return partial(self._again, path, entry.specimen, variant) if os.access(path, os.R_OK) else None

    def _again(self, path: Path, specimen: Specimen, variant: Variant) -> Features:
        if isinstance(found := self._recall(path, (specimen.absolute(), variant)), InputError):
            raise specimen.blamed(found)
        return found

    def _path(self, digest: str, variant: Variant) -> Path:
        name = hashlib.sha256(json.dumps([*self._key, digest, variant]).encode()).hexdigest()[:40]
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
        with open_tissue(specimen, settings.mpp, settings.untagged_mpp) as tissue, torch.no_grad():
            return view(tissue, variant, backbone, settings)
    except InputError as error:
        return error
