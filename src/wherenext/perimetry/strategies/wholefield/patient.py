"""Inferring the patient's frequency-of-seeing curve: how steep it is, and how often they lapse."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wherenext.perimetry.core.arrays import Array, Namespace, float32, softmax
from wherenext.perimetry.core.psychometric import Likelihood
from wherenext.perimetry.core.scale import LEVELS

MISSED, SEEN, EARLY = range(3)
"""What can come of a flash. An early press came too soon to be an answer, so it is a false positive."""

_SPREADS = {1.0: 0.24, 0.75: 0.28, 0.52: 0.22, 0.2: 0.1, 1.5: 0.16}
"""The assumed curve's SD may be off by these factors, with these prior chances. The steepest is a script's."""
_SCRIPTED_BELOW = 0.3
_USUAL_RATES, _USUAL = (0.02, 0.035), 0.35
"""The false-positive and false-negative rates of the people that we have, with their prior chance."""
_RIVALS = [
    ({0.7: 0.55, 1.15: 0.45}, {(0.03, 0.07): 0.14, (0.2, 0.02): 0.06, (0.16, 0.11): 0.048}),
    ({0.9: 1.0}, {(0.03, 0.19): 0.02, (0.03, 0.31): 0.045, (0.32, 0.22): 0.01, (0.45, 0.02): 0.005}),
]
"""Other rates with theirs, under fewer factors as they are rarer. The assumed rates get the chance that is left."""
_UNRELIABLE = 0.12, 0.1
"""Either rate from here up makes a patient unreliable."""
_LEAST_LOG = -40.0
"""The floor on a log likelihood whose largest value is 0. It keeps float32 clear of subnormal numbers."""


def _curves(assumed: Likelihood) -> dict[Likelihood, float]:
    """The curves that a patient may have, with their prior. The assumed one is first."""
    if not (assumed.false_positive or assumed.false_negative):
        return {assumed: 1.0}
    left = 1 - _USUAL - sum(sum(rates.values()) for _, rates in _RIVALS)
    groups = [
        (_SPREADS, {(assumed.false_positive, assumed.false_negative): left}),
        (_SPREADS, {_USUAL_RATES: _USUAL}),
        *_RIVALS,
    ]
    curves: dict[Likelihood, float] = {}
    for spreads, rates in groups:
        for (fp, fn), chance in rates.items():
            for factor, share in ({1.0: 1.0} if assumed.sd else spreads).items():
                curve = replace(assumed, false_positive=fp, false_negative=fn, spread=assumed.spread * factor)
                curves[curve] = curves.get(curve, 0) + chance * share
    return curves


class Curves:
    """A few curves that the patient may have. A fixed SD is taken at its word, as is a curve with no lapses.

    A curve is as probable as it makes each location's answers, given what the rest of the field implies there.
    """

    def __init__(self, xp: Namespace, assumed: Likelihood) -> None:
        curves = _curves(assumed)
        rates = np.array([(curve.false_positive, curve.false_negative) for curve in curves])
        early = rates[:, :1, None].clip(min=1e-4) * np.ones(len(LEVELS))
        tables = np.array([curve.table.reshape(-1, len(LEVELS)) for curve in curves])
        by_outcome = np.moveaxis(np.concatenate([tables, early], axis=1), 0, 1)
        self.xp, self.count, self.outcomes = xp, len(curves), xp.arange(len(by_outcome))
        self.prior = float32(xp, list(curves.values()))
        self._evidence = float32(xp, by_outcome)
        self._p_seen = xp.reshape(xp.permute_dims(self._evidence[len(LEVELS) : -1, ...], (1, 0, 2)), (len(curves), -1))
        self._floor = xp.full(len(curves) * len(LEVELS), _LEAST_LOG, dtype=xp.float32)
        self._log_evidence = xp.reshape(xp.log(self._evidence), (len(by_outcome), -1))
        self._false_positive, self._false_negative = (float32(xp, rate) for rate in rates.T)
        self._scripted = float32(xp, [curve.spread < assumed.spread * _SCRIPTED_BELOW for curve in curves])
        high = np.where(len(curves) > 1, rates >= _UNRELIABLE, np.nan)
        self._unreliable, self._trigger_happy = float32(xp, high.max(axis=1)), float32(xp, high[:, 0])

    def outcome(self, db: Array, answer: Array) -> Array:
        """One number for a stimulus and what came of it. An early press is the same whatever the stimulus."""
        return self.xp.minimum(answer * len(LEVELS) + db, EARLY * len(LEVELS))

    def evidence(self, outcome: Array) -> Array:
        """The chance of each exam's outcome under each curve and threshold, [exams, curves, levels]."""
        return self.xp.take(self._evidence, outcome, axis=0)

    def weigh(self, counts: Array, prior: Array) -> tuple[Array, Array, Array]:
        """From counts of outcomes, [exams, locations, outcomes], and each location's prior.

        Returns the probability of each curve, each location's likelihood with the curves averaged out, and its
        likelihood under the assumed curve alone.
        """
        xp, (exams, size, levels) = self.xp, prior.shape
        log_joint = xp.matmul(xp.reshape(counts, (exams * size, -1)), self._log_evidence)
        log_joint -= xp.max(log_joint, axis=1, keepdims=True)
        joint = xp.exp(xp.maximum(log_joint, self._floor))
        joint = xp.reshape(joint, (exams, size, self.count, levels))
        fit = xp.squeeze(xp.matmul(joint, prior[..., None]), axis=-1)
        posterior = softmax(xp, xp.log(self.prior) + xp.sum(xp.log(fit), axis=1), axis=1)
        # Dividing by the fit keeps a location's own answers from counting twice.
        averaged = xp.matmul((posterior[:, None, :] / fit)[:, :, None, :], joint)
        return posterior, xp.squeeze(averaged, axis=2), joint[:, :, 0, :]

    def p_seen(self, posterior: Array) -> Array:
        """The expected chance of "seen", [exams, stimuli, levels]."""
        return self.xp.reshape(self.xp.matmul(posterior, self._p_seen), (-1, len(LEVELS), len(LEVELS)))

    def rates(self, posterior: Array) -> tuple[Array, Array]:
        """The expected false-positive and false-negative rates."""
        return self.xp.matmul(posterior, self._false_positive), self.xp.matmul(posterior, self._false_negative)

    def scripted(self, posterior: Array) -> Array:
        """The probability that the curve is steeper than any person's."""
        return self.xp.matmul(posterior, self._scripted)

    def doubts(self, posterior: Array) -> tuple[Array, Array]:
        """The probability that either rate is too high, and that false positives are. NaN if there is one curve."""
        return self.xp.matmul(posterior, self._unreliable), self.xp.matmul(posterior, self._trigger_happy)
