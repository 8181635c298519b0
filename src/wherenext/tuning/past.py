"""Past trials, matched to the objectives of a new search."""

from __future__ import annotations

import math
import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wherenext.files.errors import InputError, counted
from wherenext.files.suggest import look_up
from wherenext.tuning.history import MAX_CHOICES, History
from wherenext.tuning.sources import Objective, Record, Source, name_of, read_records
from wherenext.tuning.space import Floats, Params, is_text

_COST = "cost_"
_OUTCOME = re.compile(rf"{_COST}.+|constraints?([_: ].+|\d*)")
"""The numeric columns of a plain table that tell how a trial went, unless the search has a parameter of that name."""


class Matched(NamedTuple):
    histories: dict[int, History]
    """For each of a search's objectives that the past has scores of."""
    left_out: list[str]


def sign_of(direction: str) -> float:
    """What turns a score into one of which more is better."""
    return look_up("direction", direction, {"maximize": 1.0, "minimize": -1.0})


class Past:
    """The trials of some sources that have a score. Which columns are parameters depends on the search."""

    def __init__(self, sources: Source | Sequence[Source]) -> None:
        listed: list[Any] = list(sources) if isinstance(sources, list | tuple) else [sources]
        self.name = name_of(listed)
        records = [record for number, source in enumerate(listed, 1) for record in read_records(source, number)]
        self._records = [record for record in records if any(map(math.isfinite, record.scores)) and record.task]
        self.studies = {record.study for record in self._records}

        words = {pair for own in self._records for pair in own.params.items() if is_text(pair[1])}
        self._notes = sorted(name for name, count in Counter(name for name, _ in words).items() if count > MAX_CHOICES)
        tabled = (record.params for record in self._records if record.from_plain_table)
        numeric = {name: None for params in tabled for name, value in params.items() if not is_text(value)}
        self.outcomes = [name for name in numeric if _OUTCOME.fullmatch(name)]

        unscored = len(records) - len(self._records)
        left_out = [f"{counted(unscored, 'row')} with no score or task"] * bool(unscored)
        left_out += _named(self._notes, "column", "of free text")
        warn_of(self.name, left_out)

    def match(
        self,
        objectives: Sequence[Objective],
        parameters: Collection[str] = (),
        *,
        without_study: str | None = None,
        only_feasible: bool = False,
    ) -> Matched:
        """An infeasible trial counts as worse than every other of its task, if that has a feasible one."""
        records = [record for record in self._records if record.study != without_study]
        outcomes = [name for name in self.outcomes if name not in parameters]
        dropped = {*outcomes, *self._notes}
        trials: list[Params] = [{k: v for k, v in own.params.items() if k not in dropped} for own in records]
        tasks = np.array([record.task for record in records], dtype=str)
        scores, unused = self._scores(records, objectives, [name for name in outcomes if name.startswith(_COST)])
        feasible, causes = _feasibility(records, [name for name in outcomes if not name.startswith(_COST)])
        if only_feasible and records and not feasible.any():
            raise InputError(f"every row is infeasible, by {causes}; if that is a parameter, rename it", self.name)

        histories, usable = {}, feasible if only_feasible else np.isin(tasks, tasks[feasible])
        for number, own in enumerate(scores.T):
            if (kept := usable & np.isfinite(own) & np.array([bool(trial) for trial in trials], dtype=bool)).any():
                for task in np.unique(tasks[kept & ~feasible]):
                    rows = kept & (tasks == task)
                    own[rows & ~feasible] = own[rows].min() - 0.01 * (np.ptp(own[rows]) or 1)
                histories[number] = History(self.name, tasks, trials, own)[kept]
        left_out = _named(unused, "objective", "that the search lacks")
        if not feasible.all():
            left_out.append(f"the scores of {counted(int((~feasible).sum()), 'infeasible row')} (by {causes})")
        return Matched(histories, left_out)

    def _scores(
        self, records: Sequence[Record], objectives: Sequence[Objective], costs: Sequence[str]
    ) -> tuple[Floats, list[str]]:
        """[records, objectives], of which more is better; and the names of the past's objectives that have no use."""
        offers = {
            (own.objectives, own.from_plain_table): own.objectives
            + tuple(Objective(name, -1.0) for name in costs if own.from_plain_table)
            for own in records
        }
        places = {kind: _places(objectives, offered, len(kind[0]), self.name) for kind, offered in offers.items()}
        scores = np.full((len(records), len(objectives)), np.nan)
        for row, record in enumerate(records):
            kind = record.objectives, record.from_plain_table
            values = [*record.scores, *(record.params.get(name, math.nan) for name in costs)]
            for number, place in places[kind].items():
                sign = offers[kind][place].sign or objectives[number].sign
                scores[row, number] = math.nan if is_text(values[place]) else sign * values[place]
        unused = (
            _title(offered, place)
            for kind, offered in offers.items()
            for place in range(len(offered))
            if place not in places[kind].values()
        )
        return scores, list(dict.fromkeys(unused))


