"""Giving an exam on a perimeter, or one of each eye at once, from the start or from where it stopped."""

from __future__ import annotations

import random
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from pydantic import ValidationError

from wherenext.files.errors import InputError
from wherenext.files.locks import locked
from wherenext.perimetry.clinic.devices.catalogue import Device
from wherenext.perimetry.clinic.devices.display import Display, Unsuitable
from wherenext.perimetry.clinic.devices.perimeter import NotShown, Perimeter, Response
from wherenext.perimetry.clinic.journal import Journal
from wherenext.perimetry.clinic.protocol import GAP
from wherenext.perimetry.clinic.session import Session, grid_in, new_transcript
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.io.exam_file import Flash, Setup, Transcript, read_transcript

_MOST_REFUSALS = 3


@dataclass(frozen=True)
class Timing:
    gap: tuple[float, float] | None
    """By default `GAP`, or nothing for a simulated patient."""
    timeout: float
    on_answer: Callable[[int, str], object]
    """Told how many flashes have been answered, and of any trouble with the patient."""


def begin(journals: Sequence[Journal], setups: Sequence[Setup], device: Device, timing: Timing) -> list[Transcript]:
    """Whatever can be refused is refused before connecting, since an OPI server ends when its client leaves."""
    with _alone_with(journals):
        for journal in journals:
            if journal.path.exists():
                cause = "this file is in use; choose another, or go on with its exam by --resume"
                raise InputError(cause, journal.path)
        setups = list(map(_checked, setups))
        with _opened(device, setups, timing) as (perimeter, display):
            described = device.model_dump(exclude_unset=True) | {"field_of_view": display.field_of_view}
            transcripts = [
                new_transcript(setup.model_copy(update={"db_range": display.narrowed(setup.whole_range())}), described)
                for setup in setups
            ]
            _give(list(_sessions(dict(zip(journals, transcripts, strict=True))).values()), perimeter, device, timing)
    return transcripts


def resume(journals: Sequence[Journal], moved: dict[str, object], timing: Timing) -> list[Transcript]:
    """`moved` may give the same kind of perimeter a new address."""
    _check_one_visit([read_transcript(journal.path) for journal in journals])  # a wrong name gets no lock beside it
    with _alone_with(journals):
        transcripts = {journal: read_transcript(journal.path) for journal in journals}
        unfinished = {journal: transcript for journal, transcript in transcripts.items() if not transcript.outcome}
        devices = [_device(journal, transcript, moved) for journal, transcript in unfinished.items()]
        if sessions := {journal: session for journal, session in _sessions(unfinished).items() if session.flash}:
            setups = [session.setup for session in sessions.values()]
            with _opened(devices[0], setups, timing) as (perimeter, display):
                for journal, session in sessions.items():
                    display.check_range(session.setup.whole_range())
                    # The rest of the flashes may fall off a display that doesn't give its field of view.
                    if not display.field_of_view and session.transcript.heading.perimeter.pop("field_of_view", None):
                        journal.begin(session.transcript)
                _give(list(sessions.values()), perimeter, devices[0], timing)
    return list(transcripts.values())


def _checked(setup: Setup) -> Setup:
    """With its seed drawn. A setup that no exam can have is refused."""
    transcript = new_transcript(setup)
    transcript.exam().ask()
    return transcript.heading.setup


@contextmanager
def _alone_with(journals: Sequence[Journal]) -> Iterator[None]:
    with ExitStack() as locks:
        for journal in journals:
            locks.enter_context(locked(journal.path, "another process is giving this exam"))
        yield


def _check_one_visit(transcripts: Sequence[Transcript]) -> None:
    first, *others = (transcript.heading for transcript in transcripts)
    visit = first.perimeter.get("visit")
    if others[1:] or any(
        not visit or other.perimeter.get("visit") != visit or other.setup.eye == first.setup.eye for other in others
    ):
        raise InputError("--resume takes one exam, or the two of a visit that began with --eye both")


def _device(journal: Journal, transcript: Transcript, moved: dict[str, object]) -> Device:
    described = transcript.heading.perimeter
    if not described or moved.get("kind", described.get("kind")) != described.get("kind"):
        raise InputError(f"the exam must go on as it began, on {described.get('kind', 'the server')}", journal.path)
    try:
        return Device.model_validate(described | moved)
    except ValidationError:
        raise InputError("the exam's file is damaged", journal.path, "line 1") from None


@contextmanager
def _opened(device: Device, setups: Sequence[Setup], timing: Timing) -> Iterator[tuple[Perimeter, Display]]:
    with closing(device.perimeter(timing.timeout)) as perimeter:
        display = perimeter.open(setups)
        if setups[1:] and not display.binocular:
            raise Unsuitable("the perimeter can't show each eye its own view, so test one eye at a time")
        for setup in setups:
            display.check_grid(grid_in(setup), setup.size)
        yield perimeter, display


def _sessions(transcripts: dict[Journal, Transcript]) -> dict[Journal, Session]:
    """All are replayed before any is written, so that one that is refused leaves every file as it was."""
    exams = {journal: transcript.exam() for journal, transcript in transcripts.items()}
    for journal, transcript in transcripts.items():
        journal.begin(transcript)
    return {journal: Session(transcripts[journal], journal.keep, exam) for journal, exam in exams.items()}


def _give(sessions: Sequence[Session], perimeter: Perimeter, device: Device, timing: Timing) -> None:
    """Each flash goes to an eye drawn at random, so the patient can't tell which is tested, and both tire alike."""
    gap = timing.gap or ((0, 0) if device.kind == "simulated" else GAP)
    while waiting := [(session, session.flash) for session in sessions if session.flash]:
        (session, flash), began = random.choice(waiting), time.monotonic()
        response = _shown(flash, session.setup, perimeter, gap)
        session.answer(response.seen, response.ms, response.seconds or time.monotonic() - began)
        troubles = [f"{eye.setup.eye}: {status}" for eye in sessions if (status := eye.status) != Status.OK]
        timing.on_answer(sum(len(eye.transcript.answers) for eye in sessions), "; ".join(troubles))


def _shown(
    flash: Flash, setup: Setup, perimeter: Perimeter, gap: tuple[float, float], tries: int = _MOST_REFUSALS
) -> Response:
    """A flash that the perimeter refuses is no answer, so it is offered again."""
    time.sleep(random.uniform(*gap))
    try:
        return perimeter.show(flash, setup)
    except NotShown as error:
        if tries == 1:
            raise
        warnings.warn(f"{error}; trying flash {flash.number} again", stacklevel=1)
    return _shown(flash, setup, perimeter, gap, tries - 1)
