"""The pixels of a specimen: an image in memory, or a slide that is read only where it is looked at."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import openslide
from PIL import Image

from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels, as_rgb
from wherenext.histology.data.resolution import Mpp

_BLOCK = 2048
"""No read from a slide is wider or taller, which bounds memory whatever levels it has."""


class Glimpse(NamedTuple):
    """A region to look at, in the full image's own pixels from its top left."""

    x: int
    y: int
    width: int
    height: int
    size: tuple[int, int]
    """The width and height that it is shrunk to."""


class Tissue(Protocol):
    @property
    def size(self) -> tuple[int, int]:
        """Width and height, at full resolution."""

    @property
    def scale(self) -> float:
        """Full-resolution pixels across one pixel at the resolution that we work at."""

    @property
    def aspect(self) -> float:
        """The scale down the image, over the scale across it. It is 1 where pixels are square."""

    @property
    def mpp(self) -> Mpp | None:
        """What it was scanned at, if that is known."""

    @property
    def origin(self) -> tuple[int, int]:
        """Where the scanned area starts."""

    def read(self, glimpse: Glimpse) -> Pixels: ...

    def digest(self) -> str:
        """The same for the same content."""


class Picture:
    """An image in memory. It is worked on at `mpp` microns per pixel if it is known what it was `scanned` at."""

    origin = 0, 0

    def __init__(self, image: Image.Image, scanned: Mpp | None = None, mpp: float = 1.0) -> None:
        self._image, self.size, self.mpp = image, image.size, scanned
        self.scale, self.aspect = _scales(scanned, mpp) if scanned else (1.0, 1.0)

    def read(self, glimpse: Glimpse) -> Pixels:
        x, y, width, height, size = glimpse
        return np.asarray(self._image.crop((x, y, x + width, y + height)).resize(size, Image.Resampling.BOX))

    def digest(self) -> str:
        return hashlib.sha256(f"{self.size}".encode() + self._image.tobytes()).hexdigest()


class Slide:
    """A whole slide, worked on at `mpp` microns per pixel. `coarse` is a level that OpenSlide doesn't know of."""

    def __init__(
        self, slide: openslide.OpenSlide, path: Path, scanned: Mpp, mpp: float, coarse: Pixels | None = None
    ) -> None:
        self._coarse = None if coarse is None else Image.fromarray(coarse)
        self._slide, self.path, self.size, self.mpp = slide, path, slide.dimensions, scanned
        self.scale, self.aspect = _scales(scanned, mpp)
        left, top = (int(slide.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.origin = left, top

    def read(self, glimpse: Glimpse) -> Pixels:
        try:
            return self._read(glimpse)
        except openslide.OpenSlideError as error:  # after one such error, every call on the slide raises it
            raise InputError(f"the slide is damaged or cut short ({error})", self.path) from error

    def _read(self, glimpse: Glimpse) -> Pixels:
        x, y, width, height, (columns, rows) = glimpse
        across, down = width / columns, height / rows
        # A level's stated downsample is rounded from its size, so allow for one that is a hair too coarse.
        level = self._slide.get_best_level_for_downsample(1.01 * min(across, down))
        shrink = self._slide.level_downsamples[level]
        held = self._coarse if self._coarse and self.size[0] / self._coarse.width <= 1.01 * min(across, down) else None
        shrink = self.size[0] / held.width if held else shrink
        step = max(1, int(_BLOCK * shrink / max(across, down)))
        canvas = Image.new("RGB", (columns, rows))
        for top in range(0, rows, step):
            for left in range(0, columns, step):
                block = min(step, columns - left), min(step, rows - top)
                corner = x + round(left * across), y + round(top * down)
                extent = max(1, round(block[0] * across / shrink)), max(1, round(block[1] * down / shrink))
                if held:
                    shift = 1, 0, corner[0] / shrink, 0, 1, corner[1] / shrink
                    region = held.transform(
                        extent, Image.Transform.AFFINE, shift, Image.Resampling.BILINEAR, fillcolor="white"
                    )
                else:
                    region = as_rgb(self._slide.read_region(corner, level, extent))
                canvas.paste(region.resize(block, Image.Resampling.BOX), (left, top))
        return np.asarray(canvas)

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def whole(size: tuple[int, int], longest: int | None = None) -> Glimpse:
    """All of an image, shrunk if need be so that no side is over `longest`."""
    shrink = max(1, max(size) / longest) if longest else 1
    return Glimpse(0, 0, *size, (max(1, round(size[0] / shrink)), max(1, round(size[1] / shrink))))


def working_size(tissue: Tissue) -> tuple[int, int]:
    """Width and height at the resolution that we work at."""
    return int(tissue.size[0] / tissue.scale), int(tissue.size[1] / tissue.scale / tissue.aspect)


def square(tissue: Tissue, side: int) -> tuple[int, int]:
    """The width and height, at full resolution, of a square of this side at the resolution that we work at."""
    return max(1, round(side * tissue.scale)), max(1, round(side * tissue.scale * tissue.aspect))


def _scales(scanned: Mpp, mpp: float) -> tuple[float, float]:
    """Scanners' axes differ by a hair, which is not worth a glimpse that isn't square."""
    aspect = scanned[0] / scanned[1]
    return mpp / scanned[0], aspect if abs(aspect - 1) > 0.01 else 1.0
