"""One eye's tests, worked out and put into words for the printout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wherenext.perimetry.analysis.assessment import FindNorms, assess
from wherenext.perimetry.analysis.norms import norms_for
from wherenext.perimetry.analysis.progression.classics import rate_of
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.record import OURS, STANDARD_STIMULUS, Record
from wherenext.perimetry.core.reliability import MOST_FALSE_POSITIVES, MOST_FIXATION_LOSSES
from wherenext.perimetry.core.series import when
from wherenext.study.intervals import Interval, flatten

EYE_NAMES = {"OD": "right eye (OD)", "OS": "left eye (OS)", "": "eye not stated"}

_SHORTEST_TREND = 1.0
"""Years. A slope over less is mostly noise."""
_RELIABLE = {True: "confirmed", False: "low", None: "not established"}

Lines = list[tuple[str, str]]


@dataclass(frozen=True)
class Trend:
    years: Floats
    """Since the first test, as `md` is in order of time."""
    md: Floats
    slope: Interval
    """dB a year, by least squares. NaN with under three tests."""

    @classmethod
    def of(cls, years: Floats, md: Floats) -> Trend:
        slope = rate_of(years, md) if len(years) > 2 else Interval(math.nan, math.nan, math.nan)
        return cls(years - years[0], md, slope)

    def __str__(self) -> str:
        span = f"{len(self.md)} tests over {self.years[-1]:.1f} years"
        if math.isnan(self.slope.value):
            return f"MD in {span}: too few for a slope"
        short = "; too short to rely on" * bool(self.years[-1] < _SHORTEST_TREND)
        return f"MD trend: {self.slope:+.2f} dB a year; {span}{short}"


class Analysis:
    """`series` is one eye's tests on one grid, in order of time. The last is the one on the page."""

    def __init__(self, series: Sequence[Record], find_norms: FindNorms = norms_for) -> None:
        self.series, self.record = assess(series, find_norms), series[-1]
        self.last = self.series[-1]
        judged = [test for test in self.series if test.md is not None and test.record.sound]
        years = when([test.record for test in judged])
        self.trended = [test for test, year in zip(judged, years, strict=True) if not math.isnan(year)]

    @cached_property
    def trend(self) -> Trend | None:
        if len(self.trended) < 2 or self.last.md is None or not self.record.complete:
            return None
        years = when([test.record for test in self.trended])
        return Trend.of(np.array(years), np.array([test.md for test in self.trended]))

    @property
    def title(self) -> str:
        return f"Visual field: {EYE_NAMES[self.record.eye]}"

    def about(self) -> Lines:
        record, own = self.record, self.record.exam
        time = f" {record.time:%H:%M}" if record.time and (record.time.hour or record.time.minute) else ""
        lines = [
            ("Patient", record.id or "not stated"),
            ("Name", record.name),
            ("Born", str(record.born or "")),
            ("Age", _or_unknown(round(record.age, 1), "g")),
            ("Date", f"{record.date}{time} {time and record.zone}".strip() if record.date else "not stated"),
            ("Grid", record.grid.name + f", {record.stimulus}" * (record.stimulus != STANDARD_STIMULUS)),
            ("Strategy", record.strategy.removeprefix(OURS) + (f", {len(own.presentations)} flashes" if own else "")),
        ]
        return [line for line in lines if line[1]]

    def reliability(self) -> Lines:
        record = self.record
        losses, checks = record.fixation_losses, record.fixation_checks
        counted = f"{round(losses * checks)}/{checks}" if checks and losses >= 0 else _or_unknown(losses, ".0%")
        ours = record.strategy.startswith(OURS)
        inferred = " (inferred)" * (ours and record.false_positive >= 0)
        many = record.false_positive > MOST_FALSE_POSITIVES
        duration = "{}:{:02}".format(*divmod(round(record.seconds), 60)) if record.seconds >= 0 else "not stated"
        return [
            ("Fixation losses", counted + " XX" * (losses > MOST_FIXATION_LOSSES)),
            ("False positives", _or_unknown(record.false_positive, ".0%") + inferred + " XX" * many),
            ("False negatives", _or_unknown(record.false_negative, ".0%") + inferred),
            ("Duration", duration),
            *([("Reliability", _RELIABLE[record.reliable])] if ours else []),
        ]

    def summary(self) -> Lines:
        if (own := self.last).md is None:
            return []
        md, psd = (f"  p < {100 * p:g}%" if p and p < 1 else "" for p in (own.md_p, own.psd_p))
        vfi = [] if own.vfi is None else [("VFI", f"{own.vfi:z.0f}%")]
        return [
            ("MD", f"{own.md:+z.2f} dB{md}"),
            ("PSD", f"{own.psd:.2f} dB{psd}"),
            *vfi,
            ("Hemifields", str(own.hemifield)),
        ]

    def cautions(self) -> list[str]:
        """What a reader must not miss."""
        cautions, tests = list(self.last.cautions), [test.record for test in self.series]
        if tests[1:] and not self.record.eye:
            cautions.append("The series may mix the two eyes.")
        if tests[1:] and self.last.md is not None and (left_out := len(tests) - len(self.trended)):
            cautions.append(
                f"The trend leaves out {left_out} of {len(tests)} tests, as unreliable, unfinished or lacking data."
            )
        if len({test.record.strategy for test in self.trended}) > 1:
            cautions.append("The strategy changes within the series, which may move the trend.")
        return cautions

    def notes(self) -> list[str]:
        norms = self.last.norms
        taken = ", as a table on a Humphrey's grid is taken to be" * (
            ", row " in self.record.source and not self.record.rescaled
        )
        notes = [f"dB are on the 10,000 asb scale{taken}. XX marks poor reliability."]
        if norms and self.last.md is not None:
            people = f"{norms.name}, {norms.people} healthy people aged {norms.ages[0]:.0f} to {norms.ages[1]:.0f}"
            tested = f" in simulated {norms.strategy} exams" * bool(norms.strategy)
            shipped = f"{people}{tested}. They are for a {norms.stimulus} stimulus, and are not a manufacturer's"
            notes.append(f"Norms: {shipped if norms.shipped else f'your own, from {people}'}.")
            notes.append("The 1% and 0.5% limits are a model's.")
            notes.append("Hemifields compares mirrored zones of pattern deviation; it is not the Humphrey GHT.")
        if self.trend:
            notes.append("The trend's brackets are a 95% interval.")
        return notes

    def as_json(self) -> dict[str, object]:
        record = self.record
        about = {"id": record.id, "eye": record.eye or None, "date": record.date, "tests": len(self.series)}
        about |= {"grid": record.grid.name, "stimulus": record.stimulus}
        slope = self.trend.slope if self.trend else Interval(math.nan, math.nan, math.nan)
        return {**about, **self.last.figures(), **flatten({"md_slope": slope}), "notices": self.cautions()}


def _or_unknown(value: float, spec: str) -> str:
    return "not stated" if math.isnan(value) else format(value, spec)
