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
from wherenext.files.cells import identifier
from wherenext.files.columns import Column, Header, Meaning
from wherenext.files.errors import InputError
from wherenext.files.tables import Table, read_table

_ACTIONS = Header(
    time=Meaning(
        "time|timestamp|onset|seconds", extra="action|start", units="s|secs?|seconds|ms|milliseconds|(hh?)?mm?ss"
    ),
    action=Meaning("action", extra="robot|name"),
    video=Meaning("video|file|path", extra="video|file|name|path"),
    participant=Meaning("participant|subject", extra="id|no|number"),
)
_MS = ("ms", "milliseconds")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


def listed_videos(path: Path, settings: ImportSettings) -> Iterator[Recording | InputError]:
    """The videos that a table names in a `video` column, or else the one that has the table's own name."""
    table = read_table(path, _ACTIONS.knows, "the columns time and action")
    found = {"time": Column("time"), "action": Column("action")} | _ACTIONS.match(table)
    cells, actions = table.text(found["time"].name), found["action"].name
    table.text(actions)
    column, per_second = found["video"].name if "video" in found else None, 1000 if found["time"].unit in _MS else 1
    clocks = {cell.casefold(): per_second * _seconds(match) for cell in cells if (match := _CLOCK.fullmatch(cell))}
    times = table.numbers(found["time"].name, words=clocks, required=True) / per_second
    whose = table.parsed(found["participant"].name, identifier) if "participant" in found else [""] * len(table)
    rows = defaultdict(list)
    for row, name in enumerate(table.text(column) if column else [_namesake(path).name] * len(cells)):
        rows[name.replace("\\", "/")].append(row)
    for name, own in rows.items():
        try:
            marks = sorted(
                (_mark(table, actions, row, times[row], settings) for row in own), key=lambda mark: mark.time
            )
            people = {whose[row].casefold() for row in own} - {""}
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


def _mark(table: Table, column: str, row: int, time: float, settings: ImportSettings) -> Mark:
    try:
        return Mark(float(time), settings.action(table.text(column)[row]), f"{table.path.name} row {table.lines[row]}")
    except InputError as error:
        raise table.error(error.cause, row, column) from None


def _seconds(clock: re.Match[str]) -> float:
    return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))


def _namesake(table: Path) -> Path:
    for suffixes in (VIDEO_SUFFIXES, SOUND_SUFFIXES):
        for path in sorted(table.parent.iterdir()):
            if path.stem == table.stem and path.suffix.casefold() in suffixes:
                return path
    raise InputError("it has no video column, and no video beside it has its name", table)
