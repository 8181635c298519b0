"""A change in the whole field since the previous exam, as from a cataract or its removal.

No one location shows it, and left alone it would pass for lapses. So the previous exam is moved up or down as a
whole, by the amount that best explains all the answers.
"""

import torch
from torch import Tensor

from wherenext.perimetry.arrays import LEVELS, MAX_DB

_STEPS = torch.arange(-6, 7)
_LOWEST = 5
"""A threshold under this is blindness, which doesn't drift."""

_FROM = torch.arange(len(LEVELS))[:, None]
_TO = torch.where(_FROM >= _LOWEST, (_FROM + _STEPS).clamp(0, MAX_DB), _FROM)
"""Where each step takes each level, [levels, steps]."""

_USUAL_SD, _RARE_SD, _RARE = 1.0, 3.0, 0.3


def drifted(previous: Tensor, drift: Tensor) -> Tensor:
    """[exams, locations] moved by [exams], in dB."""
    return torch.where(previous >= _LOWEST, previous + drift[:, None], previous)


def revise_drift(drift: Tensor, prior: Tensor, likelihood: Tensor) -> Tensor:
    """The expected drift, given priors that already allow for `drift`. Those are [exams, locations, levels]."""
    total = drift[:, None] + _STEPS.to(drift.device)
    usual, rare = (torch.exp(-0.5 * (total / sd) ** 2) / sd for sd in (_USUAL_SD, _RARE_SD))
    fit = (prior[..., None] * likelihood[..., _TO.to(drift.device)]).sum(2).log().sum(1)
    return ((((1 - _RARE) * usual + _RARE * rare).log() + fit).softmax(-1) * total).sum(-1)
