"""Earlier searches, fitted to the space of a new one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from wherenext.files.errors import counted
from wherenext.tuning.space import Floats, Params, Space, is_text, observed_space, spelling

MAX_CHOICES = 100
"""A column of text with more values than this is taken for notes, not for a parameter."""


@dataclass(frozen=True)
class History:
    """Trials that have a score, of which more is better. Parameters' names are in lower case."""

    name: str
    tasks: NDArray[np.str_]
    trials: Sequence[Params]
    scores: Floats
    stated: Space | None = None
    """The space, if it needn't be inferred."""

    def __getitem__(self, rows: NDArray[np.bool_]) -> History:
        trials = [self.trials[row] for row in np.flatnonzero(rows).tolist()]
        return History(self.name, self.tasks[rows], trials, self.scores[rows], self.stated)

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """Each parameter's distinct values."""
        names = {name: None for trial in self.trials for name in trial}
        return {name: list({trial[name]: None for trial in self.trials if name in trial}) for name in names}

    def without(self, columns: Iterable[str]) -> History:
        dropped = set(columns)
        return replace(self, trials=[{k: v for k, v in trial.items() if k not in dropped} for trial in self.trials])

    @cached_property
    def space(self) -> Space:
        """The space that the trials span."""
        if self.stated:
            return self.stated
        return observed_space({name: _span(values) for name, values in self.columns.items()}, self.trials)

    def within(self, space: Space) -> tuple[History, list[str]]:
        """As much as fits another space, and what was left out.

        A column that the space lacks is kept if the history shows it to be conditional, as Optuna reveals such a
        parameter only when it is first used.
        """
        parameters = {name.casefold(): parameter for name, parameter in space.parameters.items()}
        others = [name for name in self.columns if name not in parameters and name not in self.space.conditions]
        shared = [(name, parameters[name]) for name in self.columns if name in parameters]
        if not shared:
            return self[np.zeros(len(self.trials), dtype=bool)], [
                f"all {len(self.trials):,} rows, as no column is a parameter"
            ]
        fits = np.array([not parameters.keys().isdisjoint(trial) for trial in self.trials], dtype=bool)
        for name, parameter in shared:
            if outside := {value for value in self.columns[name] if not parameter.holds(value)}:
                fits &= [name not in trial or trial[name] not in outside for trial in self.trials]
        left_out = [f"{counted(int((~fits).sum()), 'row')} outside the search space"] * (not fits.all())
        left_out += [f"{counted(len(others), 'column')} that the search lacks ({', '.join(others[:8])})"] * bool(others)
        return (self[fits].without(others) if left_out else self), left_out


def _span(values: list[Any]) -> BaseDistribution:
    """The range of some distinct values. It is logarithmic if they are spread more evenly that way."""
    words = [value for value in values if is_text(value)]
    if words and len(values) - len(words) <= MAX_CHOICES:
        return CategoricalDistribution(sorted({spelling(value): value for value in values}.values(), key=spelling))
    numbers = np.sort([value for value in values if not is_text(value)]).astype(np.float64)

    def unevenness(spread: Floats) -> float:
        return float(abs((spread - spread[0]) / np.ptp(spread) - np.linspace(0, 1, len(spread))).mean())

    low, high = numbers[0].item(), numbers[-1].item()
    log = len(numbers) > 2 and 0 < 10 * low <= high and unevenness(np.log(numbers)) < unevenness(numbers)
    if (numbers == numbers.round()).all() and high - low < 2**50:
        return IntDistribution(int(low), int(high), log=log)
    return FloatDistribution(low, high, log=log)
