"""The stored form of an exam: its setup, every answer in order, and the result once there is one.

As a file it is JSON Lines: a heading, a line for each answer, and a last line for the result.
"""

from __future__ import annotations

import datetime as dt
import json
import math
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictBool,
    ValidationError,
    model_validator,
)

from wherenext.files.errors import InputError, refuse_newer
from wherenext.files.text import read_text
from wherenext.perimetry.core import fields
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import MOST_POINTS, Grid, find_grid, grid_of
from wherenext.perimetry.core.history import MOST_EARLIER
from wherenext.perimetry.core.options import ExamOptions, Values
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.core.scale import HIGHEST_DB, LOWEST_DB, MAX_DB
from wherenext.perimetry.core.strategy import CAP
from wherenext.perimetry.exam import Exam

FORMAT = 2
"""Format 1 only lacks some keys, so it is read as format 2 with their defaults."""
MAX_MEGABYTES = 5
_MARK = "wherenext_exam"
_NUMBERS, _MARKS = ("threshold", "low", "high"), ("below_range", "above_range")
_SCALARS = ("complete", "fixation_checks", "fixation_losses", "reliable", "status", "weights_sha256")


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Earlier(Stored):
    """What an exam needs of one of the eye's earlier tests, so that it can be resumed without them."""

    points: Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(min_length=2, max_length=MOST_POINTS)]
    threshold: Values
    date: dt.date | None = None
    age: FiniteFloat | None = None

    @classmethod
    def of(cls, test: Record) -> Earlier:
        age = None if math.isnan(test.age) else test.age
        return cls(points=list(test.grid.points), threshold=plain(test.threshold), date=test.date, age=age)

    def record(self) -> Record:
        if len(self.points) != len(self.threshold):
            raise InputError("an earlier test must have a threshold for each of its points")
        grid, db = grid_of(f"{len(self.points)}-point", self.points), np.array(self.threshold, dtype=np.float64)
        age = math.nan if self.age is None else self.age
        return Record("an earlier test", grid, db.clip(LOWEST_DB, HIGHEST_DB), age=age, date=self.date)


class Setup(Stored, ExamOptions):
    """How an exam is to be given."""

    strategy: str = Field("standard", max_length=4096)
    """A strategy's name, such as standard, fast or zest."""
    patient: str = Field("", max_length=64)
    """An id to put on the printout."""
    seed: int | None = Field(None, ge=0, lt=2**53)
    """The same seed and answers give the same exam. By default each exam has its own."""
    db_range: tuple[FiniteFloat, FiniteFloat] = (0, MAX_DB)
    """The brightest and the dimmest stimulus that the device can show."""
    cap: int = Field(CAP, ge=1, le=CAP)
    """The most presentations."""
    fixation_checks: int = Field(0, ge=0, le=100)
    """The most flashes to put in the blind spot."""
    points: Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(max_length=MOST_POINTS)] | None = None
    """x and y of each point in right-eye form, for a grid other than the strategy's own."""
    grid: str | None = Field(None, max_length=16)
    """In place of points, a grid's name: 24-2, 10-2, 30-2, 24-2C or G."""
    earlier: list[Earlier] = Field([], max_length=MOST_EARLIER)
    """The eye's history."""
    demonstration: bool = False
    """The screen is not calibrated, and the printout must say so."""
    size: Literal["III", "V"] = "III"
    """The stimulus's Goldmann size: III is 0.43 degrees across, and V is 1.72."""

    def chosen_grid(self) -> Grid | None:
        """`None` leaves it to the strategy."""
        if self.points and self.grid:
            raise InputError("give either a grid's name or its points")
        if self.points:
            return grid_of(f"{len(self.points)}-point", self.points)
        return None if self.grid is None else find_grid(self.grid)


class Heading(Stored):
    wherenext_exam: Annotated[int, AfterValidator(lambda _: FORMAT)] = FORMAT
    """The version of the format."""
    release: str | None = None
    """The version of wherenext that began the exam. The next is the hash of the checkpoint that it used."""
    weights_sha256: str | None = None
    started: dt.datetime
    setup: Setup
    perimeter: dict[str, Any] = {}
    """What showed the flashes, for whoever resumes the exam."""


class Flash(Stored):
    """A stimulus to show."""

    number: int
    """Its place in the exam, from 1."""
    x: float
    """Degrees to the right of fixation, in the tested eye's own field."""
    y: float
    """Degrees above fixation."""
    db: int = Field(ge=0, le=MAX_DB)
    """Attenuation from 10,000 asb: higher is dimmer."""


