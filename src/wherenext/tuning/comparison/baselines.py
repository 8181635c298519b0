"""The baselines. Each gives the rows of a pool that it tries, in order, and never the same one twice."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, GPSampler, TPESampler
from scipy.spatial.distance import cdist

from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.process import log_improvement, matern, warp
from wherenext.tuning.pool import Pool
from wherenext.tuning.space import Floats
from wherenext.tuning.studies import private_study

_START, _LENGTH, _CATEGORY, _NOISE, _UNEXPLAINED = 3, 0.15, 2.8, 0.01, 0.7
"""The plain process's space-filling points, length, stretch of categories, noise, and SD about a history's mean."""
_MOST_PORTFOLIO_POINTS = 2000
SAMPLERS: dict[str, Callable[..., BaseSampler]] = {
    "tpe": TPESampler,
    "gpsampler": partial(GPSampler, warn_independent_sampling=False),
    "gpsampler-3": partial(GPSampler, warn_independent_sampling=False, n_startup_trials=3),
}


def nearest_untried(pool: Pool, point: Floats, tried: Sequence[int]) -> int:
    apart = cdist(pool.space.embed(point[None]), pool.embedded)[0]
    apart[list(tried)] = np.inf
    return int(apart.argmin())


def random_search(pool: Pool, trials: int, seed: int) -> list[int]:
    return list(np.random.default_rng(seed).permutation(len(pool.scores))[:trials].tolist())


def optuna_search(pool: Pool, sampler: str, trials: int, seed: int) -> list[int]:
    """One of `SAMPLERS`, which is told the row that its proposal was snapped to."""
    space, tried = pool.space, list[int]()
    distributions = {name: own if sampler == "tpe" else _relaxed(own) for name, own in space.distributions.items()}
    study = private_study(SAMPLERS[sampler](seed=seed))
    while len(tried) < trials:
        trial = study.ask(distributions)
        tried.append(nearest_untried(pool, space.deactivate(space.encode([trial.params]))[0], tried))
        study.tell(trial, state=optuna.trial.TrialState.FAIL)  # the proposal itself was never tried
        params = space.decode(pool.points[tried[-1]])
        used = {name: distributions[name] for name in params}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=used, value=pool.scores[tried[-1]]))
    return tried


def _relaxed(distribution: BaseDistribution) -> BaseDistribution:
    """`GPSampler` takes seconds to search a long range of integers, and its proposal is to be snapped anyway."""
    if isinstance(distribution, IntDistribution) and distribution.high - distribution.low > 32:
        return FloatDistribution(distribution.low, distribution.high, log=distribution.log)
    return distribution


def gaussian_process(pool: Pool, memory: Memory | None, trials: int, seed: int = 0) -> list[int]:
    """Expected improvement on standardised scores, under a fixed Matérn kernel. The prior mean is the history's. With
    none, it starts at the middle, and then at the points that are furthest from those before.

    Its constants were the best of sixteen tried on the validation tasks. Fitting the kernel did worse.
    """
    space = pool.space
    x = pool.embedded * np.where(space.numeric[space.owners], 1, _CATEGORY) / (_LENGTH * math.sqrt(len(space.names)))
    mean = memory.recall(space, pool.points) @ memory.shares if memory else np.zeros(len(x))
    tried = [int(mean.argmax() if memory else cdist(x, x.mean(0)[None]).argmin())]
    while not memory and len(tried) < min(_START, trials):
        tried.append(int(cdist(x, x[tried]).min(1).argmax()))
    while len(tried) < trials:
        scores, between = warp(pool.scores[tried]) + mean[tried].mean(), matern(x, x[tried])[0]
        gain = np.linalg.solve(between[tried] + _NOISE * np.eye(len(tried)), between.T).T
        sd = np.sqrt((1 - (gain * between).sum(1)).clip(min=1e-9)) * (_UNEXPLAINED if memory else 1)
        promise = log_improvement(mean + gain @ (scores - mean[tried]) - scores.max(), sd)
        promise[tried] = -math.inf
        tried.append(int(promise.argmax()))
    return tried


def portfolio(pool: Pool, others: Sequence[Pool], trials: int, seed: int = 0) -> list[int]:
    """A fixed list, in which each point most lowers the other tasks' mean regret (Wistuba et al., 2015).

    A point's regret in another task is that of its nearest row there.
    """
    offered = pool.embedded[:_MOST_PORTFOLIO_POINTS]
    regrets = np.array(
        [((o.scores.max() - o.scores) / np.ptp(o.scores))[cdist(offered, o.embedded).argmin(1)] for o in others]
    )
    tried, left = list[int](), np.ones((len(others), 1))
    while len(tried) < min(trials, len(offered)):
        # Once no task can be improved on, the mean regret breaks the tie.
        remaining = np.minimum(regrets, left).mean(0) + 1e-9 * regrets.mean(0)
        remaining[tried] = np.inf
        tried.append(int(remaining.argmin()))
        left = np.minimum(left, regrets[:, tried[-1:]])
    return tried
