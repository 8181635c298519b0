"""Spells in which the patient doesn't respond.

A spell is a run of misses. Its odds are a small prior, divided by the chance that an attentive patient would have
missed all of those flashes. Answers in a spell are no evidence, so their locations come up again.
"""

from __future__ import annotations

import math

from wherenext.perimetry.core.arrays import Array, Namespace, sigmoid

PRIOR = math.log(0.002)
"""The log odds that a spell starts after any one press."""
CHECK = math.log(0.1)
"""From these log odds on, the exam shows flashes that are plain to see."""
SURE = math.log(20)
GIVE_UP = 45
"""The exam ends after a spell of this many flashes."""
LEAST_PRESSES = 3
"""Until there are this many, misses are put down to the eye. One or two presses may be false positives."""

_LEAST_CHANCE = 0.03
"""No one miss is more surprising than this, so that a spell takes several."""
_SHORTEST = 3


def surprise(xp: Namespace, p_missed: Array) -> Array:
    """What a miss adds to the log odds of a spell."""
    return -xp.log(xp.maximum(p_missed, _LEAST_CHANCE))


def attention(xp: Namespace, posterior: Array, p_missed: Array, missed: Array, before: Array) -> Array:
    """With hindsight, the probability that the patient was attending at each flash, [exams, answers].

    Args:
        posterior: That of each flash's location, [exams, answers, levels].
        p_missed: The chance of a miss at each threshold, of the same shape.
        missed: 1 for a miss and otherwise 0, [exams, answers].
        before: The last result, which says how far each miss is already counted in `posterior`.
    """
    # A miss must not explain itself, so it is first taken out of its location's posterior.
    predicted = before / xp.sum(posterior / p_missed, axis=2) + (1 - before) * xp.sum(posterior * p_missed, axis=2)
    run = xp.cumulative_sum(1 - missed, axis=1)
    together = xp.astype(run[:, :, None] == run[:, None, :], xp.float32)
    length, evidence = (
        xp.squeeze(xp.matmul(together, (missed * each)[..., None]), axis=2) for each in (1.0, surprise(xp, predicted))
    )
    spell = sigmoid(xp, PRIOR + evidence) * missed
    return xp.where(length >= _SHORTEST, 1 - spell, 1.0)
