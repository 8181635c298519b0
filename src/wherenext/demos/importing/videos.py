"""Video files, with a CSV file of timed actions."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from wherenext.demos.importing.media import SOUND_SUFFIXES, VIDEO_SUFFIXES, read_media
from wherenext.demos.importing.recording import Mark, Recording
from wherenext.demos.importing.settings import IGNORED, ImportSettings
from wherenext.files.cells import identifier
from wherenext.files.columns import Column, Header, Meaning
from wherenext.files.errors import InputError
from wherenext.files.tables import read_table

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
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


def listed_videos(path: Path, settings: ImportSettings, only: Path | None = None) -> Iterator[Recording | InputError]:
    """The videos that a table names in a `video` column, or else `only`, or else the one that has the table's name."""
    table = read_table(path, _ACTIONS.knows, "the columns time and action")
    found = {"time": Column("time"), "action": Column("action")} | _ACTIONS.match(table)
    cells, labels = table.text(found["time"].name), table.text(found["action"].name)
    column, per_second = found["video"].name if "video" in found else None, 1000 if found["time"].unit in _MS else 1
    clocks = {cell.casefold(): per_second * _seconds(match) for cell in cells if (match := _CLOCK.fullmatch(cell))}
    times = table.numbers(found["time"].name, words=clocks) / per_second
    whose = table.parsed(found["participant"].name, identifier) if "participant" in found else [""] * len(table)
    rows = defaultdict(list)
    for row, name in enumerate(
        table.text(column) if column else [str(only.resolve()) if only else _namesake(path).name] * len(cells)
    ):
        rows[name.replace("\\", "/")].append(row)
    for name, own in rows.items():
        try:
            kept = [row for row in own if not (math.isnan(times[row]) and settings.action(labels[row]) == IGNORED)]
            if untimed := [row for row in kept if math.isnan(times[row])]:
                raise table.error("no value", untimed[0], found["time"].name)
            marks = [
                Mark.of(times[row], labels[row], f"{path.name} row {table.lines[row]}", settings)
                for row in sorted(kept, key=times.__getitem__)
            ]
            people = {whose[row].casefold() for row in own} - {""}
            if column and not name:
                raise table.error("no video is named", own[0], column)
            if len(people) > 1:
                cause = "a video has one participant, and this one's rows name {!r:.40} and {!r:.40}"
                raise table.error(cause.format(*sorted(people)), own[0], found["participant"].name)
            video = path.parent / name
            yield Recording(
                str(video),
                people.pop() if people else settings.participant_of(video),
                0,
                marks,
                partial(read_media, video),
                settings,
            )
        except InputError as error:
            yield error


def table_beside(video: Path) -> Path | None:
    return next(filter(Path.exists, map(video.with_suffix, TABLE_SUFFIXES)), None)


def _seconds(clock: re.Match[str]) -> float:
    return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))


def _namesake(table: Path) -> Path:
    for suffixes in (VIDEO_SUFFIXES, SOUND_SUFFIXES):
        for path in sorted(table.parent.iterdir()):
            if path.stem == table.stem and path.suffix.casefold() in suffixes:
                return path
    raise InputError("it has no video column, and no video beside it has its name", table)
