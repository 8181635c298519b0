"""An eye's tests, in order of time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wherenext.perimetry.core.grid import common_grid
from wherenext.perimetry.core.record import Record


def by_eye(records: Sequence[Record]) -> list[list[Record]]:
    """Each eye's tests, in order of time. Tests whose time is unknown come first.

    Those on another grid, with another stimulus, or that aren't real, are a series of their own.
    """
    eyes: dict[object, list[Record]] = {}
    for record in records:
        alike = common_grid(record.grid), record.stimulus, record.real
        eyes.setdefault((record.id.casefold(), record.eye, *alike), []).append(record)
    return list(map(in_order, eyes.values()))


def when(series: Sequence[Record]) -> list[float]:
    """Each test's time in years, or NaN. The clock is the first that every test has, and that moves: the date, the
    time since the first test, or the age. Failing those, it is the one that most tests have.
    """
    clocks = [
        [record.date.toordinal() / 365.25 if record.date else math.nan for record in series],
        [record.elapsed for record in series],
        [record.age for record in series],
    ]
    known = [[year for year in clock if not math.isnan(year)] for clock in clocks]
    merits = [(len(years) == len(series) and len(set(years)) > 1, len(set(years)) > 1, len(years)) for years in known]
    return clocks[merits.index(max(merits))]


def in_order(series: Sequence[Record]) -> list[Record]:
    years = np.nan_to_num(when(series), nan=-math.inf).tolist()
    moments = [
        (
            year,
            str(record.date or ""),
            str((record.date and record.time) or ""),
            record.visit if record.visit >= 0 else 0,
        )
        for year, record in zip(years, series, strict=True)
    ]
    return [series[place] for place in sorted(range(len(series)), key=moments.__getitem__)]
