"""Finding a file again by a path that was stored before it moved."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path


def candidate_paths(stored: Path, near: Path, named: Sequence[Path] = ()) -> Iterator[Path]:
    """The readable paths that may be the stored one, likeliest first. The caller must check what they hold.

    A folder that moves keeps the ends of the paths inside it. So after the stored path come its ends, longest first,
    under the places that the user `named`, then under the folders around `near` and the working folder. Last come the
    named places themselves, which is how a file that was renamed is found.
    """

    def candidates() -> Iterator[Path]:
        yield stored
        parts = stored.parts[bool(stored.anchor) :]
        ends = [Path(*parts[start:]) for start in range(len(parts))]
        places = [place.resolve() for place in named]
        around = dict.fromkeys([*near.resolve().parents, *near.absolute().parents, Path.cwd()])
        for folders in (places, around):
            yield from (folder / end for end in ends for folder in folders)
        yield from places

    return (path for path in candidates() if os.access(path, os.R_OK) and (path.is_file() or path.is_dir()))
