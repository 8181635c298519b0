"""A change in the whole field since the previous exam, as from a cataract or its removal.

No one location shows it, and left alone it would misplace every flash. So the previous exam is moved up or down as a
whole, by the amount that best explains all the answers.
"""

import numpy as np

from wherenext.perimetry.core.arrays import Array, Namespace, float32, softmax
from wherenext.perimetry.core.scale import LEVELS, MAX_DB

_STEPS = np.arange(-6, 7)
_MOST = 20.0
_LOWEST = 5
"""A threshold under this is blindness, which doesn't drift."""
_USUAL_SD, _RARE_SD, _RARE = 1.5, 3.5, 0.4


def drifted(xp: Namespace, previous: Array, drift: Array) -> Array:
    """[exams, locations] moved by [exams], in dB."""
    return xp.where(previous >= _LOWEST, previous + drift[:, None], previous)


class Drift:
    def __init__(self, xp: Namespace) -> None:
        levels = np.arange(len(LEVELS))
        moved = np.where(levels >= _LOWEST, (levels + _STEPS[:, None]).clip(0, MAX_DB), levels)
        self.xp, self._steps, self._moved = xp, float32(xp, _STEPS), xp.asarray(moved.ravel())

    def revise(self, drift: Array, prior: Array, likelihood: Array) -> Array:
        """The expected drift, given priors that already allow for `drift`. Those are [exams, locations, levels]."""
        xp, total = self.xp, drift[:, None] + self._steps
        usual, rare = (xp.exp(total * total * (-0.5 / sd**2)) / sd for sd in (_USUAL_SD, _RARE_SD))
        moved = xp.reshape(xp.take(likelihood, self._moved, axis=2), (*prior.shape[:2], len(_STEPS), -1))
        fit = xp.sum(xp.log(xp.matmul(moved, prior[..., None])), axis=(1, 3))
        posterior = softmax(xp, xp.log((1 - _RARE) * usual + _RARE * rare) + fit, axis=1)
        return xp.clip(xp.sum(posterior * total, axis=1), -_MOST, _MOST)
