"""A search space, and its points as arrays.

A point has a coordinate for each parameter: 0..1 for a number, the index for a category, and NaN where it is inactive.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from wherenext.files.errors import InputError

Floats = NDArray[np.float64]
Params = Mapping[str, Any]
MAX_PARAMETERS = 200
_APART = 0.5
"""Two categories, or an active and an inactive parameter, are as far apart as this much of a number's range."""


class Number:
    """A float or an integer, perhaps in steps or on a log scale. Each step has an equal share of 0..1."""

    def __init__(self, distribution: FloatDistribution | IntDistribution) -> None:
        self._distribution, self._step = distribution, distribution.step or 0
        steps = (distribution.high - distribution.low) / self._step if self._step else math.inf
        self.levels = 1.0 if distribution.single() else float(np.rint(steps)) + 1
        ends = np.array([distribution.low - self._step / 2, distribution.high + self._step / 2])
        self._low, self._high = self._scaled(ends)

    def encode(self, values: Sequence[Any]) -> Floats:
        """NaN for what isn't a number. One beyond the range lies outside 0..1."""
        return self.coordinates(
            np.array([value if isinstance(value, int | float | np.number) else None for value in values], dtype=float)
        )

    def decode(self, places: Floats) -> list[Any]:
        values, ends = self.values(places).tolist(), self._distribution
        if isinstance(ends, IntDistribution):
            return [_whole(value, ends) for value in values]
        return [min(float(f"{value:.15g}"), ends.high) for value in values] if self._step else list(values)

    def holds(self, value: Any) -> bool:
        """Whether it is in range, give or take the rounding of a table."""
        low, high = self._distribution.low, self._distribution.high
        return isinstance(value, int | float | np.number) and low - 1e-5 * abs(low) <= float(
            value
        ) <= high + 1e-5 * abs(high)

    def allows(self, value: Any) -> bool:
        """Whether it is exactly one of the parameter's values."""
        return self.holds(value) and self._distribution._contains(value)

    def snap(self, units: Floats) -> Floats:
        """Any numbers -> the coordinates of the nearest values that the parameter can take."""
        return self.coordinates(self.values(units)) if self.levels < math.inf else units.clip(0, 1)

    def every(self) -> Floats:
        return self.coordinates(float(self._distribution.low) + self._step * np.arange(self.levels))

    def values(self, units: Floats) -> Floats:
        scaled, low = self._low + units.clip(0, 1) * (self._high - self._low), float(self._distribution.low)
        values = np.exp(scaled) if self._distribution.log else scaled
        if self._step:
            values = low + self._step * np.rint((values - low) / self._step)
        return np.asarray(np.clip(values, low, float(self._distribution.high)))

    def coordinates(self, values: Floats) -> Floats:
        span = self._high - self._low
        return np.asarray((self._scaled(values) - self._low) / span if span else 0 * values + 0.5)

    def _scaled(self, values: Floats) -> Floats:
        return np.log(np.maximum(values, 1e-300)) if self._distribution.log else values


