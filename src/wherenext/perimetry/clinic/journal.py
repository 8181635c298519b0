"""A transcript's file, written an answer at a time."""

from __future__ import annotations

import os
from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.clinic.session import Session
from wherenext.perimetry.io.exam_file import Answer, Outcome, Transcript, line


def journalled(path: Path, transcript: Transcript) -> Session:
    """A session whose answers are on the disk before the next flash is chosen."""

    def keep(part: Answer | Outcome) -> None:
        with path.open("ab") as file:
            file.write(line(part).encode())
            file.flush()
            os.fsync(file.fileno())

    transcript.exam()  # before any writing, so that a bad setup leaves no file
    write_atomically(path, transcript.text())  # which drops any line that a kill left unfinished
    return Session(transcript, keep)
