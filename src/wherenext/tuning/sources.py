"""Reading past trials from tables, data frames, and Optuna's studies and storages."""

from __future__ import annotations

import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import optuna
from optuna import Study
from optuna.storages import BaseStorage, RDBStorage
from optuna.study import StudyDirection
from optuna.trial import TrialState

from wherenext.files.cells import identifier, is_missing, shown
from wherenext.files.columns import Column, Header, Meaning
from wherenext.files.errors import InputError
from wherenext.files.tables import Table, parse_table, read_table
from wherenext.tuning.space import Params, is_text, spelling

_STRAY = 5
"""Words that are this many times rarer than a column's distinct values, or its square rarer than its cells, are
probably mistakes. So are a spreadsheet's errors, such as #DIV/0!."""
_HEADER = Header(task=Meaning("task", extra="id|name"), score=Meaning("score", perhaps="value"))
_EXPECTED = "a column score, and one for each parameter"
_NO_SCORE = dict.fromkeys(("inf", "-inf", "+inf", "infinity", "-infinity", "failed", "fail", "pruned"), math.nan)
_OBJECTIVE = re.compile(r"values?_(.+)")
_CONSTRAINTS = "system_attrs_constraints"


@runtime_checkable
class DataFrame(Protocol):
    """As in pandas, which wherenext doesn't need."""

    columns: Any
    index: Any

    def set_axis(self, labels: Any, *, axis: Any) -> Any: ...


Source = str | os.PathLike[str] | Study | BaseStorage | DataFrame


class Objective(NamedTuple):
    name: str
    """In lower case, and empty if it has none."""
    sign: float
    """1 if more is better, -1 if less is, and 0 if that is for the search to say."""


class Record(NamedTuple):
    task: str
    params: Params
    objectives: tuple[Objective, ...]
    scores: Sequence[float]
    feasible: bool
    tabled: bool = False
    """Whether it is from a plain table, in which a column that looks like a parameter may be an outcome."""


def objectives_of(study: Study) -> tuple[Objective, ...]:
    # Under Hyperband, a sampler's view of the study has no `metric_names`.
    names = study._storage.get_study_system_attrs(study._study_id).get("study:metric_names")
    return tuple(
        Objective(names[number].casefold() if names else "", 1.0 if direction == StudyDirection.MAXIMIZE else -1.0)
        for number, direction in enumerate(study.directions)
    )


def read_records(source: Source, number: int) -> list[Record]:
    """`number` keeps the tasks of one source apart from another's that have no name, or the same one."""
    if isinstance(source, Study):
        return list(_from_study(source, number))
    if isinstance(source, BaseStorage):
        studies = (optuna.load_study(study_name=name, storage=source) for name in optuna.get_all_study_names(source))
        return [record for study in studies for record in _from_study(study, number)]
    if _is_url(source):
        return _from_url(str(source), number)
    if isinstance(source, str | os.PathLike):
        path = Path(source, "trials.csv") if Path(source).is_dir() else Path(source)
        return _from_table(read_table(path, _is_known, _EXPECTED))
    if isinstance(source, DataFrame):
        names = ["_".join(filter(None, map(str, own))) if isinstance(own, tuple) else own for own in source.columns]
        text = source.set_axis(names, axis="columns").to_csv(index=any(source.index.names))
        return _from_table(parse_table(text, Path(f"data frame {number}"), _is_known, _EXPECTED))
    kinds = "a table's path, a DataFrame, an Optuna study, a storage or its URL, or a list of those"
    raise InputError(f"a history is {kinds}, not a {type(source).__name__}")


def name_of(sources: Sequence[Source]) -> str:
    """For messages. A URL is never shown, as it may hold a password."""
    named = len(sources) == 1 and isinstance(sources[0], str | os.PathLike) and not _is_url(sources[0])
    return str(sources[0]) if named else "the history"


def _is_url(source: Source) -> bool:
    return isinstance(source, str) and bool(re.match(r"[\w+]{2,}://", source))


