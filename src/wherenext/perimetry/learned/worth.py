"""What a flash is worth, looking one answer ahead."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from wherenext.perimetry.arrays import LEVELS
from wherenext.perimetry.learned.presets import Preset

DB = torch.tensor(LEVELS, dtype=torch.float32)

_DEFECT_DEPTH, _DEFECT_SPREAD = 14.0, 5.0
"""The defects to rule out lie this many dB below the estimate, give or take. A flash that would show these
shows deeper ones too, but the reverse is not so."""


class Flashing(NamedTuple):
    """The stimuli on offer, and how each exam's patient answers them."""

    stimuli: slice
    curve: Tensor
    """The chance of "seen" but for lapses, [levels, stimuli]."""
    rates: Tensor
    """False positives and false negatives, [exams, 2]."""

    def seen(self, weight: Tensor, total: Tensor | float) -> Tensor:
        """The part of a weight over levels, [exams, locations, levels], that would answer "seen" to each stimulus."""
        false_positive, false_negative = self.rates.T[..., None, None]
        return (weight @ self.curve).mul_(1 - false_positive - false_negative).add_(false_positive * total)


def mean(posterior: Tensor) -> Tensor:
    """dB."""
    return posterior @ DB.to(posterior.device)


def errors(posterior: Tensor) -> Tensor:
    """Each level less the posterior's mean."""
    return DB.to(posterior.device) - mean(posterior)[..., None]


def defects(posterior: Tensor, error: Tensor) -> Tensor:
    """The part of the posterior in which the estimate has missed a defect."""
    return posterior * (_DEFECT_SPREAD - (error + _DEFECT_DEPTH).abs_()).clamp_(0, 1)


def variance_drop(posterior: Tensor, error: Tensor, seen: Tensor, flashing: Flashing) -> Tensor:
    """How far one answer is expected to lower the variance, given the chance that it is `seen`."""
    return flashing.seen(posterior * error, 0).square_().div_(seen * (1 - seen))


def greedy_worth(posterior: Tensor, flashing: Flashing, preset: Preset) -> Tensor:
    """How far one more answer is expected to lower a location's risk, in dB^2, [exams, locations, stimuli].

    Risk is the variance, plus `vigilance` times the square root of the chance of a missed defect. Variance
    alone never pays to rule out a rare defect, as a single "missed" is still more likely to be a lapse. The
    chance itself can't fall on average, but its root does, and most for the flash that best tells a defect
    from none.
    """
    error, seen = errors(posterior), flashing.seen(posterior, 1)
    defect = defects(posterior, error)
    before = defect.sum(-1, keepdim=True)
    defect_and_seen = flashing.seen(defect, before)
    after = (before - defect_and_seen).mul_(1 - seen).clamp_(min=0).sqrt_() + defect_and_seen.mul_(seen).sqrt_()
    return variance_drop(posterior, error, seen, flashing).add_(before.sqrt_() - after, alpha=preset.vigilance)
