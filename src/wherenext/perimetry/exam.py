"""One exam of one eye, driven by whoever shows the flashes."""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterable, Mapping
from itertools import takewhile
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Array, Bools
from wherenext.perimetry.core.draws import FIXATION, exam_keys
from wherenext.perimetry.core.fields import Field, Presentation, Stimulus
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.history import outlook_from
from wherenext.perimetry.core.options import PACE, ExamOptions
from wherenext.perimetry.core.posterior import Estimate
from wherenext.perimetry.core.psychometric import FrequencyOfSeeing, find_likelihood
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.core.reliability import Fixation, Reliability, Status, status_of, verdict
from wherenext.perimetry.core.scale import MAX_DB
from wherenext.perimetry.core.strategy import BLIND_SPOT, CAP, ONLY, STOP, BatchSettings, tell_batch
from wherenext.perimetry.strategies.listener import Listener
from wherenext.perimetry.strategies.registry import AnyStrategy, budget_for, find_strategy, grid_for, name_of


class OutOfOrderError(RuntimeError):
    """`ask`, `tell` or `result` was called out of turn. The exam is unharmed."""


class Exam:
    """An exam that the caller drives: `ask`, show the flash, `tell`, and take the `result` at the end.

    Args:
        strategy: A strategy's name, the folder of a trained run, or an object that follows `Strategy`.
        eye: "OD" (right) or "OS" (left).
        age: In years, if known.
        seed: The same seed and answers give the same exam. By default, each exam has its own.
        previous: This eye's last thresholds, as in `Field.threshold`. It is short for a history of one test.
        history: This eye's earlier results, or its tests from `read_fields`.
        assume: The frequency-of-seeing curve by which answers are read, or its name.
        db_range: The brightest and the dimmest stimulus that the device can show.
        cap: The most presentations, voided ones included.
        fixation_checks: The most flashes to put in the blind spot.
        grid: A grid or its name. By default it is the 24-2, or the grid that a run was trained on.
        minutes: A time budget. The exam plans for it, tests every point and never overruns it.
        pace: The seconds that a flash takes, for that budget.
    """

    _pending: Stimulus | None
    _over: bool

    def __init__(
        self,
        strategy: AnyStrategy = "standard",
        *,
        eye: str = "OD",
        age: float | None = None,
        seed: int | None = None,
        previous: ArrayLike | Field | Record | None = None,
        history: Iterable[Field | Record] | None = None,
        assume: str | FrequencyOfSeeing = "clinic",
        db_range: tuple[float, float] = (0, MAX_DB),
        cap: int = CAP,
        fixation_checks: int = 0,
        grid: Grid | str | None = None,
        minutes: float | None = None,
        pace: float = PACE,
    ) -> None:
        if previous is not None and history is not None:
            raise InputError("give either previous or history")
        if isinstance(previous, Field | Record):
            history, previous = [previous], None
        limits = {"cap": cap, "fixation_checks": fixation_checks, "minutes": minutes, "pace": pace}
        self._options = options = ExamOptions.of(
            eye, age=age, seed=seed, previous=previous, db_range=db_range, **limits
        )
        self._seed = secrets.randbits(32) if options.seed is None else options.seed
        self._strategy, self._name = find_strategy(strategy), name_of(strategy)
        self._grid, self._range = grid_for(self._strategy, grid, self._name), options.whole_range()
        self._locations = {point: location for location, point in enumerate(self._grid.tested.tolist())}
        self._checks = options.checks_on(self._grid)
        due = self._checks.due(exam_keys(self._seed, ONLY, FIXATION), np.arange(self._checks.end))
        self._check_times = set(np.flatnonzero(due).tolist())
        last = options.previous_on(self._grid), None
        expected, suspicion = last if history is None else outlook_from(history, self._grid, options.eye)
        self._settings = BatchSettings(
            self._grid,
            exam_keys(self._seed, ONLY),
            np.array([options.age], dtype=np.float64),
            find_likelihood(assume),
            expected,
            *self._range,
            budget_for(self._strategy, options, self._grid, self._name),
            suspicion,
        )
        self._start()

    @property
    def status(self) -> Status:
        """How the patient is doing now, for an operator to act on."""
        return self._judged(self._batch.estimate(ONLY))[-1]

    def ask(self) -> Stimulus | None:
        """The next flash, or `None` when the exam is over."""
        if self._pending:
            raise OutOfOrderError("the last stimulus has no answer yet: call tell(seen=...) or tell(void=True)")
        if not self._over:
            stimulus = self._select()
            self._complete = stimulus is None
            self._over = self._complete or len(self._presentations) >= self._options.most_flashes
            self._pending = None if self._over else stimulus
        return self._pending

    def tell(self, seen: bool | None = None, *, response_ms: float | None = None, void: bool = False) -> None:
        """Answer the last `ask`.

        `void=True` is for a flash that was spoilt, as by a blink: it is listed, but is not evidence.
        `response_ms` is the time from the flash's onset to the press, which our strategy takes as evidence.
        """
        if not self._pending:
            cause = "the exam is over" if self._over else "call ask() first, and tell() once for each stimulus"
            raise OutOfOrderError(f"there is no stimulus to answer: {cause}")
        if not _is_yes_or_no(void):
            raise InputError(f"void must be True or False, not {void!r}")
        self._update(_presentation(self._pending, seen, response_ms, void))
        self._pending = None

    def replay(self, presentations: Iterable[Presentation | Mapping[str, Any]]) -> None:
        """Start a new exam from the flashes of one that was interrupted, such as a partial result's `presentations`.

        Each is an object or a dict with `x`, `y`, `db`, `seen` and perhaps `response_ms`. Our strategy and RLPeri take
        any flashes, so an exam outlives a change of their weights or rules. Another strategy must be one that would
        select these very flashes again, so give it the same seed and options. If they are refused, none is kept.
        """
        if self._presentations or self._pending or self._over:
            raise OutOfOrderError(
                "replay() is for an exam that hasn't begun; make a new Exam, and give it all the flashes"
            )
        points = {
            (flash.x, flash.y): flash.point for flash in (self._stimulus(n, 0) for n in range(len(self._grid.points)))
        }
        flashes = [self._replayed(number, flash, points) for number, flash in enumerate(presentations, start=1)]
        if len(flashes) > self._options.most_flashes:
            raise InputError(f"there are more flashes than this exam's cap of {self._options.most_flashes}")
        for number, flash in enumerate(flashes, start=1):
            # Selecting moves a strategy's random numbers on, so it is done even if any stimulus will do.
            same = self._select() == self._stimulus(flash.point, flash.db)
            if not (same or getattr(self._strategy, "takes_any_stimulus", False)):
                self._start()
                cause = f"{self._name} would not show flash {number} of this exam"
                raise InputError(f"{cause}; it needs the seed and the options that the exam began with")
            self._update(flash)

    def result(self, *, partial: bool = False) -> Field:
        """The field. With `partial=True`, it is the field so far, and the exam can go on."""
        if not (self._over or partial):
            raise OutOfOrderError("the exam isn't over: go on until ask() gives None, or pass partial=True")
        estimate = self._batch.estimate(ONLY)
        patient, fixation, reliable, status = self._judged(estimate)
        threshold, low, high = values = np.array([self._grid.to_points(values[0]) for values in estimate[:3]])
        if (stopped := patient.absent.item()) and estimate.reliability is None:
            # This strategy took the silence for loss.
            silence = takewhile(lambda flash: not flash.seen, reversed(self._presentations))
            values[:, [flash.point for flash in silence]] = np.nan
        brightest, dimmest = self._range
        below = (threshold <= brightest + 0.5) | self._only(False, brightest)
        above = (threshold >= dimmest - 0.5) | self._only(True, dimmest)
        # Past a device's range only the prior speaks, and it is too sure that a bad point is a blind one.
        return Field(
            threshold,
            np.where(above & (dimmest < MAX_DB), np.minimum(low, dimmest), low),
            np.where(below, np.maximum(high, brightest), high),
            below_range=below,
            above_range=above,
            presentations=tuple(self._presentations),
            complete=self._complete and not (stopped or (estimate.cut_short is not None and estimate.cut_short[0])),
            false_positive_rate=_known(patient.false_positive),
            false_negative_rate=_known(patient.false_negative),
            fixation_checks=fixation.answered.item(),
            fixation_losses=fixation.lost.item(),
            reliable=reliable,
            status=status,
            eye=self._options.eye,
            grid=self._grid,
            seed=self._seed,
            age=self._options.age,
            strategy=self._name,
            weights_sha256=getattr(self._strategy, "sha256", None),
            db_range=self._range,
            minutes=self._options.minutes,
        )

    def _start(self) -> None:
        self._batch, self._listener = self._strategy.start_batch(self._settings), Listener(self._settings)
        self._pending = None
        self._presentations: list[Presentation] = []
        self._over = self._complete = False

    def _judged(self, estimate: Estimate) -> tuple[Reliability, Fixation, bool | None, Status]:
        patient = estimate.reliability or self._listener.reliability(self._presentations)
        checks = [flash.seen for flash in self._presentations if flash.point not in self._locations]
        fixation = Fixation(*np.array([[len(checks)], [len(checks) - checks.count(None)], [checks.count(True)]]))
        reliable, status = _known(verdict(np, patient, fixation)), status_of(np, patient, fixation).item()
        return patient, fixation, None if reliable is None else bool(reliable), list(Status)[status]

    def _replayed(self, number: int, flash: Any, points: dict[tuple[float, float], int]) -> Presentation:
        def read(name: str) -> Any:
            return flash.get(name) if isinstance(flash, Mapping) else getattr(flash, name, None)

        point, db, seen = points.get((read("x"), read("y"))), read("db"), read("seen")
        if point is None or read("point") not in (None, point):
            raise InputError(f"flash {number} is not on this exam's grid; are the eye and the grid the same as before?")
        if db not in range(self._range[0], self._range[1] + 1):
            raise InputError(f"flash {number} is not in this exam's range of whole dB")
        void = seen is None or (isinstance(seen, float) and math.isnan(seen))
        return _presentation(self._stimulus(point, int(db)), seen, read("response_ms"), void)

    def _select(self) -> Stimulus | None:
        flashes = len(self._presentations)
        if flashes in self._check_times:
            return self._stimulus(self._checks.point, self._checks.db)
        location, db = (chosen.item() for chosen in self._batch.select(ONLY, flashes))
        return None if location == STOP else self._stimulus(self._grid.tested.item(location), db)

    def _update(self, flash: Presentation) -> None:
        tell_batch(self._batch, self._locations.get(flash.point, BLIND_SPOT), flash)
        self._presentations.append(flash)

    def _stimulus(self, point: int, db: int) -> Stimulus:
        x, y = self._grid.points[point]
        return Stimulus(-x if self._options.eye == "OS" else x, y, db, point)

    def _only(self, answer: bool, limit: int) -> Bools:
        """The tested points that gave this answer to the stimulus at a limit, and never gave the other."""
        points = {flash.point for flash in self._presentations if (flash.db, flash.seen) == (limit, answer)}
        points -= {flash.point for flash in self._presentations if flash.seen is (not answer)}
        return np.isin(np.arange(len(self._grid.points)), list(points - set(self._grid.blind_spot)))


def _presentation(stimulus: Stimulus, seen: object, response_ms: object, void: bool) -> Presentation:
    if not void and not _is_yes_or_no(seen):
        raise InputError(f"seen must be True or False, not {seen!r}; for a spoilt flash, pass void=True")
    return Presentation(**vars(stimulus), seen=None if void else bool(seen), response_ms=_time(response_ms))


def _known(value: Array) -> float | None:
    return None if math.isnan(value.item()) else float(value.item())


def _is_yes_or_no(value: object) -> bool:
    return isinstance(value, (bool, np.bool_, Integral)) and value in (0, 1)


def _time(ms: object) -> float | None:
    if ms is None:
        return None
    if not isinstance(ms, Real) or isinstance(ms, bool) or math.isinf(ms) or ms < 0:
        raise InputError(f"response_ms must be a number from 0 up, not {ms!r}")
    return None if math.isnan(ms) else float(ms)