def _from_url(url: str, number: int) -> list[Record]:
    from sqlalchemy.engine import make_url  # slow to import
    from sqlalchemy.exc import SQLAlchemyError

    try:
        parts = make_url(url)
        if parts.get_backend_name() == "sqlite" and not parts.query and not Path(parts.database or "").is_file():
            raise InputError("there is no such database", parts.database)  # which opening it would make
        storage = RDBStorage(url, skip_table_creation=True)
        try:
            return read_records(storage, number)
        finally:
            storage.remove_session()
            storage.engine.dispose()
    except InputError:
        raise
    except (SQLAlchemyError, optuna.exceptions.OptunaError, ImportError, RuntimeError, ValueError) as error:
        cause = str(error.__cause__ or error).splitlines()[0].replace(url, "the URL")
        raise InputError(f"the history's URL can't be read as an Optuna storage: {cause}") from None


def _from_study(study: Study, number: int) -> Iterator[Record]:
    task, objectives = f"{study.study_name} ({number})", objectives_of(study)
    for trial in study.get_trials(deepcopy=False):
        # Names are matched whatever their case, so two that differ only in that can't be told apart.
        folded = Counter(name.casefold() for name in trial.params)
        params = {
            k.casefold(): spelling(v) if is_text(v) else v for k, v in trial.params.items() if folded[k.casefold()] == 1
        }
        scores = trial.values if trial.state == TrialState.COMPLETE else [math.nan] * len(objectives)
        yield Record(task, params, objectives, scores, all(value <= 0 for value in trial.constraints.values()))


def _is_known(column: str) -> bool:
    return _HEADER.knows(column) or column.startswith("params_")


def _from_table(table: Table) -> list[Record]:
    # Optuna's `trials_dataframe` marks its parameters among other columns. In any other table, all are parameters.
    exported = [name for name in table.columns if name.startswith("params_")]
    used = [name for name in table.columns if not _HEADER.knows(name) or (name == "value" and "score" in table.columns)]
    found = _HEADER.match(table, used=used)
    named = [own for own in map(_OBJECTIVE.fullmatch, table.columns) if own and exported and "score" not in found]
    objectives = {own[0]: Objective("" if own[1].isdigit() else own[1], 0) for own in named}
    objectives = objectives or {found.get("score", Column("score")).name: Objective("", 0)}
    scores = np.column_stack([table.numbers(name, words=_NO_SCORE) for name in objectives])
    feasible = np.ones(len(table), dtype=bool)
    if exported and "state" in table.columns:
        scores[np.array(table.text("state")) != "COMPLETE"] = np.nan
    for name in (name for name in table.columns if exported and name.startswith(_CONSTRAINTS)):
        feasible &= table.parsed(name, _all_met)
    tasks = table.parsed(found["task"].name, identifier) if "task" in found else [table.path.stem] * len(table)
    names = exported or [name for name in table.columns if name not in ("", *(own.name for own in found.values()))]
    columns = {name.removeprefix("params_"): _values(table, name) for name in names}
    if not columns:
        raise table.header_error("there is no column for a parameter")
    trials = [{name: v[row] for name, v in columns.items() if v[row] is not None} for row in range(len(table))]
    kinds = tuple(objectives.values())
    return [
        Record(task, params, kinds, own, met, not exported)
        for task, params, own, met in zip(tasks, trials, scores.tolist(), feasible.tolist(), strict=True)
    ]


def _all_met(cell: str) -> bool:
    """Optuna exports a number for `set_constraint`, and a list or a tuple for `constraints_func`."""
    listed = re.sub(r"np\.\w+|[][()]", "", cell).split(",") if cell.endswith((")", "]")) else [cell.replace(",", ".")]
    try:
        return all(float(value) <= 0 for value in map(str.strip, listed) if not is_missing(value))
    except ValueError:
        raise ValueError(f"{shown(cell)} is not a constraint's value") from None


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
