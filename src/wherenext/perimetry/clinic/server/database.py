"""The SQLite file: opening it, bringing it up to date, and leaving nothing in its log."""

from __future__ import annotations

import sqlite3
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
"""It makes a new database, or format 2 of format 1, which had only `lines` and an index of their `headings`."""
_PATIENCE_MS = 5000
_RETRY_SECONDS = 1


class Database:
    """One connection, which threads take turns at. Every write has reached the disk when it returns."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.RLock()
        self._closing = threading.Event()
        if not path.exists():
            path.touch(0o600)
        try:
            self._connection = sqlite3.connect(path, _PATIENCE_MS / 1000, check_same_thread=False, isolation_level=None)
            self._prepare()
        except sqlite3.Error as error:
            raise InputError(f"this can't be used as the database: {error}", path) from None
        self.log_is_owed = True
        """Whether the log still has to be emptied. A server that was killed may have left that undone."""
        self.empty_log()
        threading.Thread(target=self._empty_log_when_free, daemon=True).start()

    def run(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._connection:
            self.run("BEGIN IMMEDIATE")
            yield

    def empty_log(self, patience_ms: int = 0) -> bool:
        """Move the write-ahead log into the main file. That fails while another program reads an earlier state.

        By default it doesn't wait for that program, since every exam would wait too. It is tried again each second.
        """
        with self._lock:
            self.log_is_owed = True
            self.run(f"PRAGMA busy_timeout = {patience_ms}")
            with suppress(sqlite3.OperationalError):
                self.log_is_owed = bool(self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0])
            self.run(f"PRAGMA busy_timeout = {_PATIENCE_MS}")
            return not self.log_is_owed

    def close(self) -> None:
        with self._lock:
            self._closing.set()
            if not self.empty_log(_PATIENCE_MS):
                cause = "another program is reading it, or the disk is full"
                warnings.warn(f"{self._path} is not whole without its -wal file: {cause}", stacklevel=1)
            self._connection.close()

    def _empty_log_when_free(self) -> None:
        while not self._closing.wait(_RETRY_SECONDS):
            with self._lock, suppress(sqlite3.Error):
                if self.log_is_owed:
                    self.empty_log()

    def _prepare(self) -> None:
        ((application,),), ((version,),) = self.run("PRAGMA application_id"), self.run("PRAGMA user_version")
        if application != _APPLICATION and (application or self.run("SELECT 1 FROM sqlite_master")):
            raise InputError("this database belongs to another program; choose a new file", self._path)
        refuse_newer(version, FORMAT, self._path)
        for ending in ("", "-wal", "-shm"):
            keep_private(Path(f"{self._path.resolve()}{ending}"))
        self._connection.executescript(
            f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; {_SCHEMA}"
        )
        self._connection.text_factory = lambda text: text.decode(errors="replace")  # damage is found when it is parsed
