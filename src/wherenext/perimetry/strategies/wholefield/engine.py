"""The exam: `start`, then `select` and `update` in turn, and `estimate` at any time.

Every answer updates its own location's posterior exactly. Once answers have moved the estimates far enough, the
network gives every location a new prior from all the others. Flashes go on while any gains its cost.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from wherenext.perimetry.core.arrays import Array
from wherenext.perimetry.core.posterior import Estimate, with_interval
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.core.strategy import BLIND_SPOT, STOP
from wherenext.perimetry.strategies.wholefield.drift import drifted
from wherenext.perimetry.strategies.wholefield.gain import Candidates, LapseRates
from wherenext.perimetry.strategies.wholefield.model import Model
from wherenext.perimetry.strategies.wholefield.network import rescale
from wherenext.perimetry.strategies.wholefield.state import State

VOID, MISSED, SEEN = -1, 0, 1
"""The answers."""

_ANSWERS_PER_REVISION = 16
"""The lapse rates and the drift move slowly, so they are revised only after this many answers, and before a stop."""
_SHARPNESS = 3
"""A location is drawn with odds of its gain to this power, so that the patient can't foresee it."""
_LEAST_GAIN, _UNWANTED_ODDS = 0.01, 1e-12
_UNDECIDED, _MOST_CATCH_TRIALS = (0.05, 0.9), 30
"""An exam doesn't end while the probability that the patient is unreliable lies between these."""
_PLAIN_DB = 18
"""A flash this much brighter than the threshold is missed only by a lapse."""


class Stimuli(NamedTuple):
    """A flash for each exam."""

    location: Array
    """`STOP` if the exam is over, and `BLIND_SPOT` for a fixation check."""
    db: Array


def start(model: Model, keys: Array, age: Array, previous: Array, kind: type[State] = State) -> State:
    """The state before any flash. `age` is [exams] and `previous` is [exams, locations]; both may hold NaN."""
    xp, lapses = model.xp, model.lapses
    exams, size = previous.shape

    def full(value: float, *shape: int, dtype: object = xp.float32) -> Array:
        return xp.full((exams, *shape), value, dtype=dtype)

    lapse_posterior = full(1, lapses.pairs) * lapses.prior
    false_positive, false_negative = lapses.rates(lapse_posterior)
    arrays = {
        "age": age,
        "previous": previous,
        "drift": full(0),
        "context": model.network.context(age, previous),
        "joint": full(1, size, lapses.pairs, len(LEVELS)),
        "lapse_posterior": lapse_posterior,
        "false_positive": false_positive,
        "false_negative": false_negative,
        "likelihood": full(1, size, len(LEVELS)),
        "posterior": full(0, size, len(LEVELS)),
        "gain": full(0, size),
        "untested": full(True, size, dtype=xp.bool),
        "wanted": full(True, size, dtype=xp.bool),
        "settled": full(False, dtype=xp.bool),
        "change": full(0),
        "answers_unweighed": full(0, dtype=xp.int64),
        "flashes": full(0, dtype=xp.int64),
        "catch_trials": full(0, dtype=xp.int64),
        "last": full(STOP, dtype=xp.int64),
    }
    return kind(model, keys, arrays).when(full(True, dtype=xp.bool), lambda s: _believe(s, _prior(s)), costly=True)


def select(state: State) -> Stimuli:
    """The next flash: a random one of the locations that are wanted, at the level that gains the most there."""
    model, xp = state.model, state.model.xp
    odds = xp.maximum(state.gain, _LEAST_GAIN) ** _SHARPNESS
    odds = xp.where(state.wanted, odds, odds * _UNWANTED_ODDS)
    # Each location waits for an exponential time, and the first wins. The last one flashed sits out, so if only it is
    # wanted, another comes between.
    wait = -xp.log(1 - state.random()) / odds
    location = xp.argmin(xp.where(model.locations == state.last[:, None], math.inf, wait), axis=1)
    posterior = state.at(location, "posterior")
    best = Stimuli(location, model.brightest + xp.argmax(_gain(state, posterior, model.every_stimulus), axis=0))
    return _catch_trial_or_stop(state, best, posterior) if state.may_hold(state.settled) else best


def update(state: State, stimuli: Stimuli, answer: Array) -> State:
    """The state after any flash, whether or not `select` chose it. A void or a fixation check is no evidence.

    It is pure for a `State`, and overwrites an `InPlace`.
    """
    xp, on_field = state.model.xp, stimuli.location != BLIND_SPOT
    at_a_limit = (stimuli.db == state.model.dimmest) | (stimuli.db == state.model.brightest)
    state = state.replace(
        flashes=state.flashes + 1,
        catch_trials=state.catch_trials + xp.astype(on_field & state.settled & at_a_limit, xp.int64),
        last=xp.where(on_field, stimuli.location, state.last),
    )
    state = state.when(on_field & (answer != VOID), _observe, *stimuli, answer)
    stopping = state.settled & (state.change > 0)
    return state.when(stopping | (state.change >= state.model.preset.tolerance), _propagate, stopping, costly=True)


