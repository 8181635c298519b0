"""Features from the frozen encoder, computed once and kept on disk."""

from __future__ import annotations

import hashlib
import json
import math
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from wherenext.files.errors import InputError
from wherenext.histology.data.lens import Lens, Variant
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Glimpse, Tissue, open_tissue, whole
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.histology.glimpses.survey import Layout, compact, survey
from wherenext.learn.pretrained.backbone import Backbone, pooled
from wherenext.runs.checkpoint import load_checkpoint, save_checkpoint

Features = dict[str, Tensor]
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
        self._view, self._backbone, self._settings = view, backbone, settings
        self._key = [_VERSION, view.__name__, fingerprint, [getattr(settings, name) for name in _SHAPED_BY]]
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wherenext"
        self._folder = Path(os.environ.get("WHERENEXT_CACHE") or home) / "features"

    def features(self, specimen: Specimen, digest: str, variant: Variant) -> Features:
        name = hashlib.sha256(json.dumps([*self._key, digest, variant]).encode()).hexdigest()[:40]
        path = self._folder / name[:2] / f"{name}.safetensors"
        with suppress(InputError):  # not there, or damaged
            return load_checkpoint(path)
        with open_tissue(specimen, self._settings.mpp, self._settings.untagged_mpp) as tissue, torch.no_grad():
            features = self._view(tissue, variant, self._backbone, self._settings)
        try:
            save_checkpoint(path, features)
        except OSError as error:
            warnings.warn(f"features can't be kept in {self._folder}: {error.strerror}", stacklevel=1)
        return features
