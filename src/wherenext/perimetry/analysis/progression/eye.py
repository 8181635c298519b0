"""One eye's progression, worked out and put into words."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wherenext.files.errors import InputError, counted
from wherenext.perimetry.analysis.assessment import FindNorms, assess
from wherenext.perimetry.analysis.normative import own_norms
from wherenext.perimetry.analysis.norms import norms_for
from wherenext.perimetry.analysis.progression.classics import Change, Regression, poplr, rate_of
from wherenext.perimetry.analysis.progression.orders import count_orders, visits
from wherenext.perimetry.analysis.progression.worsening import ALPHA, Series, worsening
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.fields import Field
from wherenext.perimetry.core.grid import Grid, common_grid
from wherenext.perimetry.core.record import OURS, STANDARD_STIMULUS, Record, as_records
from wherenext.perimetry.core.scale import MAX_DB
from wherenext.perimetry.core.series import in_order, when
from wherenext.perimetry.strategies.listener import likelihoods, log_of
from wherenext.study.intervals import Interval, flatten

LEAST_TESTS, MOST_TESTS = 4, 200
"""With fewer visits, the series has too few orders for any p to be under 0.05."""

_UNKNOWN = Interval(math.nan, math.nan, math.nan)
_SHORTEST_YEARS, _FEW_TESTS, _BLIND_DB = 1.0, 6, 5


class Place(NamedTuple):
    """Neighbouring points that get worse faster than the rest of the field."""

    points: tuple[int, ...]
    """Their indices in the grid."""
    where: str
    """Such as "upper nasal"."""
    rate: Interval
    """dB a year. The place was picked for its decline, so the true rate may be slower."""


@dataclass(frozen=True, eq=False)
class Progression:
    """Whether an eye is getting worse. Arrays hold a value for each point of `grid`, and rates are in dB a year.

    A figure that can't be worked out is NaN, and `verdict` or `notices` says why.
    """

    given: tuple[Record, ...]
    """All of the eye's tests, in order."""
    left_out: dict[int, str]
    """Why each of those that weren't used was not, by its index."""
    grid: Grid
    years: Floats
    """Of each test that was used, since the first."""
    threshold: Floats
    """Of those tests, [tests, points]."""
    notices: tuple[str, ...]
    groups: tuple[int, ...] = ()
    """Tests of one number were taken alike."""
    md_rate: Interval = _UNKNOWN
    vfi_rate: Interval = _UNKNOWN
    """In percent a year."""
    p_value: float = math.nan
    """Of our test of "no worsening beyond ageing"."""
    whole_field_p: float = math.nan
    places: tuple[Place, ...] = ()
    poplr_s: float = math.nan
    poplr_p: float = math.nan

    @property
    def tests(self) -> int:
        """How many were used."""
        return len(self.years)

    @cached_property
    def pointwise(self) -> Regression:
        """Each point's line, with its interval and its one-sided p."""
        return Regression.through(self.years, self.threshold)

    @property
    def slope(self) -> Floats:
        return self.pointwise.slope

    @cached_property
    def mean(self) -> Floats:
        """Each test's mean threshold. A gap is filled with that point's mean."""
        db = self.threshold[:, ~np.isnan(self.threshold).all(axis=0)]
        mean: Floats = np.where(np.isnan(db), np.nanmean(db, axis=0), db).mean(axis=1) if db.size else np.empty(0)
        return mean

    @cached_property
    def mean_rate(self) -> Interval:
        return rate_of(self.years, self.mean)

    @property
    def mean_slope(self) -> float:
        return self.mean_rate.value

    @cached_property
    def change(self) -> Change | None:
        """The last test against the first two."""
        return Change.of(self.threshold) if self.tests > 2 else None

    @property
    def worsening(self) -> bool | None:
        return None if math.isnan(self.p_value) else self.p_value < ALPHA

    @property
    def verdict(self) -> str:
        if self.worsening is None:
            times = counted(len(set(self.years.tolist())), "time")
            return f"Too few tests to tell: those that can be used are from {times}, and it takes {LEAST_TESTS}."
        p = f"p = {self.p_value:.2g}" if self.p_value > 0.00101 else "p \N{LESS-THAN OR EQUAL TO} 0.001"
        if not self.worsening:
            return f"No worsening is shown ({p}). That doesn't rule out a slow or a small one."
        rate = rate_of(self.years, self.mean, self.groups)
        parts = [f"as a whole, by {rate:+.2f} dB a year"] * (self.whole_field_p < ALPHA)
        parts += [f"at {len(own.points)} {own.where} points, by {own.rate:+.1f} dB a year" for own in self.places]
        return f"The field is getting worse ({p}): {'; and '.join(parts)}."

    def as_json(self) -> dict[str, object]:
        """What `perimetry progression --json` gives for each eye."""
        last, rates = (
            self.given[-1],
            {"mean_slope": self.mean_rate, "md_slope": self.md_rate, "vfi_slope": self.vfi_rate},
        )
        return {
            **{"id": last.id, "eye": last.eye or None, "grid": self.grid.name, "stimulus": last.stimulus},
            **{"tests": self.tests, "years": float(self.years.max(initial=0)), "verdict": self.verdict},
            **{name: _plain(getattr(self, name)) for name in ("p_value", "poplr_p", "poplr_s")},
            **_flat(rates),
            "places": [{"points": own.points, "where": own.where, **_flat({"slope": own.rate})} for own in self.places],
            "change": self.change and str(self.change),
            "slope": list(map(_plain, self.slope.tolist())),
            "left_out": [{"source": self.given[test].source, "reason": why} for test, why in self.left_out.items()],
            "notices": self.notices,
        }

    def __repr__(self) -> str:
        return " ".join([self.verdict, *self.notices])


