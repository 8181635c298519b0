"""`compare`, for users' programs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.fields import Field
from wherenext.perimetry.core.grid import GRID_24_2, Grid, find_grid
from wherenext.perimetry.core.options import PACE, ExamOptions
from wherenext.perimetry.core.psychometric import FrequencyOfSeeing, find_likelihood
from wherenext.perimetry.core.record import Record, as_records
from wherenext.perimetry.core.scale import HIGHEST_DB, LOWEST_DB, MAX_DB
from wherenext.perimetry.simulation.cohort import read_cohort, synthetic_cohort
from wherenext.perimetry.simulation.comparison import tables
from wherenext.perimetry.simulation.comparison.comparison import Conditions, Result
from wherenext.perimetry.simulation.comparison.series import DEFAULT_STRATEGIES, SeriesComparison
from wherenext.perimetry.simulation.observers import AnyObserver, ObserverFunction, Responding
from wherenext.perimetry.simulation.people import observer_named
from wherenext.perimetry.simulation.simulate import Simulated, filled
from wherenext.perimetry.strategies.registry import AnyStrategy, name_of

Fields = str | PathLike[str] | Iterable[Record | Field] | ArrayLike
Rows = list[dict[str, object]]
"""A table, as `pandas.DataFrame` and `csv.DictWriter` take one."""


class Comparison:
    """What `compare` found. Printing it gives the headline figures."""

    def __init__(self, conditions: Conditions, results: list[Result]) -> None:
        self._conditions, self._results = conditions, results
        self.notices = tuple(conditions.notices)
        """What a reader must know."""

    def table(self) -> Rows:
        """A row for each strategy. The ends of a figure's 95% interval are under `<figure>_low` and `<figure>_high`."""
        about, names = {"observer": self._conditions.observer_name, "simulated": True}, [r.name for r in self._results]

        def notices(name: str) -> str:
            others = tuple(f"{other} " for other in names if other != name)
            return " ".join(text for text in self.notices if text.startswith(f"{name} ") or not text.startswith(others))

        return [
            {"strategy": result.name}
            | {
                key + end: value
                for key, figure in result.figures.items()
                for end, value in zip(("", "_low", "_high"), figure, strict=True)
            }
            | {"presentations_p95": result.presentations_p95, **about, "notices": notices(result.name)}
            for result in self._results
        ]

    def exams(self) -> Rows:
        """A row for each strategy and field."""
        cohort, rows = self._conditions.cohort, []
        for name, exams in self._exams():
            error = filled(exams.threshold, cohort.grid) - cohort.fields
            eyes = {"field": np.arange(len(cohort)), "id": cohort.patient, "age": cohort.age}
            costs = {"presentations": exams.presentations, "minutes": exams.minutes}
            errors = {"mse": np.mean(error**2, axis=1), "bias": error.mean(axis=1)}
            rows += _rows(strategy=name, **eyes, **costs, **errors, reliable=exams.reliable, complete=exams.complete)
        return rows

    def points(self) -> Rows:
        """A row for each strategy, field and location."""
        cohort, rows = self._conditions.cohort, []
        (x, y), field = cohort.grid.xy.T, np.arange(len(cohort))[:, None]
        for name, exams in self._exams():
            where = {"field": field, "id": cohort.patient[:, None], "point": cohort.grid.tested, "x": x, "y": y}
            found = {"truth": cohort.fields, "threshold": exams.threshold, "low": exams.low, "high": exams.high}
            rows += _rows(strategy=name, **where, **found)
        return rows

    def as_json(self) -> dict[str, object]:
        """What `perimetry compare --json` prints, with the figures by severity, by threshold and by pattern."""
        return self._conditions.as_json(self._results)

    def html(self) -> str:
        """The report that `perimetry compare` writes, as one self-contained page."""
        from wherenext.perimetry.simulation.comparison.report import report  # it loads Matplotlib

        return report(self._conditions, self._results).html()

    def __repr__(self) -> str:
        return "\n".join(tables.headline(self._conditions, self._results))

    def _exams(self) -> list[tuple[str, Simulated]]:
        return [(result.name, result.exams) for result in self._results if result.exams]


