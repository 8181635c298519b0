"""An exam in progress, kept in step with its transcript."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from datetime import datetime
from importlib.metadata import version
from typing import Any

from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.exam import Exam
from wherenext.perimetry.io.exam_file import Answer, Flash, Heading, Outcome, Setup, Transcript
from wherenext.perimetry.strategies.registry import find_strategy, grid_for

Keep = Callable[[Answer | Outcome], None]
"""Returns once its argument is safely stored."""


def new_transcript(setup: Setup, perimeter: dict[str, Any] | None = None) -> Transcript:
    setup = setup.model_copy(update={"seed": secrets.randbits(32) if setup.seed is None else setup.seed})
    started = datetime.now().astimezone().replace(microsecond=0)
    release, sha256 = version("wherenext"), getattr(find_strategy(setup.strategy), "sha256", None)
    return Transcript(
        Heading(release=release, weights_sha256=sha256, started=started, setup=setup, perimeter=perimeter or {})
    )


def may_choose_otherwise(heading: Heading) -> bool:
    """Whether today's weights or rules may pick another flash than those that began the exam."""
    strategy = find_strategy(heading.setup.strategy)
    same = (heading.release, heading.weights_sha256) == (version("wherenext"), getattr(strategy, "sha256", None))
    return getattr(strategy, "takes_any_stimulus", False) and not same


def grid_in(setup: Setup) -> Grid:
    return grid_for(find_strategy(setup.strategy), setup.chosen_grid(), setup.strategy)


class Session:
    """Goes on from wherever the transcript ends, with today's weights and rules."""

    def __init__(self, transcript: Transcript, keep: Keep, replayed: Exam | None = None) -> None:
        """`replayed` is `transcript.exam()`, if the caller has it already."""
        self.transcript, self._keep = transcript, keep
        self._exam = replayed or transcript.exam()
        self.flash: Flash | None = None
        """What to show, or `None` once the exam is over."""
        self._advance()

    def answer(self, seen: bool | None, response_ms: float | None, seconds: float) -> None:
        """Answer `flash`, with `None` if it was spoilt. If the answer can't be kept, nothing changes."""
        assert self.flash is not None
        answer = Answer(**vars(self.flash), seen=seen, response_ms=response_ms, seconds=round(seconds, 3))
        self._keep(answer)
        self.transcript.answers.append(answer)
        self._exam.tell(seen, response_ms=response_ms, void=seen is None)
        self._advance()

    @property
    def setup(self) -> Setup:
        return self.transcript.heading.setup

    @property
    def status(self) -> Status:
        return self._exam.status

    def outcome(self) -> Outcome:
        """The field so far."""
        return Outcome.of(self._exam.result(partial=True), self.transcript.seconds)

    def _advance(self) -> None:
        """At the end the result is stored, so that it never depends on a later release's weights."""
        stimulus, number = self._exam.ask(), len(self.transcript.answers) + 1
        self.flash = Flash(number=number, x=stimulus.x, y=stimulus.y, db=stimulus.db) if stimulus else None
        if self.flash is None and self.transcript.outcome is None:
            self._keep(outcome := self.outcome())
            self.transcript.outcome = outcome
