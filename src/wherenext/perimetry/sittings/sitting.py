"""An exam in progress, kept in step with its transcript."""

from __future__ import annotations

import math
import secrets
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.arrays import Floats
from wherenext.perimetry.exam import Exam
from wherenext.perimetry.formats.transcript import Answer, Flash, Heading, Outcome, Setup, Transcript
from wherenext.perimetry.grid import grid_of

Keep = Callable[[Answer | Outcome], None]
"""Returns once its argument is safely stored."""


def new_transcript(setup: Setup, perimeter: dict[str, Any] | None = None) -> Transcript:
    seed = secrets.randbits(32) if setup.seed is None else setup.seed
    started = datetime.now().astimezone().replace(microsecond=0)
    return Transcript(
        Heading(started=started, setup=setup.model_copy(update={"seed": seed}), perimeter=perimeter or {})
    )


class Sitting:
    """Goes on from wherever the transcript ends. The seed and the answers decide an exam, so it is played again."""

    def __init__(self, transcript: Transcript, keep: Keep) -> None:
        setup = transcript.heading.setup
        self.transcript, self._keep = transcript, keep
        self._exam = Exam(
            grid=grid_of(f"{len(setup.points)}-point", setup.points) if setup.points else None,
            previous=None if setup.previous is None else np.array(setup.previous, dtype=np.float64),
            **setup.model_dump(include={"strategy", "eye", "age", "seed", "db_range", "cap", "fixation_checks"}),
        )
        self._told = 0
        self.flash = self._next()
        """What to show, or `None` once the exam is over."""
        for answer in transcript.answers:
            if not self.flash or (self.flash.x, self.flash.y, self.flash.db) != (answer.x, answer.y, answer.db):
                cause = f"{setup.strategy} would not now show flash {answer.number} of this exam, so it can't go on"
                raise InputError(f"{cause}; resume it with the release, the weights and the machine that began it")
            self._tell(answer)
        self._conclude()

    def answer(self, seen: bool | None, response_ms: float | None, seconds: float) -> None:
        """Answer `flash`, with `None` if it was spoilt. If the answer can't be kept, nothing changes."""
        assert self.flash is not None
        answer = Answer(**vars(self.flash), seen=seen, response_ms=response_ms, seconds=round(seconds, 3))
        self._keep(answer)
        self.transcript.answers.append(answer)
        self._tell(answer)
        self._conclude()

    def outcome(self) -> Outcome:
        """The field so far."""
        field = self._exam.result(partial=True)
        as_they_are = ("complete", "fixation_checks", "fixation_losses", "reliable")
        return Outcome(
            points=list(field.grid.points),
            threshold=plain(field.threshold),
            low=plain(field.low),
            high=plain(field.high),
            below_range=field.below_range.tolist(),
            above_range=field.above_range.tolist(),
            presentations=len(field.presentations),
            seconds=round(sum(answer.seconds for answer in self.transcript.answers), 1),
            false_positive_rate=field.false_positive_rate and round(field.false_positive_rate, 4),
            false_negative_rate=field.false_negative_rate and round(field.false_negative_rate, 4),
            **{name: getattr(field, name) for name in as_they_are},
        )

    def _tell(self, answer: Answer) -> None:
        self._exam.tell(answer.seen, void=answer.seen is None)
        self._told += 1
        self.flash = self._next()

    def _next(self) -> Flash | None:
        stimulus = self._exam.ask()
        return Flash(number=self._told + 1, x=stimulus.x, y=stimulus.y, db=stimulus.db) if stimulus else None

    def _conclude(self) -> None:
        """The result is stored, so that it never depends on a later release's weights."""
        if self.flash is None and self.transcript.outcome is None:
            self._keep(outcome := self.outcome())
            self.transcript.outcome = outcome


def plain(db: Floats, digits: int = 2) -> list[float | None]:
    """For JSON, which has no NaN."""
    return [None if math.isnan(value) else value for value in db.round(digits).tolist()]
