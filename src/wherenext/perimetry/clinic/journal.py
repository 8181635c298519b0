"""A transcript's file, written an answer at a time."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.files.outputs import new_name
from wherenext.perimetry.clinic.privacy import keep_private
from wherenext.perimetry.io.exam_file import Answer, Outcome, Transcript, line


class Journal:
    """Each answer is on the disk before the next flash is chosen."""

    def __init__(self, path: Path) -> None:
        self.path = path
        """It changes if another file takes the exam's place."""
        self._written = b""

    def begin(self, transcript: Transcript) -> None:
        """Write the exam so far, which drops any line that a kill left unfinished."""
        self._write(transcript.text().encode())
        keep_private(self.path)

    def keep(self, part: Answer | Outcome) -> None:
        addition = line(part).encode()
        try:
            if not self._appended(addition):
                was, self.path = self.path, new_name(self.path)
                self._write(self._written + addition)
                warnings.warn(f"{was} was moved or changed; the whole exam is now in {self.path}", stacklevel=1)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None

    def _write(self, content: bytes) -> None:
        write_atomically(self.path, content, private=True)
        self._written = content

    def _appended(self, addition: bytes) -> bool:
        """False if the file no longer holds what we wrote."""
        with suppress(FileNotFoundError), self.path.open("r+b") as file:
            if file.read() == self._written:
                file.write(addition)
                file.flush()
                os.fsync(file.fileno())
                self._written += addition
                return True
        return False
