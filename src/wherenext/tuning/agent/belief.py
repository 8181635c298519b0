"""What the trials so far, and any history, say about candidates for the next."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import expit, log_expit, log_ndtr

from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.process import Inputs, Process, Scales, fit_scales, log_improvement, warp
from wherenext.tuning.space import Floats, Space

FEATURES = 22
SCORED, FAILED, PRUNED, PENDING = range(4)
_MOST_MODELLED, _MOST_FITTED = 120, 80
"""Beyond these, the best half and an even sample of the rest stand for all, which bounds the time of a suggestion."""
_BOWL = 2.0
"""How much worse the corners of a space are expected to be than its middle: people put their bounds around the good."""
_TRUST = 3.0
"""The log odds, before any trial, that a history is of use."""
_CAUTION = 3.0
"""The power of the chance of success that a candidate's promise is multiplied by."""
_UNEXPLAINED, _MIXTURE, _NOISE = 0.15, 0.5, 0.04
"""With a rich history, the expected variance of what it can't explain, of its tasks' shapes, and of the noise."""


class Trials(NamedTuple):
    points: Floats
    """[trials, parameters]."""
    scores: Floats
    """More is better. It is read only where the state is `SCORED`."""
    states: NDArray[np.intp]

    @classmethod
    def scored(cls, points: Floats, scores: Floats) -> Trials:
        return cls(points, scores, np.full(len(scores), SCORED))

    def filled(self) -> Floats:
        """A failure counts as the worst score, a pruned trial as a poor one, and a running one as the median."""
        known = self.scores[self.states == SCORED]
        filled = self.scores.copy()
        for state, rank in ((FAILED, 0), (PRUNED, 0.25), (PENDING, 0.5)):
            filled[self.states == state] = np.quantile(known, rank, method="lower") if len(known) else 0
        return filled


class Candidates(NamedTuple):
    """Points, with what doesn't change from trial to trial."""

    points: Floats
    plain: Inputs
    informed: Inputs | None

    @classmethod
    def of(cls, space: Space, points: Floats, memory: Memory | None, middle: Floats) -> Candidates:
        embedded = space.embed(points)
        plain = Inputs(embedded, -_BOWL * _offcentre(space, points, middle), np.zeros((len(points), 0)))
        if memory is None:
            return cls(points, plain, None)
        mean, shapes = memory.recall(space, points)
        return cls(points, plain, Inputs(embedded, mean, np.column_stack([shapes, 0.3 * mean])))

    def take(self, rows: NDArray[np.intp]) -> Candidates:
        return Candidates(self.points[rows], self.plain.take(rows), self.informed and self.informed.take(rows))

    def joined(self, other: Candidates) -> Candidates:
        def both(first: Inputs, second: Inputs) -> Inputs:
            return Inputs(*map(np.concatenate, zip(first, second, strict=True)))

        informed = both(self.informed, other.informed) if self.informed and other.informed else None
        return Candidates(np.concatenate([self.points, other.points]), both(self.plain, other.plain), informed)


class Forecast(NamedTuple):
    """One model's view of each candidate."""

    lead: Floats
    """Of its mean over the best so far."""
    sd: Floats
    promise: Floats
    """The log of the expected improvement."""


class Model:
    def __init__(self, seen: Inputs, scores: Floats, space: Space, prior: Scales) -> None:
        fitted = _representative(scores, _MOST_FITTED)
        scales, log_prior = fit_scales([(seen.take(fitted), scores[fitted])], space.owners, prior)
        self.process = Process(seen, scores, space.owners, scales)
        self.evidence = self.process.evidence + log_prior

    def forecast(self, at: Inputs) -> Forecast:
        mean, sd = self.process.predict(at)
        lead = mean - (self.process.fitted.max() if len(self.process.fitted) else mean.max())
        if not len(self.process.fitted):  # a first trial has nothing to improve on, so it should be good and no gamble
            return Forecast(lead, sd, 4 * mean)
        return Forecast(lead, sd, log_improvement(lead, sd))


