"""Inferring how often the patient presses for nothing, or misses a flash in plain sight."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from wherenext.perimetry.arrays import LEVELS, Bools, Ints
from wherenext.perimetry.learned.network import rescale
from wherenext.perimetry.observer import Observer
from wherenext.study.device import current_device

_RIVALS = {
    (0.03, 0.01): 0.015,
    (0.15, 0.01): 0.03,
    (0.30, 0.01): 0.007,
    (0.03, 0.10): 0.022,
    (0.15, 0.10): 0.075,
    (0.28, 0.22): 0.015,
    (0.05, 0.25): 0.007,
}
"""False-positive and false-negative rates that a patient may have, with their prior. The assumed have the rest."""

_UNRELIABLE = torch.tensor([0.12, 0.08])
"""Either rate from here up makes a patient unreliable."""


class Lapses:
    """A posterior over a few pairs of rates, for each exam of a batch.

    Every location keeps its likelihood under every pair. A pair is then as probable as it makes each location's
    answers, given the prior that the rest of the field implies there.
    """

    def __init__(self, assume: Observer, exams: int, locations: int) -> None:
        self._rates, self._prior, self._evidence = (part.to(current_device()) for part in hypotheses(assume))
        self._likelihood = torch.ones(exams, locations, len(self._rates), len(LEVELS))
        self.inferred = len(self._rates) > 1
        self.start = self._prior.repeat(exams, 1)
        """The probability of each pair before any answer, [exams, pairs]."""

    def tell(self, exams: Ints, location: Ints, db: Ints, seen: Bools) -> Tensor:
        """Take in answers, and return what each says of the threshold under each pair, [exams, pairs, levels]."""
        evidence = self._evidence[seen.astype(np.int64), db]
        joint = self._likelihood[exams, location] * evidence
        self._likelihood[exams, location] = rescale(joint.flatten(1)).view_as(joint)
        return evidence

    def weigh(self, exams: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        """The probability of each pair, and each location's likelihood with the rates averaged out."""
        return weigh_pairs(self._prior, self._likelihood.index_select(0, exams), prior)

    def as_assumed(self, exams: Tensor) -> Tensor:
        """Each location's likelihood under the assumed rates."""
        return self._likelihood[exams, :, 0]

    def rates(self, weight: Tensor) -> Tensor:
        """The expected false-positive and false-negative rates, [exams, 2]."""
        return weight @ self._rates

    def doubt(self, weight: Tensor) -> Tensor:
        """The probability that the patient is unreliable, [exams]."""
        return weight @ (self._rates >= _UNRELIABLE.to(weight.device)).any(-1).float()


def weigh_pairs(start: Tensor, likelihood: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """`Lapses.weigh`, from the pairs' own prior and likelihoods of [exams, locations, pairs, levels]."""
    fit = (likelihood * prior[:, :, None]).sum(-1)
    weight = (start.log() + fit.log().sum(1)).softmax(-1)
    # Dividing by the fit keeps a location's own answers from counting twice.
    return weight, rescale((likelihood * (weight[:, None] / fit)[..., None]).sum(2))


@lru_cache
def hypotheses(assume: Observer) -> tuple[Tensor, Tensor, Tensor]:
    """Rates, [pairs, 2]; their prior; and evidence, [answer, stimulus, pairs, levels].

    An observer who is said never to lapse is taken at that.
    """
    own = assume.false_positive, assume.false_negative
    rivals = {rates: prior for rates, prior in _RIVALS.items() if any(own) and rates != own}
    priors = {own: 1 - sum(rivals.values())} | rivals
    tables = [replace(assume, false_positive=fp, false_negative=fn).likelihood for fp, fn in priors]
    rates, prior, evidence = (
        torch.tensor(part, dtype=torch.float32) for part in (list(priors), list(priors.values()), np.stack(tables, 2))
    )
    return rates, prior, evidence
