"""Simulated patients who answer as real people do, with response times.

The people were measured at healthy locations. At a damaged one their curves are stretched by Henson's rule, so
there they are still a model.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from wherenext.files.suggest import look_up
from wherenext.perimetry.core.arrays import Floats, Ints
from wherenext.perimetry.core.draws import CURVE, PERSON, TIME, Draws, exam_keys, uniform
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.population import BUNDLED
from wherenext.perimetry.core.psychometric import flattening
from wherenext.perimetry.simulation.observers import OBSERVERS, Eyes, Observer, Responder, find_observer

STRAY_MS = 100, 1500
"""A press that is no answer comes at any time between these."""

_FALSE_POSITIVE = 0.02
"""The trials can't tell it, as they lack the levels that were never seen."""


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
        person, healthy = who_takes(len(self.sd), eyes, seed), flattening(eyes.truth)
        sd = self.sd[person, None] * np.exp(self.sd_scatter[person, None] * ndtri(per_location(grid, eyes, seed)))
        draws = Draws(exam_keys(seed, eyes.exam_numbers, TIME))

        def respond(exams: Ints, location: Ints, db: Ints, flashes: int) -> tuple[Floats, Floats]:
            who, distance = person[exams], (db - eyes.truth[exams, location]) / healthy[exams, location]
            curve = ndtr(-distance / sd[exams, location])
            chance = _FALSE_POSITIVE + (1 - _FALSE_POSITIVE - self.false_negative[who]) * curve
            kind, when = draws.at(exams, 2 * flashes), draws.at(exams, 2 * flashes + 1)
            lag = self.slope[who] * np.maximum(distance, self.floor_db[who]) + self.scatter[who] * ndtri(when)
            stray = kind < self.strays[who] + (1 - self.strays[who]) * _FALSE_POSITIVE * (1 - curve) / chance
            return chance, np.where(stray, stray_ms(when), self.baseline_ms[who] * np.exp(lag))

        return respond


@cache
def fitted_people() -> People:
    """`benchmarks/perimetry_people.py` fits them."""
    columns: dict[str, Any] = json.loads((BUNDLED / "people.json").read_text())
    return People(**{name: np.array(values) for name, values in columns.items()})


def observer_named(observer: str | Observer) -> Observer | People:
    """The observer of that name, or the one given."""
    if isinstance(observer, str):
        named: dict[str, Observer | People] = {**OBSERVERS, "people": fitted_people()}
        return look_up("observer", observer, named)
    return find_observer(observer)


def who_takes(count: int, eyes: Eyes, seed: int) -> Ints:
    """Who takes each exam. A patient is the same person in all of theirs."""
    patients = [zlib.crc32(name.encode()) for name in eyes.patient]
    person: Ints = (count * uniform(exam_keys(seed, patients, PERSON), 0)).astype(np.int64)
    return person


def per_location(grid: Grid, eyes: Eyes, seed: int) -> Floats:
    draws: Floats = uniform(exam_keys(seed, eyes.rows, CURVE)[:, None], np.arange(grid.size))
    return draws


def stray_ms(draw: Floats) -> Floats:
    return STRAY_MS[0] + draw * (STRAY_MS[1] - STRAY_MS[0])
