"""Which of an eye's tests can be used, which of those are alike, and what a reader must know of them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from wherenext.files.errors import counted
from wherenext.perimetry.analysis.progression.orders import count_orders, visits
from wherenext.perimetry.analysis.progression.worsening import ALPHA
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import common_grid
from wherenext.perimetry.core.record import OURS, STANDARD_STIMULUS, Record
from wherenext.perimetry.core.scale import MAX_DB

LEAST_TESTS = 4
"""With fewer visits, the series has too few orders for any p to be under 0.05."""
BLIND_DB = 5

_SHORTEST_YEARS, _FEW_TESTS = 1.0, 6
_COPY = "a copy of another test"
_AGE_SLACK = 1.5
"""An age in whole years may be a year behind its date."""
_CAPPED_AGE = 89
"""De-identified data gives everyone over this one age."""


def unusable(series: Sequence[Record], clock: list[float], keep_unreliable: bool) -> dict[int, str]:
    """Why each test that can't be used can't, by its index."""
    reasons = [_why_not(test, year, keep_unreliable) for test, year in zip(series, clock, strict=True)]
    for number in _copies(series, clock):
        reasons[number] = reasons[number] or _COPY
    if 2 * len(misdated := _misdated(series)) < len(series):
        for number in misdated:
            reasons[number] = f"its date, {series[number].date}, doesn't fit its age"
    return {number: why for number, why in enumerate(reasons) if why}


def _misdated(series: Sequence[Record]) -> list[int]:
    """The tests whose date and age give another year of birth than the rest do. A constant age is the first visit's."""
    both = {
        number: (test.date.toordinal() / 365.25, test.age)
        for number, test in enumerate(series)
        if test.date and test.age < _CAPPED_AGE
    }
    dates, ages = np.reshape(list(both.values()), (-1, 2)).T
    if min(len(set(dates)), len(set(ages))) < 2:
        return []
    apart = abs(dates - ages - np.median(dates - ages))
    return [number for number, years in zip(both, apart, strict=True) if years > _AGE_SLACK]


def _why_not(test: Record, year: float, keep_unreliable: bool) -> str:
    faults = {
        "unfinished or cut short": not test.complete,
        "blind, or the button failed": test.nothing_seen and not keep_unreliable,
        "low reliability": test.unreliable and not keep_unreliable,
        "no date or age": math.isnan(year),
    }
    return next((why for why, holds in faults.items() if holds), "")


def _copies(series: Sequence[Record], clock: list[float]) -> list[int]:
    """The tests that have the time and the values of an earlier one."""
    grid = common_grid(series[-1].grid)
    values = [(test.on(grid) or test).threshold.round(2) for test in series]
    keys = [(year, db[grid.tested].tobytes()) for year, db in zip(clock, values, strict=True)]
    return [number for number, key in enumerate(keys) if keys.index(key) < number]


def alike(tests: list[Record], years: Floats) -> tuple[tuple[int, ...], list[str]]:
    """Strategies and devices read the same eye differently, so each one's tests are compared among themselves."""
    kinds = [
        (
            re.sub(r"[\W_]", "", f"{test.strategy} {test.device}".casefold()),
            test.weights_sha256,
            (test.exam.db_range, test.exam.minutes) if test.exam else ((0, MAX_DB), None),
        )
        for test in tests
    ]
    groups = tuple(map(kinds.index, kinds))
    if len(set(groups)) < 2:
        return groups, []
    ways = (f"{test.device} {test.strategy.removeprefix(OURS)}".strip() or "not stated" for test in tests)
    names = ", ".join(dict.fromkeys(ways))
    changes = f"The strategy, its model or the device changes within the series ({names})."
    if count_orders(visits(years, groups)[2]) > 1 / ALPHA:
        return groups, [f"{changes} The verdict compares like with like; the other rates and PoPLR don't."]
    return (0,) * len(tests), [
        f"{changes} Too few tests are alike to allow for it, so it may pass for a change in the eye."
    ]


def cautions(
    series: Sequence[Record], left_out: dict[int, str], used: list[Record], years: Floats, db: Floats
) -> list[str]:
    whys = list(left_out.values())
    notices = [f"Left out: {counted(whys.count(why), 'test')} ({why})." for why in dict.fromkeys(whys)]
    kept, span = sum(test.unreliable for test in used), float(np.ptp(years)) if used else 0
    late = len(series) - 1 - max(set(range(len(series))) - set(left_out), default=len(series) - 1)
    late -= sum(left_out[number] == _COPY for number in range(len(series) - late, len(series)))
    ours = bool(used) and all(test.strategy.startswith(OURS) for test in used)
    holds = {
        f"The verdict is out of date: it leaves out the latest {f'{late} tests' if late > 1 else 'test'}.": late > 0,
        "The dates and the ages disagree, as if of two people. The dates are used.": bool(_misdated(used)),
        "The exams' own files would give a sharper test, as converted ones have no answers.": (
            ours and not all(test.exam for test in used)
        ),
        "Some or all of these tests are simulated, or a demonstration.": not all(test.real for test in series),
        f"{counted(kept, 'test')} of low reliability {'is' if kept == 1 else 'are'} counted.": kept > 0,
        "The eye is not stated, so the series may mix the two.": not all(test.eye for test in series),
        f"The stimulus is {series[-1].stimulus}.": series[-1].stimulus != STANDARD_STIMULUS,
        "The dB scale of some tests is not stated, and of others is.": len({test.scale_assumed for test in used}) > 1,
        "Some thresholds lie past the device's range, so their rates are rough.": any(test.bounds for test in used),
        "All the tests have the same date or age, so no rate can be given.": len(used) > 1 and not span,
        f"The series spans only {span:.1f} years, too short for its rates to be relied on.": 0 < span < _SHORTEST_YEARS,
        f"With under {_FEW_TESTS} tests, only a fast decline can be shown.": LEAST_TESTS <= len(used) < _FEW_TESTS,
        "Our exams pool neighbouring points, so the slopes of single points understate a local loss.": ours,
        "Most of the field was already blind, where no worsening can show.": bool(
            used and np.mean(db[0] < BLIND_DB) > 0.5
        ),
    }
    return notices + [notice for notice, applies in holds.items() if applies]
