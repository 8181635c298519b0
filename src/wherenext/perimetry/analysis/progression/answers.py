"""The evidence for a decline that lies in the answers of our own exams.

Three flashes leave a likelihood that is far from Gaussian, and often open at one end. So it is used as it is, and not
as an estimate with a variance.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, ndtri

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.change import SHIFT_SD
from wherenext.perimetry.core.retest import retest_sd
from wherenext.perimetry.core.scale import LEVELS, MAX_DB
from wherenext.study.intervals import CONFIDENCE, Interval

_LOSSES, _CHANCES = np.array([2, 3.5, 6, 9]), np.array([0.5, 1, 1, 0.4])
"""What a cluster that is getting worse may lose over a series, in dB, and the prior odds of each."""
_FLUCTUATION = 0.3
"""A location's own movement between visits, as a share of a clinical test's retest SD."""
_LEAST = 2e-3
"""No one exam rules a threshold out by more than this."""
_SHIFTS, _SPREAD = np.linspace(-8, 8, 65), np.linspace(-3.5, 3.5, 9)
_TIME_STEPS = 28
_CHANGES, _TYPICAL_CHANGE = np.arange(-40, 20.25, 0.25), 2.5
"""The changes over a series that a rate is sought among, in dB, and the scale of their Laplace prior. The prior offsets
the picking of a place for its decline."""


def log_ratios(likelihood: Floats, times: Floats) -> Floats:
    """The log likelihood ratio for each loss against none, under each row of times, [rows, losses, locations].

    Args:
        likelihood: What each exam's answers say of each threshold, [tests, locations, levels].
        times: [rows, tests], about their mean, and in units of the series' length.
    """
    log = _fluctuating(likelihood)

    # Each location's mean threshold is unknown, so it is summed out over the values that all the exams allow.
    usual, sd = _moments(log.sum(axis=0), LEVELS)
    shifts = _moments(np.array([_at(exam, usual[:, None] + _SHIFTS).sum(axis=0) for exam in log]), _SHIFTS)[0]
    means = usual[:, None] + sd.clip(0.6, 3)[:, None] * _SPREAD
    stable = np.zeros(means.shape)
    falling = np.zeros((len(times), len(_LOSSES), *means.shape), dtype=np.float32)
    for exam, shift, column in zip(log, shifts - shifts.mean(), times.T, strict=True):
        steps, step = np.unique((column * _TIME_STEPS).round(), return_inverse=True)
        lost = np.multiply.outer(steps / _TIME_STEPS, _LOSSES)[..., None, None]
        stable += _at(exam, means + shift)
        falling += _at(exam, means + shift - lost).astype(np.float32)[step]
    falling -= np.logaddexp.reduce(stable, axis=1, keepdims=True).astype(np.float32)
    ratios: Floats = np.log(np.exp(falling.clip(-30, 60)) @ np.ones(len(_SPREAD), dtype=np.float32))
    return ratios


def scan_answers(ratios: Floats, members: Floats) -> Floats:
    """The log of each cluster's likelihood ratio times its prior odds, [rows, clusters].

    There are far more large clusters than small ones, so each size from three points up gets an equal share.
    """
    size = members.sum(axis=1).astype(np.int64)
    odds = np.minimum(size, 3) ** 2 / np.bincount(size)[size]
    by_loss = ratios @ members.T.astype(np.float32)
    top = by_loss.max(axis=1)
    found: Floats = top + np.log(_CHANCES.astype(np.float32) @ np.exp((by_loss - top[:, None]).clip(min=-30)))
    found += np.log(odds)
    return found


def rate_of_answers(likelihood: Floats, years: Floats, groups: Sequence[int]) -> Interval:
    """The dB a year that these locations share, by their own answers. `likelihood` is [tests, locations, levels].

    An exam's thresholds lean on their neighbours, so a line through them would understate a local loss.
    """
    log, slopes, spread = _fluctuating(likelihood), _CHANGES / np.ptp(years), 0.0
    fit = -abs(_CHANGES) / _TYPICAL_CHANGE
    for tests in (np.equal(groups, group) for group in set(groups)):
        times = years[tests] - years[tests].mean()
        lines = np.broadcast_to(LEVELS, log.shape[1:]) + np.multiply.outer(times, slopes)[..., None, None]
        fit = fit + logsumexp(sum(map(_at, log[tests], lines)), axis=2).sum(axis=1)
        spread += times @ times
    rate, sd = map(float, _moments(fit, slopes))
    reach = float(ndtri((1 + CONFIDENCE) / 2) * np.sqrt(sd**2 + SHIFT_SD**2 / spread))
    return Interval(rate, rate - reach, rate + reach)


def _fluctuating(likelihood: Floats) -> Floats:
    """The log likelihood of a threshold that moves a little from one visit to the next."""
    near = np.exp(-0.5 * ((LEVELS[:, None] - LEVELS) / (_FLUCTUATION * retest_sd(LEVELS))) ** 2)
    blurred = likelihood @ (near / near.sum(axis=0))
    log: Floats = np.log(blurred / blurred.max(axis=2, keepdims=True) + _LEAST)
    return log


def _at(log: Floats, db: Floats) -> Floats:
    """Each location's log likelihood between whole dB: [locations, levels] at [..., locations, values]."""
    db, location = db.clip(0, MAX_DB - 1e-6), np.arange(len(log))[:, None]
    below = db.astype(np.int64)
    found: Floats = log[location, below] + (db - below) * np.diff(log)[location, below]
    return found


def _moments(log: Floats, values: Floats) -> tuple[Floats, Floats]:
    weight = np.exp(log - log.max(axis=-1, keepdims=True))
    weight /= weight.sum(axis=-1, keepdims=True)
    mean = weight @ values
    return mean, np.sqrt((weight @ values**2 - mean**2).clip(min=0))
