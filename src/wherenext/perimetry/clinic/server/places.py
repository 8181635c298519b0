"""The exams that are in memory, so that a request needn't play them again."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus

from wherenext.perimetry.clinic.server.refusal import Refusal
from wherenext.perimetry.clinic.session import Session
from wherenext.perimetry.core.reliability import Status

IDLE_SECONDS = 15 * 60
"""An exam that is left this long gives up its place, and is played again if it goes on."""
_MOST_READ = 32


@dataclass
class Loaded:
    session: Session
    status: Status
    """Kept, so that a list needn't wait for the exam's turn."""
    handed_out: bool = False
    """A client has been told which flash to show since the exam was loaded."""
    touched: float = field(default_factory=time.monotonic)
    """When it was loaded or last answered."""

    @property
    def idle(self) -> float:
        return time.monotonic() - self.touched


class Places:
    """Starting or answering an exam makes it *open*, and that takes a place. Only reading it takes none."""

    def __init__(self, count: int) -> None:
        self.count, self._lock = count, threading.Lock()
        self._open: dict[str, Loaded] = {}
        self._read: dict[str, Loaded] = {}

    def get(self, exam: str) -> Loaded | None:
        with self._lock:
            return self._open.get(exam) or self._read.get(exam)

    def open(self) -> dict[str, Loaded]:
        with self._lock:
            self._open = {exam: loaded for exam, loaded in self._open.items() if loaded.idle < IDLE_SECONDS}
            return dict(self._open)

    def check_room(self) -> None:
        """Only a new exam is ever refused a place, so a patient in the middle of one can always finish."""
        if len(self.open()) >= self.count:
            cause = f"{self.count} exams are open, which is the limit; finish or delete one, or try later"
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, cause)

    def hold(self, exam: str, loaded: Loaded) -> None:
        with self._lock:
            self._read.pop(exam, None)
            self._open[exam] = loaded

    def remember(self, exam: str, loaded: Loaded) -> None:
        with self._lock:
            self._read = dict([*self._read.items(), (exam, loaded)][-_MOST_READ:])

    def release(self, exam: str) -> None:
        with self._lock:
            self._open.pop(exam, None)
            self._read.pop(exam, None)
