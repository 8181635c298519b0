"""Which files a command may replace: our own reports and pictures, and with `--force` any."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path

from wherenext.files.errors import InputError

MARK = "made by wherenext"
"""Every report and picture has this in its metadata."""

_MARKED = (".html", ".pdf", ".png", ".gif")
_REACH = 2**16


def spare(paths: Iterable[Path], force: bool = False) -> None:
    """Refuse to go on if any of these is there already."""
    if not force and (taken := next(filter(Path.exists, paths), None)):
        raise InputError("this is there already; choose another --out, or pass --force to replace it", taken)


def spare_sources(paths: Iterable[Path], sources: Iterable[Path | None]) -> None:
    """Not even `--force` replaces a file that the command reads, by its own name or by its folder's."""
    read = {source.resolve() for source in sources if source}
    for path in paths:
        if read & {path.resolve(), *path.resolve().parents}:
            raise InputError("this would be among the files being read; choose another --out", path)


def in_the_way(path: Path, beside: Sequence[str] = ()) -> list[Path]:
    """What would be lost by writing a file, and others with these endings in place of its suffix.

    The figures that lie beside our own report were written with it.
    """
    files = [path, *(path.with_name(path.stem + ending) for ending in beside)]
    return [file for file in files if file.exists() and not _is_ours(file if file.suffix in _MARKED else path)]


def new_name(path: Path, taken: Callable[[Path], object] = Path.exists) -> Path:
    """The path, or else the first like it with a number, that isn't taken."""
    numbered = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in numbered if not taken(name))


def _is_ours(path: Path) -> bool:
    if path.suffix.casefold() not in _MARKED or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_REACH)
        file.seek(max(path.stat().st_size - _REACH, 0))  # a PDF has its metadata near the end
        return MARK.encode() in start + file.read()
