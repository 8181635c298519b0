"""The pixels of a specimen: an image in memory, or a slide that is read only where it is looked at."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import openslide
from numpy.typing import NDArray
from PIL import Image

from wherenext.files.errors import MISSING, InputError
from wherenext.files.pictures import MAX_MEGAPIXELS, Pixels, as_rgb, read_picture
from wherenext.files.records import read_records

if TYPE_CHECKING:
    from wherenext.histology.data.specimen import Specimen

SLIDE_SUFFIXES = frozenset({".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi"})
_TIFF = (".tif", ".tiff")
_BLOCK = 2048
"""No read from a slide is wider or taller, which bounds memory whatever levels it has."""
_PLAUSIBLE_MPP = 0.01, 50
"""Outside this, a tag is a writer's default such as 72 dots an inch, and not a measurement."""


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
        """Full-resolution pixels along one side of a pixel at the resolution that we work at."""

    @property
    def origin(self) -> tuple[int, int]:
        """Where the scanned area starts."""

    def read(self, glimpse: Glimpse) -> Pixels: ...

    def digest(self) -> str:
        """The same for the same content."""


class Picture:
    """An image, worked on at its own resolution."""

    scale, origin = 1.0, (0, 0)

    def __init__(self, image: Image.Image) -> None:
        self._image, self.size = image, image.size

    def read(self, glimpse: Glimpse) -> Pixels:
        x, y, width, height, size = glimpse
        return np.asarray(self._image.crop((x, y, x + width, y + height)).resize(size, Image.Resampling.BOX))

    def digest(self) -> str:
        return hashlib.sha256(f"{self.size}".encode() + self._image.tobytes()).hexdigest()


class Slide:
    """A whole slide, worked on at `mpp` microns per pixel."""

    def __init__(self, slide: openslide.OpenSlide, path: Path, mpp: float, untagged_mpp: float | None) -> None:
        self._slide, self._path, self.size = slide, path, slide.dimensions
        if not (scanned := _tagged_mpp(slide) or untagged_mpp):
            cause = "the slide doesn't say its resolution; give its microns per pixel, as in --set untagged_mpp=0.25"
            raise InputError(cause, path)
        if scanned > 1.5 * mpp:
            raise InputError(f"scanned at {scanned:g} microns per pixel, it is too coarse to read at {mpp:g}", path)
        self.scale = mpp / scanned
        left, top = (int(slide.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.origin = left, top

    def read(self, glimpse: Glimpse) -> Pixels:
        try:
            return self._read(glimpse)
        except openslide.OpenSlideError as error:  # after one such error, every call on the slide raises it
            raise InputError(f"the slide is damaged or cut short ({error})", self._path) from error

    def _read(self, glimpse: Glimpse) -> Pixels:
        x, y, width, height, (columns, rows) = glimpse
        across, down = width / columns, height / rows
        # A level's stated downsample is rounded from its size, so allow for one that is a hair too coarse.
        level = self._slide.get_best_level_for_downsample(1.01 * min(across, down))
        shrink = self._slide.level_downsamples[level]
        step = max(1, int(_BLOCK * shrink / max(across, down)))
        canvas = Image.new("RGB", (columns, rows))
        for top in range(0, rows, step):
            for left in range(0, columns, step):
                block = min(step, columns - left), min(step, rows - top)
                corner = x + round(left * across), y + round(top * down)
                extent = max(1, round(block[0] * across / shrink)), max(1, round(block[1] * down / shrink))
                region = as_rgb(self._slide.read_region(corner, level, extent))
                canvas.paste(region.resize(block, Image.Resampling.BOX), (left, top))
        return np.asarray(canvas)

    def digest(self) -> str:
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def open_tissue(specimen: Specimen, mpp: float = 1.0, untagged_mpp: float | None = None) -> Iterator[Tissue]:
    """An `InputError` from inside the block is given the specimen's name, if it has none."""
    path, suffix = specimen.path, specimen.path.suffix.casefold()
    try:
        if specimen.offset is not None:
            yield Picture(_from_record(path, specimen.offset, specimen.name))
            return
        if suffix in SLIDE_SUFFIXES or (suffix in _TIFF and openslide.OpenSlide.detect_format(path)):
            with openslide.OpenSlide(path) as slide:
                large = math.prod(slide.dimensions) > MAX_MEGAPIXELS * 10**6
                if suffix not in _TIFF or large or slide.level_count > 1 or _tagged_mpp(slide):
                    yield Slide(slide, path, mpp, untagged_mpp)
                    return
        yield Picture(read_picture(path))
    except openslide.OpenSlideError as error:
        cause = f"OpenSlide can't read it; is it cut short? ({error})" if path.exists() else MISSING
        raise InputError(cause, path) from error
    except InputError as error:
        raise InputError(error.cause, error.path or specimen.name, error.place) from error
    except OSError as error:
        if error.filename != str(path):
            raise
        raise InputError((error.strerror or "can't be read").lower(), path) from error


def whole(size: tuple[int, int], longest: int | None = None) -> Glimpse:
    """All of an image, shrunk if need be so that no side is over `longest`."""
    shrink = max(1, max(size) / longest) if longest else 1
    return Glimpse(0, 0, *size, (max(1, round(size[0] / shrink)), max(1, round(size[1] / shrink))))


def tissue_mask(pixels: Pixels) -> NDArray[np.bool_]:
    """[height, width]. Background is bright and grey, as glass is, or black."""
    red, green, blue = pixels.transpose(2, 0, 1)
    darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    return np.asarray(~((darkest > 215) & (brightest - darkest < 16)) & (brightest > 15))


def require_tissue(overview: Pixels) -> None:
    if not tissue_mask(overview).any():
        raise InputError("no tissue was found: it is all blank")


def _from_record(path: Path, offset: int, name: str) -> Image.Image:
    record = next(read_records(path, offset), None)
    if record is None:
        raise InputError("the file is cut short", name)
    if not isinstance(encoded := record.values("image_raw")[0], bytes):
        raise record.error("its image_raw is not an encoded image")
    return read_picture(encoded, name)


def _tagged_mpp(slide: openslide.OpenSlide) -> float | None:
    try:
        mpp = float(slide.properties[openslide.PROPERTY_NAME_MPP_X])
    except (KeyError, ValueError):
        return None
    return mpp if _PLAUSIBLE_MPP[0] <= mpp <= _PLAUSIBLE_MPP[1] else None
