"""All that our strategy knows about some exams, and the few ways in which the engine changes it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from wherenext.perimetry.core.arrays import Array
from wherenext.perimetry.core.draws import uniform

if TYPE_CHECKING:
    from wherenext.perimetry.strategies.wholefield.model import Model


class State:
    """Arrays whose first axis is the exam. Those with no shape in their description are [exams].

    These methods are pure and have no branches, as a graph needs. `batch.InPlace` gives the same results, but
    skips the exams that need no work and overwrites its arrays. The engine
    must suit both, so it never uses a state again after changing it.
    """

    age: Array
    """Years, or NaN."""
    previous: Array
    """The last exam's thresholds, or NaN, [exams, locations]."""
    drift: Array
    """How far the whole field has moved since that exam, in dB."""
    context: Array
    """What those three tell the network, [exams, locations, channels]."""

    joint: Array
    """The likelihood of a location's own answers under each pair of lapse rates, [exams, locations, pairs, levels]."""
    lapse_posterior: Array
    """The probability of each pair, [exams, pairs]."""
    false_positive: Array
    """The patient's expected rate, as is `false_negative`."""
    false_negative: Array
    likelihood: Array
    """`joint` with the pairs averaged out, [exams, locations, levels]."""
    posterior: Array
    """[exams, locations, levels]."""
    gain: Array
    """The expected gain of the best flash at each location, in dB^2, [exams, locations]."""
    untested: Array
    """Whether a location has no answer yet, [exams, locations]."""
    wanted: Array
    """Whether it is untested, or its best flash gains at least its cost, [exams, locations]."""
    settled: Array
    """Whether no location is wanted."""

    change: Array
    """The squared moves of the estimates since the network last ran, in dB^2."""
    answers_unweighed: Array
    """Answers since the lapse rates and the drift were last revised."""
    flashes: Array
    """How many have been shown, of any kind."""
    catch_trials: Array
    last: Array
    """The location of the last flash outside the blind spot."""

    def __init__(self, model: Model, keys: Array, arrays: dict[str, Array]) -> None:
        self.model, self.keys, self.arrays = model, keys, arrays

    def __getattr__(self, name: str) -> Array:
        if name not in State.__annotations__:
            raise AttributeError(name)
        return self.arrays[name]

    def random(self) -> Array:
        """A uniform draw for each location, which depends only on the exam's key and its count of flashes."""
        xp, size = self.model.xp, self.model.size
        return uniform(self.keys[:, None], self.flashes[:, None] * size + xp.arange(size), xp)

    def may_hold(self, condition: Array) -> bool:
        """False only if the condition is known to hold for no exam, so that work which depends on it can be skipped."""
        return True

    def at(self, location: Array, name: str) -> Array:
        """One location of each exam: [exams, locations, ...] -> [exams, ...]."""
        xp, array = self.model.xp, self.arrays[name]
        exams, size, *rest = array.shape
        return xp.take(xp.reshape(array, (exams * size, *rest)), xp.arange(exams) * size + location % size, axis=0)

    def replace(self, **arrays: Array) -> Self:
        return type(self)(self.model, self.keys, self.arrays | arrays)

    def replace_at(self, location: Array, **values: Array) -> Self:
        """The reverse of `at`."""
        here = self.model.xp.arange(self.model.size) == location[:, None]
        return self._where(here, {name: value[:, None, ...] for name, value in values.items()})

    def when(self, condition: Array, change: Callable[..., Self], *arguments: Array, costly: bool = False) -> Self:
        """`change(state, *arguments)` for the exams whose condition holds. Each argument's first axis is the exam.

        `costly` is a hint that the change works on every location.
        """
        changed = change(self, *arguments).arrays
        return self._where(condition, {name: new for name, new in changed.items() if new is not self.arrays[name]})

    def _where(self, condition: Array, values: dict[str, Array]) -> Self:
        xp, chosen = self.model.xp, {}
        for name, new in values.items():
            old = self.arrays[name]
            chosen[name] = xp.where(condition[(..., *[None] * (old.ndim - condition.ndim))], new, old)
        return self.replace(**chosen)
