"""A Gaussian process for scores whose offset and scale are unknown."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import erfcx, log_ndtr, ndtri
from scipy.stats import rankdata

from wherenext.tuning.space import Floats

_OFFSET_VARIANCE = 9.0
_LEAST_NOISE = 1e-6
_ITERATIONS = 15
_RANKED = 0.5
_LENGTH = 0.3
_DISASTER = 2.0


class Inputs(NamedTuple):
    """Points as the process sees them."""

    embedded: Floats
    """[points, columns]."""
    mean: Floats
    """[points]: the prior mean."""
    basis: Floats
    """[points, functions]: shapes that the score is likely to be a mixture of."""

    @classmethod
    def blank(cls, embedded: Floats) -> Inputs:
        """With nothing known beforehand."""
        return cls(embedded, np.zeros(len(embedded)), np.zeros((len(embedded), 0)))

    def take(self, rows: NDArray[np.intp]) -> Inputs:
        return Inputs(*(part[rows] for part in self))


class Scales(NamedTuple):
    """The kernel's settings. The three variances are in units of the prior mean."""

    lengths: Floats
    """[parameters]."""
    smooth: float = 1.0
    mixture: float = 1.0
    noise: float = 0.01

    @classmethod
    def usual(cls, points: Floats) -> Scales:
        """Lengths grow with the root of the dimension, as distances do (Hvarfner et al., 2024). In a conditional
        space, that is the number of parameters that one of these points uses.
        """
        active = (~np.isnan(points)).sum() / len(points) if len(points) else points.shape[1]
        return cls(np.full(points.shape[1], _LENGTH * math.sqrt(max(active, 1))))

    @classmethod
    def of(cls, logs: Floats) -> Scales:
        return cls(np.exp(logs[:-3]), *np.exp(logs[-3:]))

    @property
    def logs(self) -> Floats:
        return np.log(np.array([*self.lengths, *self[1:]], dtype=np.float64))


def warp(scores: Floats) -> Floats:
    """Scores of unit variance, half way to normal by rank, so that a few disasters don't flatten all the rest."""
    if len(scores) < 2 or np.ptp(scores) == 0:
        return np.zeros(len(scores))
    plain = (scores / abs(scores).max()).astype(np.float64)
    ranked = ndtri((rankdata(scores) - 0.5) / len(scores))
    mixed = (1 - _RANKED) * (plain - plain.mean()) / plain.std() + _RANKED * (ranked - ranked.mean()) / ranked.std()
    return np.asarray(mixed / mixed.std())


def standardise(scores: Floats) -> Floats:
    """Scores of unit variance that keep their spacing, as a hypervolume needs, but for disasters, which are drawn in."""
    if len(scores) < 2 or np.ptp(scores) == 0:
        return np.zeros(len(scores))
    losses = (scores / abs(scores).max()).max() - scores / abs(scores).max()
    usual = _DISASTER * np.quantile(losses[losses > 0], 0.75)
    tamed = -np.minimum(losses, usual) - usual * np.log1p(np.log(np.maximum(losses / usual, 1)))
    return np.asarray((tamed - tamed.mean()) / tamed.std())


