"""The chance that a trial will meet its constraints (Gardner et al., 2014), and that it won't fail."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr

from wherenext.tuning.agent.process import Inputs, Process, Scales, fit_scales
from wherenext.tuning.agent.trials import representative
from wherenext.tuning.space import Floats

_MOST_MODELS, _MOST_FITTED = 3, 50


class Constraint:
    """Regression on one constraint's values, with lengths of its own."""

    def __init__(self, embedded: Floats, values: Floats, owners: NDArray[np.intp], prior: Scales) -> None:
        self._embedded, self._process = embedded, None
        if (values > 0).all() and np.ptp(values) == 0:
            return
        if not (values < 0).any():  # 0 is the only way in which it says "met", so the border lies beyond that
            values = np.where(values > 0, values, -1.0)
        seen, scores = Inputs.blank(embedded), (values - values.mean()) / values.std()
        fitted = representative(-abs(values), _MOST_FITTED)
        scales, _ = fit_scales([(seen.take(fitted), scores[fitted])], owners, prior)
        self._process = Process(seen, scores, owners, scales)
        self._border = -self._process.stretch * values.mean() / values.std()

    def log_met(self, embedded: Floats) -> Floats:
        if self._process is None:  # all that is known is where not to go
            return np.asarray(np.log(1e-6 + cdist(embedded, self._embedded).min(1)))
        mean, sd = self._process.predict(Inputs.blank(embedded))
        return np.asarray(log_ndtr((self._border - mean) / np.hypot(sd, math.sqrt(self._process.scales.noise))))


def fit_constraints(embedded: Floats, values: Floats, owners: NDArray[np.intp], prior: Scales) -> list[Constraint]:
    """One for each column of `values` that has been violated. Those that seldom are share one, of their greatest."""
    violations = (values > 0).sum(0)
    columns = [_tamed(values[:, column]) for column in np.argsort(-violations, kind="stable") if violations[column]]
    if len(columns) > _MOST_MODELS:
        columns[_MOST_MODELS - 1 :] = [np.fmax.reduce(columns[_MOST_MODELS - 1 :])]
    return [Constraint(embedded[~np.isnan(own)], own[~np.isnan(own)], owners, prior) for own in columns]


def _tamed(values: Floats) -> Floats:
    """On a scale of about 1, with the same signs, and with huge values drawn in."""
    sizes = abs(values[np.isfinite(values) & (values != 0)])
    typical = np.quantile(sizes, 0.75, method="lower") if len(sizes) else 1
    with np.errstate(over="ignore"):
        return np.asarray(np.arcsinh(values / typical).clip(-4, 4))
