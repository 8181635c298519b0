"""ZEST (King-Smith et al., Vision Research 34(7), 1994), as the Open Perimetry Interface (OPI) runs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Bools, Floats, Ints
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.psychometric import FrequencyOfSeeing
from wherenext.perimetry.core.scale import LEVELS, MAX_DB
from wherenext.perimetry.core.strategy import BatchSettings
from wherenext.perimetry.strategies.classic.growth import Growth
from wherenext.perimetry.strategies.classic.limits import Limits

Choice = Literal["mean", "median", "mode"]
Stop = Literal["sd", "entropy", "count", "distance"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Zest:
    """ZEST at every location, in a growth pattern. With no arguments it is the strategy called `zest`.

    Args:
        prior: A weight for each level of `domain`, or a row of them for each location. It is used as it is. By
            default it is the population's, tilted by finished neighbours and by any previous exam.
        likelihood: A `Likelihood`, or a function from arrays of thresholds and stimuli to the chance of "seen". By
            default it is the one that the exam assumes.
        domain: The lowest and the highest threshold considered, in whole dB.
        choice: The statistic of the posterior that is shown next, and returned at the end.
        stop: What must reach `stop_value`: the posterior's SD in dB, its entropy in bits, the count of presentations,
            or its RMS distance from the stimulus just shown. OPI lacks the last, which is RLPeri's.
        min_presentations: The least at one location. By default it is 0, or 2 if there is a previous exam, which
            could otherwise finish a location unseen and hide any change there.
        max_presentations: The most. By default it is 10, as answers at a damaged location are so noisy that its SD may
            never reach 1.5 dB. A `stop` by count, or a higher `min_presentations`, raises that default.
        min_not_seen_limit: A location also ends once the brightest stimulus is missed this often.
        max_seen_limit: Or once the dimmest is seen this often.
    """

    prior: ArrayLike | None = None
    likelihood: FrequencyOfSeeing | Callable[[Floats, Floats], ArrayLike] | None = None
    domain: tuple[int, int] = (0, MAX_DB)
    choice: Choice = "mean"
    stop: Stop = "sd"
    stop_value: float = 1.5
    min_presentations: int | None = None
    max_presentations: int | None = None
    min_not_seen_limit: int = 2
    max_seen_limit: int = 2

    def __post_init__(self) -> None:
        def whole(value: object, least: int, most: int = 1000) -> bool:
            return isinstance(value, Integral) and least <= int(value) <= most

        ends = np.shape(self.domain) == (2,) and all(whole(db, -100, 100) for db in self.domain)
        usable = isinstance(self.likelihood, FrequencyOfSeeing | None) or callable(self.likelihood)
        counts = ("min_not_seen_limit", "max_seen_limit")
        needs = {
            "likelihood": (usable, "a Likelihood or a function"),
            "domain": (ends and self.domain[0] < self.domain[1], "(lowest, highest) in whole dB from -100 to 100"),
            "choice": (self.choice in get_args(Choice), f"one of {', '.join(get_args(Choice))}"),
            "stop": (self.stop in get_args(Stop), f"one of {', '.join(get_args(Stop))}"),
            "stop_value": (isinstance(self.stop_value, Real) and self.stop_value >= 0, "a number from 0 up"),
            "min_presentations": (whole(self.min_presentations or 0, 0), "a whole number from 0 to 1000"),
            "max_presentations": (self.max_presentations is None or whole(self.max_presentations, 1), "from 1 to 1000"),
            **{name: (whole(getattr(self, name), 1), "a whole number from 1 to 1000") for name in counts},
        }
        for name, (met, need) in needs.items():
            if not met:
                raise InputError(f"ZEST's {name} must be {need}, not {getattr(self, name)!r:.60}")
        if (self.min_presentations or 0) > self.most_presentations or (self.stop == "count" and self.stop_value % 1):
            raise InputError("ZEST needs a whole stop_value for a count, and min_presentations <= max_presentations")
        if self.prior is None and tuple(self.domain) != (0, MAX_DB):
            raise InputError(f"the population's prior is for 0 to {MAX_DB} dB, so give a prior with this domain")

    @property
    def most_presentations(self) -> float:
        counted = self.stop_value if self.stop == "count" else 0
        return self.max_presentations or max(10, self.min_presentations or 0, counted)

    @property
    def levels(self) -> Floats:
        return np.arange(self.domain[0], self.domain[1] + 1, dtype=np.float64)

    def start_batch(self, settings: BatchSettings) -> Growth:
        least = self.min_presentations
        least = (0 if settings.previous is None else 2) if least is None else least
        rule = replace(self, likelihood=self.likelihood or settings.likelihood, min_presentations=least)
        cells = len(settings.keys) * settings.grid.size
        zest = ZestCells(cells, rule, settings.brightest, settings.dimmest, self._priors(settings.grid))
        return Growth(settings, zest, self.domain[0])

    def _priors(self, grid: Grid) -> Floats | None:
        if self.prior is None:
            return None
        shape = grid.size, len(self.levels)
        try:
            priors = np.broadcast_to(np.asarray(self.prior, dtype=np.float64), shape)
        except (TypeError, ValueError):
            needs = f"{shape[1]} weights, one for each dB of its domain, or {shape[0]} rows of them"
            raise InputError(f"ZEST's prior must be {needs}, one for each location") from None
        if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.sum(axis=1).min() > 0):
            raise InputError("ZEST's prior must have finite weights from 0 up, and they can't all be 0")
        return priors


class ZestCells:
    """Any number of independent ZESTs. Each is a *cell*, and methods take an array of distinct cells."""

    def __init__(self, cells: int, rule: Zest, brightest: int, dimmest: int, priors: Floats | None = None) -> None:
        self._rule, self._priors, self._levels = rule, priors, rule.levels
        self._limits = Limits(cells, brightest, dimmest, (rule.min_not_seen_limit, rule.max_seen_limit))
        seen = _chances(rule)
        # [stimulus and answer, domain]. The floor keeps a posterior from vanishing under a curve with no lapses.
        self._likelihood = np.stack([1 - seen, seen], axis=1).reshape(-1, len(self._levels)).clip(min=1e-100)
        self._powers = self._levels ** np.arange(3)[:, None]
        self.posterior = np.full((cells, len(self._levels)), 1 / len(self._levels))
        self._count = np.zeros(cells, dtype=np.int64)
        self.stimulus = np.zeros(cells, dtype=np.int64)
        self.threshold = np.full(cells, np.nan)
        self.finished = np.zeros(cells, dtype=np.bool_)

    def begin(self, cells: Ints, prior: Floats, guess: Floats | None = None) -> None:
        """Start from `prior`, [cells, domain], which holds any guess already. A sharp one is finished at once."""
        self._believe(cells, prior.copy() if self._priors is None else self._priors[cells % len(self._priors)])

    def update(self, cells: Ints, db: Ints, seen: Bools) -> None:
        self._count[cells] += 1
        self._limits.record(cells, db, seen)
        weight = self.posterior.take(cells, axis=0)
        weight *= self._likelihood.take(2 * db + seen, axis=0)
        self._believe(cells, weight, db)

    def _believe(self, cells: Ints, posterior: Floats, shown: Ints | int = 0) -> None:
        """Take `posterior`, which is scaled in place to a sum of 1."""
        rule, moments, count = self._rule, self._powers @ posterior.T, self._count[cells]
        scale = 1 / moments[0]
        posterior *= scale[:, None]
        self.posterior[cells], (mean, square) = posterior, moments[1:] * scale
        match rule.choice:
            case "mean":
                threshold = mean
            case "median":
                threshold = self._levels[abs(posterior.cumsum(axis=1) - 0.5).argmin(axis=1)]
            case "mode":
                threshold = self._levels[posterior.argmax(axis=1)]
        match rule.stop:
            case "sd":
                settled = square - mean**2 <= rule.stop_value**2
            case "entropy":
                settled = -(posterior * np.log2(posterior.clip(min=1e-300))).sum(axis=1) <= rule.stop_value
            case "count":
                settled = count >= rule.stop_value
            case "distance":
                settled = (square - 2 * mean * shown + shown**2 <= rule.stop_value**2) & (count > 0)
        if rule.min_presentations:
            settled &= count >= rule.min_presentations
        self.threshold[cells] = threshold
        # The lower level wins a tie, and rounding error must not break one.
        self.stimulus[cells] = self._limits.clip(np.ceil(threshold - (0.5 + 1e-9)))
        self.finished[cells] = settled | self._limits.reached[cells] | (count >= rule.most_presentations)


def _chances(rule: Zest) -> Floats:
    """Of "seen", [stimulus, domain]."""
    p_seen = rule.likelihood.p_seen if isinstance(rule.likelihood, FrequencyOfSeeing) else rule.likelihood
    assert p_seen is not None
    threshold, db = np.meshgrid(rule.levels, LEVELS)
    seen = np.asarray(p_seen(threshold, db), dtype=np.float64)
    if seen.shape != db.shape or not ((seen >= 0) & (seen <= 1)).all():
        raise InputError("ZEST's likelihood must give a chance from 0 to 1 for each threshold and stimulus")
    if seen[0].mean() < seen[-1].mean():
        raise InputError("ZEST's likelihood makes dim stimuli easier to see; its arguments are (threshold, stimulus)")
    return seen
