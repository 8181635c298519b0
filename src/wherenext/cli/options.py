"""Flags that mean the same in every command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from wherenext.files.errors import InputError
from wherenext.study.device import computing_on

Json = Annotated[bool, Option("--json", help="Print one JSON object in place of the table.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
RunFolder = Annotated[Path, Argument(help="A run's folder.")]
PageOut = Annotated[Path | None, Option("--out", metavar="PATH", help="The HTML file to write, or a folder for it.")]
Workers = Annotated[
    int | None, Option(min=1, max=1024, metavar="N", help="Spread the work over N new processes on this machine.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Spread it over a running Dask cluster, as tcp://HOST:8786.")
]


def _compute_on(context: Context, device: str) -> str:
    context.with_resource(computing_on(device))
    return device


Device = Annotated[
    Literal["auto", "cpu", "cuda"],
    Option(callback=_compute_on, help="Where networks run; auto takes a GPU if there is one."),
]
"""It holds for the whole command, which needs only to list it."""


def output_file(out: Path, name: str) -> Path:
    """The file that `out` asks for, where a folder means the file `name` in it. Its folder is made now, so
    that a bad path is known before the work and not after.
    """
    suffix = Path(name).suffix
    path = out / name if out.is_dir() or not out.suffix else out
    if path.suffix.casefold() != suffix:
        raise InputError(f"expected a folder, or a file whose name ends in {suffix}", out)
    make_folder(path.parent)
    return path


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"can't make this folder: {(error.strerror or '').lower()}", folder) from error
