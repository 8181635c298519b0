"""The exams that a server is giving. The store holds the truth, and memory only saves playing them again."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.perimetry.clinic.server.entries import Entry
from wherenext.perimetry.clinic.server.history import named_history, stored_history
from wherenext.perimetry.clinic.server.messages import Details, Listed
from wherenext.perimetry.clinic.server.places import Loaded, Places
from wherenext.perimetry.clinic.server.refusal import NO_SUCH_EXAM, Refusal
from wherenext.perimetry.clinic.server.store import Following, Store
from wherenext.perimetry.clinic.session import Session, may_choose_otherwise, new_transcript
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.io.exam_file import Earlier, Flash, Outcome, Setup, Transcript, parse_transcript

IN_PROGRESS_HOURS = 12
"""An unfinished exam is listed as in progress for this long from its start, whether or not it holds a place."""
_LONGEST_FLASH = 5.0
"""Seconds. A longer wait for an answer is a pause, and only this much of it counts in the duration."""


@dataclass(frozen=True)
class Progress:
    setup: Setup
    answered: int
    flash: Flash | None
    status: Status


class Clinic:
    """`strategies` gives what each name that a client may use stands for. A client never names a file."""

    def __init__(self, store: Store, strategies: Mapping[str, str], most_open: int) -> None:
        self.store, self.strategies, self.places = store, strategies, Places(most_open)
        self._lock = threading.Lock()
        self._starting_or_erasing = threading.Lock()
        """So that no exam is copied into a history while it is being erased."""
        self._turns: weakref.WeakValueDictionary[str, threading.RLock] = weakref.WeakValueDictionary()

    def start(self, exam: str, setup: Setup, named: Sequence[str] | None, *, has_token: bool) -> Progress:
        """Its history is the `named` exams, or failing that and with the token, the patient's stored ones. If there is
        an exam with this id, nothing is started.
        """
        setup = setup.model_copy(update={"strategy": look_up("strategy", setup.strategy, self.strategies)})
        with self._turn(exam), self._starting_or_erasing:
            if not self.store.entries(exams=[exam]):
                self.places.check_room()
                if named is None and has_token:
                    tests, left_out = stored_history(setup, self.store, self.transcript)
                else:
                    tests, left_out = named_history(setup, named or [], self.transcript)
                setup = setup.model_copy(update={"earlier": [*setup.earlier, *map(Earlier.of, tests)]})
                loaded = self._load(exam, transcript := new_transcript(setup))
                following = Following([test.source for test in tests], left_out.total(), private=has_token)
                self.store.begin(exam, transcript.heading, following)
                self.places.hold(exam, loaded)
        return self.progress(exam)

    def progress(self, exam: str) -> Progress:
        with self._turn(exam):
            return _hand_out(*self._find(exam))

    def answer(self, exam: str, number: int, seen: bool | None, response_ms: float | None) -> Progress:
        """An answer that is sent again, as after a lost reply, counts once. One to a flash that was handed out before
        an upgrade is kept as spoilt, since the flash that is due now may be another.
        """
        with self._turn(exam):
            transcript, loaded = self._find(exam)
            if number <= len(transcript.answers):
                kept = transcript.answers[number - 1].seen
                if kept != seen and not (kept is None and may_choose_otherwise(transcript.heading)):
                    raise Refusal(HTTPStatus.CONFLICT, f"stimulus {number} already has another answer")
            elif not (loaded and loaded.session.flash):
                raise Refusal(HTTPStatus.CONFLICT, "the exam is over")
            elif number != loaded.session.flash.number:
                raise Refusal(HTTPStatus.CONFLICT, f"the stimulus to answer is number {loaded.session.flash.number}")
            else:
                if not loaded.handed_out and may_choose_otherwise(transcript.heading):
                    seen = response_ms = None
                now = time.monotonic()
                loaded.session.answer(seen, response_ms, min(now - loaded.touched, _LONGEST_FLASH))
                loaded.touched, loaded.status = now, loaded.session.status
                self.places.hold(exam, loaded)
            if transcript.outcome:
                self.places.release(exam)
            return _hand_out(transcript, loaded)

    def outcome(self, exam: str, partial: bool) -> Outcome:
        with self._turn(exam):
            transcript, loaded = self._find(exam)
            if transcript.outcome:
                return transcript.outcome
            if not (partial and loaded):
                raise Refusal(HTTPStatus.CONFLICT, "the exam isn't over; add ?partial=true for the field so far")
            return loaded.session.outcome()

    def text(self, exam: str) -> str:
        if text := self.store.text(exam):
            return text
        raise Refusal(*NO_SUCH_EXAM)

    def transcript(self, exam: str) -> Transcript:
        try:
            return parse_transcript(self.text(exam), f"exam {exam}")
        except InputError as error:
            self.store.refresh_entry(exam)
            raise Refusal(HTTPStatus.CONFLICT, f"the stored exam is damaged ({error.place or error.cause})") from None

    def entry(self, exam: str) -> Entry:
        for entry, _ in self.store.entries(exams=[exam]):
            return entry
        raise Refusal(*NO_SUCH_EXAM)

    def details(self, exam: str) -> Details:
        if not self.places.get(exam):
            self.store.refresh_entry(exam)
        for listed in self._listed(self.store.entries(exams=[exam])):
            following = self.store.following(exam)
            return Details(**vars(listed), history_used=len(following.exams), history_left_out=following.left_out)
        raise Refusal(*NO_SUCH_EXAM)

    def exams(self, patient: str | None, eye: str | None, in_progress: bool, limit: int, skip: int) -> list[Listed]:
        today = time.time() - 3600 * IN_PROGRESS_HOURS
        among = [*self.places.open(), *self.store.unfinished(since=today)] if in_progress else None
        return self._listed(self.store.entries(exams=among, patient=patient, eye=eye, limit=limit, skip=skip))

    def series(self, patient: str, eye: str, name: str | None) -> tuple[dict[str, str], Entry]:
        """Each finished exam's file by its id, in order of time, and the entry of the latest."""
        entries = self.store.series(patient, eye, name)
        if not (finished := [entry for entry in entries if entry.series]):
            raise Refusal(HTTPStatus.NOT_FOUND, "this eye has no such finished exams")
        if len(names := dict.fromkeys(repr(entry.series) for entry in finished)) > 1:
            cause = f"this eye has exams that can't be compared; choose {' or '.join(names)} with ?series="
            raise Refusal(HTTPStatus.CONFLICT, cause)
        return {entry.id: self.store.text(entry.id) for entry in reversed(entries)}, finished[0]

    def erase(self, exam: str) -> bool:
        """Whether the exam has left the disk. If it hasn't, it is gone from the server, and will leave when it can."""
        with self._turn(exam), self._starting_or_erasing:
            if self.store.entries(exams=[exam]) or self.store.text(exam):  # damage may have left only one of them
                self._check_not_followed(exam)
                self.store.erase(exam)
                self.places.release(exam)
            elif exam not in self.store.erasures:
                raise Refusal(*NO_SUCH_EXAM)
            return exam not in self.store.erasures

    def finish_erasing(self) -> None:
        """Do what erasing had to leave, unless a patient would have to wait for it."""
        self.store.erasures.scrub(may_pause=not self.places.open())

    def _check_not_followed(self, exam: str) -> None:
        follow_ups = self.store.entries(exams=self.store.follow_ups_of(exam))
        if any(not (entry.finished or entry.damaged) for entry, _ in follow_ups):
            cause = "an unfinished follow-up of this eye chooses its flashes from this exam; finish or erase that first"
            raise Refusal(HTTPStatus.CONFLICT, cause)

    def _listed(self, entries: list[tuple[Entry, int]]) -> list[Listed]:
        places = self.places.open()

        def listed(entry: Entry, answered: int) -> Listed:
            loaded = places.get(entry.id)
            idle, status = (round(loaded.idle, 1), loaded.status) if loaded else (None, None)
            return Listed(**vars(entry), answered=answered, idle=idle, status=status)

        return [listed(*found) for found in entries]

    @contextmanager
    def _turn(self, exam: str) -> Iterator[None]:
        """One request at a time for each exam. After a failure, memory may be ahead of the store, so it is dropped."""
        with self._lock:
            turn = self._turns.setdefault(exam, threading.RLock())
        with turn:
            try:
                yield
            except Refusal:
                raise
            except Exception:
                self.places.release(exam)
                raise

    def _find(self, exam: str) -> tuple[Transcript, Loaded | None]:
        if loaded := self.places.get(exam):
            return loaded.session.transcript, loaded
        if (transcript := self.transcript(exam)).outcome:
            return transcript, None
        try:
            loaded = self._load(exam, transcript)
        except InputError as error:
            raise Refusal(HTTPStatus.CONFLICT, error.cause) from None
        if loaded.session.flash:
            self.places.remember(exam, loaded)
        return transcript, loaded

    def _load(self, exam: str, transcript: Transcript) -> Loaded:
        session = Session(transcript, partial(self.store.add, exam, transcript.heading))
        return Loaded(session, session.status)


def _hand_out(transcript: Transcript, loaded: Loaded | None) -> Progress:
    setup, answered = transcript.heading.setup, len(transcript.answers)
    if not loaded:
        return Progress(setup, answered, None, transcript.outcome.status if transcript.outcome else Status.OK)
    loaded.handed_out = True
    return Progress(setup, answered, loaded.session.flash, loaded.status)
