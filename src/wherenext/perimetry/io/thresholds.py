"""Whether a file's values are thresholds, and on which scale."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Sequence

import numpy as np

from wherenext.files.errors import InputError
from wherenext.files.tables import Table
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import HUMPHREY_GRIDS
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.core.scale import BELOW_ZERO, HIGHEST_DB, LOWEST_DB, ZERO_DB_ASB, db_between
from wherenext.perimetry.io.cells import NOT_SEEN
from wherenext.perimetry.io.hints import SCALES

_FAR_OUT = 999


def read_thresholds(table: Table, columns: Sequence[str], blind_spot: Collection[str] = ()) -> Floats:
    """[rows, columns]. No job needs the blind spot, so what a lab writes there may be anything."""
    db = np.array(
        [
            _in_blind_spot(table, name) if name in blind_spot else table.numbers(name, -_FAR_OUT, _FAR_OUT, NOT_SEEN)
            for name in columns
        ]
    ).T
    known = db[~np.isnan(db)]
    # A device has one code for "not seen", and even a very damaged field sees well somewhere.
    if len(np.unique(known[known < 0])) > 1 and np.mean(known < 10) > 0.95:
        raise InputError("these values look like deviations, not thresholds; export the sensitivities", table.path)
    if known.size and known.min() >= 0 and known.max() <= 1 and known.any():
        raise InputError("these values look like probabilities or screening results, not thresholds", table.path)
    for wrong in np.flatnonzero(((db < LOWEST_DB) | (db > HIGHEST_DB)).any(axis=0)).tolist():
        table.numbers(columns[wrong], LOWEST_DB, HIGHEST_DB, NOT_SEEN)  # which names the cell
    return np.ascontiguousarray(np.where(db < 0, BELOW_ZERO, db))


def on_our_scale(record: Record, zero_db_asb: float | None) -> Record:
    """A test from a device whose 0 dB is this luminance. What it couldn't measure stays at or below 0.

    NaN is a scale that is unknown. `None` is one that is unstated, which on a Humphrey's grid is the Humphrey's.
    """
    if zero_db_asb is None:
        return record if record.grid in HUMPHREY_GRIDS else record._replace(scale_assumed=True)
    known = next((scale for scale in SCALES if math.isclose(zero_db_asb, scale, rel_tol=0.02)), None)
    if known in (None, ZERO_DB_ASB):
        return record if known else record._replace(scale_assumed=True)
    shift, db = db_between(ZERO_DB_ASB, known or ZERO_DB_ASB), record.threshold
    warnings.warn(f"thresholds on the {known:,} asb scale are raised by {shift:.1f} dB", stacklevel=1)
    return record._replace(threshold=np.where(db > 0, (db + shift).round(2), db), rescaled=True)


def _in_blind_spot(table: Table, column: str) -> Floats:
    try:
        return table.numbers(column, LOWEST_DB, HIGHEST_DB, NOT_SEEN)
    except InputError as error:
        warnings.warn(f"{error}, so this column of the blind spot is not read", stacklevel=1)
        return np.full(len(table), np.nan)
