"""The exam: `start`, then `select` and `update` in turn, and `estimate` at any time.

Every answer updates its own location's posterior at once. When answers have moved the estimates far enough, the
network gives every location a new prior from all the others. Now and then, all the answers are read again in the light
of what has been learned about the patient. Flashes go on while any gains its cost.

Earlier tests only choose the flashes. They enter a second prior, `expected`, which no estimate rests on.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from wherenext.perimetry.core.arrays import Array
from wherenext.perimetry.core.posterior import Estimate, with_interval
from wherenext.perimetry.core.reliability import Reliability
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.core.strategy import BLIND_SPOT, STOP
from wherenext.perimetry.strategies.wholefield import attention, catch_trials
from wherenext.perimetry.strategies.wholefield.gain import Candidates, gap_drop
from wherenext.perimetry.strategies.wholefield.model import Model
from wherenext.perimetry.strategies.wholefield.monitoring import quota
from wherenext.perimetry.strategies.wholefield.network import rescale
from wherenext.perimetry.strategies.wholefield.patient import EARLY, MISSED, SEEN
from wherenext.perimetry.strategies.wholefield.revision import know_patient, revise, take_at_face_value
from wherenext.perimetry.strategies.wholefield.state import State
from wherenext.perimetry.strategies.wholefield.timing import Timing

VOID = -1
"""The answer to a spoilt flash. The others are `MISSED` and `SEEN`."""

_LEAST_GAIN = 0.01
"""A location's odds are its gain cubed, so that the patient can't foresee the draw. A time budget squares them."""
_UNWANTED_WAIT = 1e24
"""A location that isn't wanted waits this many times longer, so it is drawn only if no other can be."""
_FIRST_REVISION = 20
_LEAST_CHANGE = 0.01
"""The network runs before a stop if the estimates have moved by this many dB^2 since it last did."""
_IMPATIENCE = 8
"""The power by which a flash's cost rises with the length of the exam."""
_SCRIPT_DISCOUNT, _LIKELY_SCRIPT = 0.75, 0.5
"""A test script doesn't tire, and its author expects its very threshold. So flashes cost this much less, once a script
is this probable."""
_REREADINGS = 2
_STALE = 6
"""The patient is revised before a stop if there have been this many answers since the last time."""
_DAMAGED_DB = 15, 19
_CHANGED, _FOLLOW_UP_COST = 0.6, 1.08
"""The share of `expected` that ignores earlier tests, and the factor on the cost of a flash when there are any."""


class Stimuli(NamedTuple):
    """A flash for each exam."""

    location: Array
    """`STOP` if the exam is over, and `BLIND_SPOT` for a fixation check."""
    db: Array


def start(
    model: Model, keys: Array, age: Array, previous: Array, kind: type[State] = State, suspicion: Array | None = None
) -> State:
    """The state before any flash. `age` is [exams] and the others are [exams, locations]. NaN is unknown."""
    xp, (exams, size), levels = model.xp, previous.shape, len(LEVELS)

    def full(value: float, *shape: int, dtype: object = xp.float32) -> Array:
        return xp.full((exams, *shape), value, dtype=dtype)

    counts = ("flashes", "on_field", "answers", "presses", "silence", "revised", "catch_trials")
    arrays = {
        "age": age,
        "previous": previous,
        "follow_up": xp.any(~xp.isnan(previous), axis=1),
        "suspicion": full(0, size) if suspicion is None else suspicion,
        "context": model.network.context(age, previous * math.nan),
        "past": model.network.context(age, previous),
        **{name: full(0) for name in ("drift", "change", "cost", "well_seen", "false_positive", "false_negative")},
        **{
            name: full(0, dtype=xp.int64)
            for name in (*counts, "dimmest_shown", "dimmest_answered", "plain_answered", "plain_missed")
        },
        **{name: full(-1, model.longest, dtype=xp.int64) for name in ("location", "answer")},
        "db": full(0, model.longest, dtype=xp.int64),
        "log_ms": full(math.nan, model.longest),
        "attended": full(1, model.longest),
        "patient": full(0, model.curves.count),
        "p_seen": full(0, levels, levels),
        **model.times.unknown(full(0))._asdict(),
        "absence": full(attention.PRIOR),
        **{name: full(1, size, levels) for name in ("prior", "expected", "likelihood")},
        **{name: full(0, size) for name in ("mean", "gain", "answered")},
        **{name: full(True, size, dtype=xp.bool) for name in ("untested", "wanted")},
        **{name: full(False, dtype=xp.bool) for name in ("settled", "hurried", "inattentive")},
        "next_revision": full(_FIRST_REVISION, dtype=xp.int64),
        "last": full(STOP, dtype=xp.int64),
    }
    state = know_patient(kind(model, keys, arrays), full(1, model.curves.count) * model.curves.prior)
    return _keep_to_budget(state.when(full(True, dtype=xp.bool), _propagate, costly=True))


