"""Distributions over one location's threshold. The last axis has a level for each whole dB."""

from typing import NamedTuple

import numpy as np

from wherenext.perimetry.core.arrays import Array, Floats, Namespace
from wherenext.perimetry.core.reliability import Reliability

COVERAGE = 0.9


class Estimate(NamedTuple):
    """Thresholds in dB with their 90% interval. Each array is [exams, locations], and NaN where nothing is known."""

    threshold: Array
    low: Array
    high: Array
    reliability: Reliability | None = None
    """From a strategy that infers it."""
    cut_short: Array | None = None
    """Whether each exam would be incomplete if it stopped now, from a strategy that may stop early."""


def normalise(weight: Floats) -> Floats:
    """Scale to a sum of 1, with a floor so that no run of answers can underflow a level to nothing."""
    probability: Floats = np.maximum(weight / weight.sum(axis=-1, keepdims=True), 1e-250)
    return probability


def quantiles(probability: Array, *shares: float, xp: Namespace = np) -> list[Array]:
    """How many dB above the first level each share of the mass is reached. A level is spread over its own 1 dB."""
    cumulative, found = xp.cumulative_sum(probability, axis=-1), []
    for share in shares:
        level = xp.argmax(xp.astype(cumulative >= share, xp.int8), axis=-1, keepdims=True)
        excess, mass = (xp.take_along_axis(values, level, axis=-1) for values in (cumulative, probability))
        found.append(xp.squeeze(xp.astype(level, mass.dtype) + 0.5 - (excess - share) / mass, axis=-1))
    return found


def with_interval(threshold: Array, probability: Array, lowest: int = 0, xp: Namespace = np) -> Estimate:
    """Thresholds with the central interval of their posteriors, whose first level is `lowest` dB.

    The interval is widened if need be to hold the threshold, and all three are kept within the levels.
    """
    low, high = (lowest + db for db in quantiles(probability, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2, xp=xp))
    ends = threshold, xp.minimum(low, threshold), xp.maximum(high, threshold)
    return Estimate(*(xp.clip(db, float(lowest), lowest + probability.shape[-1] - 1.0) for db in ends))
