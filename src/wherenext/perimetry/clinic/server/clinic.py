"""The exams that a server is giving. The store holds the truth, and memory only saves playing them again."""

from __future__ import annotations

import secrets
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.clinic.session import Session, new_transcript
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.io.exam_file import Flash, Outcome, Setup, Transcript

IDLE_SECONDS = 15 * 60
"""An exam that is left this long gives up its place, and is played again if it goes on."""
_LONGEST_FLASH = 5.0
"""Seconds. A longer wait for an answer is a pause, and only this much of it counts in the duration."""


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


@dataclass
class _Open:
    session: Session
    touched: float


@dataclass(frozen=True)
class Progress:
    answered: int
    flash: Flash | None
    status: Status

    @classmethod
    def of(cls, transcript: Transcript, own: _Open | None) -> Progress:
        if own:
            return cls(len(transcript.answers), own.session.flash, own.session.status)
        return cls(len(transcript.answers), None, transcript.outcome.status if transcript.outcome else Status.OK)


class Clinic:
    """`strategies` gives what each name that a client may use stands for. A client never names a file."""

    def __init__(self, store: Store, strategies: Mapping[str, str], most_open: int) -> None:
        self.store, self.strategies, self._most_open = store, strategies, most_open
        self._open: dict[str, _Open] = {}
        self._lock, self._starting = threading.Lock(), threading.Lock()
        self._turns: weakref.WeakValueDictionary[str, threading.RLock] = weakref.WeakValueDictionary()

    def start(self, setup: Setup) -> tuple[str, Progress]:
        strategy = look_up("strategy", setup.strategy, self.strategies)
        exam, transcript = secrets.token_hex(16), new_transcript(setup.model_copy(update={"strategy": strategy}))
        with self._turn(exam), self._starting:
            self._make_room()
            session = self._admit(exam, transcript).session
            self.store.add(exam, transcript.heading)
        return exam, Progress(0, session.flash, Status.OK)

    def progress(self, exam: str) -> Progress:
        with self._turn(exam):
            transcript, own = self._find(exam)
            return Progress.of(transcript, own)

    def answer(self, exam: str, number: int, seen: bool | None, response_ms: float | None) -> Progress:
        """An answer that is sent again, as after a lost reply, counts once."""
        with self._turn(exam):
            transcript, own = self._find(exam)
            if number <= len(transcript.answers):
                if transcript.answers[number - 1].seen != seen:
                    raise Refusal(HTTPStatus.CONFLICT, f"stimulus {number} already has another answer")
            elif not (own and own.session.flash):
                raise Refusal(HTTPStatus.CONFLICT, "the exam is over")
            elif number != own.session.flash.number:
                raise Refusal(HTTPStatus.CONFLICT, f"the stimulus to answer is number {own.session.flash.number}")
            else:
                now = time.monotonic()
                own.session.answer(seen, response_ms, min(now - own.touched, _LONGEST_FLASH))
                own.touched = now
            if transcript.outcome:
                self._release(exam)
            return Progress.of(transcript, own)

    def outcome(self, exam: str, partial: bool) -> Outcome:
        with self._turn(exam):
            transcript, own = self._find(exam)
            if transcript.outcome:
                return transcript.outcome
            if not (partial and own):
                raise Refusal(HTTPStatus.CONFLICT, "the exam isn't over; add ?partial=true for the field so far")
            return own.session.outcome()

    def transcript(self, exam: str) -> Transcript:
        if transcript := self.store.transcript(exam):
            return transcript
        raise Refusal(HTTPStatus.NOT_FOUND, "there is no such exam")

    def delete(self, exam: str) -> None:
        with self._turn(exam):
            self.transcript(exam)
            self.store.delete(exam)
            self._release(exam)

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
                self._release(exam)
                raise

    def _find(self, exam: str) -> tuple[Transcript, _Open | None]:
        if not (own := self._open.get(exam)):
            transcript = self.transcript(exam)
            try:
                own = None if transcript.outcome else self._admit(exam, transcript)
            except InputError as error:
                raise Refusal(HTTPStatus.CONFLICT, error.cause) from None
        return (own.session.transcript, own) if own else (transcript, None)

    def _admit(self, exam: str, transcript: Transcript) -> _Open:
        own = _Open(Session(transcript, partial(self.store.add, exam)), time.monotonic())
        if not transcript.outcome:
            self._drop_idle()
            with self._lock:
                self._open[exam] = own
        return own

    def _make_room(self) -> None:
        """Only a new exam is ever refused a place, so a patient in the middle of one can always finish."""
        self._drop_idle()
        if len(self._open) >= self._most_open:
            cause = f"{self._most_open} exams are open, which is the limit; finish or delete one, or try later"
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, cause)

    def _drop_idle(self) -> None:
        since = time.monotonic() - IDLE_SECONDS
        with self._lock:
            self._open = {exam: own for exam, own in self._open.items() if own.touched > since}

    def _release(self, exam: str) -> None:
        with self._lock:
            self._open.pop(exam, None)
