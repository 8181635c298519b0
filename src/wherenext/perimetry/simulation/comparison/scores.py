"""From simulated exams to figures. Every interval comes from resampling patients."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from wherenext.perimetry.analysis.deviations import Deviations
from wherenext.perimetry.analysis.norms import Norms
from wherenext.perimetry.core.arrays import Bools, Floats
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.simulation.comparison.probes import Probe
from wherenext.perimetry.simulation.simulate import Simulated, filled
from wherenext.study.intervals import Interval, bootstrap_mean, bootstrap_share

Figures = dict[str, Interval]

SEVERITIES = {"mild": (25, np.inf), "moderate": (18, 25), "severe": (0, 18)}
"""Bands of a field's mean true threshold, in dB."""
THRESHOLDS = {"0-9": (0, 10), "10-19": (10, 20), "20-24": (20, 25), "25-29": (25, 30), "30-40": (30, np.inf)}
LOST_DB = 10
"""A location with no sight left has come out right if its estimate is under this."""


def overall(exams: Simulated, cohort: Cohort) -> Figures:
    covered = (exams.low <= cohort.fields) & (cohort.fields <= exams.high)
    batch = np.unique(exams.batch, return_index=True, return_counts=True)
    seconds = bootstrap_mean(exams.seconds[batch[1]], weights=batch[2])
    return {
        "presentations": bootstrap_mean(exams.presentations, cohort.patient),
        "minutes": bootstrap_mean(exams.minutes, cohort.patient),
        **_errors(exams, cohort, np.ones_like(covered)),
        "coverage": _mean_where(covered, ~np.isnan(exams.low), cohort),
        "flagged": bootstrap_share(exams.reliable == 0, exams.judged, cohort.patient),
        "reliable": bootstrap_share(exams.reliable == 1, exams.judged, cohort.patient),
        "exams_per_second": Interval(1 / seconds.value, 1 / seconds.high, 1 / seconds.low),
    }


def by_severity(exams: Simulated, cohort: Cohort) -> dict[str, Figures]:
    return {
        name: {"presentations": bootstrap_mean(exams.presentations, cohort.patient, weights=eyes)}
        | _errors(exams, cohort, np.broadcast_to(eyes[:, None], cohort.fields.shape))
        for name, eyes in _bands(cohort.fields.mean(axis=1), SEVERITIES).items()
    }


def by_threshold(exams: Simulated, cohort: Cohort) -> dict[str, Figures]:
    return {name: _errors(exams, cohort, where) for name, where in _bands(cohort.fields, THRESHOLDS).items()}


def small_defects(exams: Simulated, probe: Probe) -> Figures:
    found = probe.found(exams.threshold)
    return {
        "small_defects": _mean_where(found, probe.planted, probe.eyes),
        "small_defect_presentations": bootstrap_mean(exams.presentations, probe.eyes.patient),
        "wrongly_found": _mean_where(found, ~probe.planted, probe.eyes),
    }


def shallow_defects(exams: Simulated, probe: Probe) -> Figures:
    return {"shallow_defects": _mean_where(probe.found(exams.threshold), probe.planted, probe.eyes)}


def retest(exams: Simulated, probe: Probe, norms: Norms | None) -> Figures:
    """The SD of one eye's MD from exam to exam, and how many of the healthy eyes are not within normal limits."""
    eyes, threshold = probe.eyes, filled(exams.threshold, probe.eyes.grid)
    weights = 1 / norms.total_sd if norms else np.ones(eyes.grid.size)
    first, second = np.split(np.average(threshold, axis=1, weights=weights), 2)
    variance = bootstrap_mean((first - second) ** 2 / 2, eyes.patient[: len(first)])
    healthy = np.tile(np.repeat([True, False], len(first) // 2), 2)
    normal = _verdicts(threshold, eyes, norms, "Within normal limits", healthy)
    abnormal = Interval(1 - normal.value, 1 - normal.high, 1 - normal.low)
    return {"retest_sd": Interval(*np.sqrt(variance).tolist()), "healthy_abnormal": abnormal}


def outside_limits(threshold: Floats, cohort: Cohort, norms: Norms | None) -> Interval:
    return _verdicts(filled(threshold, cohort.grid), cohort, norms, "Outside normal limits", True)


def _verdicts(threshold: Floats, eyes: Cohort, norms: Norms | None, verdict: str, among: Bools | bool) -> Interval:
    """The share of these eyes whose printout would have this verdict. It needs norms and an age."""
    judged = among & ~np.isnan(eyes.age) & bool(norms)
    found = np.isin(Deviations(threshold, np.nan_to_num(eyes.age), norms).hemifield, verdict) if norms else judged
    return bootstrap_share(found & judged, judged, eyes.patient)


def pattern(exams: Simulated, probe: Probe) -> Figures:
    return {
        "presentations": bootstrap_mean(exams.presentations, probe.eyes.patient),
        "mse": _errors(exams, probe.eyes, np.ones_like(probe.planted))["mse"],
        "loss_found": _mean_where(exams.threshold < LOST_DB, probe.planted, probe.eyes),
        "wrongly_found": _mean_where(probe.found(exams.threshold), ~probe.planted, probe.eyes),
    }


def _errors(exams: Simulated, cohort: Cohort, where: Bools) -> Figures:
    error = filled(exams.threshold, cohort.grid) - cohort.fields
    return {"mse": _mean_where(error**2, where, cohort), "bias": _mean_where(error, where, cohort)}


def _mean_where(values: Floats | Bools, where: Bools, cohort: Cohort) -> Interval:
    """The mean over some locations of some fields. Both arrays are [fields, locations]."""
    totals, counts = (values * where).sum(axis=1), where.sum(axis=1)
    if values.dtype == np.bool_:
        return bootstrap_share(totals, counts, cohort.patient)
    return bootstrap_mean(totals / counts.clip(min=1), cohort.patient, weights=counts)


def _bands(values: Floats, bands: Mapping[str, tuple[float, float]]) -> dict[str, Bools]:
    return {name: (low <= values) & (values < high) for name, (low, high) in bands.items()}
