"""Earlier searches, from a table or from Optuna's studies."""

from __future__ import annotations

import math
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import TrialState

from wherenext.files.cells import identifier
from wherenext.files.columns import Column, Header, Meaning
from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.files.tables import Table, read_table
from wherenext.tuning.space import Floats, Params, Space, observed_space, spelling

Source = str | os.PathLike[str] | Study
MAX_CHOICES = 100
"""A column of text with more values than this is taken for notes, not for a parameter."""
_STRAY = 5
"""Words that are this many times rarer than a column's distinct values, or its square rarer than its cells, are
probably mistakes. So are a spreadsheet's errors, such as #DIV/0!."""
_HISTORY = Header(task=Meaning("task", extra="id|name"), score=Meaning("score", perhaps="value"))
_NO_SCORE = dict.fromkeys(("inf", "-inf", "+inf", "infinity", "-infinity", "failed", "fail", "pruned"), math.nan)


class _Row(NamedTuple):
    task: str
    params: Params
    score: float
    sign: int = 0
    """1 if more is better, -1 if less is, and 0 if that is for the search to say."""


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
        fits = np.ones(len(self.trials), dtype=bool)
        for name, parameter in shared:
            if outside := {value for value in self.columns[name] if not parameter.holds(value)}:
                fits &= [name not in trial or trial[name] not in outside for trial in self.trials]
        left_out = [_count((~fits).sum(), "row", "outside the search space")] * (not fits.all())
        left_out += [_count(len(others), "column", f"that the search lacks ({', '.join(others[:8])})")] * bool(others)
        return (self[fits].without(others) if left_out else self), left_out


def read_history(sources: Source | Sequence[Source]) -> dict[float, History]:
    """The history for a search of each sign. A table's scores follow the search's direction, and a study's its own.

    It is empty if no trial has a score.
    """
    listed: list[Any] = list(sources) if isinstance(sources, list | tuple) else [sources]
    rows: list[_Row] = []
    for number, source in enumerate(listed):
        if isinstance(source, Study):
            rows += _from_study(source, f"{source.study_name} ({number + 1})")
        elif isinstance(source, str | os.PathLike):
            rows += _from_table(Path(source, "trials.csv") if Path(source).is_dir() else Path(source))
        else:
            raise InputError(
                f"a history is a CSV file's path, an Optuna study or a list of those, not a {type(source).__name__}"
            )
    name = str(listed[0]) if len(listed) == 1 and not isinstance(listed[0], Study) else "the history"
    scored = [row for row in rows if math.isfinite(row.score) and row.task]
    texts = Counter(key for key, _ in {pair for row in scored for pair in row.params.items() if _is_text(pair[1])})
    notes = sorted(key for key, count in texts.items() if count > MAX_CHOICES)
    left_out = [_count(len(rows) - len(scored), "row", "with no score or task")] * (len(rows) > len(scored))
    warn_of(name, left_out + [_count(len(notes), "column", f"of free text ({', '.join(notes)})")] * bool(notes))

    trials: list[Params] = [{key: value for key, value in row.params.items() if key not in notes} for row in scored]
    tasks = np.array([row.task for row in scored], dtype=str)
    return {
        sign: History(name, tasks, trials, np.array([(row.sign or sign) * row.score for row in scored]))
        for sign in ((1.0, -1.0) if any(trials) else ())
    }


def read_table_history(path: Path, direction: str) -> History:
    sign = sign_of(direction)
    if not (histories := read_history(path)):
        raise InputError("no row has both a parameter and a score", path)
    return histories[sign]


def warn_of(name: str, left_out: Sequence[str]) -> None:
    if left_out:
        warnings.warn(f"{name}: left out {' and '.join(left_out)}", stacklevel=2)


