"""Simulated patients who answer as real people do, with response times.

The people were measured at healthy locations. At a damaged one their curves are stretched by Henson's rule, so
there they are still a model.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.files.tables import read_table
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.draws import CURVE, PERSON, TIME, Draws, exam_keys, uniform
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.population import BUNDLED
from wherenext.perimetry.core.psychometric import flattening
from wherenext.perimetry.io import cells
from wherenext.perimetry.simulation.observers import OBSERVERS, Eyes, Observer, Responder, find_observer

STRAY_MS = 100, 1500
"""A press that is no answer comes at any time between these."""

_COLUMNS = ("person", "location", "distance_db", "seen", "response_ms")
_BRIGHT_END, _DIM_END = (3, 0.98), (2, 0.02)
"""This many dB past a curve's brightest or dimmest level, the chance of "seen" is this."""
_FALSE_POSITIVE = 0.02
"""The trials can't tell it, as they lack the levels that were never seen."""
_STEP, _REACH = 0.02, 50
_DISTANCES = np.arange(-_REACH, _REACH + _STEP / 2, _STEP)
_MOST_CURVES = 2000


@dataclass(frozen=True)
class People:
    """Each patient is one of a few people, as summary statistics fitted to their trials."""

    sd: Floats
    """The median SD of a person's curves at healthy locations, in dB. Each array is [people]."""
    sd_scatter: Floats
    """The SD of its log between locations."""
    false_negative: Floats
    baseline_ms: Floats
    """The median response time at threshold."""
    slope: Floats
    """Of the log of that time, for each dB that a stimulus is dimmer, down to `floor_db`."""
    floor_db: Floats
    scatter: Floats
    strays: Floats
    """The share of presses whose time follows no rule."""

    def __str__(self) -> str:
        return "people, fitted to three real ones, with response times"

    def responder(self, grid: Grid, eyes: Eyes, seed: int) -> Responder:
        person, healthy = _people(len(self.sd), eyes, seed), flattening(eyes.truth)
        sd = self.sd[person, None] * np.exp(self.sd_scatter[person, None] * ndtri(_per_location(grid, eyes, seed)))
        draws = Draws(exam_keys(seed, eyes.rows, TIME))

        def respond(exams: Ints, location: Ints, db: Ints, flashes: int) -> tuple[Floats, Floats]:
            who, distance = person[exams], (db - eyes.truth[exams, location]) / healthy[exams, location]
            curve = ndtr(-distance / sd[exams, location])
            chance = _FALSE_POSITIVE + (1 - _FALSE_POSITIVE - self.false_negative[who]) * curve
            kind, when = draws.at(exams, 2 * flashes), draws.at(exams, 2 * flashes + 1)
            lag = self.slope[who] * np.maximum(distance, self.floor_db[who]) + self.scatter[who] * ndtri(when)
            stray = kind < self.strays[who] + (1 - self.strays[who]) * _FALSE_POSITIVE * (1 - curve) / chance
            return chance, np.where(stray, _stray_ms(when), self.baseline_ms[who] * np.exp(lag))

        return respond


@cache
def fitted_people() -> People:
    """`benchmarks/perimetry_people.py` fits them."""
    columns: dict[str, Any] = json.loads((BUNDLED / "people.json").read_text())
    return People(**{name: np.array(values) for name, values in columns.items()})


def find_patients(observer: str | Observer) -> Observer | People:
    """The observer of that name, or the one given."""
    if isinstance(observer, str):
        named: dict[str, Observer | People] = {**OBSERVERS, "people": fitted_people()}
        return look_up("observer", observer, named)
    return find_observer(observer)