def select(state: State) -> Stimuli:
    """The next flash: a random one of the locations that are wanted, at the level that gains the most there."""
    model, xp, (draws, turn) = state.model, state.model.xp, state.random()
    # Each location waits for an exponential time, and the first wins. The last one flashed sits out, so if only it is
    # wanted, another comes between.
    wait = xp.where(model.locations == state.last[..., None], math.inf, -xp.log(1 - draws))
    gain = xp.maximum(state.gain, _LEAST_GAIN)
    odds, wanted = gain * gain * gain, state.wanted
    if model.budget:
        odds, wanted = odds * odds, wanted & (state.untested | ~state.hurried[..., None])
    location = xp.argmin(xp.where(wanted, wait, wait * _UNWANTED_WAIT) / odds, axis=-1)

    # At some repeat flashes, the level is the one just above the estimate.
    repeat = (turn > 1 - model.preset.at_threshold) & ~state.at(location, "untested")
    db = xp.minimum(xp.maximum(xp.astype(state.at(location, "mean") + 1, xp.int64), model.brightest), model.dimmest)
    if state.may_hold(~repeat):
        likelihood = state.at(location, "likelihood")
        posterior = rescale(xp, state.at(location, "prior") * likelihood)
        gains = xp.squeeze(_gain_at(state, location, posterior, likelihood, model.every_stimulus), axis=-1)
        db = xp.where(repeat, db, model.brightest + xp.argmax(gains, axis=-1))

    may_catch = state.settled | state.inattentive | (turn < catch_trials.SHARE)
    if state.may_hold(may_catch):
        trial = catch_trials.catch_trial(state)
        catching = may_catch & trial.needed & ~state.hurried
        place = xp.argmin(xp.where(trial.suitable, wait, wait * _UNWANTED_WAIT), axis=-1)
        location = xp.where(catching, place, xp.where(state.settled, STOP, location))
        db = xp.where(catching, xp.where(trial.plain, catch_trials.plain_db(state, place), model.dimmest), db)
    return Stimuli(xp.where(_spent(state), STOP, location), db)


def update(state: State, stimuli: Stimuli, answer: Array, response_ms: Array) -> State:
    """The state after any flash, whether or not `select` chose it. A void or a fixation check is no evidence.

    `response_ms` is NaN where it is unknown. The function is pure for a `State`, and overwrites an `InPlace`.
    """
    model, xp, on_field = state.model, state.model.xp, stimuli.location != BLIND_SPOT
    answered = on_field & (answer != VOID) & (state.answers < model.longest)
    dimmest, was_away = on_field & (stimuli.db == model.dimmest), state.absence > 0
    plain = on_field & ~state.inattentive & catch_trials.is_plain(state, *stimuli)
    if state.may_hold(dimmest | plain):
        state = state.replace(
            dimmest_shown=state.dimmest_shown + xp.astype(dimmest, xp.int64),
            dimmest_answered=state.dimmest_answered + xp.astype(dimmest & answered, xp.int64),
            plain_answered=state.plain_answered + xp.astype(plain & answered, xp.int64),
            plain_missed=state.plain_missed + xp.astype(plain & (answer == MISSED), xp.int64),
            catch_trials=state.catch_trials + xp.astype(dimmest | plain, xp.int64),
        )
    state = state.replace(
        flashes=state.flashes + 1,
        on_field=state.on_field + xp.astype(on_field, xp.int64),
        last=xp.where(on_field, stimuli.location, state.last),
    )
    state = state.when(answered, _observe, *stimuli, answer, response_ms)

    ending = state.settled | (state.on_field == model.longest)
    stale = (state.answers >= state.next_revision) | (ending & (state.answers >= state.revised + _STALE))
    due = stale | (was_away != (state.absence > 0))
    state = state.when(due, revise, costly=True)
    moved = due | (state.change >= model.preset.tolerance) | (ending & (state.change > _LEAST_CHANGE))
    return _keep_to_budget(state.when(moved, _propagate, costly=True))