def _from_study(study: Study, task: str) -> list[_Row]:
    if len(study.directions) > 1:
        raise InputError("a study with several objectives can't be a history", study.study_name)
    sign = 1 if study.direction == StudyDirection.MAXIMIZE else -1
    rows = []
    for trial in study.get_trials(deepcopy=False):
        # Names are matched whatever their case, so two that differ only in that can't be told apart.
        folded = Counter(name.casefold() for name in trial.params)
        params = {
            k.casefold(): spelling(v) if _is_text(v) else v
            for k, v in trial.params.items()
            if folded[k.casefold()] == 1
        }
        rows.append(_Row(task, params, trial.values[0] if trial.state == TrialState.COMPLETE else math.nan, sign))
    return rows


def _from_table(path: Path) -> list[_Row]:
    table = read_table(path, _HISTORY.knows, "a column score, and one for each parameter")
    # Optuna's `trials_dataframe` marks its parameters among other columns. In any other table, all are parameters.
    exported = [name for name in table.columns if name.startswith("params_")]
    used = [
        name for name in table.columns if not _HISTORY.knows(name) or (name == "value" and "score" in table.columns)
    ]
    found = {"score": Column("score")} | _HISTORY.match(table, used=used)
    scores = table.numbers(found["score"].name, words=_NO_SCORE)
    if exported and "state" in table.columns:
        scores[np.array(table.text("state")) != "COMPLETE"] = np.nan
    tasks = table.parsed(found["task"].name, identifier) if "task" in found else [path.stem] * len(scores)
    names = exported or [name for name in table.columns if name not in ("", *(own.name for own in found.values()))]
    columns = {name.removeprefix("params_"): _values(table, name) for name in names}
    if not columns:
        raise table.header_error("there is no column for a parameter")
    trials = [{name: v[row] for name, v in columns.items() if v[row] is not None} for row in range(len(scores))]
    return list(map(_Row, tasks, trials, scores.tolist()))


def _values(table: Table, column: str) -> list[Any]:
    """Numbers if the column is mostly numbers, and otherwise text. None is a parameter that was inactive."""
    cells = table.text(column)
    try:
        numbers = table.numbers(column).tolist()
    except InputError as error:
        if "could be" in error.cause:  # a number, but an ambiguous one
            raise
        words = sum(isinstance(_number_or_text(cell), str) for cell in cells if cell)
        if (
            len(set(cells)) > _STRAY * words
            or len(cells) > _STRAY**2 * words
            or any(cell.startswith("#") for cell in cells)
        ):
            warnings.warn(f"{error}, so the column may be taken for choices", stacklevel=1)
        missing = {"", "nan", "na", "n/a", "#n/a"}
        return [None if cell.casefold() in missing else _number_or_text(cell) for cell in cells]
    # `none` is a missing value in most tables, but a common choice in these.
    return [
        ("none" if c.casefold() == "none" else None) if math.isnan(n) else n
        for c, n in zip(cells, numbers, strict=True)
    ]


def _number_or_text(cell: str) -> float | str:
    try:
        return number if math.isfinite(number := float(cell)) else cell.casefold()
    except ValueError:
        return cell.casefold()


def _is_text(value: Any) -> bool:
    return isinstance(value, bool) or not isinstance(value, int | float | np.number)


def _span(values: list[Any]) -> BaseDistribution:
    """The range of some distinct values. It is logarithmic if they are spread more evenly that way."""
    words = [value for value in values if _is_text(value)]
    if words and len(values) - len(words) <= MAX_CHOICES:
        return CategoricalDistribution(sorted({spelling(value): value for value in values}.values(), key=spelling))
    numbers = np.sort([value for value in values if not _is_text(value)]).astype(np.float64)

    def unevenness(spread: Floats) -> float:
        return float(abs((spread - spread[0]) / np.ptp(spread) - np.linspace(0, 1, len(spread))).mean())

    low, high = numbers[0].item(), numbers[-1].item()
    log = len(numbers) > 2 and 0 < 10 * low <= high and unevenness(np.log(numbers)) < unevenness(numbers)
    if (numbers == numbers.round()).all() and high - low < 2**50:
        return IntDistribution(int(low), int(high), log=log)
    return FloatDistribution(low, high, log=log)


def _count(number: int, noun: str, rest: str) -> str:
    return f"{number:,} {noun}{'s' * (int(number) != 1)} {rest}"
