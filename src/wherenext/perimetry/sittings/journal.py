"""A transcript's file, written an answer at a time."""

from __future__ import annotations

import os
from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.formats.transcript import Answer, Outcome, Transcript, line
from wherenext.perimetry.sittings.sitting import Sitting


def journalled(path: Path, transcript: Transcript) -> Sitting:
    """A sitting whose answers are on the disk before the next flash is chosen."""
    opened = False

    def open_once() -> None:
        """The file is written whole first, which drops any line that a kill left unfinished."""
        nonlocal opened
        if not opened:
            write_atomically(path, transcript.text())
            opened = True

    def keep(part: Answer | Outcome) -> None:
        open_once()
        with path.open("ab") as file:
            file.write(line(part).encode())
            file.flush()
            os.fsync(file.fileno())

    sitting = Sitting(transcript, keep)  # before any writing, so that a bad setup leaves no file
    open_once()
    return sitting
