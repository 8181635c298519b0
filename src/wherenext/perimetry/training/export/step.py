"""One `tell`, `ask` and `result` of an exam, as a pure function: what `Exam` does around the engine."""

from __future__ import annotations

import math

import numpy as np

from wherenext.perimetry.core.arrays import Array, float32
from wherenext.perimetry.core.draws import FIXATION, STRATEGY
from wherenext.perimetry.core.fixation import FixationChecks
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.reliability import Fixation, status_of, verdict
from wherenext.perimetry.core.strategy import BLIND_SPOT, STOP
from wherenext.perimetry.strategies.wholefield import engine
from wherenext.perimetry.strategies.wholefield.model import Model
from wherenext.perimetry.strategies.wholefield.patient import MISSED, SEEN
from wherenext.perimetry.strategies.wholefield.state import State
from wherenext.perimetry.training.export.seeding import keys_of

Arrays = dict[str, Array]

_COUNTS = ("started", "shown_at", "shown_db", *(f"checks_{name}" for name in Fixation._fields))
"""What the step remembers beside the engine's state. The second and third are the flash that awaits its answer."""


def step(model: Model, grid: Grid, checks: FixationChecks, cap: int, inputs: Arrays) -> tuple[Arrays, Arrays]:
    """The graph's inputs, by name, and its outputs. `docs/embedding.md` describes both.

    The input `state` is made here, since its length depends on the engine's arrays.
    """
    xp, streams = model.xp, [STRATEGY, FIXATION]
    keys = keys_of(xp, inputs["seed"], streams)
    key, check_key = (xp.take(keys, xp.asarray([stream]), axis=0) for stream in range(len(streams)))
    fresh = engine.start(model, key, inputs["age"], xp.take(inputs["previous"], xp.asarray(grid.tested))[None, :])
    blank = dict.fromkeys(_COUNTS, xp.zeros(1, dtype=xp.int64)) | fresh.arrays
    packed = xp.argument(shape=(sum(math.prod(array.shape) for array in blank.values()),), dtype=xp.float32)
    before = _unpacked(model, packed, blank)

    told = _tell(State(model, key, before), inputs["answer"], inputs["response_ms"])
    state = told.when(before["started"] == 0, lambda state: state.replace(**blank))
    location, db = engine.select(state)
    if checks.end:
        due = checks.due(check_key, state.flashes, xp)
        location, db = xp.where(due, BLIND_SPOT, location), xp.where(due, checks.db, db)
    ended, stop = location == STOP, (location == STOP) | (state.flashes >= cap)
    state = state.replace(started=xp.ones_like(db), shown_at=xp.where(stop, STOP, location), shown_db=db)

    # `BLIND_SPOT` and `STOP` count from the end.
    xy = xp.take(float32(xp, [*grid.xy, grid.points[checks.point], (0, 0)]), state.arrays["shown_at"], axis=0)
    xy = xp.where(inputs["left_eye"], xy * float32(xp, [-1, 1]), xy)
    estimate, points = engine.estimate(state), grid.to_points(range(grid.size))
    patient, fixation = estimate.reliability, Fixation(*(state.arrays[f"checks_{name}"] for name in Fixation._fields))
    assert patient is not None and estimate.cut_short is not None
    outputs = {
        "next_state": xp.concat([xp.reshape(xp.astype(state.arrays[name], xp.float32), (-1,)) for name in blank]),
        "stimulus": xp.where(stop, math.nan, xp.concat([xp.reshape(xy, (-1,)), xp.astype(db, xp.float32)])),
        "stop": stop,
        **{
            name: xp.take(xp.reshape(db, (-1,)), xp.asarray(np.nan_to_num(points).astype(np.int64)))
            + float32(xp, 0 * points)
            for name, db in zip(("threshold", "low", "high"), estimate[:3], strict=True)
        },
        "complete": ended & ~estimate.cut_short,
        "false_positive_rate": patient.false_positive,
        "false_negative_rate": patient.false_negative,
        "reliable": verdict(xp, patient, fixation),
        "status": status_of(xp, patient, fixation),
    }
    counts = {"fixation_checks": fixation.answered, "fixation_losses": fixation.lost} if checks.count else {}
    return {"state": packed, **inputs}, outputs | counts


def _unpacked(model: Model, packed: Array, like: Arrays) -> Arrays:
    xp, arrays, start = model.xp, {}, 0
    for name, array in like.items():
        end = start + math.prod(array.shape)
        arrays[name], start = xp.astype(xp.reshape(packed[start:end], array.shape), array.dtype), end
    return arrays


def _tell(state: State, answer: Array, response_ms: Array) -> State:
    """Once the exam is over, an answer changes nothing."""
    xp, shown = state.model.xp, engine.Stimuli(state.arrays["shown_at"], state.arrays["shown_db"])
    check, answered = shown.location == BLIND_SPOT, (answer == SEEN) | (answer == MISSED)

    def told(state: State) -> State:
        state = engine.update(state, shown, xp.where(answered, answer, engine.VOID), response_ms)
        counts = {"checks_shown": check, "checks_answered": check & answered, "checks_lost": check & (answer == SEEN)}
        return state.replace(**{name: state.arrays[name] + xp.astype(one, xp.int64) for name, one in counts.items()})

    return state.when(shown.location != STOP, told)
