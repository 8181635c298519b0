"""Results go to standard output, and progress to standard error."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wherenext.files.errors import printable
from wherenext.study.columns import aligned
from wherenext.study.tracking import Item


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False, default=str))


def print_lines(*lines: str) -> None:
    """Users' text is shown, not obeyed, and a terminal that lacks a character gets a stand-in."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, errors="replace").decode(encoding))


def print_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        print(f"warning: {printable(notice)}", file=sys.stderr)


def print_files(files: Mapping[str, Path], as_json: bool) -> None:
    if as_json:
        print_json(files)
    else:
        print_lines(*(f"Wrote {path}" for path in files.values()))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    print_lines(*aligned(header, rows, text_columns))


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """A bar. Call what this yields with `advance=n` or `completed=n`, and perhaps a `note`.

    It appears at the first call, so that work which is refused leaves only its error.
    """
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
    )
    bar = Progress(*columns, console=Console(stderr=True), refresh_per_second=2, redirect_stdout=False)
    task = bar.add_task(printable(description), total=total, note="")

    def update(**changes: Any) -> None:
        bar.update(task, **changes)
        bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


def track(items: Sequence[Item], description: str) -> Iterator[Item]:
    """The items, with a bar if they take over a second."""
    began = time.monotonic()
    with progress(description, len(items)) as update:
        for done, item in enumerate(items, start=1):
            yield item
            if time.monotonic() - began > 1:
                update(completed=done)
