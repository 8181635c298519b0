"""Transcripts in SQLite: a row for each line that the exam's file would have, and an entry for each exam."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from wherenext.files.errors import InputError
from wherenext.perimetry.clinic.history import patient_key
from wherenext.perimetry.clinic.server.database import Database
from wherenext.perimetry.clinic.server.entries import Entry, Patient
from wherenext.perimetry.clinic.server.erasures import Erasures
from wherenext.perimetry.io.exam_file import Answer, Heading, Outcome, line

_HEADING, _RESULT = 0, 2**31
"""The numbers of those lines, between which the answers have their own."""
_ANSWERED = f"(SELECT max(number) FROM lines WHERE lines.exam = entries.exam AND number < {_RESULT})"


class Following(NamedTuple):
    """How an exam stands to the eye's earlier ones."""

    exams: Sequence[str]
    """Those that its heading holds copies of, in the same order."""
    left_out: int
    """How many more were not fit to be used."""
    private: bool
    """The copies were asked for with the token, so the exam's id alone doesn't give them."""


class Store:
    def __init__(self, path: Path) -> None:
        try:
            self._database = Database(path)
            self._make_missing_entries()
        except sqlite3.Error as error:
            raise InputError(f"this can't be used as the database: {error}", path) from None
        self.erasures = Erasures(self._database)

    def begin(self, exam: str, heading: Heading, following: Following) -> None:
        with self._database.transaction():
            self._insert(exam, _HEADING, heading)
            self._enter(Entry.of(exam, heading))
            self._database.run("INSERT INTO follow_ups VALUES (?, ?, ?)", exam, following.private, following.left_out)
            for place, original in enumerate(following.exams):
                self._database.run("INSERT INTO copies VALUES (?, ?, ?)", exam, place, original)

    def add(self, exam: str, heading: Heading, part: Answer | Outcome) -> None:
        if isinstance(part, Answer):
            self._insert(exam, part.number, part)
            return
        with self._database.transaction():
            self._insert(exam, _RESULT, part)
            self._enter(Entry.of(exam, heading, part))

    def text(self, exam: str) -> str:
        """The exam's file, which is empty if there is no such exam."""
        lines = self._database.run("SELECT CAST(line AS TEXT) FROM lines WHERE exam = ? ORDER BY number", exam)
        return "".join(text.rstrip("\n") + "\n" for (text,) in lines)

    def entries(
        self,
        *,
        exams: Sequence[str] | None = None,
        patient: str | None = None,
        eye: str | None = None,
        limit: int = -1,
        skip: int = 0,
    ) -> list[tuple[Entry, int]]:
        """The exams that pass every filter, newest first, with how many answers each has."""
        filters = {"patient": patient and patient_key(patient), "eye": eye}
        given = {f"{column} = ?": value for column, value in filters.items() if value is not None}
        among = [] if exams is None else [f"exam IN ({', '.join('?' * len(exams))})"]
        rows = self._database.run(
            f"""SELECT exam, entry, {_ANSWERED} FROM entries WHERE {" AND ".join([*given, *among, "1"])}
            ORDER BY started DESC, rowid DESC LIMIT ? OFFSET ?""",
            *given.values(),
            *(exams or []),
            limit,
            skip,
        )
        return [(self._entry(exam, stored), answered or 0) for exam, stored, answered in rows]

    def unfinished(self, since: float) -> list[str]:
        """The latest thousand that began after a POSIX time."""
        statement = "SELECT exam FROM entries WHERE started > ? AND series IS NULL ORDER BY started DESC LIMIT 1000"
        return [exam for (exam,) in self._database.run(statement, since)]

    def series(self, patient: str, eye: str, name: str | None) -> list[Entry]:
        """An eye's finished exams, newest first: those of one series, or with `None` all of them. An exam that is too
        damaged to tell its series is in each, so that it is counted as left out.
        """
        entries = (entry for entry, _ in self.entries(patient=patient, eye=eye))
        return [entry for entry in entries if (name in (None, entry.series) if entry.series else entry.damaged)]

    def patients(self, search: str, limit: int, skip: int) -> list[Patient]:
        """Those whose id has `search` in it, with the latest first. Exams of nobody are left out."""
        rows = self._database.run(
            """SELECT page.patient, exams, exam, entry FROM (
                SELECT patient, max(started) AS last, max(rowid) AS tie, count(*) AS exams FROM entries
                WHERE patient != '' AND instr(patient, ?) GROUP BY patient ORDER BY last DESC, tie DESC
                LIMIT ? OFFSET ?
            ) AS page JOIN entries ON entries.rowid = (
                SELECT rowid FROM entries WHERE patient = page.patient ORDER BY started DESC, rowid DESC LIMIT 1
            ) ORDER BY last DESC, tie DESC""",
            patient_key(search),
            limit,
            skip,
        )
        latest = [(key, count, self._entry(exam, stored)) for key, count, exam, stored in rows]
        return [
            Patient(patient=last.patient.strip() or key, exams=count, last=last.started) for key, count, last in latest
        ]

    def refresh_entry(self, exam: str) -> None:
        """Read the exam's lines, so that lists show any damage in them, or its repair."""
        with self._database.lock:
            for stored, _ in self.entries(exams=[exam]):
                if (entry := Entry.parse(exam, self.text(exam))) != stored:
                    self._enter(entry)

    def following(self, exam: str) -> Following:
        copies = self._database.run("SELECT original FROM copies WHERE exam = ? ORDER BY place", exam)
        rows = self._database.run("SELECT left_out, private FROM follow_ups WHERE exam = ?", exam)
        ((left_out, private),) = rows or [(0, True)]
        return Following([original for (original,) in copies], left_out, bool(private and copies))

    def follow_ups_of(self, exam: str) -> list[str]:
        """The exams that hold a copy of this one."""
        return [later for (later,) in self._database.run("SELECT exam FROM copies WHERE original = ?", exam)]

    def erase(self, exam: str) -> None:
        """The exam, and every copy of it. It is among `erasures` until its traces are gone too."""
        with self._database.transaction():
            self.erasures.add(exam)
            for follow_up in self.follow_ups_of(exam):
                self._drop_copy(follow_up, self.following(follow_up).exams.index(exam))
            for table in ("lines", "entries", "follow_ups", "copies"):
                self._database.run(f"DELETE FROM {table} WHERE exam = ?", exam)
            self._database.run("DELETE FROM copies WHERE original = ?", exam)
        self.erasures.scrub(may_pause=False)

    def close(self) -> None:
        with closing(self._database):
            self.erasures.scrub(may_pause=True)

    def _insert(self, exam: str, number: int, part: Heading | Answer | Outcome) -> None:
        self._database.run("INSERT INTO lines VALUES (?, ?, ?)", exam, number, line(part))

    def _entry(self, exam: str, stored: str) -> Entry:
        """An entry only saves reading the exam, so a damaged one is made again."""
        try:
            return Entry.model_validate_json(stored)
        except ValidationError:
            return Entry.parse(exam, self.text(exam))

    def _enter(self, entry: Entry) -> None:
        self._database.run(
            """INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)
            ON CONFLICT (exam) DO UPDATE SET series = excluded.series, entry = excluded.entry""",
            entry.id,
            patient_key(entry.patient),
            entry.eye,
            entry.series,
            entry.started and entry.started.timestamp(),
            entry.model_dump_json(),
        )

    def _drop_copy(self, exam: str, place: int) -> None:
        """A damaged heading can't be edited, and is of no use, so it is emptied."""
        self._database.run(
            f"""UPDATE lines SET line = iif(json_valid(line), json_remove(line, ?), '') || char(10)
            WHERE exam = ? AND number = {_HEADING}""",
            f"$.setup.earlier[{place}]",
            exam,
        )

    def _make_missing_entries(self) -> None:
        """Format 1 has none. To be quick, it reads only each exam's first line and its result."""
        missing = self._database.run(
            f"""SELECT exam, line, (SELECT line FROM lines WHERE exam = first.exam AND number = {_RESULT})
            FROM lines AS first WHERE number = {_HEADING} AND exam NOT IN (SELECT exam FROM entries)"""
        )
        with self._database.transaction():
            for exam, heading, result in missing:
                self._enter(Entry.parse(exam, f"{heading}\n{result or ''}"))
