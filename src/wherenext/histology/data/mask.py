"""Which pixels of an overview are tissue, and which are glass, ink or dust."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels

Flags = NDArray[np.bool_]
"""[height, width]."""

_LEAST_GLASS = 0.02
"""The share of an image that must be plain and pale for it to show the colour of its glass."""
_WHITE = 240.0
"""Glass is taken to be this bright where there is none to see."""
_FAINT = 0.06
"""Tissue absorbs at least this share of the light that glass lets through, in some colour."""
_TINT = 0.035
"""What is less coloured than this is grey."""
_SPECK = 0.01
"""A piece under this share of the image needs more colour than a large one, or it is dust."""
_SQUARE = np.ones((3, 3), bool)


class Mask(NamedTuple):
    tissue: Flags
    ink: Flags
    """Pen marks and black fill, with their edges."""
    dust: Flags
    glass: tuple[float, ...]
    """Its colour."""

    @classmethod
    def of(cls, overview: Pixels, keep_ink: bool = False) -> Mask:
        """`keep_ink` is for stains that have the colours of pens, such as a trichrome's green."""
        colours = np.ascontiguousarray(overview.transpose(2, 0, 1), np.float32)
        pale = _plain_and_pale(colours)
        glass = _glass_colour(colours, pale)
        light = colours / np.array(glass, np.float32)[:, None, None]
        colourfulness = np.minimum(np.ptp(light, axis=0), np.ptp(colours, axis=0) / max(glass))
        marked = (light.min(0) < 1 - _FAINT) & ~(pale & (colourfulness < _TINT))

        # A lumen under a lamp with a green cast is brighter than any ink.
        strokes = colours.max(0) <= 15 if keep_ink else _inky(light) & (colours[1] < 225)
        strokes = ndimage.binary_erosion(strokes, _SQUARE[1:, 1:], border_value=1)
        ink = ndimage.binary_dilation(strokes, _SQUARE, iterations=3) & marked if strokes.any() else strokes
        stained = marked & ~ink
        tissue = _without_dust(stained, colourfulness) if pale.mean() >= _LEAST_GLASS else stained
        return cls(tissue, ink, stained & ~tissue, glass)

    @property
    def to_look_at(self) -> Flags:
        """The tissue. With none, it is whatever else isn't glass, so that a result can say what is wrong."""
        return self.tissue if self.tissue.any() else self.ink | self.dust

    def cleaned(self, overview: Pixels) -> Pixels:
        """With glass in the place of any ink that lies beside tissue."""
        if not (self.ink.any() and self.tissue.any()):
            return overview
        return np.where(self.ink[..., None], np.array(self.glass, np.uint8), overview)


def require_tissue(overview: Pixels, keep_ink: bool = False) -> Mask:
    """The mask of an image that isn't blank."""
    mask = Mask.of(overview, keep_ink)
    if not (mask.tissue.any() or mask.ink.any()) or overview.max() <= 15:
        raise InputError("no tissue was found: it is all blank" + ", apart from dust" * bool(mask.dust.any()))
    return mask


def _plain_and_pale(colours: NDArray[np.float32]) -> Flags:
    """Glass may be grey or tinted, but it has no texture and isn't pink."""
    red, green, blue = colours
    grey = colours.mean(0)
    plain = ndimage.maximum_filter(grey, 3) - ndimage.minimum_filter(grey, 3) <= 8
    return np.asarray(plain & (colours.min(0) > 140) & (np.ptp(colours, axis=0) < 40) & (green > (red + blue) / 2 - 12))


def _glass_colour(colours: NDArray[np.float32], pale: Flags) -> tuple[float, ...]:
    """Pure white may be fill where nothing was scanned, so it counts only if there is no other glass."""
    for candidates in (pale & (colours.min(0) < 255), pale):
        if candidates.mean() >= _LEAST_GLASS:
            found = colours[:, candidates]
            brighter = found[:, found.sum(0) >= np.median(found.sum(0))]  # the rest may be pale stroma
            return tuple(np.median(brighter, axis=1).tolist())
    return (_WHITE,) * 3


def _inky(light: NDArray[np.float32]) -> Flags:
    """Colours that haematoxylin, eosin and DAB don't give. `light` is the share of each colour that gets through."""
    red, green, blue = light
    black = (light.max(0) < 0.3) & (np.ptp(light, axis=0) < 0.07)
    green_pen = green - red > 0.17
    blue_pen = (blue - np.maximum(red, green) > 0.33) & (red < green + 0.02)
    red_pen = (red - np.maximum(green, blue) > 0.55) & (abs(green - blue) < 0.08)
    yellow_pen = green - blue > 0.35
    return np.asarray(black | green_pen | blue_pen | red_pen | yellow_pen)


def _without_dust(marked: Flags, colourfulness: NDArray[np.float32]) -> Flags:
    """A piece of tissue is at least three pixels thick somewhere, and has some colour if any piece does."""
    pieces, count = ndimage.label(marked, _SQUARE)

    def total(values: NDArray[np.generic]) -> NDArray[np.float64]:
        return np.bincount(pieces.ravel(), (values * marked).ravel(), count + 1).astype(np.float64)

    area, thick = total(marked), total(ndimage.binary_erosion(marked, _SQUARE, border_value=1)) > 0
    large = area > _SPECK * marked.size
    coloured = thick & (total(colourfulness) > np.where(large, _TINT / 3, _TINT) * area)
    kept = coloured if coloured.any() else thick & large
    return np.asarray(kept[pieces])
