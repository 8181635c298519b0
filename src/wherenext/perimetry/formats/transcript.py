"""The stored form of an exam: its setup, every answer in order, and the result once there is one.

As a file it is JSON Lines: a heading, a line for each answer, and a last line for the result.
"""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StrictBool, ValidationError, model_validator

from wherenext.files.errors import InputError, WrongKind, refuse_newer
from wherenext.files.text import read_text
from wherenext.perimetry.arrays import MAX_DB
from wherenext.perimetry.batch import CAP
from wherenext.perimetry.grid import MOST_POINTS, grid_of
from wherenext.perimetry.record import BELOW_ZERO, OLDEST, Own, Record, share

FORMAT = 1
MAX_MEGABYTES = 5
_MARK = "wherenext_exam"

Values = Annotated[list[FiniteFloat | None], Field(max_length=MOST_POINTS)]


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Setup(Stored):
    """How an exam is to be given."""

    strategy: str = Field("standard", max_length=4096)
    """A strategy's name, such as standard, fast or zest."""
    eye: Literal["OD", "OS"] = "OD"
    """OD is the right eye, and OS the left."""
    age: float | None = Field(None, ge=0, le=OLDEST)
    """Years. Without it, the printout has no deviations."""
    patient: str = Field("", max_length=64)
    """An id to put on the printout."""
    seed: int | None = Field(None, ge=0, lt=2**53)
    """The same seed and answers give the same exam. By default each exam has its own."""
    previous: Values | None = None
    """This eye's last thresholds, laid out as in a result, with null where nothing is known."""
    db_range: tuple[FiniteFloat, FiniteFloat] = (0, MAX_DB)
    """The brightest and the dimmest stimulus that the device can show."""
    cap: int = Field(CAP, ge=1, le=CAP)
    """The most presentations."""
    fixation_checks: int = Field(0, ge=0, le=100)
    """The most flashes to put in the blind spot."""
    points: Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(max_length=MOST_POINTS)] | None = None
    """x and y of each point in right-eye form, for a grid other than the strategy's own."""
    demonstration: bool = False
    """The screen is not calibrated, and the printout must say so."""


class Heading(Stored):
    wherenext_exam: int = FORMAT
    """The version of the format."""
    started: datetime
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
    db: int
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
    """The strategy itself stopped the exam."""
    false_positive_rate: FiniteFloat | None
    """Inferred from the answers, by strategies that do so."""
    false_negative_rate: FiniteFloat | None
    fixation_checks: int
    """Flashes in the blind spot that were answered."""
    fixation_losses: int
    """Those of them that were seen."""
    reliable: bool | None
    """Null if nothing tells."""

    @model_validator(mode="after")
    def _lines_up(self) -> Self:
        columns = (self.threshold, self.low, self.high, self.below_range, self.above_range)
        if {len(column) for column in columns} != {len(self.points)}:
            raise ValueError("the lists differ in length")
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

    def record(self, source: str) -> Record:
        if (outcome := self.outcome) is None:
            raise WrongKind("this exam isn't finished; go on with `wherenext perimetry exam --resume`", source)
        setup, simulated = self.heading.setup, self.heading.perimeter.get("kind") == "simulated"
        db, low, high = (
            np.array(values, dtype=np.float64) for values in (outcome.threshold, outcome.low, outcome.high)
        )
        brightest, dimmest = setup.db_range
        bound = np.select([outcome.below_range, outcome.above_range], [brightest, dimmest], np.nan)
        db[(bound == 0) & (db < 2)] = BELOW_ZERO
        bound[(bound <= 0) | (bound >= MAX_DB)] = np.nan
        # Our strategy has a belief about a point that it never flashed, but that is no measurement.
        answered = {(-a.x if setup.eye == "OS" else a.x, a.y) for a in self.answers if a.seen is not None}
        if not outcome.complete:
            db[[point not in answered for point in outcome.points]] = np.nan
        limited = f"Some points lie past the device's {brightest:g} to {dimmest:g} dB, so the indices are rough."
        cautions = {
            "A simulated patient, not a person.": simulated,
            "Taken on an uncalibrated screen: a demonstration, not a measurement.": setup.demonstration,
            "The exam was cut short.": not outcome.complete,
            limited: not np.isnan(bound).all(),
        }
        caution = " ".join(text for text, applies in cautions.items() if applies)
        kinds = {"synthetic": simulated, "demonstration": setup.demonstration, "incomplete": not outcome.complete}
        return Record(
            source,
            grid_of(f"{len(db)}-point", outcome.points),
            db,
            patient=setup.patient,
            eye=setup.eye,
            age=_or_nan(setup.age),
            date=self.heading.started.date(),
            time=self.heading.started.time(),
            kind=next((kind for kind, applies in kinds.items() if applies), ""),
            false_positive=_or_nan(outcome.false_positive_rate),
            false_negative=_or_nan(outcome.false_negative_rate),
            fixation_losses=share(outcome.fixation_losses, outcome.fixation_checks),
            seconds=outcome.seconds,
            fixation_checks=outcome.fixation_checks,
            own=Own(
                Path(setup.strategy).name,
                outcome.presentations,
                setup.db_range,
                low,
                high,
                bound,
                outcome.reliable,
                caution,
            ),
        )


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
    elif (answer := Answer.model_validate_json(content)).number == len(transcript.answers) + 1:
        transcript.answers.append(answer)
    else:
        raise InputError(f"answer {answer.number} follows answer {len(transcript.answers)}", source)
    return transcript


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
