"""Simulated patients. A strategy never sees one: it reads answers by its own `Likelihood`."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.psychometric import FrequencyOfSeeing
from wherenext.perimetry.core.scale import LEVELS

SEEN_SECONDS, MISSED_SECONDS = 1.0, 1.5
"""How long a presentation is taken to last. A miss waits out the response window."""


class Observer(FrequencyOfSeeing):
    """A simulated patient who answers every flash by this curve, and never tires."""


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
    """Which of the cohort's fields is being examined, from 0. Eyes with planted defects are numbered on their own."""
    age: float


ObserverFunction = Callable[[Trial], float]
"""Gives the chance of "seen", or the answer itself as True or False."""
AnyObserver = Observer | ObserverFunction
Chances = Callable[[Ints, Ints, Ints, int], Floats]
"""From some exams of a batch, their locations and dB, and how many flashes they have had, to the chance of "seen"."""

OBSERVERS = {"clinic": Observer(0.03, 0.01), "unreliable": Observer(0.15, 0.10), "ideal": Observer(0.0, 0.0, sd=1.0)}


def find_observer(observer: str | Observer) -> Observer:
    """The observer of that name, or the one given."""
    if not isinstance(observer, str | Observer):
        raise InputError(f"observer must be a name, such as clinic, or an Observer, not {observer!r:.60}")
    return observer if isinstance(observer, Observer) else look_up("observer", observer, OBSERVERS)


def chances(observer: AnyObserver, grid: Grid, truth: Floats, rows: Ints, age: Floats) -> Chances:
    """How an observer answers in a batch of eyes. `truth` is dB, [exams, locations], and `rows` number the eyes."""
    if isinstance(observer, Observer):
        thresholds, which = np.unique(truth, return_inverse=True)
        table, starts = observer.p_seen(thresholds[:, None], LEVELS).ravel(), which.reshape(truth.shape) * len(LEVELS)
        return lambda exams, location, db, _: table[starts[exams, location] + db]

    def one_by_one(exams: Ints, location: Ints, db: Ints, flashes: int) -> Floats:
        number = np.full(len(exams), flashes + 1)
        columns = truth[exams, location], db, *grid.xy[location].T, number, rows[exams], age[exams]
        return np.array(
            [_chance(observer, Trial(*trial)) for trial in zip(*(c.tolist() for c in columns), strict=True)]
        )

    return one_by_one


def _chance(observer: ObserverFunction, trial: Trial) -> float:
    chance: object = observer(trial)
    chance = chance.item() if isinstance(chance, np.ndarray | np.generic) and chance.size == 1 else chance
    if not (isinstance(chance, Real) and 0 <= float(chance) <= 1):
        raise InputError(
            f"an observer must give True, False or a chance from 0 to 1; for {trial} it gave {chance!r:.60}"
        )
    return float(chance)
