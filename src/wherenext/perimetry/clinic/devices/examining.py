"""Giving an exam on a perimeter, or one of each eye at once, from the start or from where it stopped."""

from __future__ import annotations

import random
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from pydantic import ValidationError

from wherenext.files.errors import InputError, NothingWorked
from wherenext.files.locks import alone_with
from wherenext.perimetry.clinic.devices.catalogue import Device
from wherenext.perimetry.clinic.devices.display import Display
from wherenext.perimetry.clinic.devices.perimeter import NotShown, Perimeter, Response
from wherenext.perimetry.clinic.journal import Journal
from wherenext.perimetry.clinic.session import Session, grid_in, new_transcript
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.io.exam_file import Flash, Setup, Transcript, read_transcript

GAP = (0.3, 0.9)
"""Seconds between a response and the next flash, drawn evenly, so that there is no rhythm to press along to."""

_MOST_REFUSALS = 3


@dataclass(frozen=True)
class Timing:
    gap: tuple[float, float] | None
    """By default `GAP`, or nothing for a simulated patient."""
    timeout: float
    watch: Callable[[int, str], object]
    """Told how many flashes have been answered, and of any trouble with the patient."""


def begin(journals: Sequence[Journal], setups: Sequence[Setup], device: Device, timing: Timing) -> list[Transcript]:
    """Whatever can be refused is refused before connecting, since an OPI server ends when its client leaves."""
    with _alone_with(journals):
        for journal in journals:
            if journal.path.exists():
                cause = "this file is in use; choose another, or go on with its exam by --resume"
                raise InputError(cause, journal.path)
        setups = [Session(new_transcript(setup), lambda _: None).transcript.heading.setup for setup in setups]
        with _opened(device, setups, timing) as (perimeter, display):
            narrowed = [own.model_copy(update={"db_range": display.narrowed(own.whole_range())}) for own in setups]
            transcripts = [new_transcript(setup, device.model_dump(exclude_unset=True)) for setup in narrowed]
            _give(_journalled(journals, transcripts), perimeter, device, timing)
    return transcripts


def resume(journals: Sequence[Journal], moved: dict[str, object], timing: Timing) -> list[Transcript]:
    """`moved` may give the same kind of perimeter a new address."""
    _check_one_visit([read_transcript(journal.path) for journal in journals])  # a wrong name gets no lock beside it
    with _alone_with(journals):
        transcripts = [read_transcript(journal.path) for journal in journals]
        unfinished = {journal: own for journal, own in zip(journals, transcripts, strict=True) if not own.outcome}
        devices = [_device(journal, transcript, moved) for journal, transcript in unfinished.items()]
        if sessions := [own for own in _journalled(list(unfinished), list(unfinished.values())) if own.flash]:
            setups = [session.setup for session in sessions]
            with _opened(devices[0], setups, timing) as (perimeter, display):
                for setup in setups:
                    display.check_range(setup.whole_range())
                _give(sessions, perimeter, devices[0], timing)
    return transcripts


@contextmanager
def _alone_with(journals: Sequence[Journal]) -> Iterator[None]:
    with ExitStack() as locks:
        for journal in journals:
            locks.enter_context(alone_with(journal.path, "another process is giving this exam"))
        yield


def _check_one_visit(transcripts: Sequence[Transcript]) -> None:
    first, *others = (transcript.heading for transcript in transcripts)
    if others[1:] or any(
        (other.setup.patient, other.perimeter) != (first.setup.patient, first.perimeter)
        or other.setup.eye == first.setup.eye
        or not other.perimeter.get("interleaved")
        for other in others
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
        if device.interleaved and not display.binocular:
            raise NothingWorked("the perimeter can't show each eye its own view, so test one eye at a time")
        for setup in setups:
            display.check_grid(grid_in(setup), setup.size)
        yield perimeter, display


def _journalled(journals: Sequence[Journal], transcripts: Sequence[Transcript]) -> list[Session]:
    for transcript in transcripts:
        transcript.exam()  # before any writing, so that a bad setup leaves no file
    for journal, transcript in zip(journals, transcripts, strict=True):
        journal.begin(transcript)
    return [Session(transcript, journal.keep) for journal, transcript in zip(journals, transcripts, strict=True)]


def _give(sessions: Sequence[Session], perimeter: Perimeter, device: Device, timing: Timing) -> None:
    """Each flash goes to an eye drawn at random, so the patient can't tell which is tested, and both tire alike."""
    gap = timing.gap or ((0, 0) if device.kind == "simulated" else GAP)
    while waiting := [(session, session.flash) for session in sessions if session.flash]:
        (session, flash), began = random.choice(waiting), time.monotonic()
        response = _shown(flash, session.setup, perimeter, gap)
        session.answer(response.seen, response.ms, response.seconds or time.monotonic() - began)
        troubles = [f"{own.setup.eye}: {status}" for own in sessions if (status := own.status) != Status.OK]
        timing.watch(sum(len(own.transcript.answers) for own in sessions), "; ".join(troubles))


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
