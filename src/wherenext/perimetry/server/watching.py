"""A simulated eye examined by our strategy and by ZEST, with each one's belief after every flash."""

from __future__ import annotations

from functools import cache
from typing import Literal

import numpy as np
from pydantic import BaseModel

from wherenext.perimetry.batch import ExamBatch
from wherenext.perimetry.catalogue import find_strategy
from wherenext.perimetry.chance import exam_keys
from wherenext.perimetry.cohort import Cohort, synthetic_cohort
from wherenext.perimetry.observer import OBSERVERS
from wherenext.perimetry.simulation import filled, play
from wherenext.perimetry.sittings.sitting import plain
from wherenext.perimetry.strategy import Briefing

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


class Simulation(BaseModel):
    points: list[list[float]]
    truth: list[float]
    frames: dict[str, list[Frame]]


def simulation(severity: Severity, seed: int) -> Simulation:
    eyes = _eyes()
    ranked = eyes.fields.mean(axis=1).argsort()
    low, high = (int(share * len(eyes)) for share in _SHARES[severity])
    eye = eyes[ranked[low + np.random.default_rng(seed).integers(high - low, size=1)]]
    frames = {name: _frames(name, eye, seed) for name in ("standard", "zest")}
    return Simulation(points=eye.grid.xy.tolist(), truth=eye.fields[0].tolist(), frames=frames)


@cache
def _eyes() -> Cohort:
    return synthetic_cohort()


def _frames(strategy: str, eye: Cohort, seed: int) -> list[Frame]:
    """Before any flash, and then after each."""
    observer = OBSERVERS["clinic"]
    batch = ExamBatch(find_strategy(strategy), Briefing(exam_keys(seed, [0]), eye.age, observer))

    def frame(location: int | None = None, db: int | None = None, seen: bool | None = None) -> Frame:
        threshold, low, high = (values[0] for values in batch.estimate()[:3])
        rmse = round(float(np.mean((filled(threshold, eye.grid) - eye.fields[0]) ** 2)) ** 0.5, 2)
        spread = plain((high - low) / 2, 1)
        return Frame(location=location, db=db, seen=seen, threshold=plain(threshold, 1), spread=spread, rmse=rmse)

    rounds = play(batch, eye.fields, observer, exam_keys(seed, [0], stream=1))
    return [frame(), *(frame(int(flash.location[0]), int(flash.db[0]), bool(seen[0])) for flash, seen in rounds)]
