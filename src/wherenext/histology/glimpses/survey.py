"""What an overview shows: where there is tissue to look at, and a hint of what is there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, adaptive_max_pool2d

from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels
from wherenext.histology.data.lens import PLAIN, Lens, Variant
from wherenext.histology.data.mask import Flags, require_tissue
from wherenext.histology.data.region import Region
from wherenext.histology.data.surround import papered_over, section_of
from wherenext.histology.data.tissue import Glimpse, Tissue, whole
from wherenext.histology.glimpses.lesions import neighbours
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.learn.pretrained.backbone import Backbone, pooled

BATCH_PIXELS = 2**19
"""About the most that the encoder is given at once, which bounds memory."""
_OVERVIEW_SIDES = 16, 1024
_LEAST_TISSUE = 0.1
"""A site needs this share of the tissue that the fullest site has."""
_LEAST_WITHIN = 0.9
"""And this share of what the fullest has within the section and the region, so that it is not on their edge."""
_MOST_INK = 0.1
_BLOCK = 3
_HALF_MAX = torch.finfo(torch.float16).max


@dataclass(frozen=True)
class Layout:
    """How an image of this size is looked at: one overview, and a grid of square sites."""

    size: tuple[int, int]
    scale: float
    """The image's pixels along one side of a pixel that the encoder sees in a glimpse."""
    settings: GlimpseSettings
    aspect: float = 1.0
    scanned: bool = False
    """Whether its resolution is known, as a slide's is."""
    region: Region | None = None

    @classmethod
    def of(cls, tissue: Tissue, settings: GlimpseSettings) -> Layout:
        region = tissue if isinstance(tissue, Region) else None
        return cls(tissue.size, tissue.scale, settings, tissue.aspect, bool(tissue.mpp), region)

    def __post_init__(self) -> None:
        if self.size[0] < self.sides[0] or self.size[1] < self.sides[1]:
            width, height = self.size
            raise InputError(f"at {width} x {height} pixels, it is smaller than one glimpse of {self.sides[0]}")

    @cached_property
    def sides(self) -> tuple[int, int]:
        """A site's width and height, in the image's pixels."""
        return max(1, round(self._glimpse * self.scale)), max(1, round(self._glimpse * self.scale * self.aspect))

    @cached_property
    def grid(self) -> tuple[int, int]:
        """Rows and columns."""
        return round(self.size[1] / self.sides[1]), round(self.size[0] / self.sides[0])

    @cached_property
    def overview(self) -> Glimpse:
        (least, most), (width, height) = _OVERVIEW_SIDES, self.size
        upright = width, round(height / self.aspect)
        columns, rows = whole(upright, min(most, math.ceil(max(upright) / self.scale / self.settings.shrink))).size
        return Glimpse(0, 0, width, height, (max(least, columns), max(least, rows)))

    @property
    def costs(self) -> tuple[float, float]:
        """The share of the image's pixels that the overview costs, and that a glimpse does."""
        pixels = math.prod(self.size) / self.scale**2 / self.aspect
        return math.prod(self.overview.size) / pixels, self._glimpse**2 / pixels

    def site(self, index: int) -> Glimpse:
        """Sites are numbered along rows, and spread evenly from edge to edge."""
        y, x = (
            round((length - side) * (place / (count - 1) if count > 1 else 0.5))
            for length, side, place, count in zip(
                self.size[::-1], self.sides[::-1], divmod(index, self.grid[1]), self.grid, strict=True
            )
        )
        return Glimpse(x, y, *self.sides, (self._glimpse, self._glimpse))

    def corners(self, sites: Tensor) -> NDArray[np.int64]:
        """[sites, 2]: the x and y of each one's top left."""
        counts, room = np.array(self.grid[::-1]), np.subtract(self.size, self.sides)
        places = np.stack(np.divmod(sites.numpy(force=True), self.grid[1])[::-1], axis=1)
        return np.asarray(np.rint(room * np.where(counts > 1, places / (counts - 1).clip(min=1), 0.5)), np.int64)

    @property
    def _glimpse(self) -> int:
        assert self.settings.glimpse
        return self.settings.glimpse