def compare(
    tests: Fields | None = None,
    strategies: Iterable[AnyStrategy] | Mapping[str, AnyStrategy] | None = None,
    *,
    observer: str | AnyObserver = "clinic",
    assume: str | FrequencyOfSeeing | None = None,
    healthy: Fields | None = None,
    defects: int | None = None,
    grid: Grid | str | None = None,
    db_range: tuple[float, float] = (0, MAX_DB),
    minutes: float | None = None,
    pace: float = PACE,
    seed: int = 0,
) -> Comparison:
    """Simulate strategies on the same eyes, with the same random numbers.

    Args:
        tests: The true fields: tests from `read_fields`, exams' results, a path, or an array of dB with a row for
            each field and a column for each point of `grid`. By default they are the bundled synthetic eyes.
        strategies: Names, runs' folders and objects that follow `Strategy`. A dict gives them names of your own. By
            default they are all the built-in ones that fit the grid.
        observer: Who answers: a name, an `Observer`, a `Replay`, or a function from a `Trial` to the chance of "seen".
        assume: The likelihood that strategies are given. By default it is "clinic", or "ideal" for that observer.
        healthy: Fields to plant defects in. By default they are the healthiest quarter of `tests`.
        defects: How many small defects to plant. By default there is one for each field, up to 1,000. With 0, only
            the fields that were given are examined.
        grid: By default it is the one that most of the tests have.
        db_range: With `minutes` and `pace`, as in `Exam`.
        seed: The same seed gives the same figures.
    """
    grid = None if grid is None else find_grid(grid)
    if defects is not None and defects not in range(100_001):
        raise InputError(f"defects must be a whole number from 0 to 100,000, not {defects!r:.60}")
    cohort = synthetic_cohort(grid) if tests is None else _cohort(tests, grid)
    conditions = Conditions(
        cohort,
        observer=_observer(observer),
        assume=None if assume is None else find_likelihood(assume),
        healthy=None if healthy is None else _cohort(healthy, cohort.grid),
        defects=defects and int(defects),
        options=ExamOptions.of(seed=seed, db_range=db_range, minutes=minutes, pace=pace),
    )
    found = conditions.find(_named(strategies), Path(tests) if isinstance(tests, str | PathLike) else None)
    return Comparison(conditions, conditions.run(found, keep_exams=True))


def compare_series(
    tests: Fields | None = None,
    strategies: Iterable[AnyStrategy] | Mapping[str, AnyStrategy] = DEFAULT_STRATEGIES,
    *,
    observer: str | AnyObserver = "clinic",
    eyes: int = 150,
    visits: int = 8,
    grid: Grid | str | None = None,
    seed: int = 0,
) -> SeriesComparison:
    """Simulate strategies on eyes that are stable or get worse, and count those that `progression` finds.

    Each course gets `eyes` of the fields, with `visits` half a year apart. The rest is as in `compare`.
    """
    grid = None if grid is None else find_grid(grid)
    cohort = synthetic_cohort(grid) if tests is None else _cohort(tests, grid)
    conditions = Conditions(cohort, observer=_observer(observer), defects=0, options=ExamOptions.of(seed=seed))
    found = conditions.find(_named(strategies), Path(tests) if isinstance(tests, str | PathLike) else None)
    return SeriesComparison(conditions, found, eyes, visits)


def _cohort(tests: Any, grid: Grid | None) -> Cohort:
    if isinstance(tests, str | PathLike):
        return read_cohort(tests, grid)
    if isinstance(tests, Record | Field) or not isinstance(tests, Iterable):
        tests = [tests]
    tests = tests if hasattr(tests, "__array__") else list(tests)
    if isinstance(tests, list) and all(isinstance(test, Record | Field) for test in tests):
        return Cohort.of(as_records(tests), grid).clipped()
    grid = grid or GRID_24_2
    try:
        fields = np.array(tests, dtype=np.float64, ndmin=2)
    except (TypeError, ValueError):
        fields = np.empty((0, 0))
    if fields.shape[1:] != (len(grid.points),) or ((fields < LOWEST_DB) | (fields > HIGHEST_DB)).any():
        array = f"rows of {len(grid.points)} thresholds from {LOWEST_DB} to {HIGHEST_DB} dB, for the {grid.name} grid"
        raise InputError(f"fields must be a path, tests from read_fields, exams' results, or {array}")
    return Cohort.of([Record(f"row {row}", grid, db) for row, db in enumerate(fields)], grid).clipped()


def _named(strategies: Any) -> dict[str, AnyStrategy] | None:
    if strategies is None or isinstance(strategies, Mapping):
        named = None if strategies is None else {str(name): strategy for name, strategy in strategies.items()}
    else:
        listed = [strategies] if isinstance(strategies, str) or not isinstance(strategies, Iterable) else [*strategies]
        names = list(map(name_of, listed))
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two strategies are called {repeated[0]}; give them names in a dict")
        named = dict(zip(names, listed, strict=True))
    if named == {}:
        raise InputError("there are no strategies to compare")
    return named


def _observer(observer: Any) -> AnyObserver:
    if isinstance(observer, str):
        return observer_named(observer)
    if isinstance(observer, Responding) and not isinstance(observer, type):
        return observer
    try:
        if isinstance(observer, type):
            raise TypeError
        signature(observer).bind(None)
    except TypeError:
        raise InputError(
            "an observer is a name, an Observer(), a Replay(), or a function of one argument, a Trial"
        ) from None
    function: ObserverFunction = observer
    return function


def _rows(**columns: ArrayLike) -> Rows:
    values = (column.ravel().tolist() for column in np.broadcast_arrays(*columns.values()))
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
