"""The exams that a server is giving. The store holds the truth, and memory only saves playing them again."""

from __future__ import annotations

import secrets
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
from wherenext.perimetry.clinic.server.history import named_history, stored_history
from wherenext.perimetry.clinic.server.places import Loaded, Places
from wherenext.perimetry.clinic.server.refusal import Refusal
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.clinic.session import Session, new_transcript
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.io.exam_file import Flash, Outcome, Setup, Transcript, parse_transcript

_LONGEST_FLASH = 5.0
"""Seconds. A longer wait for an answer is a pause, and only this much of it counts in the duration."""


@dataclass(frozen=True)
class Progress:
    answered: int
    flash: Flash | None
    status: Status

    @classmethod
    def of(cls, transcript: Transcript, own: Loaded | None) -> Progress:
        if own:
            return cls(len(transcript.answers), own.session.flash, own.status)
        return cls(len(transcript.answers), None, transcript.outcome.status if transcript.outcome else Status.OK)


class Clinic:
    """`strategies` gives what each name that a client may use stands for. A client never names a file."""

    def __init__(self, store: Store, strategies: Mapping[str, str], most_open: int) -> None:
        self.store, self.strategies, self.places = store, strategies, Places(most_open)
        self._lock = threading.Lock()
        self._roll = threading.Lock()
        """Held while an exam is started or erased, so that none is copied into a history as it goes."""
        self._turns: weakref.WeakValueDictionary[str, threading.RLock] = weakref.WeakValueDictionary()

    def start(self, setup: Setup, history: Sequence[str] | None = (), exam: str | None = None) -> tuple[str, Progress]:
        """A `history` of `None` is all of the patient's. If `exam` is the id of one that exists, nothing is started."""
        exam = exam or secrets.token_hex(16)
        setup = setup.model_copy(update={"strategy": look_up("strategy", setup.strategy, self.strategies)})
        with self._turn(exam), self._roll:
            if not self.store.entries(exams=[exam]):
                self.places.check_room()
                if history is None:
                    earlier = stored_history(setup, self.store, self.transcript)
                else:
                    earlier = named_history(setup, history, self.transcript)
                setup = setup.model_copy(update={"earlier": [*setup.earlier, *earlier.values()]})
                own = self._load(exam, transcript := new_transcript(setup))
                self.store.begin(exam, transcript.heading, list(earlier))
                self.places.hold(exam, own)
        return exam, self.progress(exam)

    def progress(self, exam: str) -> Progress:
        with self._turn(exam):
            return Progress.of(*self._find(exam))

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
                own.touched, own.status = now, own.session.status
                self.places.hold(exam, own)
            if transcript.outcome:
                self.places.release(exam)
            return Progress.of(transcript, own)

    def outcome(self, exam: str, partial: bool) -> Outcome:
        with self._turn(exam):
            transcript, own = self._find(exam)
            if transcript.outcome:
                return transcript.outcome
            if not (partial and own):
                raise Refusal(HTTPStatus.CONFLICT, "the exam isn't over; add ?partial=true for the field so far")
            return own.session.outcome()

    def text(self, exam: str) -> str:
        if text := self.store.text(exam):
            return text
        raise Refusal(HTTPStatus.NOT_FOUND, "there is no such exam")

    def transcript(self, exam: str) -> Transcript:
        try:
            return parse_transcript(self.text(exam), f"exam {exam}")
        except InputError as error:
            cause = ", ".join(filter(None, [error.cause, error.place]))
            raise Refusal(HTTPStatus.CONFLICT, f"the stored exam is damaged ({cause})") from None

    def erase(self, exam: str) -> bool:
        """Whether the exam has left the disk. If it hasn't, it is gone from the server, and will leave when it can."""
        with self._turn(exam), self._roll:
            if not self.store.still_holds(exam):
                if not self.store.entries(exams=[exam]):
                    self.text(exam)  # damage may have left lines with no entry
                for follow_up, _ in self.store.entries(exams=self.store.follow_ups_of(exam)):
                    if follow_up.started and not follow_up.finished:
                        cause = f"the unfinished exam of {follow_up.started:%Y-%m-%d %H:%M %Z} chooses its flashes"
                        raise Refusal(HTTPStatus.CONFLICT, f"{cause} from this one; finish or erase that first")
                self.store.erase(exam)
                self.places.release(exam)
            return not self.store.still_holds(exam)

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
        if own := self.places.get(exam):
            return own.session.transcript, own
        if (transcript := self.transcript(exam)).outcome:
            return transcript, None
        try:
            own = self._load(exam, transcript)
        except InputError as error:
            raise Refusal(HTTPStatus.CONFLICT, error.cause) from None
        if own.session.flash:
            self.places.remember(exam, own)
        return transcript, own

    def _load(self, exam: str, transcript: Transcript) -> Loaded:
        session = Session(transcript, partial(self.store.add, exam, transcript.heading))
        return Loaded(session, session.status)
