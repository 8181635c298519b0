"""Driving the engine with NumPy or torch, for one exam or a thousand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from wherenext.perimetry.core.arrays import NUMPY, Array, Bools, Floats, Ints, float32, namespace, on_host
from wherenext.perimetry.core.draws import uniform
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.posterior import Estimate
from wherenext.perimetry.core.reliability import Reliability
from wherenext.perimetry.core.strategy import BatchSettings, Log
from wherenext.perimetry.strategies.wholefield import engine
from wherenext.perimetry.strategies.wholefield.model import Model, Trained
from wherenext.perimetry.strategies.wholefield.presets import Preset
from wherenext.perimetry.strategies.wholefield.state import State
from wherenext.study.device import one_thread

_CHUNK = 12
"""Exams in one pass of the network: few enough to stay in the processor's cache."""
_model = lru_cache(maxsize=32)(Model)


@dataclass(frozen=True)
class WholeField:
    """Our strategy, with one set of weights and one preset."""

    grid: Grid | None
    """The one grid that the weights are for, if they aren't for any."""
    trained: Trained
    preset: Preset
    sha256: str | None = None
    """The hash of the checkpoint. A policy's follows that of its belief, after a plus sign."""
    takes_any_stimulus: ClassVar[bool] = True
    keeps_to_budget: ClassVar[bool] = True

    def start_batch(self, settings: BatchSettings) -> WholeFieldBatch:
        exam = settings.grid, settings.likelihood, (settings.brightest, settings.dimmest), settings.budget
        return WholeFieldBatch(_model(namespace(), self.trained, self.preset, *exam), settings)


class WholeFieldBatch:
    """The engine as a `Batch`."""

    def __init__(self, model: Model, settings: BatchSettings) -> None:
        self._xp = xp = model.xp
        previous = np.full((len(settings.keys), model.size), np.nan) if settings.previous is None else settings.previous
        suspicion = None if settings.suspicion is None else float32(xp, settings.suspicion)
        state = engine.start(model, settings.keys, float32(xp, settings.age), float32(xp, previous), InPlace, suspicion)
        assert isinstance(state, InPlace)
        self._state, self._alone = state, Alone(state) if len(settings.keys) == 1 and xp is NUMPY else None

    def select(self, exams: Ints, flashes: int) -> tuple[Ints, Ints]:
        location, db = engine.select(self._alone or self._state.of(exams))
        return on_host(location).reshape(-1), on_host(db).reshape(-1)

    def update(self, exams: Ints, location: Ints, db: Ints, seen: Bools | Ints, response_ms: Floats) -> None:
        flash = location, db, seen.astype(np.int64), response_ms.astype(np.float32)
        location, db, answer, response_ms = (part[0] if self._alone else self._xp.asarray(part) for part in flash)
        engine.update(self._alone or self._state.of(exams), engine.Stimuli(location, db), answer, response_ms)

    def skip(self, exams: Ints, location: Ints, db: Ints) -> None:
        self.update(exams, location, db, np.full_like(location, engine.VOID), np.full(len(exams), np.nan))

    def estimate(self, exams: Ints) -> Estimate:
        parts = [engine.estimate(self._state.of(chunk)) for chunk in _chunks(exams)]
        *fields, patients, cut_short = zip(*parts, strict=True)
        threshold, low, high = (_joined(db).astype(np.float64) for db in fields)
        return Estimate(
            threshold, low, high, Reliability(*map(_joined, zip(*patients, strict=True))), _joined(cut_short)
        )

    def reread(self, logs: Sequence[Log]) -> Floats:
        """Each location's likelihood, from the whole of some finished exams, [exams, locations, levels]."""
        state, xp = self._state, self._xp
        for exam, log in enumerate(logs):
            location, db, seen, ms = (column[: state.model.longest] for column in log)
            log_ms = np.log(np.where(seen, np.maximum(ms, 1), np.nan), dtype=np.float32)
            for name, column in {
                "location": location,
                "db": db,
                "answer": seen.astype(np.int64),
                "log_ms": log_ms,
            }.items():
                state.arrays[name][exam, : len(column)] = xp.asarray(column)
            state.arrays["answers"][exam], state.arrays["presses"][exam] = len(location), int(seen.sum())
        return on_host(engine.reread(state).likelihood).astype(np.float64)


