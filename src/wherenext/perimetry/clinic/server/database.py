"""The SQLite file: opening it, bringing it up to date, and leaving it whole."""

from __future__ import annotations

import sqlite3
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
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
CREATE TABLE IF NOT EXISTS follow_ups (exam TEXT PRIMARY KEY, private INTEGER NOT NULL, left_out INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS erasures (digest BLOB NOT NULL);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
"""It makes a new database, or format 2 of format 1, which had only `lines` and an index of their `headings`."""
_PATIENCE_MS = 5000


class Database:
    """One connection, which threads take turns at. Every write has reached the disk when it returns."""

    def __init__(self, path: Path) -> None:
        self._path, self.lock = path, threading.RLock()
        if not path.exists():
            path.touch(0o600)
        self._connection = sqlite3.connect(path, _PATIENCE_MS / 1000, check_same_thread=False, isolation_level=None)
        self._prepare()

    def run(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        with self.lock:
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.lock, self._connection:
            self.run("BEGIN IMMEDIATE")
            yield

    @property
    def size(self) -> int:
        """Bytes."""
        return int(self.run("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0])

    def empty_log(self, patience_ms: int = 0) -> bool:
        """Move the write-ahead log into the main file. That fails while another program reads an earlier state."""
        with self.lock:
            self.run(f"PRAGMA busy_timeout = {patience_ms}")
            try:
                return not self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            except sqlite3.OperationalError:
                return False
            finally:
                self.run(f"PRAGMA busy_timeout = {_PATIENCE_MS}")

    def close(self) -> None:
        with self.lock, closing(self._connection):
            if not self.empty_log(_PATIENCE_MS):
                cause = "another program is reading it, or the disk is full"
                warnings.warn(f"{self._path} is not whole without its -wal file: {cause}", stacklevel=1)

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