def progression(
    tests: Iterable[Field | Record],
    *,
    keep_unreliable: bool = False,
    norms: Sequence[Field | Record] | None = None,
    seed: int = 0,
) -> Progression:
    """Whether one eye is getting worse, and where.

    Args:
        tests: Exams' results and tests from `read_fields`, in any order. Time is the date, or the age where dates
            are missing or all equal.
        keep_unreliable: Whether tests of low reliability count too.
        norms: Tests of healthy eyes, for the trends of MD and VFI. Nothing else needs norms.
        seed: For the orders that a long series is compared with.
    """
    records = as_records([tests] if isinstance(tests, Field | Record) else tests)
    if not records:
        raise InputError("there are no tests")
    kinds: dict[str, Sized] = {
        "patients": {test.id.casefold() for test in records} - {""},
        "eyes": {test.eye for test in records} - {""},
        "stimuli": {test.stimulus for test in records},
        "grids": {common_grid(test.grid).points for test in records},
    }
    for what, found in kinds.items():
        if len(found) > 1:
            raise InputError(f"these tests are of {len(found)} {what}; give one eye's series at a time")
    return analyse(
        in_order(records), keep_unreliable, norms_for if norms is None else own_norms(as_records(norms)), seed
    )


def analyse(series: Sequence[Record], keep_unreliable: bool, find_norms: FindNorms, seed: int) -> Progression:
    """`series` is one eye's tests, in order."""
    if len(series) > MOST_TESTS:
        raise InputError(f"{len(series):,} tests of one eye are over the limit of {MOST_TESTS}", series[-1].source)
    clock = when(series)
    reasons = [_why_not(test, year, keep_unreliable) for test, year in zip(series, clock, strict=True)]
    for number in _copies(series, clock):
        reasons[number] = reasons[number] or "a copy of another test"
    left_out = {number: why for number, why in enumerate(reasons) if why}
    used = [test for number, test in enumerate(series) if number not in left_out]
    years = np.delete(clock, list(left_out))
    grids = {test.grid for test in used or series}
    grid = grids.pop() if len(grids) == 1 else common_grid(series[-1].grid)
    db = np.array([own.threshold[grid.tested] for test in used if (own := test.on(grid))]).reshape(-1, grid.size)
    groups, notices = _groups(used, years)
    notices = [*_notices(series, left_out, used, years, db), *notices]
    if any(test.grid.size > grid.size for test in used):
        notices.append(f"The grid changes within the series, so only the points of the {grid.name} are compared.")
    found = Progression(tuple(series), left_out, grid, years - years[:1], grid.to_points(db), tuple(notices), groups)
    if not len(used) or not np.ptp(years):
        return found

    md, vfi = np.array([(test.md, test.vfi) for test in assess(used, find_norms)], dtype=np.float64).T
    found = replace(found, md_rate=rate_of(years, md), vfi_rate=rate_of(years, vfi))
    if len(set(years.tolist())) < LEAST_TESTS:
        return found
    p_value, whole_field_p, clusters = worsening(grid, Series(years, db, _answers(used, grid), groups), seed)
    # Points that only lag behind a field that is improving, as with practice, are not getting worse.
    places = tuple(place for own in clusters if (place := _place(grid, own, years, db, groups)).rate.value < 0)
    if p_value < ALPHA <= whole_field_p and not places:
        p_value = whole_field_p
    s, p = poplr(years, db, seed)
    return replace(found, p_value=p_value, whole_field_p=whole_field_p, places=places, poplr_s=s, poplr_p=p)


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


