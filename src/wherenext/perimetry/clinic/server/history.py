"""A follow-up's history, from the stored exams. Each test's `source` is its exam's id."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wherenext.files.errors import InputError
from wherenext.perimetry.clinic.history import History, patient_key
from wherenext.perimetry.clinic.server.entries import series_name
from wherenext.perimetry.clinic.server.refusal import Refusal
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.clinic.session import grid_in
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.io.exam_file import Setup, Transcript

Read = Callable[[str], Transcript]


def stored_history(setup: Setup, store: Store, read: Read) -> History:
    """From the patient's exams that can be compared with this one."""

    def record(exam: str) -> Record | None:
        try:
            return read(exam).record(exam)
        except (Refusal, InputError):
            return None

    wanted = patient_key(setup.patient) and setup.previous is None and not setup.earlier
    entries = store.series(setup.patient, setup.eye, series_name(setup, grid_in(setup))) if wanted else []
    return History.of((None if entry.damaged else record(entry.id) for entry in entries), real=not setup.demonstration)


def named_history(setup: Setup, exams: Sequence[str], read: Read) -> History:
    """Someone else's exam would mislead this one, so each must plainly be of the same eye."""
    if exams and (setup.previous is not None or setup.earlier):
        raise InputError("give only one of history, previous and earlier")
    tests, patients = {}, {patient_key(setup.patient)}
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
        tests[exam] = transcript.record(place)._replace(source=exam)
    return History.of(reversed(tests.values()), real=not setup.demonstration)