class Belief:
    """Two Gaussian processes, one that uses the history and one that doesn't, weighed by how well each explains the
    scores. That is what keeps an unrelated history from doing harm. A third learns where trials fail.
    """

    def __init__(self, space: Space, tried: Candidates, trials: Trials, memory: Memory | None) -> None:
        self._space, self._tried, self._memory = space, tried, memory
        rows = _representative(filled := trials.filled(), _MOST_MODELLED)
        scores, usual = warp(filled[rows]), Scales.usual(len(space.names))
        self._best = tried.plain.embedded[filled.argsort()[-1:]]
        self._plain = Model(tried.plain.take(rows), scores, space, usual)
        self._informed, self._log_odds = self._plain, -math.inf
        if memory and tried.informed:
            lengths = [
                memory.lengths.get(name.casefold(), own) for name, own in zip(space.names, usual.lengths, strict=True)
            ]
            unexplained = _UNEXPLAINED + 1 / (1 + memory.tasks) + 5 / (5 + memory.rows_per_task)
            prior = Scales(np.sqrt(usual.lengths * lengths), unexplained, _MIXTURE, _NOISE)
            self._informed = Model(tried.informed.take(rows), scores, space, prior)
            self._log_odds = _TRUST + (self._informed.evidence - self._plain.evidence if scores.any() else 0)
        self._failures: _Failures | None = None
        ended = np.flatnonzero(trials.states != PENDING)[-_MOST_FITTED:]
        if (failed := trials.states[ended] == FAILED).any():
            self._failures = _Failures(tried.plain.take(ended), failed, space)

    def promise(self, candidates: Candidates) -> Floats:
        """The log of the expected improvement, less a charge for the risk of failure."""
        return self._mix(*self._forecasts(candidates)) + self.safety(candidates)

    def safety(self, candidates: Candidates) -> Floats:
        if self._failures is None:
            return np.zeros(len(candidates.points))
        return np.multiply(_CAUTION, self._failures.log_success(candidates.plain), dtype=np.float64)

    def features(self, candidates: Candidates) -> NDArray[np.float32]:
        """What the policy reads, [candidates, FEATURES]. The first is how far its promise is behind the best's."""
        plain, informed = self._forecasts(candidates)
        promise, dimensions, count = self._mix(plain, informed), len(self._space.names), len(self._tried.points)

        def behind(values: Floats) -> Floats:
            return np.asarray(-np.log1p(values.max() - values))

        def nearness(others: Floats) -> Floats:
            apart = cdist(candidates.plain.embedded, others).min(1, initial=math.sqrt(dimensions))
            return np.asarray(np.log(0.02 + apart / math.sqrt(dimensions)) / 2 + 1)

        columns: list[Floats | float] = [behind(promise)]
        for lead, sd, own in (plain, informed):
            columns += np.arcsinh(lead), np.log(sd + 0.02) / 2, np.arcsinh(lead / sd), behind(own)
        prior = (candidates.informed or candidates.plain).mean
        edges = abs(candidates.points[:, self._space.numeric] - 0.5) > 0.45
        columns += nearness(self._tried.plain.embedded), nearness(self._best), prior - prior.max()
        columns += candidates.plain.mean / _BOWL, edges.sum(1) / dimensions
        columns += float(expit(self._log_odds)), float(self._memory is not None), math.log1p(count) / 2, 1 / (1 + count)
        columns += math.log(dimensions) / 2, math.log(self._informed.process.scales.noise) / 5
        columns += float(np.log(self._plain.process.scales.lengths).mean()), float(np.arcsinh(promise.max())) / 2
        return np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.float32)

    def _forecasts(self, candidates: Candidates) -> tuple[Forecast, Forecast]:
        plain = self._plain.forecast(candidates.plain)
        return plain, self._informed.forecast(candidates.informed) if candidates.informed else plain

    def _mix(self, plain: Forecast, informed: Forecast) -> Floats:
        odds = self._log_odds
        return np.asarray(np.logaddexp(log_expit(-odds) + plain.promise, log_expit(odds) + informed.promise))


class _Failures:
    """Regression on success and failure, with lengths of its own: often only one parameter is to blame."""

    def __init__(self, seen: Inputs, failed: NDArray[np.bool_], space: Space) -> None:
        self._seen, self._failed = seen._replace(mean=0 * seen.mean), failed
        self._process = Model(
            self._seen, warp(np.where(failed, -1.0, 0.0)), space, Scales.usual(len(space.names))
        ).process

    def log_success(self, at: Inputs) -> Floats:
        if self._failed.all():  # all that is known is where not to go
            return np.asarray(np.log(1e-6 + cdist(at.embedded, self._seen.embedded).min(1)))
        mean, sd = self._process.predict(at._replace(mean=0 * at.mean))
        fitted = self._process.fitted
        border = (fitted[self._failed].mean() + fitted[~self._failed].mean()) / 2
        return np.asarray(log_ndtr((mean - border) / np.hypot(sd, math.sqrt(self._process.scales.noise))))


def _offcentre(space: Space, points: Floats, middle: Floats) -> Floats:
    """0 at the middle and about 1 at a corner. An inactive parameter is as far out as the average."""
    squares = np.nan_to_num(4 * np.square(points.clip(0, 1) - middle), nan=1 / 3)[:, space.numeric]
    return np.asarray(squares.sum(1) / max(squares.shape[1], 1))


def _representative(scores: Floats, most: int) -> NDArray[np.intp]:
    if len(scores) <= most:
        return np.arange(len(scores))
    order = np.argsort(-scores, kind="stable")
    rest = order[np.linspace(most // 2, len(order) - 1, most - most // 2).astype(int)]
    return np.concatenate([order[: most // 2], rest])
