"""Transcripts in SQLite: a row for each line that the exam's file would have, and an entry for each exam."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from wherenext.files.errors import InputError
from wherenext.perimetry.clinic.server.database import Database
from wherenext.perimetry.clinic.server.entries import Entry, Patient, patient_key
from wherenext.perimetry.io.exam_file import Answer, Heading, Outcome, line, parse_transcript

_HEADING, _RESULT = 0, 2**31
"""The numbers of those lines, between which the answers have their own."""
_ANSWERED = f"(SELECT max(number) FROM lines WHERE lines.exam = entries.exam AND number < {_RESULT})"


class Store:
    def __init__(self, path: Path) -> None:
        self._database = Database(path)
        self._erasing: set[str] = set()
        try:
            self._enter_the_rest()
        except sqlite3.Error as error:
            raise InputError(f"this can't be used as the database: {error}", path) from None

    def begin(self, exam: str, heading: Heading, history: Sequence[str] = ()) -> None:
        """`history` names the exams that the heading holds copies of, in the same order."""
        with self._database.transaction():
            self._insert(exam, _HEADING, heading)
            self._enter(Entry.of(exam, heading))
            for place, original in enumerate(history):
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
        series: str | None = None,
        limit: int = -1,
        skip: int = 0,
    ) -> list[tuple[Entry, int]]:
        """The exams that pass every filter, newest first, with how many answers each has."""
        filters = {"patient": patient and patient_key(patient), "eye": eye, "series": series}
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
        return [(_entry(exam, text), answered or 0) for exam, text, answered in rows]

    def patients(self, search: str, limit: int, skip: int) -> list[Patient]:
        """Those whose id has `search` in it, with the latest first. Exams of nobody are left out."""
        rows = self._database.run(
            """SELECT patient, exams, exam, entry FROM (
                SELECT rowid AS latest, max(started) AS last, count(*) AS exams FROM entries
                WHERE patient != '' AND instr(patient, ?) GROUP BY patient ORDER BY last DESC, latest DESC
                LIMIT ? OFFSET ?
            ) JOIN entries ON entries.rowid = latest ORDER BY last DESC, latest DESC""",
            patient_key(search),
            limit,
            skip,
        )
        latest = [(key, count, _entry(exam, text)) for key, count, exam, text in rows]
        return [
            Patient(patient=own.patient.strip() or key, exams=count, last=own.started) for key, count, own in latest
        ]

    def history_of(self, exam: str) -> list[str]:
        """The exams that this one holds copies of."""
        return [own for (own,) in self._database.run("SELECT original FROM copies WHERE exam = ? ORDER BY place", exam)]

    def follow_ups_of(self, exam: str) -> list[str]:
        """The exams that hold a copy of this one."""
        return [own for (own,) in self._database.run("SELECT exam FROM copies WHERE original = ?", exam)]

    def erase(self, exam: str) -> None:
        """The exam, and every copy of it."""
        with self._database.transaction():
            self._erasing = (set() if self._database.is_scrubbed else self._erasing) | {exam}
            self._database.note_erasure()
            for follow_up in self.follow_ups_of(exam):
                self._drop_copy(follow_up, self.history_of(follow_up).index(exam))
            for table in ("lines", "entries", "copies"):
                self._database.run(f"DELETE FROM {table} WHERE exam = ?", exam)
            self._database.run("DELETE FROM copies WHERE original = ?", exam)
        self._database.scrub()

    def still_holds(self, exam: str) -> bool:
        """Whether an erased exam may still have traces in the files."""
        return exam in self._erasing and not self._database.is_scrubbed

    def close(self) -> None:
        self._database.close()

    def _insert(self, exam: str, number: int, part: Heading | Answer | Outcome) -> None:
        self._database.note_activity()
        self._database.run("INSERT INTO lines VALUES (?, ?, ?)", exam, number, line(part))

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

    def _enter_the_rest(self) -> None:
        """Give an entry to each exam that has none, as those of format 1."""
        missing = self._database.run(
            f"""SELECT exam, line, (SELECT line FROM lines WHERE exam = first.exam AND number = {_RESULT})
            FROM lines AS first WHERE number = {_HEADING} AND exam NOT IN (SELECT exam FROM entries)"""
        )
        with self._database.transaction():
            for exam, heading, result in missing:
                self._enter(_entry_from(exam, heading, result or ""))


def _entry(exam: str, text: str) -> Entry:
    try:
        return Entry.model_validate_json(text)
    except ValidationError:
        return Entry(id=exam, damaged=True)


def _entry_from(exam: str, heading: object, result: object) -> Entry:
    """If only the result is damaged, the entry still says whose exam it is."""
    for lines, damaged in ((f"{heading}\n{result}\n", False), (f"{heading}\n", True)):
        with suppress(InputError):
            transcript = parse_transcript(lines, exam)
            return Entry.of(exam, transcript.heading, transcript.outcome).model_copy(update={"damaged": damaged})
    return Entry(id=exam, damaged=True)
