"""Each test's indices and cautions. The printout, the table of indices and the Python call all take them from here."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wherenext.perimetry.analysis.deviations import NORMAL, SEVERE_MD, Deviations
from wherenext.perimetry.analysis.norms import Norms, norms_for
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.grid import GRID_24_2, Grid
from wherenext.perimetry.core.record import STANDARD_STIMULUS, Record

FindNorms = Callable[[Record], Norms | None]

_DEEP_DB = 10
"""A point that has no norms is a deep defect if it lies this far under the normal of the nearest that has."""


class Assessment(NamedTuple):
    """An index is `None` if it can't be worked out, and a caution says why."""

    record: Record
    norms: Norms | None
    cautions: tuple[str, ...]
    md: float | None = None
    psd: float | None = None
    vfi: float | None = None
    hemifield: str | None = None
    md_p: float | None = None
    """The least of 0.05, 0.02, 0.01 and 0.005 that MD is past, or 1."""
    psd_p: float | None = None
    deviations: Deviations | None = None
    """Of all the tests that were judged together. This one is the `row`."""
    row: int = 0

    def figures(self) -> dict[str, float | str | None]:
        return {"md": self.md, "psd": self.psd, "vfi": self.vfi, "hemifield": self.hemifield}


def assess(records: Sequence[Record], find_norms: FindNorms = norms_for) -> list[Assessment]:
    groups: dict[object, list[int]] = {}
    for place, test in enumerate(records):
        groups.setdefault((test.grid, test.size, test.colour, test.strategy, test.weights_sha256), []).append(place)
    assessed: dict[int, Assessment] = {}
    for places in groups.values():
        alike = [records[place] for place in places]
        assessed.update(zip(places, _assess_alike(alike, find_norms(alike[0])), strict=True))
    return [assessed[place] for place in range(len(records))]


def _assess_alike(tests: list[Record], norms: Norms | None) -> Iterator[Assessment]:
    grid, stimulus = tests[0].grid, tests[0].stimulus
    shared = [f"The stimulus is {stimulus}."] * (stimulus != STANDARD_STIMULUS)
    if not norms:
        why = f"No deviations: there are no norms for this {'stimulus' if shared else 'grid'}."
        yield from (Assessment(test, None, (*_of_test(test), *shared, why)) for test in tests)
        return

    picks = grid.picks(norms.grid)
    assert picks is not None
    db, age = np.array([test.threshold for test in tests]), np.array([test.age for test in tests], dtype=np.float64)
    judged, others = db[:, picks[norms.grid.tested]], np.setdiff1d(grid.tested, picks)
    found = Deviations(np.nan_to_num(judged), np.nan_to_num(age), norms)
    if len(others):
        shared.append(f"The indices are those of the {norms.grid.name}: the other {len(others)} points have no norms.")
    youngest, oldest = norms.ages.tolist()
    vfi = found.vfi.tolist() if norms.grid.matches(GRID_24_2) else [None] * len(tests)
    columns = [np.isnan(judged).sum(axis=1), _deep(db[:, others], age, grid, others, norms), found.md, found.psd]
    columns += found.probability("md"), found.probability("psd")
    rows = zip(tests, vfi, found.hemifield, *(column.tolist() for column in columns), strict=True)
    for row, (test, own_vfi, hemifield, gaps, deep, md, psd, md_p, psd_p) in enumerate(rows):
        cautions = _of_test(test)
        if gaps or math.isnan(test.age):
            why = f"{gaps} of the points, marked ?, have no value" if gaps else "the age is not stated"
            yield Assessment(test, norms, (*cautions, f"No deviations: {why}."))
            continue
        cautions += shared
        if deep:
            cautions.append(f"{deep} of those {'has' if deep == 1 else 'have'} a deep defect.")
            hemifield = "Deep defect at points without norms" if hemifield == NORMAL else hemifield
        if md < SEVERE_MD and not test.nothing_seen:
            cautions.append("Severe loss: go by total deviation.")
        if not youngest <= test.age <= oldest:
            cautions.append("The age is outside that of the norms.")
        yield Assessment(test, norms, tuple(cautions), md, psd, own_vfi, hemifield, md_p, psd_p, found, row)


def _deep(db: Floats, age: Floats, grid: Grid, points: Ints, norms: Norms) -> Floats:
    """How many of these points of each test are deep defects."""
    nearest = norms.grid.nearest(np.array(grid.points)[points])
    deep: Floats = np.sum(db <= norms.intercept[nearest] + np.outer(age, norms.slope[nearest]) - _DEEP_DB, axis=1)
    return deep


def _of_test(test: Record) -> list[str]:
    cautions = [test.caution] if (test.remarks or test.kind) and test.caution else []
    if test.unreliable:
        cautions.append("Low test reliability.")
    if test.scale_assumed:
        cautions.append("The dB scale is not stated, and is taken as 10,000 asb.")
    if not test.eye:
        cautions.append("The eye is not stated, and is drawn as a right one.")
    return cautions
