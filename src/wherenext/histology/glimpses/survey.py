"""What an overview shows: where there is tissue to look at, and a hint of what is there."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, adaptive_max_pool2d

from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels
from wherenext.histology.data.lens import Lens
from wherenext.histology.data.tissue import Glimpse, tissue_mask, whole
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.learn.pretrained.backbone import Backbone, pooled

_OVERVIEW_SIDES = 16, 1024
_LEAST_TISSUE = 0.1
"""A site needs this share of the tissue that the fullest site has."""
_HALF_MAX = torch.finfo(torch.float16).max


@dataclass(frozen=True)
class Layout:
    """How an image of this size is looked at: one overview, and a grid of square sites."""

    size: tuple[int, int]
    scale: float
    """The image's pixels along one side of a pixel that the encoder sees in a glimpse."""
    settings: GlimpseSettings

    def __post_init__(self) -> None:
        if min(self.size) < self.side:
            width, height = self.size
            raise InputError(f"at {width} x {height} pixels, it is smaller than one glimpse of {self.side}")

    @property
    def side(self) -> int:
        """Of a site, in the image's pixels."""
        return max(1, round(self._glimpse * self.scale))

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns."""
        return round(self.size[1] / self.side), round(self.size[0] / self.side)

    @property
    def overview(self) -> Glimpse:
        least, most = _OVERVIEW_SIDES
        shrunk = whole(self.size, min(most, math.ceil(max(self.size) / self.scale / self.settings.shrink)))
        return shrunk._replace(size=(max(least, shrunk.size[0]), max(least, shrunk.size[1])))

    @property
    def costs(self) -> tuple[float, float]:
        """The share of the image's pixels that the overview costs, and that a glimpse does."""
        pixels = math.prod(self.size) / self.scale**2
        return math.prod(self.overview.size) / pixels, self._glimpse**2 / pixels

    def site(self, index: int) -> Glimpse:
        """Sites are numbered along rows, and spread evenly from edge to edge."""
        y, x = (
            round((length - self.side) * (place / (count - 1) if count > 1 else 0.5))
            for length, place, count in zip(self.size[::-1], divmod(index, self.grid[1]), self.grid, strict=True)
        )
        return Glimpse(x, y, self.side, self.side, (self._glimpse, self._glimpse))

    @property
    def _glimpse(self) -> int:
        assert self.settings.glimpse
        return self.settings.glimpse


def survey(layout: Layout, overview: Pixels, lens: Lens, backbone: Backbone, most: int) -> dict[str, Tensor]:
    """Encode an overview, and describe up to `most` of the sites that hold tissue.

    Gives `overview`, [features]; `sites`, their numbers; and `hints`, [sites, hints], from the overview's colours
    and the encoder's finest map at each.
    """
    sites = _tissue_sites(layout, overview, most)
    places = torch.stack([sites // layout.grid[1], sites % layout.grid[1]], dim=1)  # unravel_index would load sympy
    image = lens(overview[None])
    maps = backbone(image)

    def at_sites(values: Tensor, highest: bool = False) -> Tensor:
        shape = min(layout.grid[0], values.shape[2]), min(layout.grid[1], values.shape[3])
        cells = (adaptive_max_pool2d if highest else adaptive_avg_pool2d)(values, shape)
        rows, columns = ((places + 0.5) * torch.tensor(shape) / torch.tensor(layout.grid)).long().T
        return cells[0, :, rows, columns].T

    colours, finest = lens.turn_back(image), lens.turn_back(maps[0])
    means = [at_sites(values) for values in (colours, finest)]
    hints = torch.cat(means + [at_sites(values, highest=True) for values in (colours, -colours, finest)], dim=1)
    return {"overview": compact(pooled(maps)[0]), "sites": sites, "hints": compact(hints)}


def compact(features: Tensor) -> Tensor:
    """Half precision, as they are cached. Fresh features pass through it too, so that both give one answer."""
    if not features.isfinite().all():
        raise InputError("the encoder gave features that are not finite")
    return features.clamp(-_HALF_MAX, _HALF_MAX).half()


def _tissue_sites(layout: Layout, overview: Pixels, most: int) -> Tensor:
    """Of too many sites, a fixed random sample is kept."""
    mask = Image.fromarray(tissue_mask(overview).astype(np.float32))
    share = torch.tensor(np.asarray(mask.resize(layout.grid[::-1], Image.Resampling.BOX))).flatten()
    sites = (share >= _LEAST_TISSUE * share.max()).nonzero()[:, 0]
    return sites[np.sort(np.random.default_rng(0).permutation(len(sites))[:most])]
