"""The global indices of one test, for users' programs."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from wherenext.perimetry.analysis.assessment import assess
from wherenext.perimetry.analysis.normative import own_norms
from wherenext.perimetry.analysis.norms import norms_for
from wherenext.perimetry.core.fields import Field
from wherenext.perimetry.core.options import ExamOptions
from wherenext.perimetry.core.record import Record, as_records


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
    (record,), age = as_records([field]), ExamOptions.of(age=age).age
    record = record if age is None or record.age >= 0 else record._replace(age=age)
    (own,) = assess([record], norms_for if norms is None else own_norms(as_records(norms)))
    return Indices(record.id, record.eye, record.date, own.md, own.psd, own.vfi, own.hemifield, own.cautions)
