"""Folders of users' files, and folders to write in."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from wherenext.files.errors import InputError


def new_folder(folder: Path, otherwise: str = "") -> Path:
    """The folder, once it is known to hold nothing. `otherwise` ends the refusal with another way out."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"this is in use; choose a new or empty folder{otherwise}", folder)
    return folder


def find_files(folder: Path, suffixes: Collection[str] | None = None) -> Iterator[Path]:
    """Every such file at any depth, in order of name. Hidden files, and the litter of archives, are passed over."""
    visited = set()
    for root, folders, files in os.walk(folder, followlinks=True):
        visited.add(Path(root).resolve())
        shown = (name for name in folders if not name.startswith((".", "__MACOSX")))
        folders[:] = sorted(name for name in shown if Path(root, name).resolve() not in visited)
        for name in sorted(files):
            if not name.startswith((".", "~$")) and (suffixes is None or Path(name).suffix.casefold() in suffixes):
                yield Path(root, name)


def read_class_folders(folder: Path, suffixes: Collection[str]) -> dict[Path, str]:
    """Each file's class, which is the name of the top folder that it lies in.

    Folders called `train`, `val` or `test` are not classes, so the class is then the folder below.
    """
    classes = {}
    for path in find_files(folder, suffixes):
        above = [name for name in path.relative_to(folder).parts[:-1] if not part_named(name)]
        classes[path] = above[0] if above else ""
    return classes


def part_named(name: str) -> str | None:
    """Which part of a split this word means, if any."""
    spellings = {"train": "training", "val": "validation", "valid": "validation", "testing": "test"}
    word = spellings.get(name.casefold(), name.casefold())
    return word if word in spellings.values() else None
