"""Users' own strategies as batches, with checks on all that they give back."""

from __future__ import annotations

import math
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Bools, Floats, Ints
from wherenext.perimetry.core.posterior import Estimate
from wherenext.perimetry.core.scale import HIGHEST_DB, LOWEST_DB
from wherenext.perimetry.core.strategy import STOP, Batch, BatchSettings, BatchStrategy, ExamSettings, Strategy

_METHODS = ("start", "select", "update", "estimate")
_ATTRIBUTES = ("grid", "takes_any_stimulus", "keeps_to_budget")
"""Those that a strategy may have."""


class Checked:
    """A `BatchStrategy` whose every batch has its own copy of the user's, and refuses flashes that make no sense."""

    def __init__(self, strategy: BatchStrategy, name: str, copied: bool = True) -> None:
        self._strategy, self._name, self._copied = strategy, name, copied
        vars(self).update({key: getattr(strategy, key) for key in _ATTRIBUTES if hasattr(strategy, key)})

    def start_batch(self, settings: BatchSettings) -> _CheckedBatch:
        strategy = _copy(self._strategy) if self._copied else self._strategy
        return _CheckedBatch(strategy.start_batch(settings), settings, self._name)


class _CheckedBatch:
    def __init__(self, batch: Batch, settings: BatchSettings, name: str) -> None:
        if missing := [method for method in ("select", "update", "skip", "estimate") if not hasattr(batch, method)]:
            raise InputError(f"what {name}.start_batch() gives lacks {', '.join(missing)}")
        self._batch, self._settings, self._name = batch, settings, name

    def select(self, exams: Ints, flashes: int) -> tuple[Ints, Ints]:
        settings, selected = self._settings, self._batch.select(exams, flashes)
        flash = _numbers(selected, (2, len(exams)))
        location, db = flash
        on_grid = (location >= 0) & (location < settings.grid.size) & (flash == flash.round()).all(axis=0)
        if (wrong := (location != STOP) & ~(on_grid & (db >= settings.brightest) & (db <= settings.dimmest))).any():
            gave = f"{self._name}.select() gave ({location[wrong][0]:g}, {db[wrong][0]:g})"
            needs = f"a location from 0 to {settings.grid.size - 1}"
            needs += f" and a whole dB from {settings.brightest} to {settings.dimmest}"
            raise InputError(f"{gave}; it must give {needs}, or stop")
        return location.astype(np.int64), np.nan_to_num(db).astype(np.int64)

    def update(self, exams: Ints, location: Ints, db: Ints, seen: Bools, response_ms: Floats) -> None:
        self._batch.update(exams, location, db, seen, response_ms)

    def skip(self, exams: Ints, location: Ints, db: Ints) -> None:
        self._batch.skip(exams, location, db)

    def estimate(self, exams: Ints) -> Estimate:
        estimate, shape = self._batch.estimate(exams), (len(exams), self._settings.grid.size)
        parts = estimate[:3] if isinstance(estimate, Estimate) else (estimate, None, None)
        threshold, low, high = (_numbers(part, shape, wrong=np.nan if part is None else np.inf) for part in parts)
        if ((threshold < LOWEST_DB) | (threshold > HIGHEST_DB) | (low > high)).any():
            needs = f"{shape[1]} thresholds from {LOWEST_DB} to {HIGHEST_DB} dB or NaN, one for each location"
            raise InputError(
                f"{self._name}.estimate() must give {needs}, and any interval as its low end and then its high"
            )
        return Estimate(threshold, low, high)


class OneAtATime:
    """A `BatchStrategy` that gives each exam a copy of a plain `Strategy`."""

    def __init__(self, strategy: Any) -> None:
        if isinstance(strategy, type):
            raise InputError(f"a strategy is an object, not a class: write {strategy.__name__}()")
        if missing := [method for method in _METHODS if not callable(getattr(strategy, method, None))]:
            needs = f"a name, a run's folder, or an object with the methods {', '.join(_METHODS)}"
            raise InputError(f"a strategy is {needs}; {strategy!r:.60} lacks {', '.join(missing)}")
        self._strategy: Strategy = strategy
        vars(self).update({key: getattr(strategy, key) for key in _ATTRIBUTES if hasattr(strategy, key)})

    def start_batch(self, settings: BatchSettings) -> _Copies:
        return _Copies(self._strategy, settings)


class _Copies:
    def __init__(self, strategy: Strategy, settings: BatchSettings) -> None:
        self._size, self._takes_times = settings.grid.size, "response_ms" in signature(strategy.update).parameters
        self._copies = [_copy(strategy) for _ in settings.keys]
        for exam, (copy, key, age) in enumerate(zip(self._copies, settings.keys, settings.age, strict=True)):
            previous = None if settings.previous is None else settings.previous[exam].copy()
            device = settings.brightest, settings.dimmest, np.random.default_rng(key), settings.budget
            copy.start(ExamSettings(settings.grid, float(age), previous, settings.likelihood, *device))

    def select(self, exams: Ints, flashes: int) -> Any:
        selected = [self._copies[exam].select() for exam in exams.tolist()]
        location, db = np.array([_numbers(flash, (2,)) for flash in selected]).T
        # Only `None` stops a plain strategy, so a location of -1 must not pass for `STOP`.
        return np.where([flash is None for flash in selected], STOP, np.where(location == STOP, np.nan, location)), db

    def update(self, exams: Ints, location: Ints, db: Ints, seen: Bools, response_ms: Floats) -> None:
        for exam, *answer, ms in zip(*(a.tolist() for a in (exams, location, db, seen, response_ms)), strict=True):
            times = {"response_ms": None if math.isnan(ms) else ms} if self._takes_times else {}
            self._copies[exam].update(*answer, **times)

    def skip(self, exams: Ints, location: Ints, db: Ints) -> None:
        """A plain strategy hears only of answers."""

    def estimate(self, exams: Ints) -> Estimate:
        fields = np.full((3, len(exams), self._size), np.nan)
        for row, exam in enumerate(exams.tolist()):
            estimated: Any = self._copies[exam].estimate()
            rows = 3 if np.ndim(np.array(estimated, dtype=object)) == 2 else 1
            fields[:rows, row] = _numbers(estimated, (3, self._size)[rows == 1 :], np.inf)
        return Estimate(*fields)


def _copy(strategy: Any) -> Any:
    try:
        return deepcopy(strategy)
    except TypeError as error:
        cause = f"each exam needs its own copy of {type(strategy).__name__}, which can't be made: {error}"
        raise InputError(f"{cause}; open files and connections when it starts, and not in __init__()") from error


def _numbers(values: object, shape: tuple[int, ...], wrong: float = np.nan) -> Floats:
    """An array of this shape, which is full of `wrong` if the values aren't one."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    return array if array.shape == shape else np.full(shape, wrong)