def _whole(value: float, ends: IntDistribution) -> int:
    """The nearest of the range's integers. Optuna stores it as a float, which must be in the range too."""
    low, high = float(ends.low), float(ends.high)
    inside = min(
        max(value, low if low >= ends.low else math.nextafter(low, high)),
        high if high <= ends.high else math.nextafter(high, low),
    )
    steps = (round(inside) - ends.low + ends.step // 2) // ends.step
    return min(max(ends.low + ends.step * steps, ends.low), ends.high)


class Category:
    def __init__(self, distribution: CategoricalDistribution) -> None:
        self._choices = list({repr(choice): choice for choice in distribution.choices}.values())
        self.levels = len(self._choices)
        self._index = {spelling(choice): index for index, choice in reversed(list(enumerate(self._choices)))}
        self._exact = {repr(choice): index for index, choice in enumerate(self._choices)}

    def encode(self, values: Sequence[Any]) -> Floats:
        written = {repr(value): value for value in values}
        found = {
            key: self._exact.get(key, self._index.get(spelling(value), math.nan)) for key, value in written.items()
        }
        return np.array([found[repr(value)] for value in values], dtype=float)

    def decode(self, places: Floats) -> list[Any]:
        return [self._choices[int(place)] for place in places.tolist()]

    def holds(self, value: Any) -> bool:
        return spelling(value) in self._index

    allows = holds

    def snap(self, units: Floats) -> Floats:
        """Uniform numbers -> uniform choices."""
        return np.floor(units * self.levels).clip(0, self.levels - 1)

    def every(self) -> Floats:
        return np.arange(self.levels, dtype=np.float64)


def is_text(value: Any) -> bool:
    return isinstance(value, bool) or not isinstance(value, int | float | np.number)


def spelling(value: Any) -> str:
    """One text for a choice and for the ways that a table may write it: `True` and `TRUE`, or 32 and `32.0`."""
    text = str(tuple(value) if isinstance(value, list) else value).strip().casefold()
    try:
        return repr(float(text))
    except ValueError:
        return text


class Condition(NamedTuple):
    """A parameter is active as it is at the nearest of these coordinates of its parent, or a category's very one."""

    parent: str
    coordinates: Floats
    active: NDArray[np.bool_]


class Limit(NamedTuple):
    """The narrower range that a parameter has at one coordinate of its parent."""

    name: str
    distribution: BaseDistribution
    parent: str
    coordinate: float


@dataclass(frozen=True)
class Space:
    distributions: Mapping[str, BaseDistribution]
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    """A parent's condition comes before its children's."""
    limits: Sequence[Limit] = ()

    def __post_init__(self) -> None:
        if not 0 < len(self.distributions) <= MAX_PARAMETERS:
            raise InputError(f"a space must have 1 to {MAX_PARAMETERS} parameters, not {len(self.distributions)}")

    @cached_property
    def parameters(self) -> dict[str, Number | Category]:
        return {name: _parameter(name, distribution) for name, distribution in self.distributions.items()}

    @cached_property
    def names(self) -> list[str]:
        return list(self.distributions)

    @cached_property
    def numeric(self) -> NDArray[np.bool_]:
        return np.array([isinstance(parameter, Number) for parameter in self.parameters.values()])

    def encode(self, trials: Iterable[Params]) -> Floats:
        """[trials, parameters]. Parameters that the space lacks are passed over."""
        listed = list(trials)
        points = np.full((len(listed), len(self.names)), np.nan)
        for column, (name, parameter) in enumerate(self.parameters.items()):
            rows = [row for row, trial in enumerate(listed) if name in trial]
            points[rows, column] = parameter.encode([listed[row][name] for row in rows])
        return points

    def decode(self, point: Floats) -> dict[str, Any]:
        return self.decode_all(point[None])[0]

    def decode_all(self, points: Floats) -> list[dict[str, Any]]:
        trials: list[dict[str, Any]] = [{} for _ in points]
        for (name, parameter), places in zip(self.parameters.items(), points.T, strict=True):
            rows = np.flatnonzero(~np.isnan(places))
            for row, value in zip(rows.tolist(), parameter.decode(places[rows]), strict=True):
                trials[row][name] = value
        return trials

    def snap(self, units: Floats) -> Floats:
        """Numbers in 0..1, [points, parameters] -> points with every parameter active."""
        return np.stack([p.snap(column) for p, column in zip(self.parameters.values(), units.T, strict=True)], axis=1)

    def deactivate(self, points: Floats) -> Floats:
        """With NaN for each parameter whose condition isn't met."""
        points = points.copy()
        for name, (parent, coordinates, active) in self.conditions.items():
            column = self.names.index(parent)
            gaps = abs(points[:, column, None] - coordinates)
            known = gaps.min(1) < (np.inf if self.numeric[column] else 0.5)
            points[~(known & active[gaps.argmin(1)]), self.names.index(name)] = np.nan
        return points

    def permits(self, points: Floats) -> NDArray[np.bool_]:
        """Whether each point is within every limit."""
        within = np.ones(len(points), dtype=bool)
        for name, distribution, parent, coordinate in self.limits:
            places = points[:, self.names.index(name)]
            rows = np.flatnonzero(np.isclose(points[:, self.names.index(parent)], coordinate) & ~np.isnan(places))
            allows = _parameter(name, distribution).allows
            within[rows] &= np.array(
                [allows(value) for value in self.parameters[name].decode(places[rows])], dtype=bool
            )
        return within

    def embed(self, points: Floats) -> Floats:
        """[points, columns], between which plain distances make sense. `owners` gives each column's parameter."""
        columns = []
        for parameter, place in zip(self.parameters.values(), points.T, strict=True):
            if isinstance(parameter, Category):
                columns.append((place[:, None] == parameter.every()) * _APART / math.sqrt(2))
            else:
                columns.append(np.stack([np.nan_to_num(place.clip(-1, 2), nan=0.5), np.isnan(place) * _APART], axis=1))
        return np.concatenate(columns, axis=1)

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        widths = [int(p.levels) if isinstance(p, Category) else 2 for p in self.parameters.values()]
        return np.repeat(np.arange(len(widths)), widths)


def stated_space(distributions: Mapping[str, BaseDistribution], when: Mapping[str, Params]) -> Space:
    """`when` gives a parameter's parent and the values at which it is active: `{"gamma": {"kernel": ["rbf"]}}`."""
    plain, conditions = Space(dict(distributions)), dict[str, Condition]()
    for name in (*when, *(parent for rule in when.values() for parent in rule)):
        if name not in plain.parameters:
            raise InputError(f"a condition names {name}, which is not in the space")
    for name in (name for name in plain.names if name in when):
        if len(when[name]) != 1 or plain.names.index(parent := next(iter(when[name]))) >= plain.names.index(name):
            raise InputError(f"the condition of {name} must name one parameter, which comes before it in the space")
        parameter, allowed = plain.parameters[parent], when[name][parent]
        values = list(allowed) if isinstance(allowed, list | tuple | set | frozenset | range) else [allowed]
        if parameter.levels > 10_000 or not all(map(parameter.holds, values)):
            raise InputError(f"the condition of {name} must list values of a categorical or integer parameter")
        active = np.isclose(parameter.every()[:, None], parameter.encode(values)).any(1)
        conditions[name] = Condition(parent, parameter.every(), np.asarray(active))
    return Space(plain.distributions, conditions)


def observed_space(distributions: Mapping[str, BaseDistribution], trials: Sequence[Params]) -> Space:
    """With the conditions that explain which parameters these trials lack. The simplest parent that does so wins."""
    plain, conditions = Space(dict(distributions)), {}
    points = plain.encode(trials)
    present = ~np.isnan(points)
    order = np.argsort(-present.sum(0), kind="stable").tolist()
    for rank, child in enumerate(order):
        if present[:, child].all() or not present[:, child].any():
            continue
        parents = [parent for parent in order[:rank] if plain.parameters[plain.names[parent]].levels < math.inf]
        explanations = []
        for parent in (parent for parent in parents if present[present[:, child], parent].all()):
            coordinates, level = np.unique(points[present[:, parent], parent], return_inverse=True)
            share = np.bincount(level, present[present[:, parent], child]) / np.bincount(level)
            if np.isin(share, (0, 1)).all():
                explanations.append((len(coordinates), Condition(plain.names[parent], coordinates, share == 1)))
        if explanations:
            conditions[plain.names[child]] = min(explanations, key=lambda found: found[0])[1]
    return Space(plain.distributions, conditions)


def _parameter(name: str, distribution: BaseDistribution) -> Number | Category:
    if isinstance(distribution, CategoricalDistribution):
        return Category(distribution)
    if isinstance(distribution, FloatDistribution | IntDistribution) and math.isfinite(
        distribution.high - distribution.low
    ):
        return Number(distribution)
    raise InputError(f"{name} must be one of Optuna's categorical, int or float distributions, with finite ends")
