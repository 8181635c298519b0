"""What every strategy must do, as checks that users can run on their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.fields import Field, Stimulus
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.strategy import CAP
from wherenext.perimetry.exam import Exam
from wherenext.perimetry.simulation.observers import Observer
from wherenext.perimetry.simulation.simulate import simulate
from wherenext.perimetry.strategies.registry import AnyStrategy, find_strategy, grid_for, name_of

_MOST_ERROR = 4.0
"""The RMS error in dB that a steady observer may be left with. It allows for coarse strategies, not for wrong ones."""


def check_strategy(strategy: AnyStrategy, *, grid: Grid | str | None = None) -> None:
    """Give a strategy some scripted exams, and raise `AssertionError` with every rule that it breaks.

    A strategy must stop within 1,000 flashes whatever the answers, measure a flawless patient to 4 dB, keep to the
    device's range, repeat an exam from the same seed and answers, take no spoilt flash as evidence, and give the
    same exam alone as among others.

    Call it from a test of your own. `grid` is by default the strategy's own, or the 24-2.
    """
    contract, broken = _Contract(strategy, grid), []
    for rule in _RULES:
        try:
            if fault := rule(contract):
                broken.append(f"- {rule.__doc__} {fault}")
        except InputError as error:
            broken.append(f"- {rule.__doc__} {error}")
    if broken:
        raise AssertionError("\n".join([f"{name_of(strategy)} breaks {len(broken)} of {len(_RULES)} rules:", *broken]))


class _Contract:
    """Each rule's docstring states it. A rule returns what went wrong, if anything did."""

    def __init__(self, strategy: AnyStrategy, grid: Grid | str | None) -> None:
        self._strategy, self._grid = strategy, grid_for(find_strategy(strategy), grid, name_of(strategy))
        x, y = np.array(self._grid.points).T
        self._truth: Floats = np.where((x < 0) & (y > 0), 12, (33 - 0.25 * np.hypot(x, y)).clip(min=20).round()) + 0.5

    def measures(self) -> str | None:
        """It must stop by itself, and measure an eye that answers without fail."""
        field = self._finish(self._exam(age=60))
        error = (field.threshold - self._truth)[self._grid.tested]
        if not field.complete:
            return f"It was still going after {CAP:,} flashes."
        if np.isnan(error).any():
            return f"{np.isnan(error).sum()} locations had no threshold."
        rms = np.sqrt(np.mean(error**2))
        return f"Its RMS error was {rms:.1f} dB." if rms > _MOST_ERROR else _unsound(field)

    def takes_any_answers(self) -> str | None:
        """It must stop, with a sound field, whatever the answers."""
        rng = np.random.default_rng(0)
        for patient, chance in {"sees nothing": 0, "sees everything": 1, "presses at random": 0.5}.items():
            field = self._finish(self._exam(), lambda _, chance=chance: rng.random() < chance)  # type: ignore[misc]
            # No strategy can be asked to settle on answers that mean nothing.
            if not (field.complete or 0 < chance < 1):
                return f"It was still going after {CAP:,} flashes, for a patient who {patient}."
            if fault := _unsound(field):
                return f"{fault} The patient {patient}."
        return None

    def keeps_to_the_range(self) -> str | None:
        """It must keep to the device's range."""
        shown = {flash.db for flash in self._finish(self._exam(db_range=(15, 26))).presentations}
        return None if shown <= set(range(15, 27)) else f"On a device of 15 to 26 dB, it showed {sorted(shown)}."

    def repeats(self) -> str | None:
        """The same seed and answers must give the same exam, however often its field is looked at."""
        watched = self._exam(cap=60)
        first, again = self._finish(self._exam(cap=60)), self._finish(self._exam(cap=60))
        looked = self._finish(watched, lambda flash: bool(watched.result(partial=True)) and self._sees(flash))
        if first.presentations != again.presentations:
            return "Two exams differed. Take random numbers from settings.rng, and keep no state outside the object."
        return None if looked.presentations == first.presentations else "estimate() changed the flashes."

    def ignores_voids(self) -> str | None:
        """A spoilt flash must be no evidence."""
        exam = self._exam(cap=400)
        before = exam.result(partial=True).threshold
        while exam.ask() is not None:
            exam.tell(void=True)
        if exam.result().complete:
            return "It ended an exam in which every flash was spoilt. Move on in update(), and not in select()."
        same = np.array_equal(before, exam.result().threshold, equal_nan=True)
        return None if same else "The thresholds moved, though every flash was spoilt."

    def keeps_exams_apart(self) -> str | None:
        """An exam must go the same way alone as among others."""
        truth = self._truth[self._grid.tested]
        fields = np.array([truth, truth[::-1], truth - 6])
        cohort = Cohort("contract", self._grid, fields, np.array(["a", "b", "c"]), np.full(3, np.nan))
        among = simulate(find_strategy(self._strategy), cohort, Observer(0, 0, sd=1e-9)).threshold[0]
        alone = self._finish(self._exam()).threshold[self._grid.tested]
        return None if np.allclose(among, alone, atol=0.01, equal_nan=True) else "Keep no state outside the object."

    def _exam(self, **options: Any) -> Exam:
        return Exam(self._strategy, grid=self._grid, seed=0, **options)

    def _sees(self, stimulus: Stimulus) -> bool:
        return bool(stimulus.db < self._truth[stimulus.point])

    def _finish(self, exam: Exam, sees: Callable[[Stimulus], bool] | None = None) -> Field:
        while (stimulus := exam.ask()) is not None:
            exam.tell((sees or self._sees)(stimulus))
        return exam.result()


_RULES: tuple[Callable[[_Contract], str | None], ...] = (
    _Contract.measures,
    _Contract.takes_any_answers,
    _Contract.keeps_to_the_range,
    _Contract.repeats,
    _Contract.ignores_voids,
    _Contract.keeps_exams_apart,
)


def _unsound(field: Field) -> str | None:
    outside = (field.low > field.threshold) | (field.threshold > field.high)
    return f"{outside.sum()} thresholds lay outside their own intervals." if outside.any() else None
