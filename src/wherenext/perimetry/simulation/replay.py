"""Simulated patients who give the very answers of real people, from a file of their trials."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.files.tables import read_table
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.draws import TIME, Draws, exam_keys
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.psychometric import flattening
from wherenext.perimetry.io import cells
from wherenext.perimetry.simulation.observers import Eyes, Responder
from wherenext.perimetry.simulation.people import per_location, stray_ms, who_takes

_COLUMNS = ("person", "location", "distance_db", "seen", "response_ms")
_BRIGHT_END, _DIM_END = (3, 0.98), (2, 0.02)
"""This many dB past a curve's brightest or dimmest level, the chance of "seen" is this."""
_STEP, _REACH = 0.02, 50
_DISTANCES = np.arange(-_REACH, _REACH + _STEP / 2, _STEP)
_MOST_CURVES = 2000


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
        person, healthy = who_takes(len(self._counts), eyes, seed)[:, None], flattening(eyes.truth)
        first = self._counts.cumsum() - self._counts
        curves = first[person] + (per_location(grid, eyes, seed) * self._counts[person]).astype(np.int64)
        draws, starts = Draws(exam_keys(seed, eyes.exam_numbers, TIME)), self._sizes.cumsum() - self._sizes

        def respond(exams: Ints, location: Ints, db: Ints, flashes: int) -> tuple[Floats, Floats]:
            distance = (db - eyes.truth[exams, location]) / healthy[exams, location]
            cell = curves[exams, location], np.rint((distance + _REACH) / _STEP).astype(np.int64)
            level, when = self._level[cell], draws.at(exams, flashes)
            own = self._times[starts[level] + (when * self._sizes[level]).astype(np.int64)]
            return self._chance[cell], np.where(level < 0, stray_ms(when), own)

        return respond


def _yes_or_no(cell: str) -> bool:
    if (seen := cells.yes_or_no(cell)) is None:
        raise ValueError("no value")
    return seen
