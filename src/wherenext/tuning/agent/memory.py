"""What a history says of any point: how each earlier task would score it."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve, solve_triangular
from scipy.special import ndtr

from wherenext.tuning.agent.candidates import row_keys
from wherenext.tuning.agent.process import Inputs, Scales, fit_scales, matern, warp
from wherenext.tuning.agent.threads import one_blas_thread
from wherenext.tuning.history import History
from wherenext.tuning.space import Category, Floats, Space

_ANCHORS = 400
"""Each task's scores are smoothed as a sum of kernels at this many of the history's points."""
_MOST_ROWS, _MOST_TASKS = 30_000, 64
_FITTED_TASKS, _FITTED_ROWS = 6, 100
_FAVOURITES = 100
_SAME = 1e-4
_RANKING_NOISE, _SLIPS = 0.7, 0.03
"""In a task that is like this one, the SD of the error in a difference of two scores, and the share of wild errors."""


class Memory:
    """It has the history's own space, so it can be asked about any other that shares some parameters."""

    @one_blas_thread()
    def __init__(self, history: History) -> None:
        rng = np.random.default_rng(0)
        self.space = space = history.space
        points = space.encode(history.trials)
        task = np.unique(history.tasks, return_inverse=True)[1]
        # Sorted, so that the order of a table's rows changes nothing; then shuffled, so that a prefix is a sample.
        order = rng.permutation(np.lexsort((history.scores, *points.T, task)))
        order = order[_sampled(task[order], history.scores[order])]
        points, task, scores = points[order], task[order], history.scores[order]
        members = [rows for number in rng.permutation(task.max() + 1) if len(rows := np.flatnonzero(task == number))]
        members.sort(key=len, reverse=True)
        raw = scores.copy()
        for rows in members:
            scores[rows] = warp(scores[rows])
        self.tasks = len(members)

        embedded = space.embed(points)
        blank = Inputs.blank(embedded)
        samples = [
            (blank.take(rows[:_FITTED_ROWS]), warp(scores[rows[:_FITTED_ROWS]])) for rows in members[:_FITTED_TASKS]
        ]
        scales, _ = fit_scales(samples, space.owners, Scales.usual(points))
        self.lengths = dict(zip(space.names, scales.lengths.tolist(), strict=True))

        self._keys, first, place = np.unique(row_keys(embedded, _SAME), return_index=True, return_inverse=True)
        self._widths = scales.lengths[space.owners]
        self._anchors = embedded[np.sort(first)[:_ANCHORS]] / self._widths
        self._smooth(embedded, scores, members, scales.noise / scales.smooth + 1e-3)

        members = members[:_MOST_TASKS]
        self.shares = np.array([len(rows) / (len(rows) + 10) for rows in members])
        """Each task's weight before any trial. One of a few rows counts for less."""
        self.shares /= self.shares.sum()
        self._regrets = [(np.sort(scores[rows]), _regrets(np.sort(raw[rows]))) for rows in members]
        smoothed = self._smoothed(embedded[first])
        residuals = np.zeros(len(scores))
        for number, rows in enumerate(members):
            residuals[rows] = scores[rows] - smoothed[place[rows], number]
        self._details = _details(place, residuals)
        recalled = smoothed + self._details[:, None]
        liked = np.r_[recalled.argmax(0), np.argsort(-recalled @ self.shares, kind="stable")[:_FAVOURITES]]
        self.favourites = [history.trials[row] for row in order[first[np.unique(liked)]]]
        """Each task's best trial, and the trials that do best on average."""
        self.favourites_regrets = self.regrets(recalled[liked])

        self.rows_per_task = len(scores) / self.tasks
        self.sparseness = 5 / (5 + self.rows_per_task)
        """Near 1 if a task has only a trial or two, and near 0 if it has hundreds."""
        disagreement = smoothed[np.argsort(first)[:_ANCHORS]].var(1, ddof=1).mean() if self.tasks > 1 else 0.25
        self.unexplained = 0.05 + disagreement * (0.25 + 2 / self.tasks) + self.sparseness
        """The expected variance of what no mixture of these tasks explains in a new one."""

    def recall(self, space: Space, points: Floats) -> Floats:
        """[points, tasks]: each task's warped score at another space's points."""
        theirs = {name.casefold(): column for column, name in enumerate(space.names)}
        own = np.full((len(points), len(self.space.names)), np.nan)
        for column, (name, parameter) in enumerate(self.space.parameters.items()):
            if name in theirs:
                other, places = space.parameters[space.names[theirs[name]]], points[:, theirs[name]]
                known = ~np.isnan(places)
                if isinstance(parameter, Category) or isinstance(other, Category):
                    own[known, column] = parameter.encode(other.decode(places[known]))
                else:
                    own[known, column] = parameter.coordinates(other.values(places[known]))
        embedded = self.space.embed(own)
        keys = row_keys(embedded, _SAME)
        rows = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.asarray(self._smoothed(embedded) + (self._details[rows] * (self._keys[rows] == keys))[:, None])

    def regrets(self, recalled: Floats) -> Floats:
        """What `recall` gave, as (best - score) / (best - worst) in each task's own units."""
        return np.stack([np.interp(own, *curve) for own, curve in zip(recalled.T, self._regrets, strict=True)], axis=1)

    def _smoothed(self, embedded: Floats) -> Floats:
        return np.asarray(matern(embedded / self._widths, self._anchors)[0] @ self._weights)

    def _smooth(self, embedded: Floats, scores: Floats, members: list[np.ndarray], noise: float) -> None:
        """Ridge regression on Nyström features: first of all tasks together, then of what is left of each."""
        among = matern(self._anchors, self._anchors)[0] + 1e-6 * np.eye(len(self._anchors))
        whiten = solve_triangular(np.linalg.cholesky(among), np.eye(len(among)), lower=True)
        features = matern(embedded / self._widths, self._anchors)[0] @ whiten.T

        shares = np.zeros(len(scores))
        for rows in members:  # a task with many rows says little more about the mean than one with a hundred
            shares[rows] = min(1, math.sqrt(100 / len(rows)))
        mean = _ridge(features * shares[:, None], scores * shares, noise + 0.3)
        residual = scores - features @ mean
        own = [mean + _ridge(features[rows], residual[rows], noise) for rows in members[:_MOST_TASKS]]
        self._weights = whiten.T @ np.stack(own, axis=1)


