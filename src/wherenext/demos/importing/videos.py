"""Video files, with a CSV file of timed actions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from wherenext.demos.importing.media import SOUND_SUFFIXES, VIDEO_SUFFIXES, read_media
from wherenext.demos.importing.recording import Mark, Recording
from wherenext.demos.importing.settings import ImportSettings
from wherenext.files.errors import InputError
from wherenext.files.tables import Table, read_table

_FILE_COLUMNS = ("video", "file", "path")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


def listed_videos(path: Path, settings: ImportSettings) -> Iterator[Recording | InputError]:
    """The videos that a table names in a `video` column, or else the one that has the table's own name."""
    table = read_table(
        path, ("time", "action", "participant", *_FILE_COLUMNS).__contains__, "the columns time and action"
    )
    cells, column = table.text("time"), next((name for name in _FILE_COLUMNS if name in table.columns), None)
    clocks = {cell.casefold(): _seconds(match) for cell in cells if (match := _CLOCK.fullmatch(cell))}
    times = table.numbers("time", words=clocks, required=True)
    rows = defaultdict(list)
    for row, name in enumerate(table.text(column) if column else [_namesake(path).name] * len(cells)):
        rows[name.replace("\\", "/")].append(row)
    for name, own in rows.items():
        try:
            marks = sorted((_mark(table, row, times[row], settings) for row in own), key=lambda mark: mark.time)
            people = (
                {table.text("participant")[row].casefold() for row in own} - {""}
                if "participant" in table.columns
                else set()
            )
            if not name or len(people) > 1:
                raise table.error("a video needs a name, and has one participant", own[0], column or "participant")
            video = path.parent / name
            yield Recording(
                str(video),
                people.pop() if people else settings.participant_of(video),
                0,
                marks,
                partial(read_media, video),
            )
        except InputError as error:
            yield error


def _mark(table: Table, row: int, time: float, settings: ImportSettings) -> Mark:
    try:
        return Mark(
            float(time),
            settings.action(table.text("action")[row]),
            f"{table.path.name} row {table.lines[row]}",
        )
    except InputError as error:
        raise table.error(error.cause, row, "action") from None
    except ValueError:
        raise table.header_error("missing the column action") from None


def _seconds(clock: re.Match[str]) -> float:
    return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))


def _namesake(table: Path) -> Path:
    for suffixes in (VIDEO_SUFFIXES, SOUND_SUFFIXES):
        for path in sorted(table.parent.iterdir()):
            if path.stem == table.stem and path.suffix.casefold() in suffixes:
                return path
    raise InputError("it has no video column, and no video beside it has its name", table)
