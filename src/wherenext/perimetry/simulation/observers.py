"""Simulated patients. A strategy never sees one: it reads answers by its own `Likelihood`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.psychometric import FrequencyOfSeeing
from wherenext.perimetry.core.scale import LEVELS

SEEN_SECONDS, MISSED_SECONDS = 1.0, 1.5
"""How long a presentation is taken to last. A miss waits out the response window."""


class Observer(FrequencyOfSeeing):
    """A simulated patient who answers every flash by this curve, never tires, and gives no response times."""

    def responder(self, grid: Grid, eyes: Eyes, seed: int) -> Responder:
        thresholds, which = np.unique(eyes.truth, return_inverse=True)
        table, untimed = self.p_seen(thresholds[:, None], LEVELS).ravel(), np.full(len(eyes.rows), np.nan)
        starts = which.reshape(eyes.truth.shape) * len(LEVELS)
        return lambda exams, location, db, _: (table[starts[exams, location] + db], untimed[: len(exams)])


class Trial(NamedTuple):
    """What an observer of the user's own is told about one flash."""

    threshold: float
    """The true threshold where the flash falls, in dB."""
    db: int
    x: float
    """With `y`, degrees from fixation in right-eye form."""
    y: float
    number: int
    """The flash's place in its exam, from 1."""
    field: int
    """The exam's number, from 0. The cohort's fields come first, and then the eyes that `compare` makes."""
    id: str
    """The patient's, in lower case."""
    age: float


@dataclass(frozen=True)
class Eyes:
    """A batch of a cohort's fields. It is all that a worker needs to know of the cohort."""

    number: int
    rows: Ints
    """In the cohort. An exam's random numbers depend on its row, and not on its batch."""
    truth: Floats
    age: Floats
    previous: Floats | None
    patient: NDArray[np.str_]
    visit: int = 0

    @property
    def exam_numbers(self) -> Ints:
        """What each exam's draws depend on. What belongs to an eye, such as its curves, depends on its row alone."""
        return self.rows + (self.visit << 32)


Responder = Callable[[Ints, Ints, Ints, int], tuple[Floats, Floats]]
"""From some exams of a batch, their locations and dB, and how many flashes they have had, to the chance of "seen"
and the time in ms that a press would take, or NaN."""


@runtime_checkable
class Responding(Protocol):
    def responder(self, grid: Grid, eyes: Eyes, seed: int) -> Responder: ...


ObserverFunction = Callable[[Trial], float | tuple[float, float | None]]
"""Gives the chance of "seen", or the answer itself as True or False. It may add the response time in ms."""
AnyObserver = Responding | ObserverFunction

OBSERVERS = {"clinic": Observer(0.03, 0.01), "unreliable": Observer(0.15, 0.10), "ideal": Observer(0.0, 0.0, sd=1.0)}


def find_observer(observer: str | Observer) -> Observer:
    """The curve of that name, or the one given."""
    if not isinstance(observer, str | Observer):
        raise InputError(f"observer must be a name, such as clinic, or an Observer, not {observer!r:.60}")
    return observer if isinstance(observer, Observer) else look_up("observer", observer, OBSERVERS)


def responder(observer: AnyObserver, grid: Grid, eyes: Eyes, seed: int) -> Responder:
    """How an observer answers in a batch of eyes."""
    if isinstance(observer, Responding):
        return observer.responder(grid, eyes, seed)

    def one_by_one(exams: Ints, location: Ints, db: Ints, flashes: int) -> tuple[Floats, Floats]:
        number = np.full(len(exams), flashes + 1)
        columns = (
            eyes.truth[exams, location],
            db,
            *grid.xy[location].T,
            number,
            eyes.rows[exams],
            eyes.patient[exams],
            eyes.age[exams],
        )
        trials = zip(*(column.tolist() for column in columns), strict=True)
        chance, ms = np.array([_response(observer, Trial(*trial)) for trial in trials]).T
        return chance, ms

    return one_by_one


def _response(observer: ObserverFunction, trial: Trial) -> tuple[float, float]:
    given = observer(trial)
    try:
        chance, ms = (
            np.nan if part is None else float(part) for part in (given if isinstance(given, tuple) else (given, None))
        )
    except (TypeError, ValueError):
        chance = ms = np.nan
    if not 0 <= chance <= 1 or ms < 0 or ms == np.inf:
        needs = "True, False or a chance from 0 to 1, or a pair of that and a response time in ms"
        raise InputError(f"an observer must give {needs}; for {trial} it gave {given!r:.60}")
    return chance, ms
