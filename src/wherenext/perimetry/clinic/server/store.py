"""Transcripts in SQLite: a row for each line that the exam's file would have."""

from __future__ import annotations

import sqlite3
import threading
from pathlib import Path

from wherenext.files.errors import InputError, refuse_newer
from wherenext.perimetry.io.exam_file import Answer, Heading, Outcome, Transcript, line, parse_transcript

FORMAT = 2
"""The tables are those of format 1, but their lines may be of the exam file's format 2."""
_APPLICATION = int.from_bytes(b"whnx")
_HEADING, _RESULT = 0, 2**31
"""The numbers of those lines, between which the answers have their own."""
_SCHEMA = f"""
BEGIN;
CREATE TABLE lines (
    exam TEXT NOT NULL, number INTEGER NOT NULL, line TEXT NOT NULL, PRIMARY KEY (exam, number)
) WITHOUT ROWID;
CREATE INDEX headings ON lines (julianday(json_extract(line, '$.started'))) WHERE number = {_HEADING};
PRAGMA application_id = {_APPLICATION};
COMMIT;
"""


class Store:
    """Every write has reached the disk when it returns."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        try:
            self._database = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            self._prepare(path)
        except sqlite3.Error as error:
            raise InputError(f"this can't be used as the database: {error}", path) from None

    def add(self, exam: str, part: Heading | Answer | Outcome) -> None:
        number = part.number if isinstance(part, Answer) else _HEADING if isinstance(part, Heading) else _RESULT
        self._run("INSERT INTO lines VALUES (?, ?, ?)", exam, number, line(part))

    def transcript(self, exam: str) -> Transcript | None:
        lines = self._run("SELECT line FROM lines WHERE exam = ? ORDER BY number", exam)
        return parse_transcript("".join(text for (text,) in lines), f"exam {exam}") if lines else None

    def latest(self, count: int, skip: int) -> list[tuple[str, Heading, bool]]:
        """Exams, newest first, with whether each has its result."""
        rows = self._run(
            f"""SELECT exam, line, EXISTS (SELECT 1 FROM lines WHERE exam = first.exam AND number = {_RESULT})
            FROM lines AS first WHERE number = {_HEADING} ORDER BY julianday(json_extract(line, '$.started')) DESC
            LIMIT ? OFFSET ?""",
            count,
            skip,
        )
        return [(exam, Heading.model_validate_json(text), bool(done)) for exam, text, done in rows]

    def delete(self, exam: str) -> None:
        self._run("DELETE FROM lines WHERE exam = ?", exam)
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")  # or the log would still hold it

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *values: object) -> list[tuple[str, ...]]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()

    def _prepare(self, path: Path) -> None:
        application, version = (
            self._database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if not application and not self._run("SELECT 1 FROM sqlite_master"):
            self._database.executescript(_SCHEMA)
        elif application != _APPLICATION:
            raise InputError("this database belongs to another program; choose a new file", path)
        refuse_newer(version, FORMAT, path)
        self._database.execute(f"PRAGMA user_version = {FORMAT}")
        self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
