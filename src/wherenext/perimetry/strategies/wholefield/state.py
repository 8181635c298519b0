"""All that our strategy knows about some exams, and the few ways in which the engine changes it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from wherenext.perimetry.core.arrays import Array
from wherenext.perimetry.core.draws import uniform

if TYPE_CHECKING:
    from wherenext.perimetry.strategies.wholefield.model import Model


class State:
    """Arrays whose first axis is the exam. Those with no shape in their description are [exams].

    These methods are pure and have no branches, as a graph needs. `batch.InPlace` gives the same results, but
    skips the exams that need no work and overwrites its arrays. The engine must suit both, so it never uses a state
    again after changing it. Outside its costly changes it must also suit `batch.Alone`, whose arrays have no axis for
    the exam.
    """

    age: Array
    """Years, or NaN."""
    previous: Array
    """The thresholds that earlier tests lead us to expect, or NaN, [exams, locations]."""
    follow_up: Array
    """Whether there are any."""
    suspicion: Array
    """The probability, from those tests, that each location is getting worse, [exams, locations]."""
    drift: Array
    """How far the whole field has moved since, in dB."""
    context: Array
    """What the age tells the network, [exams, locations, channels]."""
    past: Array
    """The same, with `previous` and `drift`."""

    location: Array
    """With the next four, the log of answers in their order, [exams, answers]. A row that is not yet filled has -1."""
    db: Array
    answer: Array
    log_ms: Array
    """The log of the response time, or NaN."""
    attended: Array
    """The probability that the patient was attending."""

    patient: Array
    """The probability of each frequency-of-seeing curve, [exams, curves]."""
    p_seen: Array
    """Their average as of the last revision, [exams, stimuli, levels]. The two rates are of that time too."""
    false_positive: Array
    false_negative: Array
    baseline: Array
    """With the next four, the `Timing` of the patient's responses."""
    slope: Array
    scatter: Array
    trust: Array
    earliest: Array
    absence: Array
    """The log odds that the patient is now in a spell of inattention."""
    inattentive: Array
    """Whether those are high enough to check."""

    prior: Array
    """What the rest of the field implies at each location, [exams, locations, levels]."""
    expected: Array
    """The same, given earlier tests too."""
    likelihood: Array
    """What its own answers say, of the same shape. The posterior is the product of the two."""
    mean: Array
    """Of the posterior, in dB, [exams, locations]."""
    gain: Array
    """The expected gain of the best flash at each location, in dB^2, [exams, locations]."""
    answered: Array
    """How many answers each location has had, [exams, locations]."""
    cost: Array
    well_seen: Array
    """The estimate above which a location is among the eye's best."""
    untested: Array
    """Whether a location has no answer that was given with attention, [exams, locations]."""
    wanted: Array
    """Whether it is untested, or its best flash gains at least the cost, [exams, locations]."""
    settled: Array
    """Whether no location is wanted."""
    hurried: Array
    """Whether the budget has only enough left for the untested locations."""
    change: Array
    """The squared moves of the means since the network last ran, in dB^2."""

    flashes: Array
    """How many have been shown. The next three count those outside the blind spot, those answered, and those seen."""
    on_field: Array
    answers: Array
    presses: Array
    silence: Array
    """Misses since the last press."""
    catch_trials: Array
    dimmest_shown: Array
    dimmest_answered: Array
    plain_answered: Array
    plain_missed: Array
    revised: Array
    """The count of answers at the last revision."""
    next_revision: Array
    last: Array
    """The location of the last flash outside the blind spot."""

    def __init__(self, model: Model, keys: Array, arrays: dict[str, Array]) -> None:
        self.model, self.keys, self.arrays = model, keys, arrays

    def __init_subclass__(cls) -> None:
        cls._define_arrays()

    @classmethod
    def _define_arrays(cls) -> None:
        for name in State.__annotations__:
            setattr(cls, name, property(cls._reader(name)))

    @staticmethod
    def _reader(name: str) -> Callable[[Any], Array]:
        return lambda state: state.arrays[name]

    def random(self) -> tuple[Array, Array]:
        """A uniform draw for each location, and one more. They depend only on the key and the count of flashes."""
        xp, size = self.model.xp, self.model.size
        draws = uniform(self.keys[:, None], self.flashes[:, None] * (size + 1) + xp.arange(size + 1), xp)
        return draws[:, :size], draws[:, size]

    def log(self, *names: str) -> list[Array]:
        """Columns of the log of answers. Rows that no exam has filled may be left off."""
        return [self.arrays[name] for name in names]

    def replace_log(self, **columns: Array) -> Self:
        return self.replace(**columns)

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

    def replace_at(self, place: Array, /, **values: Array) -> Self:
        """The reverse of `at`. It also writes a row of the log."""
        here = self.model.xp.arange(self.arrays[next(iter(values))].shape[1]) == place[:, None]
        return self._where(here, {name: value[:, None, ...] for name, value in values.items()})

    def when(self, condition: Array, change: Callable[..., Self], *arguments: Array, costly: bool = False) -> Self:
        """`change(state, *arguments)` for the exams whose condition holds. Each argument's first axis is the exam.

        A `costly` change works on every location, and takes no arguments.
        """
        changed = change(self, *arguments).arrays
        return self._where(condition, {name: new for name, new in changed.items() if new is not self.arrays[name]})

    def _where(self, condition: Array, values: dict[str, Array]) -> Self:
        xp, chosen = self.model.xp, {}
        for name, new in values.items():
            old = self.arrays[name]
            chosen[name] = xp.where(condition[(..., *[None] * (old.ndim - condition.ndim))], new, old)
        return self.replace(**chosen)


State._define_arrays()
