"""What a history says of any point: how it does on average, and how each earlier task differs from that."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import solve, solve_triangular

from wherenext.tuning.agent.process import Inputs, Scales, fit_scales, matern, warp
from wherenext.tuning.agent.threads import one_blas_thread
from wherenext.tuning.history import History
from wherenext.tuning.space import Category, Floats, Space

_ANCHORS = 400
"""Each task's scores are smoothed as a sum of kernels at this many of the history's points."""
_MOST_ROWS, _MOST_SHAPES = 30_000, 64
_FITTED_TASKS, _FITTED_ROWS = 6, 100
_FAVOURITES = 100


class Memory:
    """It has the history's own space, so it can be asked about any other that shares some parameters."""

    @one_blas_thread()
    def __init__(self, history: History) -> None:
        rng = np.random.default_rng(0)
        self.space = space = history.space
        points = space.encode(history.trials)
        task = np.unique(history.tasks, return_inverse=True)[1]
        # Sorted, so that the order of a table's rows changes nothing; then shuffled, so that a prefix is a sample.
        order = rng.permutation(np.lexsort((history.scores, *points.T, task)))[:_MOST_ROWS]
        points, task, scores = points[order], task[order], history.scores[order]
        members = [rows for number in rng.permutation(task.max() + 1) if len(rows := np.flatnonzero(task == number))]
        for rows in members:
            scores[rows] = warp(scores[rows])

        embedded, self.tasks = space.embed(points), len(members)
        blank = Inputs(embedded, np.zeros(len(points)), np.zeros((len(points), 0)))
        samples = [
            (blank.take(rows[:_FITTED_ROWS]), warp(scores[rows[:_FITTED_ROWS]])) for rows in members[:_FITTED_TASKS]
        ]
        scales, _ = fit_scales(samples, space.owners, Scales.usual(len(space.names)))
        self.lengths = dict(zip(space.names, scales.lengths.tolist(), strict=True))

        distinct = np.sort(np.unique(embedded, axis=0, return_index=True)[1])
        self._widths = scales.lengths[space.owners]
        self._anchors = embedded[distinct[:_ANCHORS]] / self._widths
        self._smooth(embedded, scores, members, scales.noise / scales.smooth + 1e-3)
        promising = np.argsort(-self._recall(embedded[distinct])[0], kind="stable")[:_FAVOURITES]
        self.favourites = [history.trials[row] for row in order[distinct[promising]]]
        """The history's trials that do best on average."""

    def recall(self, space: Space, points: Floats) -> tuple[Floats, Floats]:
        """The mean, [points], and the ways that tasks vary about it, [points, shapes], at another space's points."""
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
        return self._recall(self.space.embed(own))

    def _recall(self, embedded: Floats) -> tuple[Floats, Floats]:
        smoothed = matern(embedded / self._widths, self._anchors)[0] @ self._weights
        return smoothed[:, 0], smoothed[:, 1:]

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
        shapes = np.stack([_ridge(features[rows], residual[rows], noise) for rows in members], axis=1)
        if shapes.shape[1] > _MOST_SHAPES:
            shapes = shapes @ np.linalg.svd(features[:2000] @ shapes, full_matrices=False)[2][:_MOST_SHAPES].T
        self._weights = whiten.T @ np.column_stack([mean, shapes / math.sqrt(len(members))])
        self.rows_per_task = len(scores) / len(members)


def _ridge(features: Floats, targets: Floats, penalty: float) -> Floats:
    rows, columns = features.shape
    if rows < columns:
        return np.asarray(features.T @ solve(features @ features.T + penalty * np.eye(rows), targets, assume_a="pos"))
    return np.asarray(solve(features.T @ features + penalty * np.eye(columns), features.T @ targets, assume_a="pos"))
