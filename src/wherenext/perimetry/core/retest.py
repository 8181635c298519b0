"""How much one test of an eye differs from the next."""

import numpy as np

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.scale import LEVELS, MAX_DB

_LEAST_CHANGE = [16, 20, 24, 28, 32], [-12, -8.5, -4.5, -3, -3]
_CHANGED = 0.05
"""The share of locations at which the last exam says nothing about today's threshold."""


def retest_sd(threshold: Floats) -> Floats:
    """The scatter of one clinical test about the truth, in dB: small when healthy, wide when damaged."""
    sd: Floats = np.interp(threshold, [0, 8, 16, 24, 30], [2.5, 4.5, 4.5, 2.2, 1.3])
    return sd


def previous_likelihood(previous: Floats) -> Floats:
    """The last exam as evidence about today's thresholds, [...] -> [..., levels]. NaN is no evidence.

    The heavy tail is what lets a few answers overrule it where there is new damage.
    """
    last = previous.clip(0, MAX_DB)[..., None]
    sd = 1.2 * retest_sd((last + LEVELS) / 2)
    unchanged = np.exp(-0.5 * ((last - LEVELS) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
    likelihood: Floats = np.nan_to_num((1 - _CHANGED) * unchanged + _CHANGED / len(LEVELS), nan=1)
    return likelihood


def least_change(baseline: Floats) -> Floats:
    """The change from the mean of two tests that 5% of a stable location's retests fall below, in dB.

    `benchmarks/perimetry_progression.py limits` fits these to the Halifax retests. Where the floor is within that
    much, no change can show.
    """
    change: Floats = np.interp(baseline, *_LEAST_CHANGE, left=-np.inf)
    return change
