"""A follow-up's history, from the stored exams."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from wherenext.files.errors import InputError
from wherenext.perimetry.clinic.server.entries import patient_key, series_of
from wherenext.perimetry.clinic.server.refusal import Refusal
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.clinic.session import grid_in
from wherenext.perimetry.core.history import MOST_EARLIER
from wherenext.perimetry.io.exam_file import Earlier, Setup, Transcript

Read = Callable[[str], Transcript]


def stored_history(setup: Setup, store: Store, read: Read) -> dict[str, Earlier]:
    """The patient's latest exams that can be compared with this one, by their ids. A damaged one is passed over."""
    history: dict[str, Earlier] = {}
    if patient_key(setup.patient) and setup.previous is None and not setup.earlier:
        series = series_of(setup, grid_in(setup))
        for entry, _ in reversed(
            store.entries(patient=setup.patient, eye=setup.eye, series=series, limit=MOST_EARLIER)
        ):
            with suppress(Refusal, InputError):
                history[entry.id] = Earlier.of(read(entry.id).record(entry.id))
    return history


def named_history(setup: Setup, exams: Sequence[str], read: Read) -> dict[str, Earlier]:
    """Someone else's exam would mislead this one, so each must plainly be of the same eye."""
    if exams and (setup.previous is not None or setup.earlier):
        raise InputError("give only one of history, previous and earlier")
    history, patients = {}, {patient_key(setup.patient)}
    for number, exam in enumerate(exams):
        place = f"history.{number}"
        try:
            transcript = read(exam)
        except Refusal as refusal:
            raise InputError(str(refusal), place=place) from None
        earlier = transcript.heading.setup
        patients.add(patient_key(earlier.patient))
        faults = {
            "is of another patient": len(patients - {""}) > 1,
            "is of the other eye": earlier.eye != setup.eye,
            "has another size of stimulus": earlier.size != setup.size,
            "is a demonstration": earlier.demonstration and not setup.demonstration,
            "isn't over": not transcript.outcome,
        }
        if fault := next((words for words, holds in faults.items() if holds), None):
            raise InputError(f"that exam {fault}", place=place)
        history[exam] = Earlier.of(transcript.record(place))
    return history
