"""The interface between an exam and whatever chooses its flashes.

A `Strategy` gives one exam, and is the easy one to write. A `BatchStrategy` gives many in lockstep, which makes
simulation far quicker. Both test *locations*: the points of a grid that lie outside its blind spot.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from wherenext.perimetry.core.arrays import Bools, Floats, Ints, Keys
from wherenext.perimetry.core.fields import Presentation
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.posterior import Estimate
from wherenext.perimetry.core.psychometric import Likelihood
from wherenext.perimetry.core.scale import MAX_DB

CAP = 1000
"""The default limit on an exam's presentations, voided ones included."""
STOP = -1
"""The location that a batch selects for an exam that is over."""
BLIND_SPOT = -2
"""The location of a fixation check."""
ONLY = np.array([0])
"""The exams of a batch of one."""


@dataclass(frozen=True)
class ExamSettings:
    """All that a strategy is told about an eye before it starts. The true field is not here."""

    grid: Grid
    age: float
    """Years, or NaN if unknown."""
    previous: Floats | None
    """The last exam's thresholds, with NaN where they are unknown, [locations]."""
    likelihood: Likelihood
    """The assumed curve. `table[seen, db]` is the chance of that answer for each threshold from 0 to 40 dB."""
    brightest: int
    """With `dimmest`, the stimuli that the device can show, in dB."""
    dimmest: int
    rng: np.random.Generator
    """Take all random numbers from here, so that a seed repeats the exam."""
    budget: int | None = None
    """The most flashes that `select` will be asked for, in an exam with a time budget. Spoilt ones count."""


@runtime_checkable
class Strategy(Protocol):
    """One exam of one eye. Every exam gets its own deep copy of the object, so keep the exam's state on `self`.

    Four attributes are optional. `name` replaces the class's name in results. `grid` says that the strategy works on
    that grid alone. `takes_any_stimulus = True` says that `update` takes flashes which `select` didn't choose, so
    that `Exam.replay` accepts them. `keeps_to_budget = True` says that it plans for `budget`, so that it may be given
    `minutes`. `estimate` may be called at any time, and `compare` scores a NaN as the population's typical value.
    """

    def start(self, settings: ExamSettings) -> None:
        """Prepare for the exam."""

    def select(self) -> tuple[int, int] | None:
        """The next flash as a location and a whole dB, or `None` to stop. A spoilt flash gets no `update`."""

    def update(self, location: int, db: int, seen: bool) -> None:
        """Take in the answer to the flash that was just selected. Add a parameter `response_ms` to be told that too."""

    def estimate(self) -> ArrayLike:
        """Each location's threshold so far, or NaN. Three rows give the threshold, and its 90% interval's ends."""


@dataclass(frozen=True)
class BatchSettings:
    """`ExamSettings` for many eyes. The first axis of each array is the exam."""

    grid: Grid
    keys: Keys
    """Each exam's seed."""
    age: Floats
    likelihood: Likelihood
    previous: Floats | None = None
    brightest: int = 0
    dimmest: int = MAX_DB
    budget: int | None = None
    suspicion: Floats | None = None
    """The probability, from earlier tests, that each location is getting worse."""


class Log(NamedTuple):
    """The flashes of one exam that are evidence, in order. Each array is [answers]."""

    location: Ints
    db: Ints
    seen: Bools
    response_ms: Floats


class Batch(Protocol):
    """Exams in lockstep. `exams` picks distinct ones in rising order, and the other arrays line up with it."""

    def select(self, exams: Ints, flashes: int) -> tuple[Ints, Ints]:
        """The location (or `STOP`) and the dB of the next flash, in exams that have each had this many."""

    def update(self, exams: Ints, location: Ints, db: Ints, seen: Bools, response_ms: Floats) -> None:
        """Take in the answers. A time is NaN where it is unknown."""

    def skip(self, exams: Ints, location: Ints, db: Ints) -> None:
        """Hear of flashes that are no evidence: spoilt ones, and fixation checks, whose location is `BLIND_SPOT`."""

    def estimate(self, exams: Ints) -> Estimate:
        """The fields so far. Looking must not change how the exams go on."""


@runtime_checkable
class BatchStrategy(Protocol):
    """It holds no exam's state. `start_batch` gives an object with the four methods of `Batch`, in this module."""

    def start_batch(self, settings: BatchSettings) -> Batch: ...


def tell_batch(batch: Batch, location: int, flash: Presentation) -> None:
    """Hand a flash to a batch of one."""
    where, db = np.array([location]), np.array([flash.db])
    if flash.seen is None or location == BLIND_SPOT:
        batch.skip(ONLY, where, db)
    else:
        batch.update(ONLY, where, db, np.array([flash.seen]), np.array([flash.response_ms], dtype=np.float64))
