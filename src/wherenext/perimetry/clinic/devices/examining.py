"""Giving an exam on a perimeter, from the start or from where it stopped."""

from __future__ import annotations

import random
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from wherenext.files.errors import InputError
from wherenext.files.locks import alone_with
from wherenext.perimetry.clinic.devices.catalogue import Device
from wherenext.perimetry.clinic.devices.perimeter import DeviceError, NotShown, Perimeter, Response
from wherenext.perimetry.clinic.journal import journalled
from wherenext.perimetry.clinic.session import Session, new_transcript
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.io.exam_file import Flash, Setup, Transcript, read_transcript

GAP = (0.3, 0.9)
"""Seconds between a response and the next flash, drawn evenly, so that there is no rhythm to press along to."""

_MOST_REFUSALS = 3
_IN_USE = "another process is giving this exam"


@dataclass(frozen=True)
class Timing:
    gap: tuple[float, float] | None
    """By default `GAP`, or nothing for a simulated patient."""
    timeout: float
    watch: Callable[[int, str], object]
    """Told how many flashes have been answered, and of any trouble with the patient."""


def begin(path: Path, setup: Setup, device: Device, timing: Timing) -> Transcript:
    """Whatever can be refused is refused before connecting, since an OPI server ends when its client leaves."""
    with alone_with(path, _IN_USE):
        if path.exists():
            raise InputError("this file is in use; choose another, or go on with its exam by --resume", path)
        trial = Session(new_transcript(setup), lambda _: None)
        setup = trial.transcript.heading.setup
        with closing(device.perimeter(setup.seed or 0, timing.timeout)) as perimeter:
            db_range = max(perimeter.open(setup.eye), setup.db_range[0]), setup.db_range[1]
            if db_range[0] >= db_range[1]:
                raise DeviceError(f"the perimeter can show nothing brighter than {db_range[0]} dB")
            transcript = new_transcript(
                setup.model_copy(update={"db_range": db_range}), device.model_dump(exclude_unset=True)
            )
            return _give(journalled(path, transcript), perimeter, device, timing)


def resume(path: Path, moved: dict[str, object], timing: Timing) -> Transcript:
    """`moved` may give the same kind of perimeter a new address."""
    read_transcript(path)  # so that a wrong name gets no lock beside it
    with alone_with(path, _IN_USE):
        transcript = read_transcript(path)
        if transcript.outcome:
            return transcript
        setup, described = transcript.heading.setup, transcript.heading.perimeter
        if not described or moved.get("kind", described.get("kind")) != described.get("kind"):
            raise InputError(f"the exam must go on as it began, on {described.get('kind', 'the server')}", path)
        try:
            device = Device.model_validate(described | moved)
        except ValidationError:
            raise InputError("the exam's file is damaged", path, "line 1") from None
        session = journalled(path, transcript)
        if session.flash is None:
            return transcript
        with closing(device.perimeter(setup.seed or 0, timing.timeout)) as perimeter:
            if (brightest := perimeter.open(setup.eye)) > setup.db_range[0]:
                raise DeviceError(f"the exam needs {setup.db_range[0]:g} dB, but the perimeter stops at {brightest}")
            return _give(session, perimeter, device, timing)


def _give(session: Session, perimeter: Perimeter, device: Device, timing: Timing) -> Transcript:
    gap = timing.gap or ((0, 0) if device.kind == "simulated" else GAP)
    while session.flash:
        began = time.monotonic()
        response = _shown(session.flash, perimeter, gap)
        session.answer(response.seen, response.ms, response.seconds or time.monotonic() - began)
        timing.watch(len(session.transcript.answers), "" if (status := session.status) == Status.OK else status)
    return session.transcript


def _shown(flash: Flash, perimeter: Perimeter, gap: tuple[float, float], tries: int = _MOST_REFUSALS) -> Response:
    """A flash that the perimeter refuses is no answer, so it is offered again."""
    time.sleep(random.uniform(*gap))
    try:
        return perimeter.show(flash)
    except NotShown as error:
        if tries == 1:
            raise
        warnings.warn(f"{error}; trying flash {flash.number} again", stacklevel=1)
    return _shown(flash, perimeter, gap, tries - 1)
