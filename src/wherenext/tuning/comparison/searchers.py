"""The baselines. Each gives the rows of a pool that it tries, in order, and never the same one twice."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import optuna
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from wherenext.tuning.agent.belief import Model
from wherenext.tuning.agent.memory import Memory
from wherenext.tuning.agent.process import Inputs, Scales, warp
from wherenext.tuning.pool import Pool
from wherenext.tuning.quiet import private_study
from wherenext.tuning.space import Floats

_START = 3
"""The points of the plain process's space-filling start."""
_MOST_PORTFOLIO_POINTS = 2000


def nearest_untried(pool: Pool, point: Floats, tried: Sequence[int]) -> int:
    apart = cdist(pool.space.embed(point[None]), pool.embedded)[0]
    apart[list(tried)] = np.inf
    return int(apart.argmin())


def random_search(pool: Pool, trials: int, seed: int) -> list[int]:
    return list(np.random.default_rng(seed).permutation(len(pool.scores))[:trials].tolist())


def tpe(pool: Pool, trials: int, seed: int) -> list[int]:
    """Optuna's default sampler, which is told the row that its proposal was snapped to."""
    space, tried = pool.space, list[int]()
    study = private_study(optuna.samplers.TPESampler(seed=seed))
    while len(tried) < trials:
        trial = study.ask(dict(space.distributions))
        tried.append(nearest_untried(pool, space.deactivate(space.encode([trial.params]))[0], tried))
        study.tell(trial, state=optuna.trial.TrialState.FAIL)  # the proposal itself was never tried
        params = space.decode(pool.points[tried[-1]])
        used = {name: space.distributions[name] for name in params}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=used, value=pool.scores[tried[-1]]))
    return tried


def gaussian_process(pool: Pool, memory: Memory | None, trials: int, seed: int) -> list[int]:
    """Expected improvement under our own kernel and fit. The prior mean is the history's, or else the start is
    space-filling.
    """
    space, tried = pool.space, list[int]()
    mean = memory.recall(space, pool.points)[0] if memory else np.zeros(len(pool.scores))
    inputs, usual = Inputs(pool.embedded, mean, np.zeros((len(mean), 0))), Scales.usual(len(space.names))
    if memory is None:
        start = qmc.LatinHypercube(len(space.names), seed=seed).random(min(_START, trials))
        for point in space.deactivate(space.snap(start)):
            tried.append(nearest_untried(pool, point, tried))
    while len(tried) < trials:
        seen = np.array(tried, dtype=np.intp)
        model = Model(inputs.take(seen), warp(pool.scores[seen]), space, usual._replace(smooth=0.5 if memory else 1))
        promise = model.forecast(inputs).promise
        promise[seen] = -math.inf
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
