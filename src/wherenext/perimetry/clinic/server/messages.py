"""The bodies of requests and replies. Their docstrings are the text of `/docs`."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field, FiniteFloat, StrictBool

from wherenext.perimetry.clinic.server.entries import Entry
from wherenext.perimetry.core.history import MOST_EARLIER
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.io.exam_file import Flash, Setup, Stored


class Start(Setup):
    """How an exam is to be given."""

    history: list[Annotated[str, Field(max_length=64)]] | None = Field(None, max_length=MOST_EARLIER)
    """The ids of this eye's earlier exams. By default, with the token, they are the patient's latest that can be
    compared with this one. An empty list means none.
    """

    def setup(self) -> Setup:
        return Setup(**{name: getattr(self, name) for name in Setup.model_fields})


class State(Stored):
    """Where an exam stands."""

    id: str
    """Names the exam in later requests."""
    eye: str
    """OD is the right eye, and OS the left."""
    size: str
    """Every stimulus's Goldmann size: III is 0.43 degrees across, and V is 1.72."""
    answered: int
    """How many stimuli have an answer."""
    stimulus: Flash | None
    """What to show next, or null once the exam is over. Only an upgrade changes it before it is answered."""
    status: Status
    """How the patient is doing now."""


class Reply(Stored):
    """The patient's answer to a stimulus."""

    number: int = Field(ge=1)
    """The stimulus's number."""
    seen: StrictBool | None
    """Null if the flash was spoilt, as by a blink."""
    response_ms: FiniteFloat | None = Field(None, ge=0)
    """From the flash's onset to the press. Our strategy takes it as evidence."""


class Listed(Entry):
    """An exam in brief."""

    answered: int
    """How many stimuli have an answer."""
    idle: float | None
    """If the exam is open, the seconds since it was started or last answered."""
    status: Status | None
    """If the exam is open, how the patient is doing."""


class Details(Listed):
    """An exam in brief, with what it follows."""

    history_used: int
    """How many of the server's exams are in its history."""
    history_left_out: int
    """How many more were passed over, as unreliable, cut short or damaged."""


class Choices(Stored):
    """What this server offers."""

    strategies: dict[str, bool]
    """The main strategies' names, and whether each takes a time budget."""
    grids: dict[str, bool]
    """The grids' names, and whether each has a blind spot for fixation checks."""
    exams_need_token: bool
    """Whether giving an exam needs the token too."""


class Erasing(Stored):
    """The exam is gone from the server, but not yet from its files."""

    notice: str
    """Why, and what happens next."""


class Problem(Stored):
    """Why a request was refused."""

    error: str
    """The cause, in one line."""