class Answer(Flash):
    seen: StrictBool | None
    """`None` if the flash was spoilt."""
    response_ms: FiniteFloat | None
    seconds: FiniteFloat
    """The time that the flash added to the exam."""


class Outcome(Stored):
    """A field. Lists hold a value for each of `points`, with null in the blind spot."""

    points: list[tuple[FiniteFloat, FiniteFloat]]
    """x and y in right-eye form, so a left eye is mirrored."""
    threshold: Values
    """dB."""
    low: Values
    """With high, a 90% interval."""
    high: Values
    below_range: list[bool]
    """The threshold lies at or past the brightest stimulus."""
    above_range: list[bool]
    """The same, past the dimmest."""
    presentations: int
    """Flashes that were shown."""
    seconds: float = Field(ge=0, lt=1e6)
    """The exam's duration, without its pauses."""
    complete: bool
    """The strategy ended the exam: not the cap, nor a patient who stopped answering."""
    false_positive_rate: float | None = Field(ge=0, le=1)
    """Inferred from the answers, by strategies that do so."""
    false_negative_rate: float | None = Field(ge=0, le=1)
    fixation_checks: int
    """Flashes in the blind spot that were answered."""
    fixation_losses: int
    """Those of them that were seen."""
    reliable: bool | None
    """True only on evidence, and null if nothing tells."""
    status: Status = Status.OK
    """How the patient was doing at the last flash."""
    release: str | None = None
    """The version of wherenext that worked out this field."""
    weights_sha256: str | None = None
    """The hash of the checkpoint that it used, if the strategy has one."""

    @classmethod
    def of(cls, field: fields.Field, seconds: float) -> Outcome:
        copied: dict[str, Any] = {name: plain(getattr(field, name)) for name in _NUMBERS}
        copied |= {name: getattr(field, name).tolist() for name in _MARKS}
        return cls(
            points=list(field.grid.points),
            **copied,
            **{name: getattr(field, name) for name in _SCALARS},
            presentations=len(field.presentations),
            seconds=seconds,
            false_positive_rate=field.false_positive_rate and round(field.false_positive_rate, 4),
            false_negative_rate=field.false_negative_rate and round(field.false_negative_rate, 4),
            release=version("wherenext"),
        )

    @model_validator(mode="before")
    @classmethod
    def _passes_only_on_evidence(cls, stored: Any) -> Any:
        """Format 1, which names no release, passed any exam that it had nothing against."""
        if isinstance(stored, dict) and stored.get("reliable") is True and not stored.get("release"):
            return stored | {"reliable": None}
        return stored

    @model_validator(mode="after")
    def _lines_up(self) -> Self:
        columns = (self.threshold, self.low, self.high, self.below_range, self.above_range)
        if {len(column) for column in columns} != {len(self.points)}:
            raise ValueError("the lists differ in length")
        if not all(db is None or LOWEST_DB <= db <= HIGHEST_DB for column in columns[:3] for db in column):
            raise ValueError("a threshold is out of range")
        if not 0 <= self.fixation_losses <= self.fixation_checks <= self.presentations:
            raise ValueError("the fixation checks don't add up")
        return self


class _Ending(Stored):
    result: Outcome


