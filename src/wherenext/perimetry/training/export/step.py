"""One `tell`, `ask` and `result` of an exam, as a pure function: what `Exam` does around the engine."""

from __future__ import annotations

import math

import numpy as np

from wherenext.perimetry.core.arrays import Array, float32
from wherenext.perimetry.core.draws import FIXATION, STRATEGY
from wherenext.perimetry.core.fixation import MOST_FIXATION_LOSSES, FixationChecks
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.posterior import Reliability
from wherenext.perimetry.core.strategy import BLIND_SPOT, CAP, STOP
from wherenext.perimetry.strategies.wholefield import engine
from wherenext.perimetry.strategies.wholefield.model import Model
from wherenext.perimetry.strategies.wholefield.state import State
from wherenext.perimetry.training.export.seeding import keys_of

Arrays = dict[str, Array]

_COUNTS = ("started", "location", "db", "seen", "fixation_checks", "fixation_losses")
"""What the step remembers beside the engine's state. `location` and `db` are the flash that awaits its answer."""


def step(model: Model, grid: Grid, checks: FixationChecks, inputs: Arrays) -> tuple[Arrays, Arrays]:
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

    told = _tell(State(model, key, before), inputs["answer"])
    state = told.when(before["started"] == 0, lambda state: state.replace(**blank))
    location, db = engine.select(state)
    if checks.end:
        due = checks.due(check_key, state.flashes, xp)
        location, db = xp.where(due, BLIND_SPOT, location), xp.where(due, checks.db, db)
    complete = location == STOP
    stop = complete | (state.flashes >= CAP)
    state = state.replace(started=xp.ones_like(db), location=xp.where(stop, STOP, location), db=db)

    # `BLIND_SPOT` and `STOP` count from the end.
    xy = xp.take(float32(xp, [*grid.xy, grid.points[checks.point], (0, 0)]), state.arrays["location"], axis=0)
    xy = xp.where(inputs["left_eye"], xy * float32(xp, [-1, 1]), xy)
    estimate, points = engine.estimate(state), grid.to_points(range(grid.size))
    outputs = {
        "next_state": xp.concat([xp.reshape(xp.astype(state.arrays[name], xp.float32), (-1,)) for name in blank]),
        "stimulus": xp.where(stop, math.nan, xp.concat([xp.reshape(xy, (-1,)), xp.astype(db, xp.float32)])),
        "stop": stop,
        **{
            name: xp.take(xp.reshape(db, (-1,)), xp.asarray(np.nan_to_num(points).astype(np.int64)))
            + float32(xp, 0 * points)
            for name, db in zip(("threshold", "low", "high"), estimate[:3], strict=True)
        },
        "complete": complete,
        **_reliability(state, estimate.reliability),
    }
    counts = {name: state.arrays[name] for name in ("fixation_checks", "fixation_losses") if checks.end}
    return {"state": packed, **inputs}, outputs | counts


def _unpacked(model: Model, packed: Array, like: Arrays) -> Arrays:
    xp, arrays, start = model.xp, {}, 0
    for name, array in like.items():
        end = start + math.prod(array.shape)
        arrays[name], start = xp.astype(xp.reshape(packed[start:end], array.shape), array.dtype), end
    return arrays


def _tell(state: State, answer: Array) -> State:
    """Once the exam is over, an answer changes nothing."""
    xp, seen, check = state.model.xp, answer == engine.SEEN, state.arrays["location"] == BLIND_SPOT
    answered = seen | (answer == engine.MISSED)

    def told(state: State) -> State:
        state = engine.update(
            state, engine.Stimuli(state.arrays["location"], state.arrays["db"]), xp.where(answered, answer, engine.VOID)
        )
        counts = {"seen": seen, "fixation_checks": check & answered, "fixation_losses": check & seen}
        return state.replace(**{name: state.arrays[name] + xp.astype(one, xp.int64) for name, one in counts.items()})

    return state.when(state.arrays["location"] != STOP, told)


def _reliability(state: State, inferred: Reliability | None) -> Arrays:
    """The two rates, and 1 for a reliable patient or else 0. Each is NaN where `Exam` gives `None`."""
    xp, unknown = state.model.xp, float32(state.model.xp, [math.nan])
    known = (state.arrays["seen"] > 0) & (inferred is not None)
    false_positive, false_negative, flagged = inferred or (unknown, unknown, known)
    losses, checks = (
        xp.astype(count, xp.float64) for count in (state.arrays["fixation_losses"], state.arrays["fixation_checks"])
    )
    reliable = ~(known & flagged) & (losses <= MOST_FIXATION_LOSSES * checks)
    return {
        "false_positive_rate": xp.where(known, false_positive, unknown),
        "false_negative_rate": xp.where(known, false_negative, unknown),
        "reliable": xp.where(known | (checks > 0), xp.astype(reliable, xp.float32), unknown),
    }