def estimate(state: State) -> Estimate:
    """The fields from all the evidence so far: posterior means with 90% intervals, and the patients' reliability."""
    model, prior = state.model, _prior(state)
    lapse_posterior, likelihood = model.lapses.weigh(state.joint, prior)
    posterior = rescale(model.xp, prior * likelihood)
    field = with_interval(model.mean(posterior), posterior, xp=model.xp)
    return field._replace(reliability=model.lapses.reliability(lapse_posterior))


def _catch_trial_or_stop(state: State, best: Stimuli, posterior: Array) -> Stimuli:
    """Where no location is wanted, a catch trial is shown if one is owed or if reliability is in doubt.

    The preset's own are the dimmest stimulus. Further ones take turns with the brightest, where the eye sees well.
    """
    model, xp, shown = state.model, state.model.xp, state.catch_trials
    owed, doubt = shown < model.preset.catch_trials, model.lapses.doubt(state.lapse_posterior)
    in_doubt = (doubt > _UNDECIDED[0]) & (doubt < _UNDECIDED[1]) & (shown < _MOST_CATCH_TRIALS)
    bright = ~owed & (shown % 2 == 1) & (model.mean(posterior) > model.brightest + _PLAIN_DB)
    db = model.dimmest - xp.astype(bright, xp.int64) * (model.dimmest - model.brightest)
    over = state.settled & ~(owed | in_doubt)
    return Stimuli(xp.where(over, STOP, best.location), xp.where(state.settled, db, best.db))


def _observe(state: State, location: Array, db: Array, answer: Array) -> State:
    """Bayes' rule, at the location that was flashed."""
    model, xp = state.model, state.model.xp
    by_pair = model.lapses.evidence(db, answer)
    evidence = xp.sum(by_pair * state.lapse_posterior[..., None], axis=1)
    before = state.at(location, "posterior")
    after = rescale(xp, before * evidence)
    gain, moved = xp.max(_gain(state, after, model.alternate_stimuli), axis=0), model.mean(after - before)
    state = state.replace_at(
        location,
        joint=rescale(xp, state.at(location, "joint") * by_pair, axis=(1, 2)),
        likelihood=rescale(xp, state.at(location, "likelihood") * evidence),
        posterior=after,
        gain=gain,
        untested=xp.zeros(location.shape, dtype=xp.bool),
        wanted=gain >= model.preset.cost,
    )
    return state.replace(
        settled=~xp.any(state.wanted, axis=1),
        change=state.change + moved * moved,
        answers_unweighed=state.answers_unweighed + 1,
    )


def _propagate(state: State, stopping: Array) -> State:
    """Run the network to pass evidence between locations, and revise what is known of the patient if that is due."""
    xp, due = state.model.xp, stopping | (state.answers_unweighed >= _ANSWERS_PER_REVISION)
    state = state.when(due & xp.any(~xp.isnan(state.previous), axis=1), _revise_drift)
    prior = _prior(state)
    return _believe(state.when(due, _revise_lapses, prior), prior)


def _revise_drift(state: State) -> State:
    model = state.model
    drift = model.drift.revise(state.drift, _prior(state), model.lapses.as_assumed(state.joint))
    context = model.network.context(state.age, drifted(model.xp, state.previous, drift))
    return state.replace(drift=drift, context=context)


def _revise_lapses(state: State, prior: Array) -> State:
    lapse_posterior, likelihood = state.model.lapses.weigh(state.joint, prior)
    false_positive, false_negative = state.model.lapses.rates(lapse_posterior)
    return state.replace(
        lapse_posterior=lapse_posterior,
        false_positive=false_positive,
        false_negative=false_negative,
        likelihood=likelihood,
        answers_unweighed=0 * state.answers_unweighed,
    )


def _believe(state: State, prior: Array) -> State:
    """Take new priors, and value every location again."""
    model, xp = state.model, state.model.xp
    posterior = rescale(xp, prior * state.likelihood)
    gain = xp.max(_gain(state, posterior, model.alternate_stimuli), axis=0)
    wanted = (gain >= model.preset.cost) | state.untested
    settled = ~xp.any(wanted, axis=1)
    return state.replace(posterior=posterior, gain=gain, wanted=wanted, settled=settled, change=0 * state.change)


def _prior(state: State) -> Array:
    return state.model.network.prior(state.likelihood, state.context)


def _gain(state: State, posterior: Array, candidates: Candidates) -> Array:
    """The policy's gain from each candidate: [exams, ..., levels] -> [stimuli, exams, ...]."""
    model, xp, rates = state.model, state.model.xp, LapseRates(state.false_positive, state.false_negative)
    if posterior.ndim == 2:
        return model.policy(posterior.mT, candidates, rates, model.preset)
    everywhere = xp.ones(model.size, dtype=xp.float32)
    rates = LapseRates(*(xp.reshape(rate[:, None] * everywhere, (-1,)) for rate in rates))
    gain = model.policy(xp.reshape(posterior, (-1, len(LEVELS))).mT, candidates, rates, model.preset)
    return xp.reshape(gain, (-1, *posterior.shape[:2]))