def estimate(state: State) -> Estimate:
    """The fields so far: posterior means with 90% intervals, and what the answers show of the patients."""
    model, xp = state.model, state.model.xp
    posterior = rescale(xp, state.prior * state.likelihood)
    unknown = xp.where((state.presses > 0) & (model.curves.count > 1), xp.zeros_like(state.change), math.nan)
    false_positive, false_negative = (rate + unknown for rate in model.curves.rates(state.patient))
    absent = state.inattentive & (state.absence > attention.SURE)
    unchecked = (state.dimmest_shown > 0) & (state.dimmest_answered == 0)
    doubt, trigger_happy = catch_trials.doubts(state)
    patients = Reliability(
        false_positive, false_negative, doubt, trigger_happy, state.presses, state.silence, absent, unchecked
    )
    field = with_interval(model.mean(posterior), posterior, xp=xp)
    out_of_room = (state.answers >= model.longest) & (model.longest != model.budget)
    return field._replace(reliability=patients, cut_short=absent | out_of_room | xp.any(state.untested, axis=1))


def reread(state: State) -> State:
    """The state in hindsight, from a fresh one whose log has been filled."""
    everyone = state.answers >= 0
    for reading in (take_at_face_value, *[revise] * _REREADINGS):
        state = state.when(everyone, reading, costly=True).when(everyone, _propagate, costly=True)
    return state


def _observe(state: State, location: Array, db: Array, answer: Array, response_ms: Array) -> State:
    """Write the answer in the log, and apply Bayes' rule to the patient and to the location that was flashed."""
    model, xp, pressed = state.model, state.model.xp, answer == SEEN
    prior, likelihood = state.at(location, "prior"), state.at(location, "likelihood")
    before = rescale(xp, prior * likelihood)
    log_ms = xp.where(pressed, xp.log(xp.maximum(response_ms, 1.0)), math.nan)
    if state.may_hold(hasty := (state.presses == 0) & (log_ms < state.earliest)):
        # If the very first press is too early, the clock is in doubt until the times are fitted.
        state = state.replace(earliest=xp.where(hasty, 0.0, state.earliest))
    outcome = xp.where(log_ms < state.earliest, EARLY, answer)
    by_curve = model.curves.evidence(model.curves.outcome(db, outcome)) * state.patient[..., None]
    evidence, patient = xp.sum(by_curve, axis=-2), xp.squeeze(xp.matmul(by_curve, before[..., None]), axis=-1)
    chance = xp.sum(patient, axis=-1)
    if state.may_hold(timed := (outcome == SEEN) & ~xp.isnan(log_ms)):
        timing = Timing(*(getattr(state, name)[..., None] for name in Timing._fields))
        distance, false_share = xp.take(model.times.distances, db, axis=0), state.false_positive[..., None] / evidence
        from_time = xp.exp(model.times.log_evidence(timing, distance, log_ms[..., None], false_share))
        evidence = xp.where(timed[..., None], evidence * from_time, evidence)

    presses = state.presses + xp.astype(pressed, xp.int64)
    absence = xp.where(pressed, attention.PRIOR, state.absence + attention.surprise(xp, chance))
    absence = xp.where(presses < attention.LEAST_PRESSES, attention.PRIOR, absence)
    attended = absence <= 0
    state = state.replace_at(
        state.answers, location=location, db=db, answer=answer, log_ms=log_ms, attended=xp.astype(attended, xp.float32)
    ).replace(
        answers=state.answers + 1,
        presses=presses,
        silence=xp.where(answer == MISSED, state.silence + 1, 0),
        absence=absence,
        inattentive=absence > attention.CHECK,
    )
    return state.when(attended, _learn, location, prior, likelihood * evidence, patient / chance[..., None])


def _learn(state: State, location: Array, prior: Array, likelihood: Array, patient: Array) -> State:
    xp = state.model.xp
    posterior = rescale(xp, prior * likelihood)
    mean = state.model.mean(posterior)
    gains = _gain_at(state, location, posterior, likelihood, state.model.alternate_stimuli)
    gain, answered = _weight(state, mean) * xp.max(gains, axis=(-2, -1)), state.at(location, "answered") + 1
    wanted = gain >= state.cost
    if state.model.preset.quota:
        previous, suspicion = state.at(location, "previous") + state.drift, state.at(location, "suspicion")
        wanted = wanted | (answered < quota(state, mean, previous, suspicion))
    moved = mean - state.at(location, "mean")
    state = state.replace_at(
        location,
        likelihood=rescale(xp, likelihood),
        mean=mean,
        gain=gain,
        untested=xp.zeros(location.shape, dtype=xp.bool),
        answered=answered,
        wanted=wanted,
    )
    return state.replace(patient=patient, settled=~xp.any(state.wanted, axis=-1), change=state.change + moved * moved)


