"""What an image looks like, in the few figures by which one that can't be judged is told."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import rfft2

from wherenext.files.pictures import Pixels
from wherenext.histology.data.mask import Mask, require_tissue
from wherenext.histology.data.tissue import Glimpse, Tissue, square, whole, working_size

TILES = 24
"""How many close looks an image's focus is judged on."""
_TILE, _LONGEST, _MOST_PIXELS = 64, 1024, 4096
_SHRINK = 6
_PERIODS = (44, 18), (14, 8), (6, 4)
"""In pixels: of coarse detail, of fine detail, and of the finest that JPEG keeps."""
_MOST_BLURRED = 0.3
"""The share of an image's tissue that may be softer than its sharpness says."""
_FIELD = 0.6
"""An image with at least this share marked is a field of view, and not a slide with its glass."""
_ACROSS_STAINS = np.array([-0.32, -0.08, 0.94], np.float32)
"""The direction of optical density that haematoxylin and eosin don't span."""


class Appearance(NamedTuple):
    scaled: bool | None = None
    """Whether its resolution is known. A feature bag has neither this nor anything below."""
    colours: NDArray[np.float64] | None = None
    """Statistics of the tissue's colours in an overview."""
    tissue: bool = True
    ink: float = 0.0
    """The share of a field of view that has a pen's colours. Ink on a slide's glass does no harm."""
    sharpness: float = math.nan
    """Fine detail over coarse: about 0.35 in focus, and under 0.1 if blurred. NaN if no close look was taken."""
    grain: float = math.nan
    """The size of the finest detail, in grey levels, if there is no more coarse detail than noise has. Otherwise 0."""
    mask: Mask | None = None

    @classmethod
    def of(cls, overview: Pixels, mask: Mask, tiles: Sequence[Pixels], scaled: bool) -> Appearance:
        """`tiles` are close looks at the tissue, of one size."""
        marked = (mask.tissue | mask.ink).mean()
        ink = float(mask.ink.mean()) if marked >= _FIELD else 0.0
        return cls(scaled, _colours(overview[mask.to_look_at]), bool(mask.tissue.any()), ink, *focus(tiles), mask)

    @classmethod
    def inspect(cls, tissue: Tissue, keep_ink: bool, overview: Glimpse | None = None) -> Appearance:
        longest = min(_LONGEST, max(16, math.ceil(max(working_size(tissue)) / _SHRINK)))
        pixels = tissue.read(overview or whole(tissue.size, longest))
        mask = require_tissue(pixels, keep_ink)
        return cls.of(pixels, mask, close_looks(tissue, mask), bool(tissue.mpp))


def close_looks(tissue: Tissue, mask: Mask) -> list[Pixels]:
    """Tiles that are spread evenly over the tissue, by which to judge its focus. No encoder sees them."""
    side = max(1, min(_TILE, *working_size(tissue)))
    spots, extent = np.argwhere(mask.to_look_at), square(tissue, side)
    spots = spots[(np.arange(1, TILES + 1) * (math.sqrt(5) - 1) / 2 % 1 * len(spots)).astype(int)]
    centres = ((spots + 0.5) / mask.tissue.shape)[:, ::-1] * tissue.size
    corners = (centres - np.divide(extent, 2)).clip(0, np.subtract(tissue.size, extent)).astype(int)
    return [tissue.read(Glimpse(x, y, *extent, (side, side))) for x, y in corners.tolist()]


def focus(tiles: Sequence[Pixels]) -> tuple[float, float]:
    """Sharpness and grain. Sharpness is each tile's fine detail over its coarse, so contrast has no part in it.

    Noise adds the same power at every period, so the power at the shortest is taken from both.
    """
    if not tiles or min(tiles[0].shape[:2]) < 14:
        return math.nan, math.nan
    grey = np.stack(tiles)[:, :_TILE, :_TILE].astype(np.float32) @ np.full(3, 1 / 3, np.float32)
    coarse, fine, finest = _power_by_band(grey)
    noise = 0.9 * np.minimum.reduce([coarse, fine, finest])
    # A smaller tile tells the bands apart less well, and would seem softer by about this factor.
    sharpness = np.sqrt((fine - noise) / (coarse - noise + 1e-6) * _TILE / min(grey.shape[1:]))
    grain = abs(np.diff(grey, 2)).mean() if coarse.sum() < 2 * finest.sum() else 0
    return float(np.quantile(sharpness, _MOST_BLURRED)), float(grain)


def _power_by_band(grey: NDArray[np.float32]) -> list[NDArray[np.float64]]:
    """[tiles] for each of `_PERIODS`. It is measured on the Laplacian, so that coarse detail doesn't leak into fine."""
    bends = np.diff(grey[:, 1:-1], 2, axis=2) + np.diff(grey[:, :, 1:-1], 2, axis=1)
    window = np.sqrt(np.outer(*(np.hanning(side)[1:-1] for side in grey.shape[1:]))).astype(np.float32)
    power = np.square(abs(rfft2(bends * window, (_TILE, _TILE))))
    down, across = np.fft.fftfreq(_TILE)[:, None], np.fft.rfftfreq(_TILE)
    gain = np.square(4 - 2 * np.cos(2 * np.pi * down) - 2 * np.cos(2 * np.pi * across))
    frequency = np.hypot(down, across)
    bands = ((frequency >= 1 / longest) & (frequency < 1 / shortest) for longest, shortest in _PERIODS)
    return [(power[:, band] / gain[band]).mean(1) for band in bands]


def is_grey(colours: NDArray[np.float64] | None) -> bool:
    """Whether an appearance's `colours` have next to no contrast of colour at any quantile."""
    return colours is not None and bool(abs(colours.reshape(4, -1)[1:3]).max() < 0.02)


def _colours(pixels: Pixels) -> NDArray[np.float64]:
    """[pixels, 3] -> quantiles of brightness, of two contrasts of colour, and of what no mix of H and E gives."""
    colours = pixels[:: 1 + len(pixels) // _MOST_PIXELS].astype(np.float32) / 255
    red, green, blue = colours.T
    unmixed = np.log(colours + 0.1) @ _ACROSS_STAINS
    measures = np.sort(np.stack([colours.mean(1), red - green, blue - green, unmixed]), axis=1)
    return measures[:, (np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * len(colours)).astype(int)].ravel().astype(np.float64)
