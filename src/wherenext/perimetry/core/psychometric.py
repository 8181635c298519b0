"""The frequency-of-seeing curve, and the likelihood that a strategy builds from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.scale import LEVELS

_LEAST_LIKELY = 1e-4
"""No answer is ever taken to be impossible, or one slip would rule out the true threshold for good."""
_erfc = np.frompyfunc(math.erfc, 1, 1)
"""SciPy's is quicker, but importing it would double the time to an exam's first flash."""


def henson_sd(threshold: ArrayLike) -> Floats:
    """The curve's spread in dB, which grows with damage (Henson et al., IOVS 41(2), 2000). It is capped at 6 dB."""
    sd: Floats = np.minimum(6.0, np.exp(3.27 - 0.081 * np.asarray(threshold)))
    return sd


def flattening(threshold: ArrayLike) -> Floats:
    """How many times flatter than a healthy location's the curve is, by Henson's rule."""
    return np.maximum(1, henson_sd(threshold) / henson_sd(30))


@dataclass(frozen=True)
class FrequencyOfSeeing:
    """A cumulative Gaussian with lapses at both ends."""

    false_positive: float = 0.03
    false_negative: float = 0.01
    sd: float | None = None
    """The curve's spread in dB. `None` is Henson's rule."""
    spread: float = 1.0
    """A factor on that SD. Real people's is about 0.7 of Henson's."""

    def __post_init__(self) -> None:
        rates = (self.false_positive, self.false_negative)
        if not (min(rates) >= 0 and sum(rates) < 1):
            raise InputError(
                "false-positive and false-negative rates are fractions that add up to less than 1, "
                f"not {rates[0]:g} and {rates[1]:g}"
            )
        if self.sd is not None and not 0 < self.sd < math.inf:
            raise InputError(f"a curve's SD must be above 0 dB, not {self.sd:g}")
        if not 0 < self.spread < math.inf:
            raise InputError(f"a curve's spread is a factor above 0, not {self.spread:g}")

    def __str__(self) -> str:
        spread = "Henson's spread" if self.sd is None else f"SD {self.sd:g} dB"
        spread += f" x {self.spread:g}" * (self.spread != 1)
        fp, fn = 100 * self.false_positive, 100 * self.false_negative
        return f"{spread}, {fp:g}% false positives, {fn:g}% false negatives"

    def p_seen(self, threshold: ArrayLike, db: ArrayLike) -> Floats:
        """The chance of "seen" for a stimulus of `db` at a location with this threshold. Broadcasts."""
        threshold = np.asarray(threshold, dtype=np.float64)
        z = (threshold - np.asarray(db)) / (self.spread * (henson_sd(threshold) if self.sd is None else self.sd))
        curve = 0.5 * np.asarray(_erfc(-z * math.sqrt(0.5)), dtype=np.float64)
        return self.false_positive + (1 - self.false_positive - self.false_negative) * curve


class Likelihood(FrequencyOfSeeing):
    """The curve by which a strategy reads answers. The patient need not follow it."""

    @cached_property
    def table(self) -> Floats:
        """The chance of each answer, [missed or seen, stimulus, threshold], both in whole dB from 0 to 40."""
        seen = self.p_seen(LEVELS, LEVELS[:, None]).clip(_LEAST_LIKELY, 1 - _LEAST_LIKELY)
        return np.stack([1 - seen, seen])


LIKELIHOODS = {
    "clinic": Likelihood(0.03, 0.01),
    "unreliable": Likelihood(0.15, 0.10),
    "ideal": Likelihood(0.0, 0.0, sd=1.0),
}


def find_likelihood(assume: str | FrequencyOfSeeing) -> Likelihood:
    """The likelihood of that name, or the one that has this curve."""
    if isinstance(assume, FrequencyOfSeeing):
        return Likelihood(assume.false_positive, assume.false_negative, assume.sd, assume.spread)
    if not isinstance(assume, str):
        raise InputError(f"assume must be a name, such as clinic, or a Likelihood, not {assume!r:.60}")
    return look_up("likelihood", assume, LIKELIHOODS)
