"""A simulated eye examined by a chosen strategy and by ZEST, with each one's belief after every flash."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.io.exam_file import plain
from wherenext.perimetry.simulation.cohort import synthetic_cohort
from wherenext.perimetry.simulation.observers import OBSERVERS
from wherenext.perimetry.simulation.simulate import Scenario, Simulation, batches, filled
from wherenext.perimetry.strategies.registry import find_strategy, grid_for

Severity = Literal["mild", "moderate", "severe"]

_SHARES = {"mild": (0.5, 1.0), "moderate": (0.15, 0.4), "severe": (0.0, 0.12)}
"""Where such eyes lie among the bundled ones, ranked by mean threshold."""


class Frame(BaseModel):
    location: int | None
    db: int | None
    seen: bool | None
    threshold: list[float | None]
    spread: list[float | None]
    rmse: float


class Animation(BaseModel):
    points: list[list[float]]
    truth: list[float]
    frames: dict[str, list[Frame]]


def simulation(strategy: str, severity: Severity, seed: int) -> Animation:
    eyes = _eyes()
    ranked = eyes.fields.mean(axis=1).argsort()
    low, high = (int(share * len(eyes)) for share in _SHARES[severity])
    eye = eyes[ranked[low + np.random.default_rng(seed).integers(high - low, size=1)]]
    frames = {"chosen": _frames(strategy, eye, seed), "zest": _frames("zest", eye, seed)}
    return Animation(points=eye.grid.xy.tolist(), truth=eye.fields[0].tolist(), frames=frames)


@cache
def _eyes() -> Cohort:
    return synthetic_cohort()


def _frames(strategy: str, eye: Cohort, seed: int) -> list[Frame]:
    """Before any flash, and then after each."""
    eyes = next(batches(eye))
    found = find_strategy(strategy)
    exam = Simulation(
        found, grid_for(found, eye.grid, Path(strategy).name), eyes, Scenario(OBSERVERS["clinic"], seed=seed)
    )

    def frame(location: int | None = None, db: int | None = None, seen: bool | None = None) -> Frame:
        threshold, low, high = (values[0] for values in exam.estimate()[:3])
        rmse = round(float(np.mean((filled(threshold, eye.grid) - eye.fields[0]) ** 2)) ** 0.5, 2)
        spread = plain((high - low) / 2, 1)
        return Frame(location=location, db=db, seen=seen, threshold=plain(threshold, 1), spread=spread, rmse=rmse)

    return [frame(), *(frame(int(f.location[0]), int(f.db[0]), bool(f.seen[0])) for f in exam.rounds())]
