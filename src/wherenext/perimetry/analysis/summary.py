"""The global indices of one test, for users' programs."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from wherenext.perimetry.analysis.eye import Analysis
from wherenext.perimetry.analysis.normative import fit_norms
from wherenext.perimetry.analysis.norms import norms_for
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.fields import Field
from wherenext.perimetry.core.grid import GRID_24_2
from wherenext.perimetry.core.options import ExamOptions
from wherenext.perimetry.core.series import Record, as_records


@dataclass(frozen=True)
class Indices:
    """What `perimetry report --json` gives. An index is `None` if it can't be worked out, and `notices` says why."""

    id: str
    eye: str
    date: dt.date | None
    md: float | None
    """Mean deviation, in dB."""
    psd: float | None
    """Pattern standard deviation, in dB."""
    vfi: float | None
    """The visual field index, in percent. Only the 24-2 has one."""
    hemifield: str | None
    """The verdict on the upper half against the lower, such as "Outside normal limits"."""
    notices: tuple[str, ...]
    """What a reader must know, such as low reliability."""


def indices(
    field: Field | Record, *, age: float | None = None, norms: Sequence[Field | Record] | None = None
) -> Indices:
    """How a field differs from normal.

    Args:
        field: An exam's result, or a test from `read_fields`.
        age: In years, for a field that states none.
        norms: Tests of healthy eyes to fit norms on, in place of the shipped ones.
    """
    (measured,), age = as_records([field]), ExamOptions.of(age=age).age
    record = measured.on(GRID_24_2) or measured
    record = record if age is None or record.age >= 0 else record._replace(age=age)
    fitted = norms_for([record]) if norms is None else fit_norms(Cohort.of(as_records(norms), record.grid))
    analysis = Analysis([record], fitted)
    notices = analysis.cautions()
    if left_out := measured.grid.size - record.grid.size:
        notices.append(f"The indices are those of the 24-2, and leave out {left_out} of the points.")
    return Indices(record.id, record.eye, record.date, **analysis.figures(), notices=tuple(notices))