class Overview:
    """An image's overview, with its ink and its surround painted out, and the lens through which all of it is seen."""

    def __init__(self, layout: Layout, pixels: Pixels, variant: Variant = PLAIN) -> None:
        self.layout, self.pixels = layout, pixels
        self.mask = require_tissue(pixels, layout.settings.keep_ink)
        self._within = layout.region.inside(layout.overview) if layout.region else np.ones(pixels.shape[:2], bool)
        if layout.scanned:
            self._within &= section_of(self.mask.to_look_at, gap=len(pixels) // layout.grid[0])
        cleaned = papered_over(self.mask.cleaned(pixels, whiten=layout.scanned), self._within)
        self.lens = Lens(cleaned, layout.settings.normalise, variant)
        self.image = self.lens(cleaned[None])

    @classmethod
    def of(cls, tissue: Tissue, settings: GlimpseSettings, variant: Variant = PLAIN) -> Overview:
        layout = Layout.of(tissue, settings)
        return cls(layout, tissue.read(layout.overview), variant)

    def sites(self, most: int | None = None) -> Tensor:
        """The numbers of the sites that hold tissue. Of too many, a fixed random sample of blocks is kept, so that
        a site keeps its neighbours.
        """
        rows, columns = self.layout.grid
        share, ink = (self._by_site(flags) for flags in (self.mask.to_look_at, self.mask.ink & self.mask.tissue.any()))
        full, within = share >= _LEAST_TISSUE * share.max(), self._by_site(self._within)
        full &= within >= _LEAST_WITHIN * within[full].max()
        sites = np.flatnonzero(clean if (clean := full & (ink < _MOST_INK)).any() else full)
        blocks = sites // columns // _BLOCK * columns + sites % columns // _BLOCK
        order = np.random.default_rng(0).permutation(rows * columns)[blocks].argsort(kind="stable")
        return torch.as_tensor(sites[np.sort(order[:most])])

    def _by_site(self, flags: Flags) -> NDArray[np.float32]:
        shares = Image.fromarray(flags.astype(np.float32)).resize(self.layout.grid[::-1], Image.Resampling.BOX)
        return np.asarray(shares).ravel()


def survey(overviews: Sequence[Overview], backbone: Backbone, most: int) -> list[dict[str, Tensor]]:
    """Encode overviews, together where they are small and of one size, and describe up to `most` sites of each.

    Gives `overview`, [features]; `sites`, their numbers; their `neighbours`; and `hints`, [sites, hints], from the
    overview's colours and the encoder's finest map at each.
    """
    surveyed = []
    for shape, run in groupby(overviews, lambda overview: overview.image.shape):
        alike, step = list(run), max(1, BATCH_PIXELS // (shape[2] * shape[3]))
        for batch in (alike[start : start + step] for start in range(0, len(alike), step)):
            maps = backbone(torch.cat([overview.image for overview in batch]))
            surveyed += [_describe(each, [part[n : n + 1] for part in maps], most) for n, each in enumerate(batch)]
    return surveyed


def _describe(overview: Overview, maps: Sequence[Tensor], most: int) -> dict[str, Tensor]:
    layout, lens, image, sites = overview.layout, overview.lens, overview.image, overview.sites(most)
    places = torch.stack([sites // layout.grid[1], sites % layout.grid[1]], dim=1)  # unravel_index would load sympy

    def at_sites(values: Tensor, highest: bool = False) -> Tensor:
        shape = min(layout.grid[0], values.shape[2]), min(layout.grid[1], values.shape[3])
        cells = (adaptive_max_pool2d if highest else adaptive_avg_pool2d)(values, shape)
        rows, columns = ((places + 0.5) * torch.tensor(shape) / torch.tensor(layout.grid)).long().T
        return cells[0, :, rows, columns].T

    colours, finest = lens.turn_back(image), lens.turn_back(maps[0])
    means = [at_sites(values) for values in (colours, finest)]
    hints = torch.cat(means + [at_sites(values, highest=True) for values in (colours, -colours, finest)], dim=1)
    features = compact(pooled(maps)[0])
    return {"overview": features, "sites": sites, "neighbours": neighbours(places), "hints": compact(hints)}


def compact(features: Tensor) -> Tensor:
    """Half precision, as they are cached. Fresh features pass through it too, so that both give one answer."""
    if not features.isfinite().all():
        raise InputError("the encoder gave features that are not finite")
    return features.clamp(-_HALF_MAX, _HALF_MAX).half()