def _groups(tests: list[Record], years: Floats) -> tuple[tuple[int, ...], list[str]]:
    """Strategies and devices read the same eye differently, so each one's tests are compared among themselves."""
    kinds = [
        (
            re.sub(r"[\W_]", "", test.strategy.casefold()),
            test.weights_sha256,
            (test.exam.db_range, test.exam.minutes) if test.exam else ((0, MAX_DB), None),
        )
        for test in tests
    ]
    groups = tuple(map(kinds.index, kinds))
    if len(set(groups)) < 2:
        return groups, []
    names = ", ".join(dict.fromkeys(test.strategy.removeprefix(OURS) or "not stated" for test in tests))
    changes = f"The strategy, its model or the device changes within the series ({names})."
    if count_orders(visits(years, groups)[2]) > 1 / ALPHA:
        return groups, [f"{changes} The verdict compares like with like; the other rates and PoPLR don't."]
    return (0,) * len(tests), [
        f"{changes} Too few tests are alike to allow for it, so it may pass for a change in the eye."
    ]


def _notices(
    series: Sequence[Record], left_out: dict[int, str], used: list[Record], years: Floats, db: Floats
) -> list[str]:
    whys = list(left_out.values())
    notices = [f"Left out: {counted(whys.count(why), 'test')} ({why})." for why in dict.fromkeys(whys)]
    kept, span = sum(test.unreliable for test in used), float(np.ptp(years)) if used else 0
    holds = {
        "Some or all of these tests are simulated, or a demonstration.": not all(test.real for test in series),
        f"{counted(kept, 'test')} of low reliability {'is' if kept == 1 else 'are'} counted.": kept > 0,
        "The eye is not stated, so the series may mix the two.": not all(test.eye for test in series),
        f"The stimulus is {series[-1].stimulus}.": series[-1].stimulus != STANDARD_STIMULUS,
        "The dB scale of some tests is not stated, and of others is.": len({test.scale_assumed for test in used}) > 1,
        "Some thresholds lie past the device's range, so their rates are rough.": any(test.bounds for test in used),
        "All the tests have the same date or age, so no rate can be given.": len(used) > 1 and not span,
        f"The series spans only {span:.1f} years, too short for its rates to be relied on.": 0 < span < _SHORTEST_YEARS,
        f"With under {_FEW_TESTS} tests, only a fast decline can be shown.": LEAST_TESTS <= len(used) < _FEW_TESTS,
        "Most of the field was already blind, where no worsening can show.": bool(
            used and np.mean(db[0] < _BLIND_DB) > 0.5
        ),
    }
    return notices + [notice for notice, applies in holds.items() if applies]


def _answers(tests: list[Record], grid: Grid) -> Floats | None:
    logs = [log_of(test.exam, grid) for test in tests if test.exam]
    return likelihoods(grid, logs) if len(logs) == len(tests) else None


def _place(grid: Grid, locations: Ints, years: Floats, db: Floats, groups: tuple[int, ...]) -> Place:
    x, y = grid.xy[locations].mean(axis=0)
    side = "central" if math.hypot(x, y) < 10 else "nasal" if x < -5 else "temporal" if x > 5 else ""
    own = db[:, locations]
    mean = np.where(np.isnan(own), np.nanmean(own, axis=0), own).mean(axis=1)
    return Place(
        tuple(grid.tested[locations].tolist()),
        f"{'upper' if y > 0 else 'lower'} {side}".strip(),
        rate_of(years, mean, groups),
    )


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 6)


def _flat(rates: dict[str, Interval]) -> dict[str, object]:
    """Two tests give a slope, but no interval."""
    return flatten(rates) | {f"{name}_interval": None for name, rate in rates.items() if math.isnan(rate.low)}
