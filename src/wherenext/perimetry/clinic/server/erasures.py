"""Erased exams whose traces may still be in the database's files, and the scrubbing that removes them."""

from __future__ import annotations

import hashlib
import sqlite3
import time

from wherenext.perimetry.clinic.server.database import Database

QUICK_TO_REWRITE = 8 * 2**20
"""Bytes. Every request waits while the file is rewritten, so a larger one is left until no exam is open."""
_RETRY_SECONDS = 20


class Erasures:
    """They are kept in the database, so that the scrubbing is still owed after a kill."""

    def __init__(self, database: Database) -> None:
        self._database, self._retry_at = database, 0.0

    def add(self, exam: str) -> None:
        """Call it in the transaction that deletes the exam."""
        self._database.run("INSERT INTO erasures VALUES (?)", _digest(exam))

    def __contains__(self, exam: str) -> bool:
        return bool(self._database.run("SELECT 1 FROM erasures WHERE digest = ?", _digest(exam)))

    def scrub(self, *, may_pause: bool) -> None:
        """Remove the traces if that can be done now.

        The log holds them until it is emptied. And though `secure_delete` blanks a row, it misses the copies that were
        left behind when the row was moved between pages, so the file is rewritten.
        """
        database = self._database
        with database.lock:
            if not database.run("SELECT 1 FROM erasures LIMIT 1") or time.monotonic() < self._retry_at:
                return
            if (may_pause or database.size <= QUICK_TO_REWRITE) and database.empty_log():
                try:
                    database.run("VACUUM")
                    if database.empty_log():
                        database.run("DELETE FROM erasures")
                except sqlite3.OperationalError:  # the disk is full, or another program is writing
                    self._retry_at = time.monotonic() + _RETRY_SECONDS


def _digest(exam: str) -> bytes:
    """The id itself would be a trace."""
    return hashlib.sha256(exam.encode()).digest()
