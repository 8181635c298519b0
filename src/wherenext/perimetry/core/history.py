"""An eye's earlier tests, as an exam uses them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np

from wherenext.files.errors import InputError, counted
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.change import outlook
from wherenext.perimetry.core.fields import Field
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.record import Record, as_records
from wherenext.perimetry.core.series import in_order, when

MOST_EARLIER = 20
"""Only the latest tests are used."""


def usual_years(visits: int) -> Floats:
    """The times of visits that are half a year apart."""
    return np.arange(visits, dtype=np.float64) / 2


def outlook_from(history: Iterable[Field | Record], grid: Grid, eye: str) -> tuple[Floats, Floats] | tuple[None, None]:
    """`outlook` for a batch of one. Tests that are unfinished or unreliable are passed over."""
    if isinstance(history, Field | Record) or not isinstance(history, Iterable):
        raise InputError("history must be a list of this eye's results, or of its tests from read_fields")
    tests = as_records(history)
    if other := next((test for test in tests if test.eye not in (eye, "")), None):
        raise InputError(f"this test is of the eye {other.eye}, so it is no history for {eye}", other.source)
    if len(patients := {test.id.casefold() for test in tests} - {""}) > 1:
        raise InputError(f"the history has tests of {len(patients)} patients; give one eye's")
    if apart := next((test for test in tests if not set(test.grid.points) & set(grid.points)), None):
        raise InputError(
            f"this test is on the {apart.grid.name} grid, which has no point of the {grid.name}", apart.source
        )
    if unsound := sum(not test.sound for test in tests):
        warnings.warn(f"passed over {counted(unsound, 'earlier test')} (unfinished or unreliable)", stacklevel=3)
    if not (tests := in_order([test for test in tests if test.sound])[-MOST_EARLIER:]):
        return None, None
    values = [dict(zip(test.grid.points, test.threshold.tolist(), strict=True)) for test in tests]
    db = np.array([[own.get((x, y), np.nan) for x, y in grid.xy.tolist()] for own in values])
    years = np.array(when(tests))
    expected, suspicion = outlook(grid, db, years if np.ptp(years) > 0 else usual_years(len(tests)))
    return expected[None], suspicion[None]
