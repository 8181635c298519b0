"""From a specimen's file to its pixels, at the right scale."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import openslide
import tifffile
from PIL import Image

from wherenext.files.errors import MISSING, InputError
from wherenext.files.pictures import MAX_MEGAPIXELS, Pixels, read_picture
from wherenext.files.records import read_records
from wherenext.histology.data.bags import BagTissue, read_bag
from wherenext.histology.data.region import Region
from wherenext.histology.data.resolution import Mpp, require_plausible, stated_mpp
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Picture, Slide, Tissue, whole
from wherenext.histology.settings import TissueSettings

SLIDE_SUFFIXES = frozenset({".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi"})
"""Slides are known by their content. A file with one of these that isn't a slide is reported, and not passed over."""
_HELD_PIXELS = 4096**2


def is_slide(path: Path) -> bool:
    return path.suffix.casefold() in SLIDE_SUFFIXES or bool(openslide.OpenSlide.detect_format(path))


@contextmanager
def open_tissue(specimen: Specimen, settings: TissueSettings, *, bags: bool = False) -> Iterator[Tissue]:
    """An `InputError` from inside the block is given the specimen's name, if it has none."""
    path = specimen.path
    try:
        with ExitStack() as stack:
            if specimen.is_bag != bags:
                raise InputError(
                    f"this is {'not ' * bags}a feature bag, and {'bags' if bags else 'images'} are needed here"
                )
            tissue = _open_bag(specimen, stack) if bags else _open(specimen, settings, stack)
            yield Region(tissue, specimen.region) if specimen.region else tissue
    except openslide.OpenSlideError as error:
        cause = f"OpenSlide can't read it; is it cut short? ({error})" if path.exists() else MISSING
        raise InputError(cause, path) from error
    except InputError as error:
        raise InputError(error.cause, error.path or specimen.name, error.place) from error
    except OSError as error:
        if error.filename != str(path):
            raise
        raise InputError((error.strerror or "can't be read").lower(), path) from error


def in_memory(image: Image.Image, settings: TissueSettings) -> Picture:
    return Picture(image, _square(settings.scanned_mpp), settings.mpp)


def _open(specimen: Specimen, settings: TissueSettings, stack: ExitStack) -> Tissue:
    path, given = specimen.path, _square(specimen.mpp or settings.scanned_mpp)
    if specimen.offset is not None:
        return Picture(_from_record(path, specimen.offset, specimen.name), given, settings.mpp)
    if specimen.unscaled:
        return Picture(read_picture(path))
    slide = stack.enter_context(openslide.OpenSlide(path)) if is_slide(path) else None
    properties = dict(slide.properties) if slide else {}
    stated = None if given else stated_mpp(path, properties)
    scanned = given or stated

    tissue: Tissue
    if slide and (slide.level_count > 1 or scanned or _is_large(slide) or not _is_plain_tiff(slide)):
        if not (scanned := scanned or _square(settings.untagged_mpp)):
            cause = "the slide states no resolution, or an implausible default such as 72 dots an inch"
            raise InputError(f"{cause}; give its microns per pixel, as in --set untagged_mpp=0.25")
        tissue = Slide(slide, path, scanned, settings.mpp, _hidden_level(slide, path))
        if _is_plain_tiff(slide) and _has_unused_bits(tissue):
            tissue = Picture(read_picture(path), scanned, settings.mpp)
    else:
        tissue = Picture(read_picture(path), scanned, settings.mpp)
    if stated:
        require_plausible(stated, tissue.size, properties)
    if scanned and max(scanned) > 1.5 * settings.mpp:
        cause = f"scanned at {max(scanned):g} microns per pixel, it is too coarse to read at {settings.mpp:g}"
        raise InputError(f"{cause}; raise --mpp, or correct its resolution with --scanned-mpp")
    return tissue


def _open_bag(specimen: Specimen, stack: ExitStack) -> BagTissue:
    """Its slide is only drawn on, so the slide's resolution doesn't matter."""
    if specimen.region:
        raise InputError("a region can't be cut from a feature bag")
    bag, path = read_bag(specimen.path), specimen.picture
    if path and is_slide(path):
        return BagTissue(bag, Slide(stack.enter_context(openslide.OpenSlide(path)), path, (1, 1), 1))
    return BagTissue(bag, Picture(read_picture(path)) if path else None)


def _square(mpp: float | None) -> Mpp | None:
    return (mpp, mpp) if mpp else None


def _is_large(slide: openslide.OpenSlide) -> bool:
    return math.prod(slide.dimensions) > MAX_MEGAPIXELS * 10**6


def _is_plain_tiff(slide: openslide.OpenSlide) -> bool:
    return slide.properties.get(openslide.PROPERTY_NAME_VENDOR) == "generic-tiff"


def _hidden_level(slide: openslide.OpenSlide, path: Path) -> Pixels | None:
    """OME-TIFF keeps its pyramid where OpenSlide doesn't look. Gives its finest level of a size to hold."""
    if slide.level_count > 1 or not _is_plain_tiff(slide):
        return None
    # Without it the overview is only slower, as it is made from the full image.
    with suppress(ValueError, RuntimeError, IndexError), tifffile.TiffFile(path) as file:
        for level in file.series[0].levels[1:]:
            if level.dtype == np.uint8 and level.shape[2:] == (3,) and level.size <= 3 * _HELD_PIXELS:
                return np.asarray(level.asarray())
    return None


def _has_unused_bits(slide: Slide) -> bool:
    """OpenSlide keeps only the high byte of 16-bit colour, which leaves a camera's 10 to 14 bits nearly black."""
    if _bits_per_sample(slide.path) <= 8 or slide.read(whole(slide.size, 256)).max() >= 64:
        return False
    if math.prod(slide.size) > MAX_MEGAPIXELS * 10**6:
        raise InputError("its 16-bit colour uses 14 bits or fewer, which OpenSlide can't read; save it with 8 bits")
    return True


def _bits_per_sample(path: Path) -> int:
    with tifffile.TiffFile(path) as file:
        return file.pages.first.bitspersample


def _from_record(path: Path, offset: int, name: str) -> Image.Image:
    record = next(read_records(path, offset), None)
    if record is None:
        raise InputError("the file is cut short", name)
    if not isinstance(encoded := record.values("image_raw")[0], bytes):
        raise record.error("its image_raw is not an encoded image")
    return read_picture(encoded, name)