def _propagate(state: State) -> State:
    """Run the network to pass evidence between locations, and value every location again."""
    model, xp, likelihood = state.model, state.model.xp, state.likelihood
    if state.may_hold(state.follow_up):
        both = model.network.prior(xp.concat([likelihood, likelihood]), xp.concat([state.context, state.past]))
        prior, remembered = both[: likelihood.shape[0], ...], both[likelihood.shape[0] :, ...]
        expected = remembered + _CHANGED * (prior - remembered)
        informed = rescale(xp, expected * likelihood)
    else:
        prior = expected = model.network.prior(likelihood, state.context)
        informed = None
    posterior = rescale(xp, prior * likelihood)
    mean = model.mean(posterior)
    gain = _weight(state, mean) * xp.max(_gain(state, posterior, informed, model.alternate_stimuli), axis=1)
    cost = model.preset.cost * (1 + (xp.astype(state.answers, xp.float32) / model.preset.patience) ** _IMPATIENCE)
    scripted = xp.minimum(model.curves.scripted(state.patient) * (1 / _LIKELY_SCRIPT), 1.0)
    cost = cost * (1 - _SCRIPT_DISCOUNT * scripted * scripted)
    cost = xp.where(state.follow_up, cost * _FOLLOW_UP_COST, cost)
    wanted = (gain >= cost[:, None]) | state.untested
    if model.preset.quota:
        wanted = wanted | (state.answered < quota(state, mean, state.previous + state.drift[:, None], state.suspicion))
    settled = ~xp.any(wanted, axis=1)
    state = state.replace(well_seen=catch_trials.well_seen(state, mean), expected=expected)
    return state.replace(prior=prior, mean=mean, gain=gain, cost=cost, wanted=wanted, settled=settled, change=0 * cost)


def _keep_to_budget(state: State) -> State:
    """Once the flashes that are left are barely enough for the untested locations, those get them all.

    The margin is for spoilt flashes, and for answers that fall in a spell of inattention.
    """
    if not (budget := state.model.budget):
        return state
    untested = state.model.xp.sum(state.model.xp.astype(state.untested, state.model.xp.int64), axis=-1)
    margin = untested // 4 + 2
    return state.replace(hurried=(untested > 0) & (budget - state.on_field <= untested + margin))


def _spent(state: State) -> Array:
    """Whether the exam must end, as it is out of time or the patient has stopped answering."""
    used = state.on_field if state.model.budget else state.answers
    return (used >= state.model.longest) | ((state.silence >= attention.GIVE_UP) & (state.absence > attention.SURE))


def _weight(state: State, mean: Array) -> Array:
    """The share of its gain that counts at a location with this estimate."""
    xp, least, (low, high) = state.model.xp, state.model.preset.damaged_weight, _DAMAGED_DB
    return xp.minimum(xp.maximum((mean - low) * ((1 - least) / (high - low)), 0.0) + least, 1.0)


def _gain_at(state: State, location: Array, posterior: Array, likelihood: Array, db: Array) -> Array:
    """`_gain` at one location of each exam."""
    informed = None
    if state.may_hold(state.follow_up):
        informed = rescale(state.model.xp, state.at(location, "expected") * likelihood)[..., None, :]
    return _gain(state, posterior[..., None, :], informed, db)


def _gain(state: State, posterior: Array, informed: Array | None, db: Array) -> Array:
    """The policy's gain from each of these stimuli: [exams, locations, levels] -> [exams, stimuli, locations].

    `informed` is the posterior that earlier tests have a part in, if there are any.
    """
    model, p_seen = state.model, state.model.xp.take(state.p_seen, db, axis=-2)
    candidates = Candidates(model.xp, model.level_column, db, p_seen, state.false_positive, state.false_negative)
    if informed is None:
        return model.policy(posterior.mT, candidates, model.preset)
    return model.policy(informed.mT, candidates, model.preset) + gap_drop(posterior.mT, informed.mT, candidates)
