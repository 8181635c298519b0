"""One eye's tests, worked out and put into words for the printout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from wherenext.perimetry.analysis.deviations import SEVERE_MD, Deviations
from wherenext.perimetry.analysis.norms import Norms
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import GRID_24_2
from wherenext.perimetry.core.reliability import MOST_FIXATION_LOSSES
from wherenext.perimetry.core.series import MOST_FALSE_POSITIVES, Record, when
from wherenext.study.intervals import CONFIDENCE, Interval, flatten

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
        years, centred = years - years[0], years - years.mean()
        if len(years) < 3 or not np.ptp(years):
            return cls(years, md, Interval(math.nan, math.nan, math.nan))
        slope = centred @ md / (centred @ centred)
        scatter = np.sum((md - md.mean() - slope * centred) ** 2) / (len(md) - 2)
        reach = stdtrit(len(md) - 2, (1 + CONFIDENCE) / 2) * math.sqrt(scatter / (centred @ centred))
        return cls(years, md, Interval(*map(float, (slope, slope - reach, slope + reach))))

    def __str__(self) -> str:
        span = f"{len(self.md)} tests over {self.years[-1]:.1f} years"
        if math.isnan(self.slope.value):
            return f"MD in {span}: too few for a slope"
        short = "; too short to rely on" * bool(self.years[-1] < _SHORTEST_TREND)
        return f"MD trend: {self.slope:+.2f} dB a year; {span}{short}"


class Analysis:
    """`series` is one eye's tests on one grid, in order of time. The last is the one on the page."""

    def __init__(self, series: Sequence[Record], norms: Norms | None) -> None:
        self.series, self.record, self.norms = series, series[-1], norms
        self.judged = [record for record in series if not (record.gaps or math.isnan(record.age))]
        self.judged = [record for record in self.judged if record.complete or record is self.record]
        self.indices = None
        """Of the `judged` tests, so the last row is the page's."""
        if norms and self.judged and self.judged[-1] is self.record:
            db = np.array([record.threshold[norms.grid.tested] for record in self.judged])
            self.indices = Deviations(db, np.array([record.age for record in self.judged]), norms)

    @cached_property
    def trend(self) -> Trend | None:
        if not self.indices or len(self.judged) < 2 or not self.record.complete:
            return None
        return Trend.of(np.array(when(self.judged)), self.indices.md)

    @property
    def title(self) -> str:
        eye = {"OD": "right eye (OD)", "OS": "left eye (OS)", "": "eye not stated"}[self.record.eye]
        return f"Visual field: {eye}"

    def about(self) -> Lines:
        record, own = self.record, self.record.exam
        time = f" {record.time:%H:%M}" if record.time and (record.time.hour or record.time.minute) else ""
        lines = [
            ("Patient", record.id or "not stated"),
            ("Name", record.name),
            ("Born", str(record.born or "")),
            ("Age", _or_unknown(round(record.age, 1), "g")),
            ("Date", f"{record.date}{time}" if record.date else "not stated"),
            ("Grid", record.grid.name),
            ("Strategy", f"{own.strategy}, {own.presentations} flashes" if own else ""),
        ]
        return [line for line in lines if line[1]]

    def reliability(self) -> Lines:
        record = self.record
        losses, checks = record.fixation_losses, record.fixation_checks
        counted = f"{round(losses * checks)}/{checks}" if checks and losses >= 0 else _or_unknown(losses, ".0%")
        inferred = " (inferred)" * bool(record.exam and record.false_positive >= 0)
        many = record.false_positive > MOST_FALSE_POSITIVES
        duration = "{}:{:02}".format(*divmod(round(record.seconds), 60)) if record.seconds >= 0 else "not stated"
        return [
            ("Fixation losses", counted + " XX" * (losses > MOST_FIXATION_LOSSES)),
            ("False positives", _or_unknown(record.false_positive, ".0%") + inferred + " XX" * many),
            ("False negatives", _or_unknown(record.false_negative, ".0%") + inferred),
            ("Duration", duration),
            *([("Reliability", _RELIABLE[record.exam.reliable])] if record.exam else []),
        ]

    def summary(self) -> Lines:
        if not (indices := self.indices):
            return []
        md, psd = (f"  p < {100 * p:g}%" * bool(p < 1) for p in (indices.probability(key)[-1] for key in ("md", "psd")))
        lines = [("MD", f"{indices.md[-1]:+z.2f} dB{md}"), ("PSD", f"{indices.psd[-1]:.2f} dB{psd}")]
        vfi = [("VFI", f"{indices.vfi[-1]:z.0f}%")] * self.record.grid.matches(GRID_24_2)
        return [*lines, *vfi, ("Hemifields", indices.hemifield[-1])]

    def cautions(self) -> list[str]:
        """What a reader must not miss."""
        record, norms, own = self.record, self.norms, self.record.exam
        unreliable = record.fixation_losses > MOST_FIXATION_LOSSES or record.false_positive > MOST_FALSE_POSITIVES
        seeing, cut = not own or own.anything_seen, not all(test.complete for test in self.series)
        cautions = [
            record.caution,
            "Low test reliability." * bool(unreliable or (own and own.reliable is False)),
            "The eye is not stated, so the series may mix the two." * bool(self.series[1:] and not record.eye),
            "Severe loss: go by total deviation." * bool(self.indices and self.indices.md[-1] < SEVERE_MD and seeing),
            "Exams that are unfinished or were cut short are left out of the trend." * bool(self.series[1:] and cut),
        ]
        if record.gaps:
            cautions.append(f"No deviations: {record.gaps} of the points, marked ?, have no value.")
        elif not norms:
            cautions.append("No deviations: there are no norms for this grid.")
        elif math.isnan(record.age):
            cautions.append("No deviations: the age is not stated.")
        elif not norms.ages[0] <= record.age <= norms.ages[1]:
            cautions.append("The age is outside that of the norms.")
        return list(filter(None, cautions))

    def notes(self) -> list[str]:
        norms, notes = self.norms, ["dB are on the 10,000 asb scale. XX marks poor reliability."]
        if norms and self.indices:
            tested = f" in simulated {norms.strategy} exams" * bool(norms.strategy)
            notes.append(
                f"Norms: {norms.name}, {norms.people} healthy people aged {norms.ages[0]:.0f} to {norms.ages[1]:.0f}"
                f"{tested}. They are for a white size III stimulus, are not a manufacturer's, "
                "and the 1% and 0.5% limits are a model's."
            )
            notes.append("Hemifields compares mirrored zones of pattern deviation; it is not the Humphrey GHT.")
        if self.trend:
            notes.append("The trend's brackets are a 95% interval.")
        return notes

    def figures(self) -> dict[str, Any]:
        """The global indices, with `None` for those that can't be worked out."""
        if not (found := self.indices):
            return dict.fromkeys(("md", "psd", "vfi", "hemifield"))
        vfi = float(found.vfi[-1]) if self.record.grid.matches(GRID_24_2) else None
        return {"md": float(found.md[-1]), "psd": float(found.psd[-1]), "vfi": vfi, "hemifield": found.hemifield[-1]}

    def as_json(self) -> dict[str, object]:
        record = self.record
        about = {"id": record.id, "eye": record.eye or None, "date": record.date, "tests": len(self.series)}
        slope = self.trend.slope if self.trend else Interval(math.nan, math.nan, math.nan)
        return {**about, **self.figures(), **flatten({"md_slope": slope}), "notices": self.cautions()}


def _or_unknown(value: float, spec: str) -> str:
    return "not stated" if math.isnan(value) else format(value, spec)
