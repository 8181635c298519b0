"""Inferring how often the patient presses for nothing, or misses a flash in plain sight."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wherenext.perimetry.core.arrays import Array, Namespace, float32, softmax
from wherenext.perimetry.core.posterior import Reliability
from wherenext.perimetry.core.psychometric import Likelihood
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.strategies.wholefield.network import rescale

_RIVALS = {
    (0.03, 0.01): 0.015,
    (0.15, 0.01): 0.03,
    (0.30, 0.01): 0.007,
    (0.03, 0.10): 0.022,
    (0.15, 0.10): 0.075,
    (0.28, 0.22): 0.015,
    (0.05, 0.25): 0.007,
}
"""False-positive and false-negative rates that a patient may have, with their prior. The assumed rates get the rest."""
_UNRELIABLE = 0.12, 0.08
"""Either rate from here up makes a patient unreliable."""
_MOST_DOUBT = 0.25


class Lapses:
    """A few pairs of rates that the patient may have. A likelihood that allows for no lapses is taken at its word.

    Every location keeps its likelihood under every pair. A pair is then as probable as it makes each location's
    answers, given the prior that the rest of the field implies there.
    """

    def __init__(self, xp: Namespace, likelihood: Likelihood) -> None:
        assumed = likelihood.false_positive, likelihood.false_negative
        rivals = {rates: prior for rates, prior in _RIVALS.items() if any(assumed) and rates != assumed}
        priors = {assumed: 1 - sum(rivals.values())} | rivals
        tables = [replace(likelihood, false_positive=fp, false_negative=fn).table for fp, fn in priors]
        self.xp, self.pairs = xp, len(priors)
        self.prior = float32(xp, list(priors.values()))
        self._evidence = float32(xp, np.stack(tables, axis=2).reshape(-1, self.pairs, len(LEVELS)))
        self._false_positive, self._false_negative = (float32(xp, rates) for rates in zip(*priors, strict=True))
        self._unreliable = float32(xp, np.greater_equal(list(priors), _UNRELIABLE).any(axis=1))

    def evidence(self, db: Array, answer: Array) -> Array:
        """The chance of each exam's answer under each pair and threshold, [exams, pairs, levels]."""
        return self.xp.take(self._evidence, answer * len(LEVELS) + db, axis=0)

    def weigh(self, joint: Array, prior: Array) -> tuple[Array, Array]:
        """The probability of each pair, and each location's likelihood with the rates averaged out."""
        xp = self.xp
        fit = xp.squeeze(xp.matmul(joint, prior[..., None]), axis=-1)
        posterior = softmax(xp, xp.log(self.prior) + xp.sum(xp.log(fit), axis=1), axis=1)
        # Dividing by the fit keeps a location's own answers from counting twice.
        averaged = xp.matmul((posterior[:, None, :] / fit)[:, :, None, :], joint)
        return posterior, rescale(xp, xp.squeeze(averaged, axis=2))

    def as_assumed(self, joint: Array) -> Array:
        """Each location's likelihood under the assumed rates."""
        return joint[:, :, 0, :]

    def rates(self, posterior: Array) -> tuple[Array, Array]:
        """The expected false-positive and false-negative rates."""
        return self.xp.matmul(posterior, self._false_positive), self.xp.matmul(posterior, self._false_negative)

    def doubt(self, posterior: Array) -> Array:
        """The probability that the patient is unreliable."""
        return self.xp.matmul(posterior, self._unreliable)

    def reliability(self, posterior: Array) -> Reliability | None:
        return Reliability(*self.rates(posterior), self.doubt(posterior) > _MOST_DOUBT) if self.pairs > 1 else None
