"""One exam of one eye, driven by whoever shows the flashes."""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Bools
from wherenext.perimetry.core.draws import FIXATION, exam_keys
from wherenext.perimetry.core.fields import Field, Presentation, Stimulus
from wherenext.perimetry.core.fixation import MOST_FIXATION_LOSSES, FixationChecks
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.options import ExamOptions
from wherenext.perimetry.core.psychometric import FrequencyOfSeeing, find_likelihood
from wherenext.perimetry.core.scale import MAX_DB
from wherenext.perimetry.core.strategy import BLIND_SPOT, CAP, STOP, BatchSettings
from wherenext.perimetry.strategies.registry import AnyStrategy, find_strategy, grid_for, name_of

_ONLY = np.array([0])
"""An exam is a batch of one."""


class OutOfOrderError(RuntimeError):
    """`ask`, `tell` or `result` was called out of turn. The exam is unharmed."""


class Shown(Protocol):
    """A flash that was shown, such as a `Presentation`."""

    @property
    def x(self) -> float: ...
    @property
    def y(self) -> float: ...
    @property
    def db(self) -> int: ...
    @property
    def seen(self) -> bool | None: ...
    @property
    def response_ms(self) -> float | None: ...


class Exam:
    """An exam that the caller drives: `ask`, show the flash, `tell`, and take the `result` at the end.

    Args:
        strategy: A strategy's name, the folder of a trained run, or an object that follows `Strategy`.
        eye: "OD" (right) or "OS" (left).
        age: In years, if known.
        seed: The same seed and answers give the same exam. By default, each exam has its own.
        previous: This eye's last thresholds, as in `Field.threshold`.
        assume: The frequency-of-seeing curve by which answers are read, or its name.
        db_range: The brightest and the dimmest stimulus that the device can show.
        cap: The most presentations, voided ones included.
        fixation_checks: The most flashes to put in the blind spot.
        grid: By default the 24-2, or the grid that a run was trained on.
    """

    def __init__(
        self,
        strategy: AnyStrategy = "standard",
        *,
        eye: str = "OD",
        age: float | None = None,
        seed: int | None = None,
        previous: ArrayLike | None = None,
        assume: str | FrequencyOfSeeing = "clinic",
        db_range: tuple[float, float] = (0, MAX_DB),
        cap: int = CAP,
        fixation_checks: int = 0,
        grid: Grid | None = None,
    ) -> None:
        self._options = options = ExamOptions.of(
            eye, age=age, seed=seed, previous=previous, db_range=db_range, cap=cap, fixation_checks=fixation_checks
        )
        self._seed = secrets.randbits(32) if options.seed is None else options.seed
        self._strategy, self._name = find_strategy(strategy), name_of(strategy)
        self._grid, self._range = grid_for(self._strategy, grid, self._name), options.whole_range()
        self._locations = {point: location for location, point in enumerate(self._grid.tested.tolist())}
        self._checks = FixationChecks(options.fixation_checks, self._grid, self._range, options.cap)
        due = self._checks.due(exam_keys(self._seed, _ONLY, FIXATION), np.arange(self._checks.end))
        self._check_times = set(np.flatnonzero(due).tolist())
        settings = BatchSettings(
            self._grid,
            exam_keys(self._seed, _ONLY),
            np.array([options.age], dtype=np.float64),
            find_likelihood(assume),
            options.previous_on(self._grid),
            *self._range,
        )
        self._batch = self._strategy.start_batch(settings)
        self._pending: Stimulus | None = None
        self._presentations: list[Presentation] = []
        self._over = self._complete = False

    def ask(self) -> Stimulus | None:
        """The next flash, or `None` when the exam is over."""
        self._require_no_pending()
        if not self._over:
            stimulus = self._select()
            self._complete = stimulus is None
            self._over = self._complete or len(self._presentations) >= self._options.cap
            self._pending = None if self._over else stimulus
        return self._pending

    def tell(self, seen: bool | None = None, *, response_ms: float | None = None, void: bool = False) -> None:
        """Answer the last `ask`.

        `void=True` is for a flash that was spoilt, as by a blink: it is listed, but is not evidence.
        `response_ms` is listed too, and doesn't change the estimate.
        """
        if not self._pending:
            cause = "the exam is over" if self._over else "call ask() first, and tell() once for each stimulus"
            raise OutOfOrderError(f"there is no stimulus to answer: {cause}")
        if not _is_yes_or_no(void):
            raise InputError(f"void must be True or False, not {void!r}")
        self._update(self._pending, seen, response_ms, void)
        self._pending = None

    def replay(self, presentations: Iterable[Shown]) -> None:
        """Take in the flashes of an exam that was interrupted, such as a partial result's `presentations`.

        Our strategy and RLPeri take any flashes, so an exam outlives a change of their weights or rules. Another
        strategy must be one that would select these very flashes again, so give it the same seed and options.
        """
        self._require_no_pending()
        if self._over:
            raise OutOfOrderError("the exam is over")
        side = -1 if self._options.eye == "OS" else 1
        points = {(side * x, y): point for point, (x, y) in enumerate(self._grid.points)}
        for flash in presentations:
            number, point = len(self._presentations) + 1, points.get((flash.x, flash.y))
            if point is None or flash.db not in range(self._range[0], self._range[1] + 1):
                raise InputError(f"flash {number} is not on this exam's grid, or not in its range of dB")
            if number > self._options.cap:
                raise InputError(f"there are more flashes than this exam's cap of {self._options.cap}")
            stimulus = self._stimulus(point, int(flash.db))
            # Selecting moves a strategy's random numbers on, so it is done even if any stimulus will do.
            if self._select() != stimulus and not getattr(self._strategy, "takes_any_stimulus", False):
                raise InputError(f"{self._name} would not show flash {number} of this exam, so it can't go on")
            self._update(stimulus, flash.seen, flash.response_ms, void=flash.seen is None)

    def result(self, *, partial: bool = False) -> Field:
        """The field. With `partial=True`, it is the field so far, and the exam can go on."""
        if not (self._over or partial):
            raise OutOfOrderError("the exam isn't over: go on until ask() gives None, or pass partial=True")
        estimate = self._batch.estimate(_ONLY)
        threshold, low, high = (self._grid.to_points(values[0]) for values in estimate[:3])
        checks = [flash.seen for flash in self._presentations if flash.point in self._grid.blind_spot]
        answered, losses = len(checks) - checks.count(None), checks.count(True)
        # Until something is seen, a blind eye can't be told from a dead button.
        lapses = estimate.reliability if any(flash.seen for flash in self._presentations) else None
        flags = [
            *([lapses.flagged[0]] if lapses else []),
            *([losses > MOST_FIXATION_LOSSES * answered] if answered else []),
        ]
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
            complete=self._complete,
            false_positive_rate=float(lapses.false_positive[0]) if lapses else None,
            false_negative_rate=float(lapses.false_negative[0]) if lapses else None,
            fixation_checks=answered,
            fixation_losses=losses,
            reliable=not any(flags) if flags else None,
            eye=self._options.eye,
            grid=self._grid,
            seed=self._seed,
            age=self._options.age,
            strategy=self._name,
            db_range=self._range,
        )

    def _select(self) -> Stimulus | None:
        flashes = len(self._presentations)
        if flashes in self._check_times:
            return self._stimulus(self._checks.point, self._checks.db)
        location, db = (chosen.item() for chosen in self._batch.select(_ONLY, flashes))
        return None if location == STOP else self._stimulus(self._grid.tested.item(location), db)

    def _update(self, stimulus: Stimulus, seen: bool | None, response_ms: float | None, void: bool) -> None:
        if not void and not _is_yes_or_no(seen):
            raise InputError(f"seen must be True or False, not {seen!r}; for a spoilt flash, pass void=True")
        flash = Presentation(**vars(stimulus), seen=None if void else bool(seen), response_ms=_time(response_ms))
        location = np.array([self._locations.get(stimulus.point, BLIND_SPOT)])
        if void or location[0] == BLIND_SPOT:
            self._batch.skip(_ONLY, location, np.array([stimulus.db]))
        else:
            self._batch.update(_ONLY, location, np.array([stimulus.db]), np.array([flash.seen]))
        self._presentations.append(flash)

    def _stimulus(self, point: int, db: int) -> Stimulus:
        x, y = self._grid.points[point]
        return Stimulus(-x if self._options.eye == "OS" else x, y, db, point)

    def _require_no_pending(self) -> None:
        if self._pending:
            raise OutOfOrderError("the last stimulus has no answer yet: call tell(seen=...) or tell(void=True)")

    def _only(self, answer: bool, limit: int) -> Bools:
        """The tested points that gave this answer to the stimulus at a limit, and never gave the other."""
        points = {flash.point for flash in self._presentations if (flash.db, flash.seen) == (limit, answer)}
        points -= {flash.point for flash in self._presentations if flash.seen is (not answer)}
        return np.isin(np.arange(len(self._grid.points)), list(points - set(self._grid.blind_spot)))


def _is_yes_or_no(value: object) -> bool:
    return isinstance(value, (bool, np.bool_, Integral)) and value in (0, 1)


def _time(ms: object) -> float | None:
    if ms is None:
        return None
    if not isinstance(ms, Real) or isinstance(ms, bool) or math.isinf(ms) or ms < 0:
        raise InputError(f"response_ms must be a number from 0 up, not {ms!r}")
    return None if math.isnan(ms) else float(ms)
