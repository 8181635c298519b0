"""An exam in progress, kept in step with its transcript."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from datetime import datetime
from typing import Any

from wherenext.perimetry.io.exam_file import Answer, Flash, Heading, Outcome, Setup, Transcript, provenance

Keep = Callable[[Answer | Outcome], None]
"""Returns once its argument is safely stored."""


def new_transcript(setup: Setup, perimeter: dict[str, Any] | None = None) -> Transcript:
    setup = setup.model_copy(update={"seed": secrets.randbits(32) if setup.seed is None else setup.seed})
    started = datetime.now().astimezone().replace(microsecond=0)
    return Transcript(Heading(started=started, setup=setup, perimeter=perimeter or {}, **provenance(setup)))


class Session:
    """Goes on from wherever the transcript ends, with today's weights and rules."""

    def __init__(self, transcript: Transcript, keep: Keep) -> None:
        self.transcript, self._keep = transcript, keep
        self._exam, self._provenance = transcript.exam(), provenance(transcript.heading.setup)
        self.flash: Flash | None = None
        """What to show, or `None` once the exam is over."""
        self._advance()

    def answer(self, seen: bool | None, response_ms: float | None, seconds: float) -> None:
        """Answer `flash`, with `None` if it was spoilt. If the answer can't be kept, nothing changes."""
        assert self.flash is not None
        answer = Answer(**vars(self.flash), seen=seen, response_ms=response_ms, seconds=round(seconds, 3))
        self._keep(answer)
        self.transcript.answers.append(answer)
        self._exam.tell(seen, void=seen is None)
        self._advance()

    def outcome(self) -> Outcome:
        """The field so far."""
        return Outcome.of(self._exam.result(partial=True), self.transcript.seconds, **self._provenance)

    def _advance(self) -> None:
        """At the end the result is stored, so that it never depends on a later release's weights."""
        stimulus, number = self._exam.ask(), len(self.transcript.answers) + 1
        self.flash = Flash(number=number, x=stimulus.x, y=stimulus.y, db=stimulus.db) if stimulus else None
        if self.flash is None and self.transcript.outcome is None:
            self._keep(outcome := self.outcome())
            self.transcript.outcome = outcome
