"""One exam of one eye, driven by whoever shows the flashes."""

from __future__ import annotations

import math
import secrets
from dataclasses import dataclass
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.perimetry import arguments
from wherenext.perimetry.arrays import MAX_DB, Bools, Floats
from wherenext.perimetry.batch import CAP, ExamBatch, Flashes
from wherenext.perimetry.catalogue import find_strategy
from wherenext.perimetry.chance import exam_keys, uniform
from wherenext.perimetry.grid import Grid
from wherenext.perimetry.observer import Observer, find_observer
from wherenext.perimetry.record import MOST_FIXATION_LOSSES, OLDEST
from wherenext.perimetry.strategy import Briefing
from wherenext.study.device import one_thread

_CHECK_DB = 10
_CHECK_SPAN, _CHECK_GAP = 120, 10
"""Fixation checks are spread over this many flashes, with no more than one in each stretch of the gap."""


class OutOfOrderError(RuntimeError):
    """`ask`, `tell` or `result` was called out of turn. The exam is unharmed."""


@dataclass(frozen=True)
class Stimulus:
    """A flash to show."""

    x: float
    """Degrees to the right of fixation, in the tested eye's own field."""
    y: float
    """Degrees above fixation."""
    db: int
    """Attenuation from 10,000 asb: higher is dimmer."""
    point: int
    """Its index in the arrays of the result."""


@dataclass(frozen=True)
class Presentation(Stimulus):
    """A flash that was shown."""

    seen: bool | None
    """`None` if the flash was voided."""
    response_ms: float | None


@dataclass(frozen=True, eq=False)
class Field:
    """The result of an exam. Arrays hold a value for each point of the grid, in right-eye form."""

    threshold: Floats
    """dB, or NaN in the blind spot and wherever nothing is known."""
    low: Floats
    """With `high`, a 90% interval."""
    high: Floats
    below_range: Bools
    """The threshold lies at or past the brightest stimulus, so its value is a bound or an extrapolation."""
    above_range: Bools
    """The same, past the dimmest."""
    presentations: tuple[Presentation, ...]
    complete: bool
    """The strategy itself stopped the exam, not the cap or the caller."""
    false_positive_rate: float | None
    """Inferred from the answers, as is the next. `None` from a strategy that doesn't infer them."""
    false_negative_rate: float | None
    fixation_checks: int
    """Flashes in the blind spot that were answered."""
    fixation_losses: int
    """Those of them that were seen."""
    reliable: bool | None
    """False if lapses may well be many, or over 20% of fixation checks were seen. `None` if nothing tells."""
    eye: str
    grid: Grid
    seed: int


