"""One eye's progression, worked out and put into words."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wherenext.files.errors import InputError, counted
from wherenext.perimetry.analysis.assessment import FindNorms, assess
from wherenext.perimetry.analysis.normative import own_norms
from wherenext.perimetry.analysis.norms import norms_for
from wherenext.perimetry.analysis.progression.answers import rate_of_answers
from wherenext.perimetry.analysis.progression.classics import Change, Regression, deep_loss, poplr, rate_of
from wherenext.perimetry.analysis.progression.usable import BLIND_DB, LEAST_TESTS, alike, cautions, unusable
from wherenext.perimetry.analysis.progression.worsening import ALPHA, Series, worsening
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.fields import Field
from wherenext.perimetry.core.grid import Grid, common_grid
from wherenext.perimetry.core.record import Record, as_records
from wherenext.perimetry.core.series import in_order, when
from wherenext.perimetry.strategies.listener import likelihoods, log_of
from wherenext.study.intervals import Interval, flatten

MOST_TESTS = 200

_UNKNOWN = Interval(math.nan, math.nan, math.nan)
_MUCH_BLIND = 0.25
"""Over this share of blind points, the mean's rate understates what happens to the sight that is left."""


class Place(NamedTuple):
    """Neighbouring points that get worse faster than the rest of the field."""

    points: tuple[int, ...]
    """Their indices in the grid."""
    where: str
    """Such as "upper nasal"."""
    rate: Interval
    """dB a year, from the answers where the tests have them."""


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
        return _mean(db) if db.size else np.empty(0)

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

    @cached_property
    def deep_loss(self) -> tuple[int, ...]:
        """The points at which the latest test is far below the baseline, if they are more than noise gives."""
        return tuple(deep_loss(self.threshold).tolist())

    @property
    def verdict(self) -> str:
        """A test by permutation can't show a loss in the last visits alone, so a deep one is said first."""
        p = f"p = {self.p_value:.2g}" if self.p_value > 0.00101 else "p \N{LESS-THAN OR EQUAL TO} 0.001"
        if self.worsening:
            return f"The field is getting worse ({p}): {'; and '.join(self._declines())}."
        lost = ""
        if points := list(self.deep_loss):
            db = np.nanmean(self.threshold[: min(2, self.tests - 1), points].clip(min=0), axis=0)
            db -= self.threshold[-1, points].clip(min=0)
            lost = f"The latest test has lost {db.mean():.0f} dB at {len(points)} points: check this eye again. "
        if self.worsening is None:
            times = counted(len(set(self.years.tolist())), "time")
            why = f"those that can be used are from {times}, and it takes {LEAST_TESTS}"
            return f"{lost}Too few tests to tell{' a trend' * bool(lost)}: {why}."
        if lost:
            return f"{lost}It doesn't yet make a trend ({p})."
        return f"No worsening is shown ({p}). That doesn't rule out a slow, a small or a recent one."

    def _declines(self) -> Iterator[str]:
        if self.whole_field_p < ALPHA:
            rate = rate_of(self.years, self.mean, self.groups)
            yield f"as a whole, {'by' if rate.high < 0 else 'at an uncertain rate of'} {rate:+.2f} dB a year"
            seeing = (self.threshold >= BLIND_DB).any(axis=0)
            if 0 < seeing.sum() < (1 - _MUCH_BLIND) * self.grid.size:
                rate = rate_of(self.years, _mean(self.threshold[:, seeing]), self.groups)
                yield f"at the {counted(int(seeing.sum()), 'point')} that could see, by {rate:+.1f} dB a year"
        for number, place in enumerate(self.places):
            more = "more " * any(other.where == place.where for other in self.places[:number])
            yield f"at {counted(len(place.points), f'{more}{place.where} point')}, by {place.rate:+.1f} dB a year"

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
            "deep_loss": self.deep_loss,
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
    left_out = unusable(series, clock, keep_unreliable)
    used = [test for number, test in enumerate(series) if number not in left_out]
    years = np.delete(clock, list(left_out))
    grids = {test.grid for test in used or series}
    grid = grids.pop() if len(grids) == 1 else common_grid(series[-1].grid)
    db = np.array([own.threshold[grid.tested] for test in used if (own := test.on(grid))]).reshape(-1, grid.size)
    groups, notices = alike(used, years)
    notices = [*cautions(series, left_out, used, years, db), *notices]
    if any(test.grid.size > grid.size for test in used):
        notices.append(f"The grid changes within the series, so only the points of the {grid.name} are compared.")
    found = Progression(tuple(series), left_out, grid, years - years[:1], grid.to_points(db), tuple(notices), groups)
    if not len(used) or not np.ptp(years):
        return found

    md, vfi = np.array([(test.md, test.vfi) for test in assess(used, find_norms)], dtype=np.float64).T
    found = replace(found, md_rate=rate_of(years, md), vfi_rate=rate_of(years, vfi))
    if len(set(years.tolist())) < LEAST_TESTS:
        return found
    tests = Series(years, db, _answers(used, grid), groups)
    p_value, whole_field_p, clusters = worsening(grid, tests, seed)
    # Points that only lag behind a field that is improving, as with practice, are not getting worse.
    places = tuple(place for own in clusters if (place := _place(grid, own, tests)).rate.value < 0)
    if p_value < ALPHA <= whole_field_p and not places:
        p_value = whole_field_p
    s, p = poplr(years, db, seed)
    return replace(found, p_value=p_value, whole_field_p=whole_field_p, places=places, poplr_s=s, poplr_p=p)


def _answers(tests: list[Record], grid: Grid) -> Floats | None:
    logs = [log_of(test.exam, grid) for test in tests if test.exam]
    return likelihoods(grid, logs) if len(logs) == len(tests) else None


def _place(grid: Grid, locations: Ints, tests: Series) -> Place:
    years, db, answers, groups = tests
    x, y = grid.xy[locations].mean(axis=0)
    side = "central" if math.hypot(x, y) < 10 else "nasal" if x < -5 else "temporal" if x > 5 else ""
    return Place(
        tuple(grid.tested[locations].tolist()),
        f"{'upper' if y > 0 else 'lower'} {side}".strip(),
        rate_of(years, _mean(db[:, locations]), groups)
        if answers is None
        else rate_of_answers(answers[:, locations], years, groups),
    )


def _mean(db: Floats) -> Floats:
    mean: Floats = np.where(np.isnan(db), np.nanmean(db, axis=0), db).mean(axis=1)
    return mean


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 6)


def _flat(rates: dict[str, Interval]) -> dict[str, object]:
    """Two tests give a slope, but no interval."""
    return flatten(rates) | {f"{name}_interval": None for name, rate in rates.items() if math.isnan(rate.low)}
