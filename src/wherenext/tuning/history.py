"""Earlier searches, fitted to the objectives and the space of a new one."""

from __future__ import annotations

import math
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.tuning.sources import Objective, Record, Source, name_of, read_records
from wherenext.tuning.space import Floats, Params, Space, is_text, observed_space, spelling

MAX_CHOICES = 100
"""A column of text with more values than this is taken for notes, not for a parameter."""
_OUTCOME = re.compile(r"cost_.+|constraints?([_: ].+|\d*)|feasible")
"""The columns of a plain table that tell how a trial went, unless the search has a parameter of that name."""


def sign_of(direction: str) -> float:
    """What turns a score into one of which more is better."""
    return look_up("direction", direction, {"maximize": 1.0, "minimize": -1.0})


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
        left_out = [_count((~fits).sum(), "row", "outside the search space")] * (not fits.all())
        left_out += [_count(len(others), "column", f"that the search lacks ({', '.join(others[:8])})")] * bool(others)
        return (self[fits].without(others) if left_out else self), left_out


class Past:
    """The trials of some sources that have a score. Which columns are parameters depends on the search."""

    def __init__(self, sources: Source | Sequence[Source]) -> None:
        listed: list[Any] = list(sources) if isinstance(sources, list | tuple) else [sources]
        self.name = name_of(listed)
        records = [record for number, source in enumerate(listed, 1) for record in read_records(source, number)]
        scored = [record for record in records if any(map(math.isfinite, record.scores)) and record.task]
        texts = Counter(key for key, _ in {pair for own in scored for pair in own.params.items() if is_text(pair[1])})
        self._records, self._notes = scored, sorted(key for key, count in texts.items() if count > MAX_CHOICES)
        left_out = [_count(len(records) - len(scored), "row", "with no score or task")] * (len(records) > len(scored))
        left_out += [_count(len(self._notes), "column", f"of free text ({', '.join(self._notes)})")] * bool(self._notes)
        warn_of(self.name, left_out)
        names = {name: None for record in scored if record.tabled for name in record.params}
        self.outcomes = [name for name in names if _OUTCOME.fullmatch(name) and name not in self._notes]

    def histories(
        self, objectives: Sequence[Objective], parameters: Collection[str] = ()
    ) -> tuple[dict[int, History], list[str]]:
        """One for each of a search's objectives that the past has scores of, and what was left out.

        An infeasible trial counts as worse than every other of its task.
        """
        outcomes = [name for name in self.outcomes if name not in parameters]
        costs = tuple(Objective(name, -1.0) for name in outcomes if name.startswith("cost_"))
        limits, dropped = [name for name in outcomes if not name.startswith("cost_")], {*outcomes, *self._notes}
        kinds = {(own.objectives, own.tabled): own.objectives + costs * own.tabled for own in self._records}
        places = {kind: _matched(objectives, offered) for kind, offered in kinds.items()}
        unused = {
            own.name or f"number {place + 1}": None
            for kind, offered in kinds.items()
            for place, own in enumerate(offered)
            if place not in places[kind].values()
        }

        scores = np.full((len(self._records), len(objectives)), np.nan)
        for row, record in enumerate(self._records):
            kind = record.objectives, record.tabled
            values = [*record.scores, *(record.params.get(cost.name, math.nan) for cost in costs)]
            for number, place in places[kind].items():
                sign = kinds[kind][place].sign or objectives[number].sign
                scores[row, number] = math.nan if is_text(values[place]) else sign * values[place]
        trials: list[Params] = [{k: v for k, v in own.params.items() if k not in dropped} for own in self._records]
        tasks = np.array([record.task for record in self._records], dtype=str)
        feasible = np.array([_is_feasible(record, limits) for record in self._records], dtype=bool)

        histories = {}
        for number, own in enumerate(scores.T):
            if (kept := np.isfinite(own) & np.array([bool(trial) for trial in trials], dtype=bool)).any():
                for task in np.unique(tasks[kept & ~feasible]):
                    rows = kept & (tasks == task)
                    own[rows & ~feasible] = own[rows].min() - 0.01 * (np.ptp(own[rows]) or 1)
                histories[number] = History(self.name, tasks, trials, own)[kept]
        return histories, [_count(len(unused), "objective", f"that the search lacks ({', '.join(unused)})")] * bool(
            unused
        )


def read_table_history(path: Path, direction: str) -> History:
    histories, left_out = Past(path).histories([Objective("", sign_of(direction))])
    if not histories:
        raise InputError("no row has both a parameter and a score", path)
    warn_of(str(path), left_out)
    return histories[0]


def warn_of(name: str, left_out: Sequence[str]) -> None:
    if left_out:
        warnings.warn(f"{name}: left out {' and '.join(left_out)}", stacklevel=2)


def _matched(wanted: Sequence[Objective], offered: Sequence[Objective]) -> dict[int, int]:
    """The place of each wanted objective among those offered: by name, and then the rest in order."""
    names = {key: place for place, own in enumerate(offered) for key in (own.name.removeprefix("cost_"), own.name)}
    places = {number: names[own.name] for number, own in enumerate(wanted) if own.name and own.name in names}
    free = [place for place in range(len(offered)) if place not in places.values()]
    return places | dict(zip([number for number in range(len(wanted)) if number not in places], free, strict=False))


def _is_feasible(record: Record, limits: Sequence[str]) -> bool:
    """`feasible` is true or false. Any other of the `limits` is a constraint, which is met at 0 or less."""
    cells = [(name, record.params[name]) for name in limits if record.tabled and name in record.params]
    return record.feasible and all(
        value in (1, "true", "yes") if name == "feasible" else not is_text(value) and value <= 0
        for name, value in cells
    )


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


def _count(number: int, noun: str, rest: str) -> str:
    return f"{number:,} {noun}{'s' * (int(number) != 1)} {rest}"
