"""The options of an exam, checked in one place for Python, the command, HTTP and stored exams."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.fixation import FixationChecks
from wherenext.perimetry.core.grid import MOST_POINTS, Grid
from wherenext.perimetry.core.record import EYES, OLDEST
from wherenext.perimetry.core.scale import HIGHEST_DB, LOWEST_DB, MAX_DB
from wherenext.perimetry.core.strategy import CAP

PACE = 1.4
"""Seconds a flash, about as in the Iowa tests of healthy people (Marin-Franch et al., Data in Brief 21, 2018)."""
Values = Annotated[list[FiniteFloat | None], Field(max_length=MOST_POINTS)]
"""A value for each point of a grid."""

_NEEDS = {
    "age": f"a number from 0 to {OLDEST}",
    "seed": "a whole number from 0 up",
    "previous": "a threshold in dB for each point, with NaN or null where nothing is known",
    "db_range": f"(brightest, dimmest), with at least two whole dB from 0 to {MAX_DB} in it",
    "cap": "a whole number from 1 up",
    "fixation_checks": "a whole number from 0 up",
    "minutes": "a number above 0, and up to 600",
    "pace": "the seconds that a flash takes, from 0.1 to 60",
}


class ExamOptions(BaseModel):
    """A stored exam's setup adds to these, and puts upper limits on some."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    eye: Literal["OD", "OS"] = Field("OD", description="OD is the right eye, and OS the left.")
    age: float | None = Field(None, ge=0, le=OLDEST, description="Years. Without it, the printout has no deviations.")
    seed: int | None = Field(None, ge=0)
    previous: Values | None = Field(
        None, description="This eye's last thresholds, laid out as in a result, with null where nothing is known."
    )
    db_range: tuple[float, float] = (0, MAX_DB)
    cap: int = Field(CAP, ge=1)
    fixation_checks: int = Field(0, ge=0)
    minutes: float | None = Field(None, gt=0, le=600, description="A time budget, which the exam never overruns.")
    pace: float = Field(PACE, ge=0.1, le=60, description="The seconds that a flash takes, for that budget.")

    @classmethod
    def of(cls, eye: object = "OD", **given: Any) -> Self:
        """From a program's arguments, which may be NumPy's numbers and arrays, with NaN for what is unknown."""
        plain = {name: _python(value) for name, value in given.items()}
        if isinstance(age := plain.get("age"), float) and math.isnan(age):
            plain["age"] = None
        if isinstance(ends := plain.get("db_range"), list):
            plain["db_range"] = tuple(ends)
        if plain.get("previous") is not None:
            with suppress(TypeError, ValueError):
                previous = np.array(plain["previous"], dtype=np.float64)
                plain["previous"] = np.where(np.isnan(previous), np.array(None), np.nan_to_num(previous)).tolist()
        try:
            return cls.model_validate({"eye": eye_named(eye), **plain}, strict=True)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise InputError(f"{name} must be {_NEEDS[name]}, not {given[name]!r:.60}") from None

    def whole_range(self) -> tuple[int, int]:
        """The whole dB that lie both in the device's range and on our scale."""
        brightest, dimmest = np.clip(self.db_range, 0, MAX_DB)
        if not np.ceil(brightest) < np.floor(dimmest):
            raise InputError(f"db_range must be {_NEEDS['db_range']}, not {self.db_range}")
        return math.ceil(brightest), math.floor(dimmest)

    @property
    def most_flashes(self) -> int:
        """By the cap, and by any time budget."""
        return self.cap if self.minutes is None else min(self.cap, int(60 * self.minutes / self.pace + 1e-9))

    def checks_on(self, grid: Grid) -> FixationChecks:
        return FixationChecks(self.fixation_checks, grid, self.whole_range(), self.most_flashes)

    def budget_on(self, grid: Grid) -> int | None:
        """The flashes that a time budget leaves for the strategy, once the fixation checks have had theirs."""
        if self.minutes is None:
            return None
        checks = self.checks_on(grid).count
        if self.most_flashes - checks < grid.size:
            needed = grid.size + min(self.fixation_checks, math.ceil(grid.size / 9))
            if self.cap < needed:
                raise InputError(f"a cap of {self.cap} is too low for a time budget to test all {grid.size} locations")
            cause = f"{self.minutes:g} minutes at {self.pace:g} s a flash allow {self.most_flashes} flashes"
            least = math.ceil(needed * self.pace / 0.6) / 100
            raise InputError(f"{cause}, too few to test all {grid.size} locations; allow at least {least:g} minutes")
        return self.most_flashes - checks

    def previous_on(self, grid: Grid) -> Floats | None:
        """The last thresholds, [1, locations]."""
        if self.previous is None:
            return None
        points = np.array(self.previous, dtype=np.float64)
        needs = f"previous must be {len(grid.points)} thresholds in dB, with NaN or null where nothing is known"
        if len(points) != len(grid.points):
            raise InputError(f"{needs}; it has {len(points)}")
        for point in grid.tested:
            if points[point] < LOWEST_DB or points[point] > HIGHEST_DB:
                raise InputError(f"{needs}; l{point + 1} is {points[point]:g}, outside {LOWEST_DB} to {HIGHEST_DB}")
        return points[None, grid.tested]


def eye_named(name: object) -> Literal["OD", "OS"]:
    if (spelling := str(name).strip().casefold()) not in EYES:
        raise InputError(f'eye must be "OD" (right) or "OS" (left), not {name!r}')
    return "OD" if EYES[spelling] == "OD" else "OS"


def _python(value: object) -> object:
    """Python's own numbers and lists."""
    value = np.asarray(value).tolist() if hasattr(value, "__array__") else value
    return list(map(_python, value)) if isinstance(value, list | tuple) else value
