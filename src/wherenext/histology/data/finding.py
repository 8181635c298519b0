"""Which files in a folder are images, slides or feature bags."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import openslide

from wherenext.files import pictures
from wherenext.files.errors import MISSING, InputError
from wherenext.files.folders import find_files
from wherenext.histology.data.bags import has_features
from wherenext.histology.data.opening import is_slide
from wherenext.histology.data.specimen import Specimen

_PARTS = ("hamamatsu.ImageFile", "hamamatsu.MapFile", "hamamatsu.MacroImage")
"""The properties that name the JPEG files of which a VMS slide is made."""


def find_specimen_files(folder: Path) -> list[Path]:
    """The images and slides, or else the feature bags, whose folders have thumbnails in them too."""
    files = list(find_files(folder))
    bags, images = _bags(files), _images(files)
    return bags if bags and not any(map(is_slide, images)) else images


class FilesById:
    """The bags in a folder, or else its images and slides, by their names with or without a suffix."""

    def __init__(self, folder: Path, bags: bool = True) -> None:
        if not folder.is_dir():
            raise InputError(MISSING, folder)
        files, self._named = list(find_files(folder)), defaultdict[str, list[Path]](list)
        for path in (bags and _bags(files)) or _images(files):
            self._named[path.stem].append(path)

    def find(self, identity: str) -> Path | None:
        stem, _, suffix = identity.rpartition(".")
        found = self._named.get(identity) or (self._named.get(stem, []) if suffix.isalpha() or suffix == "h5" else [])
        if len(found) > 1:
            raise InputError(f"both {found[0]} and {found[1]} have this name; give the one folder to use", identity)
        return found[0] if found else None


def _bags(files: Iterable[Path]) -> list[Path]:
    """Of a slide's `.h5` and `.pt`, the first is kept, as it has the coordinates."""
    bags = [path for path in files if Specimen(path).is_bag and (path.suffix == ".pt" or has_features(path))]
    with_coordinates = {path.stem for path in bags if path.suffix != ".pt"}
    return [path for path in bags if path.suffix != ".pt" or path.stem not in with_coordinates]


def _images(files: Iterable[Path]) -> list[Path]:
    """A slide that is kept in several files counts once."""
    found: dict[object, Path] = {}
    parts = set()
    for path in files:
        if path.suffix.casefold() in pictures.SUFFIXES:
            found[path] = path
        elif not Specimen(path).is_bag and is_slide(path):
            properties = _properties(path)
            found.setdefault(properties.get("dicom.SeriesInstanceUID", path), path)
            parts |= {path.parent / name for key, name in properties.items() if key.startswith(_PARTS)}
    return [path for path in found.values() if path not in parts]


def _properties(path: Path) -> dict[str, str]:
    if openslide.OpenSlide.detect_format(path) not in ("dicom", "hamamatsu"):
        return {}
    try:
        with openslide.OpenSlide(path) as slide:
            return dict(slide.properties)
    except openslide.OpenSlideError:  # it is reported when it is opened
        return {}
