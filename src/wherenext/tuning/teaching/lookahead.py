"""What a choice leads to, a few trials on. It is a rollout of expected improvement (Lam et al., 2016), in which each
trial gets its true score.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from wherenext.tuning.agent.candidates import Candidates
from wherenext.tuning.agent.process import log_improvement, warp
from wherenext.tuning.agent.proposer import Choice
from wherenext.tuning.space import Floats


def rollouts(
    choice: Choice, finalists: Candidates, scores: Floats, found: Floats, met: NDArray[np.bool_], steps: int
) -> NDArray[np.intp]:
    """[finalists, steps]: each finalist, and those that expected improvement would try after it.

    `scores` are the finalists', `met` says which of them are feasible, and `found` are the scores so far. The kernel
    stays as it is, so each step is a rank-one update.
    """
    surrogate, count = choice.belief.surrogates[0], len(scores)
    process, inputs = surrogate.likelier(finalists)
    mean, covariance = process.predict(inputs)[0], process.covariance(inputs)
    before, truth = np.split(warp(np.r_[found, scores]), [len(found)])
    if len(found) == len(process.fitted) > 0:  # into the units of the process
        stretch = process.fitted.std() / before.std() if len(found) > 2 and before.std() > 0 else 1
        truth, best = process.fitted.mean() + stretch * (truth - before.mean()), np.full(count, surrogate.best(process))
    else:
        truth, best = truth + mean.mean(), np.full(count, -np.inf)

    rows, chance = np.arange(count), choice.belief.feasibility(finalists)
    means, covariances, paths = np.tile(mean, (count, 1)), np.tile(covariance, (count, 1, 1)), rows[:, None]
    for _ in range(min(steps, count) - 1):
        last = paths[:, -1]
        with_last = covariances[rows, last]
        gain = with_last / (with_last[rows, last] + process.scales.noise + 1e-6)[:, None]
        means += gain * (truth[last] - means[rows, last])[:, None]
        covariances -= gain[:, :, None] * with_last[:, None]
        best = np.where(met[last] | np.isinf(best), np.maximum(best, means[rows, last]), best)
        promise = log_improvement(means - best[:, None], np.sqrt(covariances[:, rows, rows].clip(min=1e-10))) + chance
        np.put_along_axis(promise, paths, -np.inf, axis=1)
        paths = np.column_stack([paths, promise.argmax(1)])
    return paths
