"""Flags that mean the same in every command."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from wherenext.files.errors import InputError
from wherenext.files.hints import reading_tables
from wherenext.files.outputs import in_the_way, new_name, spare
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


def _read_as(context: Context, encoding: str | None) -> None:
    context.with_resource(reading_tables(encoding=encoding))


def _map_columns(context: Context, pairs: list[str] | None) -> None:
    if bad := [pair for pair in pairs or [] if "=" not in pair]:
        raise InputError(f"--column takes MEANING=NAME, as id=MRN, and not {bad[0]!r}")
    named = (pair.split("=", 1) for pair in pairs or [])
    context.with_resource(reading_tables(columns={meaning.strip().casefold(): name for meaning, name in named}))


Encoding = Annotated[
    str | None,
    Option(callback=_read_as, metavar="NAME", help="Of tables, as cp1250.  [default: Unicode or Windows-1252]"),
]
Columns = Annotated[
    list[str] | None,
    Option("--column", callback=_map_columns, metavar="MEANING=NAME", help="Which column has a meaning. Repeatable."),
]
"""Like `Device`, these two hold for the whole command."""
Force = Annotated[bool, Option("--force", help="Replace files that are there already.")]


def output_file(out: Path | None, default: Path | str, force: bool, beside: Sequence[str] = ()) -> Path:
    """The file that `out` asks for, once it is known that writing it and those `beside` it destroys nothing.

    With no `out` it is the default, under a new name if that is taken. The folder is made now, so that a bad path is
    known before the work and not after.
    """
    path = requested_file(out, Path(default))
    if out is None and not force:
        return new_name(path, lambda name: in_the_way(name, beside))
    spare(in_the_way(path, beside), force)
    return path


def requested_file(out: Path | None, default: Path, private: bool = False) -> Path:
    """A folder means the default's name in that folder."""
    path = default if out is None else out / default.name if out.is_dir() or not out.suffix else out
    if path.suffix.casefold() != default.suffix:
        raise InputError(f"expected a folder, or a file whose name ends in {default.suffix}", out)
    make_folder(path.parent, private)
    return path


def make_folder(folder: Path, private: bool = False) -> None:
    """Only its owner can list a new folder that is `private`."""
    try:
        folder.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"can't make this folder: {(error.strerror or '').lower()}", folder) from error