def matern(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The Matérn 5/2 kernel between scaled points, and its slope with the squared distance, times -2."""
    squares = np.square(left).sum(1)[:, None] + np.square(right).sum(1) - 2 * left @ right.T
    reach = np.sqrt(5 * squares.clip(min=0))
    decay = np.exp(-reach)
    near = (1 + reach) * decay
    return near + np.square(reach) / 3 * decay, 5 / 3 * near


class Process:
    """The posterior, given `scores` at `seen`. It works in the prior's units, into which it stretches the scores."""

    def __init__(self, seen: Inputs, scores: Floats, owners: NDArray[np.intp], scales: Scales) -> None:
        self.scales, self._seen, self._owners = scales, seen, owners
        self._scaled = seen.embedded / scales.lengths[owners]
        self._smooth, self._slope = matern(self._scaled, self._scaled)
        self._mixture = seen.basis @ seen.basis.T
        covariance = scales.smooth * self._smooth + scales.mixture * self._mixture + _OFFSET_VARIANCE
        covariance[np.diag_indices(len(scores))] += scales.noise + _LEAST_NOISE
        root = lapack.dpotrf(covariance, lower=True)[0] if len(scores) else covariance
        self._whiten = lapack.dtrtri(root, lower=True)[0] if len(scores) else root

        # The stretch that makes the scores most probable solves a quadratic.
        own, prior, free = self._whiten @ scores, self._whiten @ seen.mean, max(len(scores) - 1, 0)
        size, agreement = own @ own, own @ prior
        self.stretch = (agreement + math.sqrt(agreement**2 + 4 * size * free)) / (2 * size) if size and free else 1.0
        residual = self.stretch * own - prior
        self._weights = self._whiten.T @ residual
        self.evidence = float(free * math.log(self.stretch) - residual @ residual / 2 - np.log(root.diagonal()).sum())
        """The log probability of the scores, up to a constant."""
        self.fitted = self.stretch * scores - scales.noise * self._weights
        """The posterior mean at the points that were seen."""

    def predict(self, at: Inputs) -> tuple[Floats, Floats]:
        """The mean and SD of the noiseless score."""
        scales, between = self.scales, self._between(at)
        variance = (
            scales.smooth + scales.mixture * np.square(at.basis).sum(1) + _OFFSET_VARIANCE * bool(len(self.fitted))
        )
        variance -= np.square(between @ self._whiten.T).sum(1)
        return at.mean + between @ self._weights, np.sqrt(variance.clip(min=1e-10))

    def covariance(self, at: Inputs) -> Floats:
        """Of the noiseless scores, [points, points]."""
        scaled, explained = at.embedded / self.scales.lengths[self._owners], self._between(at) @ self._whiten.T
        prior = self.scales.smooth * matern(scaled, scaled)[0] + self.scales.mixture * at.basis @ at.basis.T
        return np.asarray(prior + _OFFSET_VARIANCE * bool(len(self.fitted)) - explained @ explained.T)

    def _between(self, at: Inputs) -> Floats:
        smooth = matern(at.embedded / self.scales.lengths[self._owners], self._scaled)[0]
        mixture = at.basis @ self._seen.basis.T
        return np.asarray(self.scales.smooth * smooth + self.scales.mixture * mixture + _OFFSET_VARIANCE)

    def gradient(self) -> Floats:
        """Of the evidence, with respect to the scales' logs."""
        pull = (np.outer(self._weights, self._weights) - self._whiten.T @ self._whiten) / 2
        sloped, x = pull * self._slope * self.scales.smooth, self._scaled
        by_column = 2 * (sloped.sum(1) @ np.square(x) - (x * (sloped @ x)).sum(0))
        variances = np.array([(pull * self._smooth).sum(), (pull * self._mixture).sum(), pull.trace()])
        return np.concatenate([np.bincount(self._owners, by_column), variances * self.scales[1:]])


def fit_scales(tasks: Sequence[tuple[Inputs, Floats]], owners: NDArray[np.intp], prior: Scales) -> tuple[Scales, float]:
    """The most probable scales for the scores of these tasks, under a log-normal prior; and the log of that prior."""
    centre, spread = prior.logs, np.r_[np.full(len(prior.lengths), 0.8), 0.8, 0.8, 2.0]

    def cost(steps: Floats) -> tuple[float, Floats]:
        processes = [Process(seen, scores, owners, Scales.of(centre + spread * steps)) for seen, scores in tasks]
        slope = steps - spread * np.sum([process.gradient() for process in processes], axis=0)
        return float(steps @ steps) / 2 - sum(process.evidence for process in processes), slope

    if sum(len(scores) for _, scores in tasks if scores.any()) < 3:
        return prior, 0.0
    options = {"maxiter": _ITERATIONS, "maxfun": _ITERATIONS + 5, "ftol": 1e-3}
    steps = minimize(cost, 0 * centre, jac=True, method="L-BFGS-B", bounds=[(-5, 5)] * len(centre), options=options).x
    return Scales.of(centre + spread * steps), float(-steps @ steps / 2)


def log_improvement(lead: Floats, sd: Floats) -> Floats:
    """The log of the expected improvement, where the mean leads the best so far by `lead`. It never underflows."""
    z = (lead / sd).clip(-1e3, 1e3)
    behind = z.clip(max=0)
    tail = -np.square(behind) / 2 + np.log1p(behind * math.sqrt(math.pi / 2) * erfcx(-behind / math.sqrt(2)))
    ahead = z.clip(min=0)
    body = np.log(np.exp(-np.square(ahead) / 2) + math.sqrt(2 * math.pi) * ahead * np.exp(log_ndtr(ahead)))
    return np.asarray(np.log(sd / math.sqrt(2 * math.pi)) + np.where(z < 0, tail, body))