class InPlace(State):
    """Some of a batch's exams. Reading an array gathers their rows of it, and replacing one writes them back."""

    def __init__(self, model: Model, keys: Array, arrays: dict[str, Array], rows: Ints | None = None) -> None:
        super().__init__(model, keys, arrays)
        self._rows = np.arange(len(keys)) if rows is None else rows
        self._counters = np.arange(model.size + 1)
        self._index: Ints | slice | int = slice(None) if rows is None else rows

    @staticmethod
    def _reader(name: str) -> Callable[[Any], Array]:
        return lambda state: state.arrays[name][state._index]

    def of(self, exams: Ints) -> Self:
        """A view of some of these exams, which shares the batch's arrays."""
        whole = len(exams) == len(self._rows)
        return self if whole else type(self)(self.model, self.keys, self.arrays, self._rows[exams])

    def random(self) -> tuple[Array, Array]:
        """Drawn by NumPy, as torch has no unsigned arithmetic."""
        counter = on_host(self.flashes)[..., None] * len(self._counters) + self._counters
        draws = self.model.xp.asarray(uniform(self.keys[self._index][..., None], counter))
        return draws[..., :-1], draws[..., -1][()]

    def log(self, *names: str) -> list[Array]:
        filled = int(self.answers.max())
        return [self.arrays[name][self._index, :filled] for name in names]

    def replace_log(self, **columns: Array) -> Self:
        for name, column in columns.items():
            self.arrays[name][self._index, : column.shape[1]] = column
        return self

    def may_hold(self, condition: Array) -> bool:
        return bool(np.count_nonzero(on_host(condition)))

    def at(self, location: Array, name: str) -> Array:
        return self.arrays[name][self._rows, location]

    def replace(self, **arrays: Array) -> Self:
        for name, array in arrays.items():
            self.arrays[name][self._index] = array
        return self

    def replace_at(self, place: Array, /, **values: Array) -> Self:
        for name, value in values.items():
            self.arrays[name][self._rows, place] = value
        return self

    def when(self, condition: Array, change: Callable[..., Self], *arguments: Array, costly: bool = False) -> Self:
        (chosen,) = on_host(condition).nonzero()
        if len(chosen) and not costly:
            self._apply(chosen, change, arguments)
        elif len(chosen):
            with one_thread():
                for chunk in _chunks(chosen):
                    self._apply(chunk, change, arguments)
        return self

    def _apply(self, exams: Ints, change: Callable[..., Self], arguments: tuple[Array, ...]) -> None:
        some = self.of(exams)
        change(some, *(arguments if some is self else (argument[exams] for argument in arguments)))


class Alone(InPlace):
    """The one exam of a batch of one. Its counts and flags are NumPy scalars, which are far quicker than arrays."""

    def __init__(self, whole: InPlace) -> None:
        super().__init__(whole.model, whole.keys, whole.arrays)
        self._whole, self._index = whole, 0

    def may_hold(self, condition: Array) -> bool:
        return bool(condition)

    def at(self, location: Array, name: str) -> Array:
        return self.arrays[name][0, location]

    def replace_at(self, place: Array, /, **values: Array) -> Self:
        for name, value in values.items():
            self.arrays[name][0, place] = value
        return self

    def when(self, condition: Array, change: Callable[..., Self], *arguments: Array, costly: bool = False) -> Self:
        if condition and costly:
            with one_thread():
                change(self._whole)
        return change(self, *arguments) if condition and not costly else self


def _chunks(exams: Ints) -> list[Ints]:
    return [exams[start : start + _CHUNK] for start in range(0, len(exams), _CHUNK)]


def _joined(parts: tuple[Array, ...]) -> Array:
    return np.concatenate(list(map(on_host, parts)))
