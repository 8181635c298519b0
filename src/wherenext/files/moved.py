"""Finding a file again by a path that was stored before it moved."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path


def candidate_paths(stored: Path, near: Path, named: Sequence[Path] = ()) -> Iterator[Path]:
    """The readable paths that may be the stored one, likeliest first. The caller must check what they hold.

    The places that the user `named` come first, then the stored path, then the folders around `near` and the working
    folder. A folder that moves keeps the ends of the paths inside it, so those are tried in each, longest first. A
    named place is also tried itself, which is how a file that was renamed is found.
    """

    def inside(folders: Iterable[Path]) -> Iterator[Path]:
        parts = stored.parts[bool(stored.anchor) :]
        return (folder.joinpath(*parts[start:]) for start in range(len(parts)) for folder in folders)

    def candidates() -> Iterator[Path]:
        places = [place.resolve() for place in named]
        yield from (*inside(places), *places, stored)
        yield from inside(dict.fromkeys([*near.resolve().parents, *near.absolute().parents, Path.cwd()]))

    return (path for path in candidates() if os.access(path, os.R_OK) and (path.is_file() or path.is_dir()))