def agreement(recalled: Floats, scores: Floats) -> Floats:
    """For each task, the log of how much better than chance it foretells the order of these scores.

    The pairs of n trials are not independent, so together they count as n - 1.
    """
    better, worse = np.nonzero(scores[:, None] > scores)
    right = _SLIPS + (1 - 2 * _SLIPS) * ndtr((recalled[better] - recalled[worse]) / _RANKING_NOISE)
    return np.asarray(np.log(2 * right).sum(0) * 2 / max(len(scores), 1))


def _sampled(tasks: NDArray[np.intp], scores: Floats) -> NDArray[np.bool_]:
    """The first of too many rows, and each task's best wherever they stand."""
    kept, ranked = np.arange(len(tasks)) < _MOST_ROWS, np.lexsort((-scores, tasks))
    places = np.arange(len(tasks)) - np.searchsorted(tasks[ranked], tasks[ranked])
    kept[ranked[places < _MOST_ROWS // 100 // (tasks.max() + 1)]] = True
    return kept


def _details(places: NDArray[np.intp], residuals: Floats) -> Floats:
    """What smoothing lost at each point of the history, shrunk by how far the tasks that share a point agree on it."""
    counts, sums = np.bincount(places), np.bincount(places, residuals)
    pairs, products = counts @ (counts - 1), sums @ sums - residuals @ residuals
    shared = np.clip((products / (np.square(residuals).mean() + 1e-12) + 5) / (pairs + 10), 0, 1)
    return np.asarray(sums * shared / (1 + (counts - 1) * shared))


def _regrets(ascending: Floats) -> Floats:
    halves = ascending / 2  # so that no difference overflows
    return np.asarray((halves[-1] - halves) / (np.ptp(halves) or 1))


def _ridge(features: Floats, targets: Floats, penalty: float) -> Floats:
    rows, columns = features.shape
    if rows < columns:
        return np.asarray(features.T @ solve(features @ features.T + penalty * np.eye(rows), targets, assume_a="pos"))
    return np.asarray(solve(features.T @ features + penalty * np.eye(columns), features.T @ targets, assume_a="pos"))
