"""What a flash is expected to gain, looking one answer ahead.

Here posteriors are columns, [levels, n], and what depends on the stimulus is [stimuli, n].
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from wherenext.perimetry.core.arrays import Array, Namespace
from wherenext.perimetry.strategies.wholefield.presets import Preset

_DEFECT_DEPTH, _DEFECT_SPREAD = 14.0, 5.0
"""The defects to rule out lie this many dB below the estimate, give or take. A flash that would show these
shows deeper ones too, but the reverse is not so."""


class Candidates(NamedTuple):
    """The stimuli to choose among."""

    xp: Namespace
    levels: Array
    """The thresholds, [levels, 1]."""
    db: Array
    """[stimuli]."""
    curve: Array
    """The chance of "seen" but for lapses, [stimuli, levels]."""


class LapseRates(NamedTuple):
    """Of the patient behind each posterior, [n]."""

    false_positive: Array
    false_negative: Array


Policy = Callable[[Array, Candidates, LapseRates, Preset], Array]
"""From posteriors to the gain of each stimulus, in dB^2."""


class Outlook(NamedTuple):
    """What one answer would do to each posterior."""

    error: Array
    """Each level less the posterior's mean."""
    slope: Array
    """The share of answers that are not lapses."""
    seen: Array
    """The chance that the stimulus is seen."""
    missed: Array
    variance_drop: Array
    """How far the answer is expected to lower the variance."""


def errors(xp: Namespace, levels: Array, posterior: Array) -> Array:
    return levels - xp.matmul(levels.mT, posterior)


def defects(xp: Namespace, posterior: Array, error: Array) -> Array:
    """The part of the posterior in which the estimate has missed a defect."""
    return posterior * xp.minimum(xp.maximum(_DEFECT_SPREAD - xp.abs(error + _DEFECT_DEPTH), 0.0), 1.0)


def outlook(posterior: Array, candidates: Candidates, rates: LapseRates) -> Outlook:
    xp, curve = candidates.xp, candidates.curve
    error, slope = errors(xp, candidates.levels, posterior), 1 - rates.false_positive - rates.false_negative
    seen = xp.matmul(curve, posterior) * slope + rates.false_positive
    missed, covariance = 1 - seen, xp.matmul(curve, posterior * error) * slope
    return Outlook(error, slope, seen, missed, covariance * covariance / (seen * missed))


def greedy_gain(posterior: Array, candidates: Candidates, rates: LapseRates, preset: Preset) -> Array:
    """How far one more answer is expected to lower a location's risk, in dB^2.

    Risk is the variance, plus `defect_weight` times the square root of the chance of a missed defect. Variance
    alone never pays to rule out a rare defect, as a single "missed" is still more likely to be a lapse. The
    chance itself can't fall on average, but its root does, and most for the flash that best tells a defect
    from none.
    """
    xp, (error, slope, seen, missed, variance_drop) = candidates.xp, outlook(posterior, candidates, rates)
    defect = defects(xp, posterior, error)
    chance = xp.sum(defect, axis=0)
    defect_and_seen = xp.matmul(candidates.curve, defect) * slope + rates.false_positive * chance
    # The difference can only be negative by rounding.
    root_after = xp.sqrt(defect_and_seen * seen) + xp.sqrt(xp.abs(chance - defect_and_seen) * missed)
    return variance_drop + preset.defect_weight * (xp.sqrt(chance) - root_after)