class Replay:
    """Each patient is one person of a trials file, and each location gets one of that person's measured curves.

    Args:
        path: A table with a row for each flash: `person`, `location`, `distance_db` (the stimulus less that location's
            threshold, so negative is brighter), `seen` (1 or 0) and perhaps `response_ms`.
        people: Those to replay. By default, all.
    """

    def __init__(self, path: str | PathLike[str], people: Iterable[object] | None = None) -> None:
        table = read_table(Path(path), _COLUMNS.__contains__, f"the columns {', '.join(_COLUMNS)}")
        person, location = (np.array(table.parsed(name, cells.patient)) for name in _COLUMNS[:2])
        distance, seen = (
            table.numbers("distance_db", -40, 40, required=True),
            np.array(table.parsed("seen", _yes_or_no)),
        )
        ms = table.numbers("response_ms", 0, 60_000) if "response_ms" in table.columns else np.full(len(seen), np.nan)
        known = {name: name for name in person.tolist()}
        asked = known if people is None else [people] if isinstance(people, str | int) else people
        chosen = list(dict.fromkeys(look_up("person", str(name), known) for name in asked))
        curves = [(name, place) for name in chosen for place in np.unique(location[person == name])]
        if not 0 < len(curves) <= _MOST_CURVES:
            raise InputError(f"a replay takes 1 to {_MOST_CURVES:,} locations in all, not {len(curves):,}", path)

        self._name = f"{'people' if chosen[1:] else 'person'} {', '.join(chosen)} of {Path(path).name}, replayed"
        self._counts = np.array([sum(own == name for own, _ in curves) for name in chosen])
        self._chance = np.empty((len(curves), len(_DISTANCES)))
        self._level = np.full(self._chance.shape, -1)
        """Which of the groups of presses is nearest, or -1 past the dim end."""
        groups: list[Floats] = []
        for curve, (name, place) in enumerate(curves):
            own = np.flatnonzero((person == name) & (location == place))
            levels, level = np.unique(distance[own], return_inverse=True)
            if len(own) < 2 * len(levels):
                cause = f"person {name} has {len(own)} flashes at {len(levels)} levels of location {place}"
                raise InputError(f"{cause}; a replay needs each level shown several times", path)
            shares = np.bincount(level, seen[own]) / np.bincount(level)
            ends = [levels[0] - _BRIGHT_END[0], *levels, levels[-1] + _DIM_END[0]]
            self._chance[curve] = np.interp(_DISTANCES, ends, [_BRIGHT_END[1], *shares, _DIM_END[1]])
            timed = seen[own] & ~np.isnan(ms[own])
            pressed = np.unique(level[timed])
            nearest = abs(_DISTANCES[:, None] - levels[pressed]).argmin(axis=1) if len(pressed) else 0
            self._level[curve] = np.where((levels[-1] >= _DISTANCES) | ~timed.any(), len(groups) + nearest, -1)
            groups += [ms[own][timed & (level == each)] for each in pressed] or [np.array([np.nan])]
        self._times, self._sizes = np.concatenate(groups), np.array(list(map(len, groups)))

    def __str__(self) -> str:
        return self._name

    def responder(self, grid: Grid, eyes: Eyes, seed: int) -> Responder:
        person, healthy = _people(len(self._counts), eyes, seed)[:, None], flattening(eyes.truth)
        first = self._counts.cumsum() - self._counts
        curves = first[person] + (_per_location(grid, eyes, seed) * self._counts[person]).astype(np.int64)
        draws, starts = Draws(exam_keys(seed, eyes.rows, TIME)), self._sizes.cumsum() - self._sizes

        def respond(exams: Ints, location: Ints, db: Ints, flashes: int) -> tuple[Floats, Floats]:
            distance = (db - eyes.truth[exams, location]) / healthy[exams, location]
            cell = curves[exams, location], np.rint((distance + _REACH) / _STEP).astype(np.int64)
            level, when = self._level[cell], draws.at(exams, flashes)
            own = self._times[starts[level] + (when * self._sizes[level]).astype(np.int64)]
            return self._chance[cell], np.where(level < 0, _stray_ms(when), own)

        return respond


def _yes_or_no(cell: str) -> bool:
    answers = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
    if (spelling := cell.casefold().removesuffix(".0").removesuffix(",0")) not in answers:
        raise ValueError(f"{cell[:30]!r} is not 1 (seen) or 0 (missed)")
    return answers[spelling]


def _people(count: int, eyes: Eyes, seed: int) -> Ints:
    """Who takes each exam. A patient is the same person in all of theirs."""
    patients = [zlib.crc32(name.encode()) for name in eyes.patient]
    person: Ints = (count * uniform(exam_keys(seed, patients, PERSON), 0)).astype(np.int64)
    return person


def _per_location(grid: Grid, eyes: Eyes, seed: int) -> Floats:
    draws: Floats = uniform(exam_keys(seed, eyes.rows, CURVE)[:, None], np.arange(grid.size))
    return draws


def _stray_ms(draw: Floats) -> Floats:
    return STRAY_MS[0] + draw * (STRAY_MS[1] - STRAY_MS[0])
