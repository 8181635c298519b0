"""Driving the engine with NumPy or torch, for one exam or a thousand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np

from wherenext.perimetry.core.arrays import Array, Bools, Ints, float32, namespace, on_host
from wherenext.perimetry.core.draws import uniform
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.posterior import Estimate, Reliability
from wherenext.perimetry.core.strategy import BatchSettings
from wherenext.perimetry.strategies.wholefield import engine
from wherenext.perimetry.strategies.wholefield.model import Model, Trained
from wherenext.perimetry.strategies.wholefield.presets import Preset
from wherenext.perimetry.strategies.wholefield.state import State
from wherenext.study.device import one_thread

_CHUNK = 24
"""Exams in one pass of the network: few enough to stay in the processor's cache."""
_model = lru_cache(maxsize=32)(Model)


@dataclass(frozen=True)
class WholeField:
    """Our strategy, with one set of weights and one preset."""

    grid: Grid
    trained: Trained
    preset: Preset
    sha256: str | None = None
    """The hash of the checkpoint. A policy's follows that of its belief, after a plus sign."""
    takes_any_stimulus: ClassVar[bool] = True

    def start_batch(self, settings: BatchSettings) -> WholeFieldBatch:
        limits = settings.brightest, settings.dimmest
        return WholeFieldBatch(_model(namespace(), self.trained, self.preset, settings.likelihood, *limits), settings)


class WholeFieldBatch:
    """The engine as a `Batch`."""

    def __init__(self, model: Model, settings: BatchSettings) -> None:
        self._xp = xp = model.xp
        previous = np.full((len(settings.keys), model.size), np.nan) if settings.previous is None else settings.previous
        state = engine.start(model, settings.keys, float32(xp, settings.age), float32(xp, previous), InPlace)
        assert isinstance(state, InPlace)
        self._state = state

    def select(self, exams: Ints, flashes: int) -> tuple[Ints, Ints]:
        location, db = engine.select(self._state.of(exams))
        return on_host(location), on_host(db)

    def update(self, exams: Ints, location: Ints, db: Ints, seen: Bools | Ints) -> None:
        location, db, answer = map(self._xp.asarray, (location, db, seen.astype(np.int64)))
        engine.update(self._state.of(exams), engine.Stimuli(location, db), answer)

    def skip(self, exams: Ints, location: Ints, db: Ints) -> None:
        self.update(exams, location, db, np.full_like(location, engine.VOID))

    @one_thread()
    def estimate(self, exams: Ints) -> Estimate:
        parts = [engine.estimate(self._state.of(chunk)) for chunk in _chunks(exams)]
        threshold, low, high, patients = zip(*parts, strict=True)
        reliability = patients[0] and Reliability(*map(_joined, zip(*patients, strict=True)))
        fields = [_joined(db).astype(np.float64) for db in (threshold, low, high)]
        return Estimate(*fields)._replace(reliability=reliability)


class InPlace(State):
    """Some of a batch's exams. Reading an array gathers their rows of it, and replacing one writes them back."""

    def __init__(self, model: Model, keys: Array, arrays: dict[str, Array], rows: Ints | None = None) -> None:
        super().__init__(model, keys, arrays)
        self._rows = np.arange(len(keys)) if rows is None else rows
        self._counters = np.arange(model.size)
        self._index = slice(None) if rows is None else rows

    def __getattr__(self, name: str) -> Array:
        if name not in State.__annotations__:
            raise AttributeError(name)
        return self.arrays[name][self._index]

    def of(self, exams: Ints) -> Self:
        """A view of some of these exams, which shares the batch's arrays."""
        whole = len(exams) == len(self._rows)
        return self if whole else type(self)(self.model, self.keys, self.arrays, self._rows[exams])

    def random(self) -> Array:
        """Drawn by NumPy, as torch has no unsigned arithmetic."""
        counter = on_host(self.flashes)[:, None] * self.model.size + self._counters
        return self.model.xp.asarray(uniform(self.keys[self._index, None], counter))

    def may_hold(self, condition: Array) -> bool:
        return bool(np.count_nonzero(on_host(condition)))

    def at(self, location: Array, name: str) -> Array:
        return self.arrays[name][self._rows, location]

    def replace(self, **arrays: Array) -> Self:
        for name, array in arrays.items():
            self.arrays[name][self._index] = array
        return self

    def replace_at(self, location: Array, **values: Array) -> Self:
        for name, value in values.items():
            self.arrays[name][self._rows, location] = value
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


def _chunks(exams: Ints) -> list[Ints]:
    return [exams[start : start + _CHUNK] for start in range(0, len(exams), _CHUNK)]


def _joined(parts: tuple[Array, ...]) -> Array:
    return np.concatenate(list(map(on_host, parts)))