class Exam:
    """An exam that the caller drives: `ask`, show the flash, `tell`, and take the `result` at the end.

    Args:
        strategy: A strategy's name, or the folder of a trained run.
        eye: "OD" (right) or "OS" (left).
        age: In years, if known.
        seed: The same seed and answers give the same exam. By default, each exam has its own.
        previous: This eye's last thresholds, as in `Field.threshold`.
        assume: The observer that answers are taken to come from.
        db_range: The brightest and the dimmest stimulus that the device can show.
        cap: The most presentations, voided ones included.
        fixation_checks: The most flashes to put in the blind spot.
        grid: By default the 24-2, or the grid that a run was trained on.
    """

    def __init__(
        self,
        strategy: str | PathLike[str] = "standard",
        *,
        eye: str = "OD",
        age: float | None = None,
        seed: int | None = None,
        previous: ArrayLike | None = None,
        assume: str | Observer = "clinic",
        db_range: tuple[float, float] = (0, MAX_DB),
        cap: int = CAP,
        fixation_checks: int = 0,
        grid: Grid | None = None,
    ) -> None:
        self._eye = arguments.eye_named(eye)
        self._seed = secrets.randbits(32) if seed is None else arguments.whole("seed", seed, least=0)
        self._range = arguments.whole_range(db_range)
        if not isinstance(grid, Grid | None):
            raise InputError(f"grid must be a Grid, such as wherenext.perimetry.GRID_10_2, not {grid!r:.60}")
        examiner = find_strategy(strategy, grid)
        self._grid, cap = examiner.grid, arguments.whole("cap", cap, least=1)
        self._checks = _check_times(arguments.whole("fixation_checks", fixation_checks, least=0), cap, self._seed)
        if fixation_checks and not self._grid.blind_spot:
            raise InputError(f"fixation_checks needs a grid with a blind spot, and the {self._grid.name} has none")
        briefing = Briefing(
            exam_keys(self._seed, [0]),
            np.array([arguments.optional_number("age", age, OLDEST)]),
            find_observer(assume),
            None if previous is None else arguments.last_exam(previous, self._grid),
            *self._range,
        )
        with one_thread():
            self._batch = ExamBatch(examiner, briefing, cap)
        self._pending: tuple[Flashes | None, Stimulus] | None = None
        self._presentations: list[Presentation] = []
        self._over = False

    @one_thread()
    def ask(self) -> Stimulus | None:
        """The next flash, or `None` when the exam is over."""
        if self._pending:
            raise OutOfOrderError("the last stimulus has no answer yet: call tell(seen=...) or tell(void=True)")
        if self._batch.step in self._checks and not self._over:
            # The lower of the 24-2's two points is the one that lies inside most people's blind spot.
            flashes, point, db = None, self._grid.blind_spot[-1], int(np.clip(_CHECK_DB, *self._range))
        elif flashes := self._batch.ask():
            point, db = int(self._grid.tested[flashes.location[0]]), int(flashes.db[0])
        else:
            self._over = True
            return None
        x, y = self._grid.points[point]
        stimulus = Stimulus(-x if self._eye == "OS" else x, y, db, point)
        self._pending = flashes, stimulus
        return stimulus

    @one_thread()
    def tell(self, seen: bool | None = None, *, response_ms: float | None = None, void: bool = False) -> None:
        """Answer the last `ask`.

        `void=True` is for a flash that was spoilt, as by a blink: it is listed, but is not evidence.
        `response_ms` is listed too, and doesn't change the estimate.
        """
        if not self._pending:
            cause = "the exam is over" if self._over else "call ask() first, and tell() once for each stimulus"
            raise OutOfOrderError(f"there is no stimulus to answer: {cause}")
        if not arguments.is_yes_or_no(void):
            raise InputError(f"void must be True or False, not {void!r}")
        if not void and not arguments.is_yes_or_no(seen):
            raise InputError(f"seen must be True or False, not {seen!r}; for a spoilt flash, pass void=True")
        time = arguments.optional_number("response_ms", response_ms, math.inf)

        (flashes, stimulus), self._pending = self._pending, None
        if void or flashes is None:
            self._batch.skip()
        else:
            self._batch.tell(flashes, np.array([bool(seen)]))
        answer = None if void else bool(seen)
        self._presentations.append(
            Presentation(**vars(stimulus), seen=answer, response_ms=None if math.isnan(time) else time)
        )

    @one_thread()
    def result(self, *, partial: bool = False) -> Field:
        """The field. With `partial=True`, it is the field so far, and the exam can go on."""
        if not (self._over or partial):
            raise OutOfOrderError("the exam isn't over: go on until ask() gives None, or pass partial=True")
        estimate = self._batch.estimate()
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
            complete=self._over and not self._batch.capped[0],
            false_positive_rate=float(lapses.false_positive[0]) if lapses else None,
            false_negative_rate=float(lapses.false_negative[0]) if lapses else None,
            fixation_checks=answered,
            fixation_losses=losses,
            reliable=not any(flags) if flags else None,
            eye=self._eye,
            grid=self._grid,
            seed=self._seed,
        )

    def _only(self, answer: bool, limit: int) -> Bools:
        """The tested points that gave this answer to the stimulus at a limit, and never gave the other."""
        points = {flash.point for flash in self._presentations if (flash.db, flash.seen) == (limit, answer)}
        points -= {flash.point for flash in self._presentations if flash.seen is (not answer)}
        return np.isin(np.arange(len(self._grid.points)), list(points - set(self._grid.blind_spot)))


def _check_times(count: int, cap: int, seed: int) -> set[int]:
    """The presentations, from 0, that are fixation checks. No two are adjacent."""
    length = max(_CHECK_GAP, min(_CHECK_SPAN, cap) // max(count, 1))
    stretch = np.arange(min(count, cap // length, CAP))
    place = 1 + (length - 1) * uniform(exam_keys(seed, [0], stream=2), stretch)
    return set((length * stretch + place.astype(np.int64)).tolist())
