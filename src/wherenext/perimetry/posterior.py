"""Distributions over one location's threshold. The last axis is always `LEVELS`."""

from typing import NamedTuple

import numpy as np

from wherenext.perimetry.arrays import LEVELS, MAX_DB, Bools, Floats

COVERAGE = 0.9
_MOST_DOUBT = 0.25


class Reliability(NamedTuple):
    """How the patients answer, as far as their exams show, each [exams]."""

    false_positive: Floats
    false_negative: Floats
    doubt: Floats
    """The probability that the patient is unreliable."""

    @property
    def flagged(self) -> Bools:
        return self.doubt > _MOST_DOUBT


class Estimate(NamedTuple):
    """Thresholds in dB with their 90% interval, each [exams, locations]; NaN where nothing is known."""

    threshold: Floats
    low: Floats
    high: Floats
    reliability: Reliability | None = None
    """From a strategy that infers it."""


def normalise(weight: Floats) -> Floats:
    """Scale to a sum of 1, with a floor so that no run of answers can underflow a level to nothing."""
    probability: Floats = np.maximum(weight / weight.sum(axis=-1, keepdims=True), 1e-250)
    return probability


def quantiles(probability: Floats, *shares: float) -> Floats:
    """The dB below which each share of the mass lies, [shares, ...], taking a level as spread over its own 1 dB."""
    cumulative = probability.cumsum(axis=-1)
    level = np.stack([(cumulative >= share).argmax(axis=-1) for share in shares], axis=-1)
    excess = np.take_along_axis(cumulative, level, -1) - shares
    db: Floats = level + 0.5 - excess / np.take_along_axis(probability, level, -1)
    return np.moveaxis(db.clip(0, MAX_DB), -1, 0)


def summarise(probability: Floats, threshold: Floats | None = None) -> Estimate:
    """The central interval, widened if need be to hold `threshold`, which by default is the mean."""
    if threshold is None:
        threshold = (probability @ LEVELS).clip(0, MAX_DB)
    tail = (1 - COVERAGE) / 2
    low, high = quantiles(probability, tail, 1 - tail)
    return Estimate(threshold, np.minimum(low, threshold), np.maximum(high, threshold))
