"""A user's one-exam `Strategy` as a batch, with checks on all that it gives back."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Bools, Floats, Ints
from wherenext.perimetry.core.posterior import Estimate
from wherenext.perimetry.core.strategy import STOP, BatchSettings, ExamSettings, Strategy

_METHODS = ("start", "select", "update", "estimate")


class OneAtATime:
    """A `BatchStrategy` that gives each exam a copy of the user's object."""

    def __init__(self, strategy: Any) -> None:
        if isinstance(strategy, type):
            raise InputError(f"a strategy is an object, not a class: write {strategy.__name__}()")
        if missing := [method for method in _METHODS if not callable(getattr(strategy, method, None))]:
            needs = f"a name, a run's folder, or an object with the methods {', '.join(_METHODS)}"
            raise InputError(f"a strategy is {needs}; {strategy!r:.60} lacks {', '.join(missing)}")
        self._strategy: Strategy = strategy
        self.grid = getattr(strategy, "grid", None)
        self.takes_any_stimulus = getattr(strategy, "takes_any_stimulus", False)

    def start_batch(self, settings: BatchSettings) -> _Copies:
        return _Copies(self._strategy, settings)


class _Copies:
    def __init__(self, strategy: Strategy, settings: BatchSettings) -> None:
        self._name, self._grid = type(strategy).__name__, settings.grid
        self._locations, self._stimuli = range(settings.grid.size), range(settings.brightest, settings.dimmest + 1)
        try:
            self._copies = [deepcopy(strategy) for _ in settings.keys]
        except TypeError as error:
            cause = f"each exam needs its own copy of {self._name}, which can't be made: {error}"
            raise InputError(f"{cause}; open files and connections in start(), not in __init__()") from error
        for exam, (copy, key, age) in enumerate(zip(self._copies, settings.keys, settings.age, strict=True)):
            previous = None if settings.previous is None else settings.previous[exam].copy()
            limits, rng = (settings.brightest, settings.dimmest), np.random.default_rng(key)
            copy.start(ExamSettings(settings.grid, float(age), previous, settings.likelihood, *limits, rng))

    def select(self, exams: Ints, flashes: int) -> tuple[Ints, Ints]:
        location, db = np.array([self._flash(self._copies[exam].select()) for exam in exams.tolist()], np.int64).T
        return location, db

    def update(self, exams: Ints, location: Ints, db: Ints, seen: Bools) -> None:
        for exam, *answer in zip(exams.tolist(), location.tolist(), db.tolist(), seen.tolist(), strict=True):
            self._copies[exam].update(*answer)

    def skip(self, exams: Ints, location: Ints, db: Ints) -> None:
        """A plain strategy hears only of answers."""

    def estimate(self, exams: Ints) -> Estimate:
        threshold, low, high = np.stack([self._field(self._copies[exam].estimate()) for exam in exams], axis=1)
        return Estimate(threshold, low, high)

    def _flash(self, selected: Any) -> tuple[int, int]:
        if selected is None:
            return STOP, 0
        try:
            location, db = map(float, selected)
        except (TypeError, ValueError):
            location = db = np.nan
        whole = location.is_integer() and db.is_integer()
        if not (whole and int(location) in self._locations and int(db) in self._stimuli):
            location_needs = f"a location from 0 to {self._locations[-1]}"
            db_needs = f"a whole dB from {self._stimuli[0]} to {self._stimuli[-1]}"
            cause = f"{self._name}.select() gave {selected!r:.60}"
            raise InputError(f"{cause}; it must give {location_needs} and {db_needs}, or None to stop")
        return int(location), int(db)

    def _field(self, estimated: Any) -> Floats:
        """[threshold, low or high; locations]."""
        size = self._grid.size
        try:
            field = np.array(estimated, dtype=np.float64)
        except (TypeError, ValueError):
            field = np.empty(0)
        if field.shape not in ((size,), (3, size)) or np.isinf(field).any():
            needs = f"{size} finite thresholds or NaN, one for each location, or three such rows: threshold, low, high"
            raise InputError(f"{self._name}.estimate() must give {needs}; it gave the shape {field.shape}")
        return field if field.ndim == 2 else np.vstack([field, np.full((2, size), np.nan)])
