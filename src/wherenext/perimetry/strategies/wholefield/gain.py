"""What a flash is expected to gain, looking one answer ahead.

Here posteriors are columns, [exams, levels, locations]. What depends on the stimulus is [exams, stimuli, locations].
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from wherenext.perimetry.core.arrays import Array, Namespace
from wherenext.perimetry.strategies.wholefield.presets import Preset


class Candidates(NamedTuple):
    """The stimuli to choose among, and how each exam's patient answers them."""

    xp: Namespace
    levels: Array
    """The thresholds, [levels, 1]."""
    db: Array
    """[stimuli]."""
    p_seen: Array
    """[exams, stimuli, levels]."""
    false_positive: Array
    """[exams], as is `false_negative`."""
    false_negative: Array


Policy = Callable[[Array, Candidates, Preset], Array]
"""From posteriors to the gain of each stimulus, in dB^2."""


def errors(xp: Namespace, levels: Array, posterior: Array) -> Array:
    """Each level less the posterior's mean."""
    return levels - xp.matmul(levels.mT, posterior)


def defects(xp: Namespace, posterior: Array, error: Array, preset: Preset) -> Array:
    """The part of the posterior in which the estimate has missed a defect."""
    shallowest, deepest = preset.defect_depths
    inside = (deepest - shallowest) / 2 - xp.abs(error + (deepest + shallowest) / 2)
    return posterior * xp.minimum(xp.maximum(inside, 0.0), 1.0)


def variance_drop(posterior: Array, error: Array, seen: Array, candidates: Candidates) -> Array:
    """How far one answer is expected to lower the variance, given the chance that it is `seen`."""
    covariance = candidates.xp.matmul(candidates.p_seen, posterior * error)
    return covariance * covariance / (seen - seen * seen)


def gap_drop(today: Array, informed: Array, candidates: Candidates) -> Array:
    """How far one answer is expected to bring today's estimate nearer to the informed one, in dB^2.

    The expected squared error of today's estimate is the informed posterior's variance plus the square of that gap.
    """
    xp, levels = candidates.xp, candidates.levels

    def outlook(posterior: Array) -> tuple[Array, Array, Array, Array]:
        mean, seen = xp.matmul(levels.mT, posterior), xp.matmul(candidates.p_seen, posterior)
        covariance = xp.matmul(candidates.p_seen, posterior * (levels - mean))
        return mean, seen, covariance / seen, covariance / (seen - 1)

    (own, _, own_up, own_down), (best, seen, up, down) = outlook(today), outlook(informed)
    gap = best - own
    if_seen, if_missed = gap + up - own_up, gap + down - own_down
    return gap * gap - seen * if_seen * if_seen - (1 - seen) * if_missed * if_missed


def greedy_gain(posterior: Array, candidates: Candidates, preset: Preset) -> Array:
    """How far one more answer is expected to lower a location's risk, in dB^2.

    Risk is the variance, plus `defect_weight` times the square root of the chance of a missed defect. Variance
    alone never pays to rule out a rare defect, as a single "missed" is still more likely to be a lapse. The
    chance itself can't fall on average, but its root does, and most for the flash that best tells a defect
    from none.
    """
    xp = candidates.xp
    error, seen = errors(xp, candidates.levels, posterior), xp.matmul(candidates.p_seen, posterior)
    defect = defects(xp, posterior, error, preset)
    chance, defect_and_seen = xp.sum(defect, axis=-2, keepdims=True), xp.matmul(candidates.p_seen, defect)
    # The product can only be negative by rounding.
    root_after = xp.sqrt(defect_and_seen * seen) + xp.sqrt(xp.abs((chance - defect_and_seen) * (1 - seen)))
    return variance_drop(posterior, error, seen, candidates) + preset.defect_weight * (xp.sqrt(chance) - root_after)
