"""The part of an image that a pathologist has outlined in QuPath."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels
from wherenext.files.text import read_whole
from wherenext.histology.data.mask import Flags
from wherenext.histology.data.surround import papered_over
from wherenext.histology.data.tissue import Glimpse, Tissue

Polygon = list[NDArray[np.float64]]
"""An outline and then its holes, each [corners, 2]."""


class Region:
    """A tissue that is white outside the polygons of a GeoJSON file, which count from the scanned area's corner."""

    def __init__(self, tissue: Tissue, path: Path) -> None:
        self.size, self.scale, self.aspect = tissue.size, tissue.scale, tissue.aspect
        self.origin, self.mpp = tissue.origin, tissue.mpp
        if not path.is_file():
            raise InputError(f"its region, {path}, is missing")
        self._tissue, self._content = tissue, read_whole(path, max_megabytes=100)
        try:
            self._polygons = list(_polygons(json.loads(self._content)))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise InputError(f"its region, {path}, is not GeoJSON as QuPath exports it") from error
        corners = [outline + self.origin for outline, *_ in self._polygons]
        if not any((each.min(0) < self.size).all() and (each.max(0) > 0).all() for each in corners):
            raise InputError(f"its region, {path}, outlines no area of it")

    def read(self, glimpse: Glimpse) -> Pixels:
        return np.where(self.inside(glimpse)[..., None], self._tissue.read(glimpse), np.uint8(255))

    def inside(self, glimpse: Glimpse) -> Flags:
        corner, extent = np.subtract(glimpse[:2], self.origin), np.array(glimpse[2:4])
        inside = np.zeros(glimpse.size[::-1], bool)
        for rings in self._polygons:
            if (rings[0].min(0) > corner + extent).any() or (rings[0].max(0) < corner).any():
                continue
            drawn = Image.new("1", glimpse.size)
            for index, ring in enumerate(rings):  # a pixel that an edge crosses is outside
                places = ((ring - corner) * glimpse.size / extent).clip(-(2**24), 2**24)
                ImageDraw.Draw(drawn).polygon(places.ravel().tolist(), fill=int(index == 0), outline=0)
            inside |= np.asarray(drawn)
        return inside

    def digest(self) -> str:
        return hashlib.sha256(self._tissue.digest().encode() + self._content).hexdigest()


def read_to_encode(tissue: Tissue, glimpse: Glimpse) -> Pixels:
    """With a region's white surround papered over."""
    pixels = tissue.read(glimpse)
    return papered_over(pixels, tissue.inside(glimpse)) if isinstance(tissue, Region) else pixels


def _polygons(node: Any) -> Iterator[Polygon]:
    """Cells and other detections are passed over, as are points, lines and the class that QuPath calls `Ignore*`."""
    if isinstance(node, list):
        for each in node:
            yield from _polygons(each)
    elif node["type"] in ("FeatureCollection", "GeometryCollection"):
        yield from _polygons(node.get("features") or node.get("geometries") or [])
    elif node["type"] == "Feature":
        properties = node.get("properties") or {}
        named = properties.get("classification")
        ignored = isinstance(named, dict) and named.get("name") == "Ignore*"
        if properties.get("objectType") not in ("detection", "cell", "tile") and not ignored:
            yield from _polygons(node["geometry"] or [])
    elif node["type"] in ("Polygon", "MultiPolygon"):
        for rings in [node["coordinates"]] if node["type"] == "Polygon" else node["coordinates"]:
            polygon = [np.array([(x, y) for x, y, *_ in ring], np.float64) for ring in rings]
            if not (polygon and all(len(ring) > 2 and np.isfinite(ring).all() for ring in polygon)):
                raise ValueError("a polygon needs three corners")
            yield polygon
