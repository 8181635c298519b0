"""A scan's microns per pixel, from wherever its file keeps them."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from pathlib import Path

import tifffile
from defusedxml import DefusedXmlException, ElementTree

from wherenext.files.errors import InputError

Mpp = tuple[float, float]
"""Microns per pixel, across and down."""

OVERRIDE = "give the true figure, as in --scanned-mpp 0.25"
_PLAUSIBLE = 0.05, 20
"""From a 100X oil lens to a flatbed scanner."""
_WIDEST_SLIDE = 250_000
_MICRONS = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "\\u00B5m": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
_TIFF_UNITS = {2: 25_400, 3: 1e4, 4: 1e3, 5: 1}
"""The microns in each value of ResolutionUnit."""


def stated_mpp(path: Path, properties: Mapping[str, str]) -> Mpp | None:
    """From a TIFF's description, OpenSlide's properties or a TIFF's tags, in that order of trust.

    Tags of 1,200 dots an inch or fewer are a writer's default for printing, and say nothing.
    """
    described, tagged = _from_tiff(path)
    if not described and properties.get("openslide.vendor", "generic-tiff") != "generic-tiff":
        described = _pair(properties.get("openslide.mpp-x"), properties.get("openslide.mpp-y"))
    return described or (tagged if tagged and min(tagged) <= _PLAUSIBLE[1] else None)


def require_plausible(mpp: Mpp, size: tuple[int, int], properties: Mapping[str, str]) -> None:
    """Refuse a stated resolution that no scanner would give, or that the slide's own objective belies."""
    power = _pair(properties.get("openslide.objective-power"), None)
    if not _PLAUSIBLE[0] <= min(mpp) <= max(mpp) <= _PLAUSIBLE[1]:
        doubt = "which is implausible for a microscope"
    elif max(mpp) > 2.5 * min(mpp):
        doubt = "which is implausibly far from square"
    elif (width := max(side * each for side, each in zip(size, mpp, strict=True))) > _WIDEST_SLIDE:
        doubt = f"which would make it an implausible {width / 1e4:.0f} cm wide"
    elif power and not 4 <= mpp[0] * power[0] <= 25:  # a 40X scan has about 0.25, and a 20X scan 0.5
        doubt = f"which is implausible for its {power[0]:g}X objective"
    else:
        return
    stated = " x ".join(dict.fromkeys(f"{each:.3g}" for each in mpp))
    raise InputError(f"it says that it has {stated} microns per pixel, {doubt}; {OVERRIDE}")


def _from_tiff(path: Path) -> tuple[Mpp | None, Mpp | None]:
    """What the description says (OME, ImageJ or Aperio), and what the resolution tags do."""
    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            description, dots, unit = page.description, page.resolution, _TIFF_UNITS.get(page.resolutionunit)
    except (tifffile.TiffFileError, struct.error, ValueError, TypeError, LookupError, OSError):
        return None, None  # not a TIFF, or whoever reads its pixels will say what is wrong
    spacing = _pair(*(1 / each if each else None for each in dots))
    tagged = _scaled(spacing, unit, unit)
    if aperio := re.search(r"\|MPP = ([\d.]+)", description):
        return _pair(aperio[1], None), tagged
    if description.startswith("ImageJ") and (named := re.search(r"^unit=(\S+?)s?$", description, re.MULTILINE)):
        return _scaled(spacing, *[_MICRONS.get(named[1])] * 2), tagged
    return _from_ome(description) if "<OME" in description else None, tagged


def _from_ome(description: str) -> Mpp | None:
    try:
        pixels = ElementTree.fromstring(description).find(".//{*}Pixels")
    except (ElementTree.ParseError, DefusedXmlException):
        return None
    fields = {} if pixels is None else pixels.attrib
    across = fields.get("PhysicalSizeXUnit", "µm")
    down = fields.get("PhysicalSizeYUnit", "µm") if "PhysicalSizeY" in fields else across
    return _scaled(_pair(fields.get("PhysicalSizeX"), fields.get("PhysicalSizeY")), *map(_MICRONS.get, (across, down)))


def _scaled(sizes: Mpp | None, across: float | None, down: float | None) -> Mpp | None:
    return (sizes[0] * across, sizes[1] * down) if sizes and across and down else None


def _pair(across: str | float | None, down: str | float | None) -> Mpp | None:
    try:
        pair = float(across or 0), float(down or across or 0)
    except ValueError:
        return None
    return pair if all(each > 0 for each in pair) else None
