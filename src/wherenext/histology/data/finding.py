"""Which files in a folder are images, slides or feature bags."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import openslide

from wherenext.files import pictures
from wherenext.files.errors import MISSING, InputError, counted
from wherenext.files.folders import find_files
from wherenext.histology.data.bags import has_features, read_bag
from wherenext.histology.data.opening import is_slide
from wherenext.histology.data.specimen import Specimen

_PARTS = ("hamamatsu.ImageFile", "hamamatsu.MapFile", "hamamatsu.MacroImage")
"""The properties that name the JPEG files of which a VMS slide is made."""
_PREVIEWS = ("masks", "stitches", "thumbnails", "contours", "visualization")
"""The folders in which CLAM and TRIDENT keep small pictures of each slide."""
PICTURE_FOLDERS = {"picture": "glimpses", "heatmap": "heatmaps", "mask": "masks"}
"""Where `predict` puts each kind of picture."""


def find_specimen_files(folder: Path) -> list[Path]:
    """The images and slides, or the feature bags if there are more of those. A model's weights are no bag."""
    files = [path for path in find_files(folder) if not _is_our_picture(path)]
    bags, images = _bags(files), _images(files)
    if not (bags and images):
        return bags or images
    own = [path for path in images if path.parent.name not in _PREVIEWS]
    kept, others, kind = (
        (bags, own, "image")
        if len(bags) > len(own) and any(map(_is_readable, bags))
        else (images, bags, ".h5 or .pt file")
    )
    if others:
        warnings.warn(f"{folder}: passed over {counted(len(others), kind)}, such as {others[0]}", stacklevel=1)
    return kept


class FilesById:
    """A folder's bags if any has one of these ids, or else its images and slides, by name with or without a suffix."""

    def __init__(self, folder: Path, ids: Sequence[str] = ()) -> None:
        if not folder.is_dir():
            raise InputError(MISSING, folder)
        files = list(find_files(folder))
        self._index(_bags(files))
        if not any(map(self._matches, ids)):
            self._index(_images(files))

    def find(self, identity: str) -> Path | None:
        if len(found := self._matches(identity)) > 1:
            raise InputError(f"both {found[0]} and {found[1]} have this name; give the one folder to use", identity)
        return found[0] if found else None

    def _index(self, paths: Iterable[Path]) -> None:
        self._named = defaultdict[str, list[Path]](list)
        for path in paths:
            self._named[path.stem].append(path)

    def _matches(self, identity: str) -> list[Path]:
        stem, _, suffix = identity.rpartition(".")
        return self._named.get(identity) or (self._named.get(stem, []) if suffix.isalpha() or suffix == "h5" else [])


def _is_our_picture(path: Path) -> bool:
    return path.parent.name in PICTURE_FOLDERS.values() and (path.parent.parent / "glimpses.csv").exists()


def _is_readable(bag: Path) -> bool:
    try:
        read_bag(bag)
    except InputError:
        return False
    return True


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
