"""Reading all of an exam's answers again, in the light of what is now known about its patient."""

from __future__ import annotations

from wherenext.perimetry.core.arrays import Array, Namespace, softmax
from wherenext.perimetry.strategies.wholefield.attention import LEAST_PRESSES, attention
from wherenext.perimetry.strategies.wholefield.drift import drifted
from wherenext.perimetry.strategies.wholefield.network import LEAST_WEIGHT, rescale
from wherenext.perimetry.strategies.wholefield.patient import EARLY, MISSED, SEEN
from wherenext.perimetry.strategies.wholefield.state import State
from wherenext.perimetry.strategies.wholefield.timing import Timing

_FIRST_GAP, _GROWTH = 16, 0.55
"""The patient is known better as the exam goes on, so revisions come at gaps that grow by this share of the answers."""


def revise(state: State) -> State:
    """Attention, then the curve, then response times, and from them every location's likelihood."""
    model, xp = state.model, state.model.xp
    location, db, answer, log_ms, attended = state.log("location", "db", "answer", "log_ms", "attended")

    # Rows of the log that are not yet filled have no location, and so count for nothing.
    where, stimulus = _one_hot(xp, location, model.locations), _one_hot(xp, db, model.stimuli)

    def at_each_flash(likelihood: Array) -> Array:
        return xp.matmul(where, rescale(xp, state.prior * likelihood)) + LEAST_WEIGHT

    missed = xp.astype((answer == MISSED) & (state.presses >= LEAST_PRESSES)[:, None], xp.float32)
    p_missed = xp.matmul(stimulus, 1 - state.p_seen)
    attended = attention(xp, at_each_flash(state.likelihood), p_missed, missed, attended)

    timed = ~xp.isnan(log_ms)
    early = timed & (log_ms < state.earliest[:, None])
    outcome = model.curves.outcome(db, xp.where(early, EARLY, answer))
    weighted = (where * attended[..., None]).mT
    counts = xp.matmul(weighted, _one_hot(xp, outcome, model.curves.outcomes))
    patient, likelihood, as_assumed = model.curves.weigh(counts, state.prior)
    state = know_patient(state, patient)

    if state.may_hold(timed):
        log_ms, distance = xp.where(timed, log_ms, 0.0), xp.matmul(stimulus, model.times.distances)
        # The line is fitted to thresholds that the times had no part in, or they would confirm themselves.
        expected = xp.sum(at_each_flash(likelihood) * distance, axis=2)
        timing = model.times.fit(expected, log_ms, xp.astype(timed, xp.float32))
        line, false_share = (
            Timing(*(part[:, None, None] for part in timing)),
            state.false_positive[:, None, None] / (1 - p_missed),
        )
        evidence = model.times.log_evidence(line, distance, log_ms[..., None], false_share)
        counted = xp.astype(timed & ~early & (answer == SEEN), xp.float32)
        likelihood = likelihood * softmax(xp, xp.matmul(weighted * counted[:, None, :], evidence), axis=2)
        state = state.replace(**timing._asdict())

    answers = state.answers
    state = state.replace_log(attended=attended).replace(
        likelihood=rescale(xp, likelihood + LEAST_WEIGHT),
        untested=xp.sum(weighted, axis=2) < 0.5,
        revised=answers,
        next_revision=answers + _FIRST_GAP + xp.astype(_GROWTH * xp.astype(answers, xp.float32), xp.int64),
    )
    return state.when(state.follow_up, _revise_drift, as_assumed)


def take_at_face_value(state: State) -> State:
    """Every location's likelihood under the assumed curve, as the start of reading a whole exam at once."""
    model, xp = state.model, state.model.xp
    location, db, answer = state.log("location", "db", "answer")
    outcomes = _one_hot(xp, model.curves.outcome(db, answer), model.curves.outcomes)
    counts = xp.matmul(_one_hot(xp, location, model.locations).mT, outcomes)
    return state.replace(likelihood=rescale(xp, model.curves.weigh(counts, state.prior)[-1]))


def know_patient(state: State, patient: Array) -> State:
    """Take a new posterior over the patient's curves."""
    curves = state.model.curves
    false_positive, false_negative = curves.rates(patient)
    return state.replace(
        patient=patient, p_seen=curves.p_seen(patient), false_positive=false_positive, false_negative=false_negative
    )


def _revise_drift(state: State, likelihood: Array) -> State:
    model = state.model
    drift = model.drift.revise(state.drift, state.expected, likelihood)
    return state.replace(drift=drift, past=model.network.context(state.age, drifted(model.xp, state.previous, drift)))


def _one_hot(xp: Namespace, values: Array, choices: Array) -> Array:
    return xp.astype(values[..., None] == choices, xp.float32)