def read_table_history(path: Path, direction: str) -> History:
    """A table's feasible rows, for when there is no search to say what the parameters are."""
    histories, left_out = Past(path).match([Objective("", sign_of(direction))], only_feasible=True)
    if not histories:
        raise InputError("no row has both a parameter and a score", path)
    warn_of(str(path), left_out)
    return histories[0]


def warn_of(name: str, left_out: Sequence[str]) -> None:
    if left_out:
        warnings.warn(f"{name}: left out {' and '.join(left_out)}", stacklevel=2)


def _places(wanted: Sequence[Objective], offered: Sequence[Objective], first_cost: int, source: str) -> dict[int, int]:
    """The place of each wanted objective among those offered: by name, then by direction, then in order."""
    names = {key: place for place, own in enumerate(offered) for key in (own.name.removeprefix(_COST), own.name)}
    places = {number: names[own.name] for number, own in enumerate(wanted) if own.name and own.name in names}
    if places and all(own.name for own in (*wanted, *offered)):
        return places  # both use the same names, so another name is another objective

    def unmatched(*signs: float) -> list[int]:
        return [number for number, own in enumerate(wanted) if number not in places and own.sign in signs]

    def free(among: range, *signs: float) -> list[int]:
        return [place for place in among if place not in places.values() and offered[place].sign in signs]

    def pair(numbers: list[int], choices: list[int]) -> None:
        named = all(wanted[number].name for number in numbers) and all(offered[place].name for place in choices)
        if numbers and len(choices) > (1 if named else len(numbers)):
            titles = " or ".join(_title(offered, place) for place in choices)
            cause = f"the objective {_title(wanted, numbers[0])} could be {titles}"
            raise InputError(f"{cause}; give it that name with set_metric_names, or drop the others", source)
        places.update(zip(numbers, choices, strict=False))

    scores, costs = range(first_cost), range(first_cost, len(offered))
    if (spare := min(len(unmatched(1, -1)) - len(free(scores, 1, 0, -1)), len(free(costs, -1)))) > 0:
        pair(unmatched(-1)[-spare:], free(costs, -1))
    for sign in (1, -1):
        if len(unmatched(sign)) <= len(free(scores, sign)):
            pair(unmatched(sign), free(scores, sign))
    pair(unmatched(1, -1), free(scores, 1, 0, -1))
    return places


def _feasibility(records: Sequence[Record], constraints: Sequence[str]) -> tuple[NDArray[np.bool_], str]:
    """Which records are feasible, and what rules the others out. A constraint is met at 0 or less."""
    met = {"their marks": [record.feasible for record in records]}
    for name in constraints:
        values = (record.params.get(name, 0) if record.from_plain_table else 0 for record in records)
        met[name] = [not is_text(value) and value <= 0 for value in values]
    causes = ", ".join(name for name, own in met.items() if not all(own))
    return np.asarray(np.all(list(met.values()), axis=0)), causes


def _title(objectives: Sequence[Objective], place: int) -> str:
    return objectives[place].name or f"number {place + 1}"


def _named(names: Sequence[str], noun: str, rest: str) -> list[str]:
    return [f"{counted(len(names), noun)} {rest} ({', '.join(names)})"] * bool(names)
