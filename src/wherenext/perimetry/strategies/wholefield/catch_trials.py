"""Flashes whose answer is known, which test the patient and not the eye.

The dimmest stimulus, where the eye can't see it, is seen only by a false positive. A plain one, where the eye sees
best, is missed only by a lapse or in a spell of inattention.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from wherenext.perimetry.core.arrays import Array, sigmoid
from wherenext.perimetry.core.reliability import ESTABLISHED
from wherenext.perimetry.strategies.wholefield.state import State

SHARE = 0.125
"""Of the flashes, at random, while one is needed. Any that are still needed come at the end."""

_MOST = 48
_MOST_UNSEEN = 10
"""After this many unseen flashes in a row a plain one comes, since an absent patient would pass every dim one."""
_UNSEEN_DB, _LEAST_PLAIN_DB, _NEAR_BEST_DB = 4, 12, 4
"""A stimulus this much dimmer than the estimate can't be seen. A plain one needs this much room to be brighter, and
goes where the estimate is this near the eye's best."""
_MISSES, _MISSING_PRIOR = (0.045, 0.3), math.log(0.012)
"""The share of plain flashes that a good and a bad patient miss, and the log odds of the latter."""
_DEPRESSED_DB, _OWED_IF_DEPRESSED, _ANSWERS_PER_OWED = 28, 6, 35
"""A patient who misses many flashes looks like an eye with diffuse loss, and has a long exam. Only plain flashes tell
the two apart, so such an exam owes some however sure it is."""
_PLAIN_SLOPE, _PLAIN_OFFSET_DB = 2.2, -50
"""A line that lies some four of Henson's SDs below the threshold: 16 dB for one of 30."""


class CatchTrial(NamedTuple):
    needed: Array
    plain: Array
    """Whether it is a plain flash, and not the dimmest."""
    suitable: Array
    """The locations that would do, [exams, locations]."""


def plain_db(state: State, location: Array) -> Array:
    """A stimulus that is plain to see there, if the device has one."""
    xp, db = state.model.xp, _PLAIN_SLOPE * state.at(location, "mean") + _PLAIN_OFFSET_DB
    return xp.maximum(xp.astype(db, xp.int64), state.model.brightest)


def is_plain(state: State, location: Array, db: Array) -> Array:
    return (db <= plain_db(state, location)) & (state.at(location, "mean") > state.well_seen)


def well_seen(state: State, mean: Array) -> Array:
    """The estimate above which a location will do for a plain flash, [exams]."""
    xp = state.model.xp
    best = xp.max(xp.where(state.untested, 0.0, mean), axis=1)
    return xp.maximum(best - _NEAR_BEST_DB, float(state.model.brightest + _LEAST_PLAIN_DB))


def doubts(state: State) -> tuple[Array, Array]:
    """The probability that the patient is unreliable, and that their false positives are too many.

    The posterior can explain away a missed plain flash as deep loss at that one place, and then go on to read the whole
    eye low. So the count of those misses is also taken at face value, and the higher doubt stands.
    """
    xp, (doubt, trigger_happy) = state.model.xp, state.model.curves.doubts(state.patient)
    missed, seen = (xp.astype(n, xp.float32) for n in (state.plain_missed, state.plain_answered - state.plain_missed))
    log_odds = (
        _MISSING_PRIOR
        + missed * math.log(_MISSES[1] / _MISSES[0])
        + seen * math.log((1 - _MISSES[1]) / (1 - _MISSES[0]))
    )
    direct = sigmoid(xp, log_odds)
    return xp.where(direct > doubt, direct, doubt), trigger_happy


def catch_trial(state: State) -> CatchTrial:
    """The catch trial that each exam would show next."""
    model, xp = state.model, state.model.xp
    sees_well = ~state.untested & (state.mean > state.well_seen[..., None])
    cannot_see = state.mean < model.dimmest - _UNSEEN_DB

    doubt, trigger_happy = doubts(state)
    allowed = (state.catch_trials < _MOST) & (doubt < ESTABLISHED)
    undecided, about_misses = allowed & (doubt > model.preset.doubt), ~(2 * trigger_happy > doubt)
    dim_owed = (state.catch_trials < _MOST) & (state.dimmest_answered < model.preset.catch_trials)
    dim = (dim_owed | undecided) & xp.any(cannot_see, axis=-1)
    plain = state.inattentive | (allowed & _owes_plain(state)) | (undecided & about_misses)
    plain = (plain | (dim & (state.silence >= _MOST_UNSEEN))) & xp.any(sees_well, axis=-1)
    return CatchTrial(plain | dim, plain, (plain[..., None] & sees_well) | (~plain[..., None] & cannot_see))


def _owes_plain(state: State) -> Array:
    xp, depressed = state.model.xp, state.well_seen + _NEAR_BEST_DB < _DEPRESSED_DB
    owed = state.answers // _ANSWERS_PER_OWED - 1 + _OWED_IF_DEPRESSED * xp.astype(depressed, xp.int64)
    return (state.plain_answered < owed) & (state.model.preset.catch_trials > 0)
