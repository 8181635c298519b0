"""A transcript's file, written an answer at a time."""

from __future__ import annotations

import os
from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.clinic.session import Session
from wherenext.perimetry.io.exam_file import Answer, Outcome, Transcript, line


def journalled(path: Path, transcript: Transcript) -> Session:
    """A session whose answers are on the disk before the next flash is chosen."""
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

    session = Session(transcript, keep)  # before any writing, so that a bad setup leaves no file
    open_once()
    return session
