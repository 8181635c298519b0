"""What a list says of each exam, so that no list has to read the exams themselves."""

from __future__ import annotations

import zlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from wherenext.files.errors import InputError
from wherenext.perimetry.core.grid import NAMED_GRIDS, Grid, common_grid, grid_of
from wherenext.perimetry.io.exam_file import Heading, Outcome, Setup, Stored, parse_transcript

_AS_IN_THE_SETUP = {"patient", "eye", "age", "size", "db_range", "minutes", "pace", "demonstration"}


class Entry(Stored):
    id: str
    """Names the exam in other requests."""
    started: datetime | None = None
    """With the server's offset from UTC."""
    patient: str = ""
    """The id that the exam was started with."""
    eye: str = ""
    """OD or OS."""
    finished: bool = False
    """The exam is over, and has its result."""
    age: float | None = None
    """Years."""
    strategy: str = ""
    """Its name."""
    grid: str = ""
    """Its name. Empty until the exam is over, if that was left to the strategy."""
    size: str = "III"
    """The stimulus's Goldmann size."""
    db_range: tuple[float, float] | None = None
    """The brightest and the dimmest stimulus."""
    minutes: float | None = None
    """The time budget."""
    pace: float | None = None
    """The seconds that it allows for a flash."""
    demonstration: bool = False
    """The screen was not calibrated."""
    complete: bool | None = None
    """As in the result."""
    reliable: bool | None = None
    """As in the result."""
    series: str | None = None
    """An eye's finished exams can be compared if they share this."""
    damaged: bool = False
    """The exam can't be read, but can still be erased."""

    @classmethod
    def of(cls, exam: str, heading: Heading, outcome: Outcome | None = None) -> Entry:
        setup = heading.setup
        grid = grid_of(f"{len(outcome.points)}-point", outcome.points) if outcome else setup.chosen_grid()
        return cls(
            **setup.model_dump(include=_AS_IN_THE_SETUP),
            id=exam,
            started=heading.started,
            finished=bool(outcome),
            strategy=Path(setup.strategy).name,
            grid=grid.name if grid else "",
            complete=outcome.complete if outcome else None,
            reliable=outcome.reliable if outcome else None,
            series=series_name(setup, grid) if outcome and grid else None,
        )

    @classmethod
    def parse(cls, exam: str, text: str) -> Entry:
        """From the exam's lines. If some are damaged, it says as much as the first and the last still tell."""
        first, *rest = text.rstrip("\n").split("\n")
        for lines, damaged in (([first, *rest], False), ([first, *rest[-1:]], True), ([first], True)):
            with suppress(InputError):
                transcript = parse_transcript("\n".join([*lines, ""]), exam)
                return cls.of(exam, transcript.heading, transcript.outcome).model_copy(update={"damaged": damaged})
        return cls(id=exam, damaged=True)


class Patient(Stored):
    """Someone who has exams."""

    patient: str
    """The id, as it was last spelt. Case, and spaces around it, make no difference."""
    exams: int
    """How many, finished or not."""
    last: datetime | None
    """When the latest began."""


def series_name(setup: Setup, grid: Grid) -> str:
    """The same for exams that can be compared: as "24-2", or "10-2, size V, demonstration"."""
    grid = common_grid(grid)
    name = grid.name if grid.name in NAMED_GRIDS else f"{grid.name} {zlib.crc32(repr(grid.points).encode()):08x}"
    return name + f", size {setup.size}" * (setup.size != "III") + ", demonstration" * setup.demonstration
