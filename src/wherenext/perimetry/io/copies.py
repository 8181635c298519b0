"""The same test in two places counts once."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from wherenext.perimetry.core.record import Record
from wherenext.perimetry.io.hints import LeftOut

_COPY = "a copy of another test"


def without_copies(files: Sequence[Sequence[Record]]) -> tuple[list[Record], list[LeftOut]]:
    """Rows of one file are copies only if they are dated, as a cohort may repeat a field."""
    visits = Counter(_visit(record) for records in files for record in records if record.date or files[1:])
    kept: dict[object, Record] = {}
    copies = []
    for records in files:
        repeats = Counter[object]()
        for record in records:
            key: object = len(kept)
            if visits[visit := _visit(record)] > 1:
                key = visit, record.stimulus, record.grid.points, _values(record)
                repeats[key] += not record.date
                key = key, repeats[key]
                if key in kept and _at_other_times(kept[key], record):
                    key = key, record.time, str(record.visit), str(record.age)
            if (first := kept.setdefault(key, record)) is not record:
                if record.exam and not first.exam:  # our own file has the answers too
                    kept[key], record = record, first
                kept[key] = _with_cautions_of(kept[key], record)
                copies += [LeftOut(record.source, _COPY)] * (record.source != kept[key].source)
    return list(kept.values()), copies


def _visit(record: Record) -> object:
    return record.id.casefold(), record.eye, record.date or (None if math.isnan(record.age) else int(record.age))


def _values(record: Record) -> bytes:
    """As finely as every format keeps them."""
    db = record.threshold[record.grid.tested]
    return (np.where(db == db, db, 99).round(2) + 0.0).tobytes()


def _at_other_times(one: Record, other: Record) -> bool:
    minutes = {(test.time.hour, test.time.minute) for test in (one, other) if test.time} - {(0, 0)}
    # Some formats keep only the whole years of an age.
    years = 1 if one.date or not (one.age % 1 and other.age % 1) else 0.1
    return len(minutes) > 1 or abs(one.visit - other.visit) > 0 or abs(one.age - other.age) >= years


def _with_cautions_of(test: Record, copy: Record) -> Record:
    """Whatever either of them knows against the test holds, whichever was read first."""
    return test._replace(
        reliable=False if copy.unreliable and not test.unreliable else test.reliable,
        cut_short=test.cut_short or (test.complete and not copy.complete),
        nothing_seen=test.nothing_seen or copy.nothing_seen,
        kind=test.kind if copy.real else copy.kind,
        bounds=test.bounds or copy.bounds,
        remarks=test.remarks or copy.remarks,
    )
