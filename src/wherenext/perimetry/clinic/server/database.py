"""The SQLite file: opening it, bringing it up to date, and scrubbing it of what was erased."""

from __future__ import annotations

import sqlite3
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from wherenext.files.errors import InputError, refuse_newer
from wherenext.perimetry.clinic.privacy import keep_private

FORMAT = 2
_APPLICATION = int.from_bytes(b"whnx")
_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS lines (
    exam TEXT NOT NULL, number INTEGER NOT NULL, line TEXT NOT NULL, PRIMARY KEY (exam, number)
) WITHOUT ROWID;
DROP INDEX IF EXISTS headings;
CREATE TABLE IF NOT EXISTS entries (
    exam TEXT NOT NULL UNIQUE, patient TEXT NOT NULL, eye TEXT NOT NULL, series TEXT, started REAL, entry TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_time ON entries (started);
CREATE INDEX IF NOT EXISTS by_patient ON entries (patient, started);
CREATE TABLE IF NOT EXISTS copies (exam TEXT NOT NULL, place INTEGER NOT NULL, original TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS by_exam ON copies (exam, place);
CREATE INDEX IF NOT EXISTS by_original ON copies (original);
CREATE TABLE IF NOT EXISTS erasures (unscrubbed);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
"""It makes a new database, or format 2 of format 1, which had only `lines` and an index of their `headings`."""
_PATIENCE_MS = 5000
_RETRY_SECONDS = 1
_QUICK_TO_REWRITE, _QUIET_SECONDS = 8 * 2**20, 20
"""Every exam waits while the file is rewritten, so one of more bytes than this is left until they have been quiet."""


class Database:
    """One connection, which threads take turns at. Every write has reached the disk when it returns."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.RLock()
        self._closing, self._busy_until = threading.Event(), 0.0
        if not path.exists():
            path.touch(0o600)
        try:
            self._connection = sqlite3.connect(path, _PATIENCE_MS / 1000, check_same_thread=False, isolation_level=None)
            self._prepare()
        except sqlite3.Error as error:
            raise InputError(f"this can't be used as the database: {error}", path) from None
        threading.Thread(target=self._keep_scrubbing, daemon=True).start()

    def run(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._connection:
            self.run("BEGIN IMMEDIATE")
            yield

    def note_activity(self) -> None:
        self._busy_until = time.monotonic() + _QUIET_SECONDS

    def note_erasure(self) -> None:
        """Call it in the transaction that deletes, so that the scrubbing is still owed after a kill."""
        self.run("INSERT INTO erasures VALUES (1)")

    @property
    def is_scrubbed(self) -> bool:
        return not self.run("SELECT 1 FROM erasures LIMIT 1")

    def scrub(self) -> None:
        """Remove the traces of deleted rows if that can be done now. It is also tried each second.

        The log holds them until it is emptied. And though `secure_delete` blanks a row, it misses the copies that were
        left behind when the row was moved between pages, so the file is rewritten.
        """
        with self._lock:
            if self.is_scrubbed or not self._emptied_log(0):
                return
            ((size,),) = self.run("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            if size <= _QUICK_TO_REWRITE or time.monotonic() >= self._busy_until:
                try:
                    self.run("VACUUM")
                    if self._emptied_log(0):
                        self.run("DELETE FROM erasures")
                except sqlite3.OperationalError:  # the disk is full, or another program is writing
                    self.note_activity()

    def close(self) -> None:
        with self._lock, closing(self._connection):
            self._closing.set()
            self._busy_until = 0
            self.scrub()
            if not self._emptied_log(_PATIENCE_MS):
                cause = "another program is reading it, or the disk is full"
                warnings.warn(f"{self._path} is not whole without its -wal file: {cause}", stacklevel=1)

    def _emptied_log(self, patience_ms: int) -> bool:
        """Move the write-ahead log into the main file. That fails while another program reads an earlier state."""
        self.run(f"PRAGMA busy_timeout = {patience_ms}")
        try:
            return not self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
        except sqlite3.OperationalError:
            return False
        finally:
            self.run(f"PRAGMA busy_timeout = {_PATIENCE_MS}")

    def _keep_scrubbing(self) -> None:
        while not self._closing.wait(_RETRY_SECONDS):
            with suppress(sqlite3.Error):
                self.scrub()

    def _prepare(self) -> None:
        ((application,),), ((version,),) = self.run("PRAGMA application_id"), self.run("PRAGMA user_version")
        if application != _APPLICATION and (application or self.run("SELECT 1 FROM sqlite_master")):
            raise InputError("this database belongs to another program; choose a new file", self._path)
        refuse_newer(version, FORMAT, self._path)
        for ending in ("", "-wal", "-shm"):
            keep_private(Path(f"{self._path.resolve()}{ending}"))
        settings = "journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "temp_store = MEMORY"
        self._connection.executescript("".join(f"PRAGMA {setting};" for setting in settings) + _SCHEMA)
        self._connection.text_factory = lambda text: text.decode(errors="replace")  # damage is found when it is parsed
