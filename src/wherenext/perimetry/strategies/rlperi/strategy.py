"""RLPeri as a strategy. It assumes nothing about the observer, and takes no notice of age or a previous exam."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wherenext.perimetry.core.arrays import Bools, Floats, Ints
from wherenext.perimetry.core.draws import uniform
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.population import Population, bundled_population
from wherenext.perimetry.core.posterior import Estimate, with_interval
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.core.strategy import STOP, BatchSettings
from wherenext.perimetry.strategies.rlperi.progress import Progress

Chooser = Callable[[Progress, Ints, Floats], tuple[Ints, Ints]]
"""An untested location and a first stimulus for each of some exams. It is given two random numbers for each."""


def at_random(progress: Progress, exams: Ints, chance: Floats) -> tuple[Ints, Ints]:
    """The paper's baseline."""
    rank = progress.untested[exams].cumsum(axis=1)
    return (rank > chance[:, :1] * rank[:, -1:]).argmax(axis=1), (chance[:, 1] * len(LEVELS)).astype(np.int64)


@dataclass(frozen=True)
class RLPeri:
    """Without a population of its own, it takes the bundled one, on any grid."""

    stop: int
    """dB."""
    population: Population | None = None
    choose: Chooser = at_random
    sha256: str | None = None
    """Of the checkpoint that the weights came from."""
    takes_any_stimulus: ClassVar[bool] = True

    @property
    def grid(self) -> Grid | None:
        return self.population.grid if self.population else None

    def start_batch(self, settings: BatchSettings) -> _Batch:
        return _Batch(self, settings)


class _Batch:
    def __init__(self, strategy: RLPeri, settings: BatchSettings) -> None:
        self._choose, self._keys = strategy.choose, settings.keys
        population = strategy.population or bundled_population(settings.grid)
        self._progress = Progress(population, strategy.stop, len(settings.keys), settings.brightest, settings.dimmest)

    def select(self, exams: Ints, flashes: int) -> tuple[Ints, Ints]:
        progress = self._progress
        between = exams[progress.location[exams] == STOP]
        if len(between := between[progress.untested[between].any(axis=1)]):
            chance = uniform(self._keys[between, None], 2 * flashes + np.arange(2))
            progress.open(between, *self._choose(progress, between, chance))
        return progress.location[exams], progress.stimulus(exams)

    def update(self, exams: Ints, location: Ints, db: Ints, seen: Bools, response_ms: Floats) -> None:
        self._progress.update(exams, location, db, seen)

    def skip(self, exams: Ints, location: Ints, db: Ints) -> None:
        """The same flash is selected again."""

    def estimate(self, exams: Ints) -> Estimate:
        return with_interval(self._progress.thresholds(exams, untested=np.nan), self._progress.posteriors(exams))
