"""Whether an exam can be trusted, and how its patient is doing now. `Exam` and the exported step both judge by this."""

from __future__ import annotations

import math
from enum import StrEnum
from typing import NamedTuple

from wherenext.perimetry.core.arrays import Array, Namespace

RULED_OUT, SUSPECTED, ESTABLISHED = 0.014, 0.3, 0.9
"""Probabilities that a patient is unreliable. An exam passes below the first, and fails above the second."""
MOST_FIXATION_LOSSES, MOST_FALSE_POSITIVES = 0.2, 0.15
"""A higher share of either makes a test unreliable."""
LONG_SILENCE = 30
"""Flashes in a row that went unseen."""


class Status(StrEnum):
    """How the patient is doing, for an operator to act on."""

    OK = "ok"
    NO_ANSWERS = "no answers"
    PRESSING_AT_RANDOM = "pressing at random"
    POOR_FIXATION = "poor fixation"


class Reliability(NamedTuple):
    """What the answers show of each exam's patient. Each array is [exams], and NaN where nothing is inferred."""

    false_positive: Array
    false_negative: Array
    doubt: Array
    """The probability that either rate is too high."""
    trigger_happy: Array
    """The probability that the false-positive rate is."""
    presses: Array
    silence: Array
    """How many flashes have gone unseen since the last press."""
    absent: Array
    """Whether those include flashes that this eye plainly sees, so that the patient must have stopped answering."""
    unchecked: Array
    """Whether there were catch trials, and all were spoilt."""


class Fixation(NamedTuple):
    """Counts of flashes in the blind spot, [exams]."""

    shown: Array
    answered: Array
    lost: Array


def verdict(xp: Namespace, patient: Reliability, fixation: Fixation) -> Array:
    """1 if there is evidence that the patient is reliable, 0 if there is evidence against, and otherwise NaN."""
    # Until something is seen, a blind eye can't be told from a dead button.
    pressed = patient.presses > 0
    against = (pressed & (patient.doubt > SUSPECTED)) | patient.absent | _poor(xp, fixation)
    unchecked = patient.unchecked | ((fixation.shown > 0) & (fixation.answered == 0))
    shown = pressed & (patient.doubt < RULED_OUT) & (patient.silence < LONG_SILENCE) & ~unchecked
    return xp.where(against | shown, xp.astype(~against, xp.float32), math.nan)


def status_of(xp: Namespace, patient: Reliability, fixation: Fixation) -> Array:
    """The place in `Status` of the first that holds. One lost check is not yet poor fixation."""
    place = list(Status).index
    code = place(Status.POOR_FIXATION) * xp.astype(_poor(xp, fixation) & (fixation.lost > 1), xp.int64)
    code = xp.where(patient.trigger_happy > ESTABLISHED, place(Status.PRESSING_AT_RANDOM), code)
    return xp.where(patient.absent | (patient.silence >= LONG_SILENCE), place(Status.NO_ANSWERS), code)


def _poor(xp: Namespace, fixation: Fixation) -> Array:
    return xp.astype(fixation.lost, xp.float64) > MOST_FIXATION_LOSSES * xp.astype(fixation.answered, xp.float64)
