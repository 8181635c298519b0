"""Response times as evidence: people answer a faint flash more slowly than a plain one.

The log of the time rises in a line with the stimulus less the threshold (McKendrick, Denniss and Turpin, Vision
Research 101, 2014). Its height, slope and scatter are fitted anew in every exam, and the times count only as far as
that fit shows that they follow the stimulus. So constant or unrelated times do no harm.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wherenext.perimetry.core.arrays import Array, Namespace, float32, sigmoid
from wherenext.perimetry.core.psychometric import flattening
from wherenext.perimetry.core.scale import LEVELS, RESPONSE_WINDOW_MS

EARLIEST_MS = 180
"""A press before this can't be an answer to the flash."""

_USUAL_MS, _SLOPE, _SCATTER, _FLOOR_DB = 490, 0.052, 0.175, -5
"""`benchmarks/perimetry_people.py` fits these. A flash that is brighter than the floor is answered no sooner."""
_SLOPE_SD = 0.012
_DEGREES = 5
"""Of Student's t, whose tails allow for stray presses."""
_PEAK = 8 / (3 * math.pi * math.sqrt(5))
_ORDERLY_MS, _ORDERLY_SCATTER = 250, 0.33
"""If a patient's times are lower or more scattered than this, the clock is in doubt, and no press counts as early."""
_FEW = 8
"""With this many timed presses, the fit is half trusted."""


class Timing(NamedTuple):
    """The line through each exam's response times, in log ms. Each array is [exams]."""

    baseline: Array
    """The time at threshold."""
    slope: Array
    scatter: Array
    trust: Array
    """From 0 to 1: the power to which the times' likelihood is raised."""
    earliest: Array
    """A press before this is a false positive."""


class ResponseTimes:
    def __init__(self, xp: Namespace) -> None:
        self.xp = xp
        self.distances = float32(xp, np.maximum((LEVELS[:, None] - LEVELS) / flattening(LEVELS), _FLOOR_DB))
        """How faint each stimulus is at each threshold, in a healthy location's dB, [stimuli, levels]."""

    def unknown(self, zeros: Array) -> Timing:
        return Timing(*(zeros + x for x in (math.log(_USUAL_MS), _SLOPE, _SCATTER, 0.0, math.log(EARLIEST_MS))))

    def fit(self, distance: Array, log_ms: Array, timed: Array) -> Timing:
        """Robust regression on each press's expected distance. All are [exams, answers], and `timed` is 0 or 1."""
        xp, count = self.xp, self.xp.sum(timed, axis=1, keepdims=True)

        def total(values: Array) -> Array:
            return xp.sum(values, axis=1, keepdims=True)

        weight = timed
        for _ in range(3):
            mass = total(weight) + 1e-6
            x_mean, y_mean = total(weight * distance) / mass, total(weight * log_ms) / mass
            x, y = distance - x_mean, log_ms - y_mean
            leverage = total(weight * x * x) + 1e-3
            slope = total(weight * x * y) / leverage
            squares = (y - slope * x) ** 2
            variance = (total(weight * squares) + 2 * _SCATTER**2) / (xp.maximum(count - 2, 0.0) + 2)
            weight = timed * (_DEGREES + 1) / (_DEGREES + squares / variance)

        # The slope is either about the usual one, or nothing. Each is as probable as it makes the fitted slope.
        error = variance / leverage
        wider, gap = error + _SLOPE_SD**2, slope - _SLOPE
        log_odds = 0.5 * (slope * slope / error - gap * gap / wider + xp.log(error / wider))
        trust = sigmoid(xp, log_odds) * count / (count + _FEW)
        slope, scatter = _SLOPE + gap * _SLOPE_SD**2 / wider, xp.sqrt(variance)
        orderly = ((y_mean > math.log(_ORDERLY_MS)) & (scatter < _ORDERLY_SCATTER)) | (count < 3)
        earliest = xp.astype(orderly, xp.float32) * math.log(EARLIEST_MS)
        parts = y_mean - slope * x_mean, slope, scatter, trust, earliest
        return Timing(*(xp.squeeze(part, axis=1) for part in parts))

    def log_evidence(self, timing: Timing, distance: Array, log_ms: Array, false_share: Array) -> Array:
        """What the times of presses say of the threshold, [..., levels]. The arguments broadcast to that shape.

        `false_share` is the chance that a press is a false positive, which comes at any time in the response window.
        """
        xp, (baseline, slope, scatter, trust, _) = self.xp, timing
        z = ((log_ms - baseline) - slope * distance) * (1 / (scatter * math.sqrt(_DEGREES)))
        tail = 1 + z * z
        answer = (_PEAK / scatter) / (tail * tail * tail)
        stray = xp.exp(log_ms) / RESPONSE_WINDOW_MS
        return trust * xp.log(answer + xp.minimum(false_share, 1.0) * (stray - answer))
