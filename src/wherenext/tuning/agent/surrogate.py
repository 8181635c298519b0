"""What the trials so far, and any history, say about one objective."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logsumexp, softmax

from wherenext.tuning.agent.candidates import Candidates
from wherenext.tuning.agent.memory import Memory, agreement
from wherenext.tuning.agent.process import Inputs, Process, Scales, fit_scales, log_improvement, standardise, warp
from wherenext.tuning.agent.trials import Trials, representative
from wherenext.tuning.space import Floats, Space

_MOST_FITTED = 80
_TRUST = 3.0
"""The log odds, before any trial, that a history is of use."""
_MIXTURE, _NOISE = 0.5, 0.02
"""With a history, the expected variance of its tasks' shapes, and of the noise."""
_TEMPER = 0.15
"""The power of a task's fit that its weight follows. It is low, as the informed process learns the mixture too."""
_PORTFOLIO_TRIALS, _PORTFOLIO_TASKS, _PORTFOLIO_GAIN = 2, 3, 0.005
"""This many trials follow the portfolio, if it rests on this many tasks and would remove this much of their regret."""


class Forecast(NamedTuple):
    """One model's view of each candidate."""

    lead: Floats
    """Of its mean over the best so far."""
    sd: Floats
    promise: Floats
    """The log of the expected improvement."""


class Surrogate:
    """Two Gaussian processes, one that uses the history and one that doesn't, weighed by how well each explains the
    scores. Within the history, each task is weighed by how well it ranks the trials (Feurer et al., 2022).

    A search opens with the greedy portfolio (Wistuba et al., 2015). If the tasks agree so well that it has no second
    point to offer, the second trial ignores the history instead. Trials that all crowd where a history points would
    never show that it is wrong.
    """

    def __init__(
        self, space: Space, tried: Candidates, trials: Trials, objective: int, memory: Memory | None, usual: Scales
    ) -> None:
        self._objective, self._memory = objective, memory
        self._single_objective = trials.scores.shape[1] == 1
        self.scores = scores = (warp if self._single_objective else standardise)(trials.filled()[:, objective])
        self._contenders = trials.feasible if trials.feasible.any() else np.ones(len(scores), dtype=bool)
        fitted = representative(trials.merit(), _MOST_FITTED)

        def fit(seen: Inputs, prior: Scales) -> tuple[Process, float]:
            scales, log_prior = fit_scales([(seen.take(fitted), scores[fitted])], space.owners, prior)
            process = Process(seen, scores, space.owners, scales)
            return process, process.evidence + log_prior

        self.plain, plain_evidence = fit(self._plain_inputs(tried), usual)
        self.informed, self._log_odds = self.plain, -math.inf
        self.follows_portfolio = self._ignores_history = False
        if memory is None:
            return
        recalled = tried.recalled[objective]
        fits = agreement(recalled[trials.feasible], scores[trials.feasible])
        self._weights = softmax(np.log(memory.shares) + _TEMPER * fits)
        lengths = [memory.lengths.get(n.casefold(), own) for n, own in zip(space.names, usual.lengths, strict=True)]
        prior = Scales(np.sqrt(usual.lengths * lengths), memory.unexplained, _MIXTURE, _NOISE)
        self.informed, evidence = fit(self.informed_inputs(tried), prior)
        self._log_odds = _TRUST + logsumexp(fits, b=memory.shares) + (evidence - plain_evidence if scores.any() else 0)
        if len(scores) > _PORTFOLIO_TRIALS:
            # A history that ranks the trials well may still be too coarse to say where exactly the best point is.
            self._log_odds = min(self._log_odds, math.log(memory.rows_per_task / len(scores)))

        self._regrets = memory.regrets(recalled).min(0, initial=1)
        if len(scores) < _PORTFOLIO_TRIALS and memory.tasks >= _PORTFOLIO_TASKS and self._log_odds > 0:
            self.follows_portfolio = self._gain(memory.favourites_regrets).max() > _PORTFOLIO_GAIN
        self._ignores_history = len(scores) == 1 and bool(space.numeric.any()) and not self.follows_portfolio

    @property
    def trust(self) -> float:
        """The probability that the history is of use."""
        return float(expit(self._log_odds))

    def informed_inputs(self, at: Candidates) -> Inputs:
        if not self._memory:
            return self._plain_inputs(at)
        recalled = at.recalled[self._objective]
        mean = recalled @ self._weights
        shapes = (recalled - mean[:, None]) * np.sqrt(self._weights)
        usual = self._plain_inputs(at).mean * self._memory.sparseness
        return Inputs(at.plain.embedded, mean + usual, np.column_stack([shapes, 0.3 * mean]))

    def forecasts(self, at: Candidates) -> tuple[Forecast, Forecast]:
        """Without the history, and with it."""
        plain = self._forecast(self.plain, self._plain_inputs(at))
        return plain, self._forecast(self.informed, self.informed_inputs(at)) if self._memory else plain

    def promise(self, at: Candidates) -> Floats:
        """The log of the expected improvement, or of the portfolio's gain."""
        if self._memory and self.follows_portfolio:
            return np.log(self._gain(self._memory.regrets(at.recalled[self._objective])) + 1e-9)
        (plain, informed), odds = self.forecasts(at), -math.inf if self._ignores_history else self._log_odds
        return np.asarray(np.logaddexp(log_expit(-odds) + plain.promise, log_expit(odds) + informed.promise))

    def best(self, process: Process) -> float:
        """Its estimate of the best feasible score so far."""
        return float(process.fitted[self._contenders].max())

    def predict(self, at: Candidates) -> tuple[Floats, Floats]:
        """The mean and SD of the likelier process, in the units of `scores`."""
        process, inputs = self.likelier(at)
        mean, sd = process.predict(inputs)
        return mean / process.stretch, sd / process.stretch

    def likelier(self, at: Candidates) -> tuple[Process, Inputs]:
        return (self.informed, self.informed_inputs(at)) if self._log_odds > 0 else (self.plain, self._plain_inputs(at))

    def _plain_inputs(self, at: Candidates) -> Inputs:
        """An objective that is traded against others is as likely to be best at an edge as in the middle."""
        return at.plain if self._single_objective else Inputs.blank(at.plain.embedded)

    def _gain(self, regrets: Floats) -> Floats:
        return np.asarray((self._regrets - regrets).clip(min=0) @ self._weights)

    def _forecast(self, process: Process, at: Inputs) -> Forecast:
        mean, sd = process.predict(at)
        if not len(process.fitted):  # a first trial has nothing to improve on, so it should be good and no gamble
            return Forecast(mean - mean.max(), sd, 4 * mean)
        lead = mean - self.best(process)
        return Forecast(lead, sd, log_improvement(lead, sd) - math.log(process.stretch))