@dataclass
class Transcript:
    heading: Heading
    answers: list[Answer] = field(default_factory=list)
    outcome: Outcome | None = None

    def text(self) -> str:
        return line(self.heading) + "".join(map(line, self.answers)) + (line(self.outcome) if self.outcome else "")

    def exam(self) -> Exam:
        """The exam, brought up to its last answer."""
        setup = self.heading.setup
        history = [test.record() for test in setup.earlier] or None
        options = setup.model_dump(include=set(ExamOptions.model_fields))
        exam = Exam(setup.strategy, grid=setup.chosen_grid(), history=history, **options)
        exam.replay(map(vars, self.answers))
        return exam

    def record(self, source: str) -> Record:
        """The result, or for an unfinished exam the field so far."""
        setup, perimeter = self.heading.setup, self.heading.perimeter
        simulated = perimeter.get("kind") == "simulated"
        unchecked = perimeter.get("kind") == "opi" and not perimeter.get("field_of_view")
        cautions = {
            "A simulated patient, not a person.": simulated,
            "Taken on an uncalibrated screen: a demonstration, not a measurement.": setup.demonstration,
            "Unfinished, and can be resumed.": not self.outcome,
            "The display's field of view is not known, so loss at the edge may be flashes that fell off it.": unchecked,
            "The strategy was made for size III, so it may read a healthy eye low, or as unreliable.": setup.size
            != "III",
        }
        try:
            result = self._stored(self.outcome) if self.outcome else self.exam().result(partial=True)
        except InputError as error:
            raise InputError(str(error), source) from None
        record = Record.of(result, " ".join(text for text, applies in cautions.items() if applies))
        return record._replace(
            source=source,
            id=setup.patient.strip(),
            size=setup.size,
            date=self.heading.started.date(),
            time=self.heading.started.time(),
            zone=_zone(self.heading.started),
            kind="synthetic" if simulated else "demonstration" if setup.demonstration else record.kind,
            seconds=self.outcome.seconds if self.outcome else self.seconds,
        )

    @property
    def seconds(self) -> float:
        return round(sum(answer.seconds for answer in self.answers), 1)

    def _stored(self, outcome: Outcome) -> fields.Field:
        setup = self.heading.setup
        points = {(-x if setup.eye == "OS" else x, y): point for point, (x, y) in enumerate(outcome.points)}
        if len(self.answers) != outcome.presentations or any((a.x, a.y) not in points for a in self.answers):
            raise InputError("the exam's file is damaged: its answers don't match its result")
        copied: dict[str, Any] = {name: np.array(getattr(outcome, name), dtype=np.float64) for name in _NUMBERS}
        copied |= {name: np.array(getattr(outcome, name)) for name in _MARKS}
        copied |= {name: getattr(outcome, name) for name in _SCALARS}
        return fields.Field(
            **copied,
            presentations=tuple(
                fields.Presentation(a.x, a.y, a.db, points[a.x, a.y], a.seen, a.response_ms) for a in self.answers
            ),
            false_positive_rate=outcome.false_positive_rate,
            false_negative_rate=outcome.false_negative_rate,
            eye=setup.eye,
            grid=grid_of(f"{len(points)}-point", outcome.points),
            seed=setup.seed or 0,
            age=setup.age,
            strategy=setup.strategy,
            db_range=setup.whole_range(),
            minutes=setup.minutes,
        )


def _zone(moment: dt.datetime) -> str:
    return "" if (offset := moment.utcoffset()) is None else dt.timezone(offset).tzname(None)


def plain(db: Floats, digits: int = 2) -> list[float | None]:
    """For JSON, which has no NaN."""
    return [None if math.isnan(value) else value for value in db.round(digits).tolist()]


def line(part: Heading | Answer | Outcome) -> str:
    return (_Ending(result=part) if isinstance(part, Outcome) else part).model_dump_json() + "\n"


def is_transcript(start: str) -> bool:
    return f'"{_MARK}"' in start.partition("\n")[0]


def read_transcript(path: Path) -> Transcript:
    return parse_transcript(read_text(path, MAX_MEGABYTES), path)


def parse_transcript(text: str, source: Path | str) -> Transcript:
    """A last line that a kill left half written is dropped: its flash was never acknowledged."""
    if not is_transcript(text.lstrip()):
        raise InputError("this is not an exam that wherenext wrote", source)
    lines, transcript = text.split("\n"), None
    for number, content in enumerate(lines, start=1):
        try:
            if content.strip():
                transcript = _with_line(transcript, content, source)
        except (ValidationError, json.JSONDecodeError, RecursionError, KeyError, TypeError):
            if transcript is None or number < len(lines):
                raise InputError("the exam's file is damaged", source, f"line {number}") from None
    assert transcript is not None
    return transcript


def _with_line(transcript: Transcript | None, content: str, source: Path | str) -> Transcript:
    if transcript is None:
        refuse_newer(json.loads(content, parse_int=float)[_MARK], FORMAT, source)
        return Transcript(Heading.model_validate_json(content))
    if '"result"' in content:
        transcript.outcome = _Ending.model_validate_json(content).result
    elif len(transcript.answers) == transcript.heading.setup.cap:
        raise InputError(f"the exam has more answers than its cap of {len(transcript.answers)}", source)
    elif (answer := Answer.model_validate_json(content)).number == len(transcript.answers) + 1:
        transcript.answers.append(answer)
    else:
        raise InputError(f"answer {answer.number} follows answer {len(transcript.answers)}", source)
    return transcript
