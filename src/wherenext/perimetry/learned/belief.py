"""What each exam of a batch believes about its eye and its patient."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from wherenext.perimetry.arrays import LEVELS, Bools, Floats, Ints
from wherenext.perimetry.learned.drift import drifted, revise_drift
from wherenext.perimetry.learned.lapses import Lapses
from wherenext.perimetry.learned.network import BeliefNet, rescale
from wherenext.perimetry.learned.worth import mean
from wherenext.perimetry.posterior import Estimate, Reliability, summarise
from wherenext.perimetry.strategy import Briefing

_CHUNK = 64
"""Exams in one pass of the network: few enough to stay in the processor's cache."""

ANSWERS_PER_RATE = 16
"""The lapse rates and the drift move slowly, so they are worked out again only after this many answers."""


class Belief:
    """Every answer updates its own location's posterior exactly. `spread` passes the news to the rest of the field."""

    def __init__(self, network: BeliefNet, briefing: Briefing) -> None:
        count = len(briefing.keys)
        self._network, self._age = network, torch.tensor(briefing.age, dtype=torch.float32)
        self._likelihood = torch.ones(count, len(network.population), len(LEVELS))
        previous = np.full(self._likelihood.shape[:2], np.nan) if briefing.previous is None else briefing.previous
        self._previous = torch.tensor(previous, dtype=torch.float32)
        self._drift, self._followed_up = torch.zeros(count), (~self._previous.isnan().all(1)).numpy(force=True)
        self._lapses = Lapses(briefing.assume, count, len(network.population))
        self._weight = self._lapses.start
        self._unweighed = np.zeros(count, dtype=np.int64)
        self.posterior = torch.empty_like(self._likelihood)
        """[exams, locations, levels], from the first `spread` on."""
        self.news = np.full(count, np.inf)
        """How far answers have moved each exam's estimates since the last `spread`, in dB^2."""

    def rates(self, exams: Ints) -> Tensor:
        return self._lapses.rates(self._weight[exams])

    def doubt(self, exams: Ints) -> Floats:
        """The probability that the patient is unreliable."""
        return self._lapses.doubt(self._weight[exams]).double().numpy(force=True)

    def tell(self, exams: Ints, location: Ints, db: Ints, seen: Bools) -> Tensor:
        """Take in answers, and return their locations' posteriors."""
        evidence = (self._lapses.tell(exams, location, db, seen) * self._weight[exams, :, None]).sum(1)
        before = self.posterior[exams, location]
        self.posterior[exams, location] = after = rescale(before * evidence)
        self._likelihood[exams, location] = rescale(self._likelihood[exams, location] * evidence)
        self.news[exams] += mean(after - before).square().numpy(force=True)
        self._unweighed[exams] += 1
        return after

    def spread(self, exams: Ints, fully: Ints) -> Iterator[tuple[Ints, Tensor]]:
        """Work out these fields again, yielding a few at a time with their posteriors.

        Those in `fully` have their lapse rates worked out too, whether or not that is due.
        """
        self._unweighed[fully] = ANSWERS_PER_RATE
        for chunk in _chunks(exams):
            rows, prior = torch.as_tensor(chunk), self._prior(chunk)
            due = self._unweighed[chunk] >= ANSWERS_PER_RATE
            if (returning := due & self._followed_up[chunk]).any():
                some = torch.as_tensor(returning)
                likelihood = self._lapses.as_assumed(rows[some])
                self._drift[rows[some]] = revise_drift(self._drift[rows[some]], prior[some], likelihood)
                prior[some] = self._prior(chunk[returning])
            if due.any():
                some = torch.as_tensor(due)
                self._weight[rows[some]], self._likelihood[rows[some]] = self._lapses.weigh(rows[some], prior[some])
                self._unweighed[chunk[due]] = 0
            posterior = rescale(prior.mul_(self._likelihood.index_select(0, rows)))
            self.posterior.index_copy_(0, rows, posterior)
            self.news[chunk] = 0
            yield chunk, posterior

    def estimate(self, exams: Ints) -> Estimate:
        """From all the evidence, and without changing the belief."""
        parts = []
        for chunk in _chunks(exams):
            prior = self._prior(chunk)
            weight, likelihood = self._lapses.weigh(torch.as_tensor(chunk), prior)
            patient = (
                torch.column_stack([self._lapses.rates(weight), self._lapses.doubt(weight)]).double().numpy(force=True)
            )
            parts.append((rescale(prior * likelihood).double().numpy(force=True), patient))
        posterior, patient = map(np.concatenate, zip(*parts, strict=True))
        return summarise(posterior)._replace(reliability=Reliability(*patient.T) if self._lapses.inferred else None)

    def _prior(self, exams: Ints) -> Tensor:
        rows = torch.as_tensor(exams)
        previous = drifted(self._previous[rows], self._drift[rows])
        return self._network.prior(self._likelihood.index_select(0, rows), self._age[rows], previous)


def _chunks(exams: Ints) -> list[Ints]:
    return np.array_split(exams, -(-len(exams) // _CHUNK)) if len(exams) else []
