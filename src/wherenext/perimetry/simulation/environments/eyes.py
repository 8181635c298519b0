"""Where a Gymnasium environment gets the eye for each episode."""

from __future__ import annotations

from os import PathLike
from typing import Any

import numpy as np
from gymnasium import Env
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.simulation.cohort import read_cohort, synthetic_cohort
from wherenext.perimetry.simulation.observers import Observer, find_observer

CohortSource = Cohort | str | PathLike[str] | None
"""Fields, a file of them, or `None` for the bundled synthetic eyes."""


class EyeEnv(Env[Any, Any]):
    """An episode examines field number `seed % len(cohort)`, or a random one if there is no seed."""

    def __init__(self, cohort: CohortSource, observer: str | Observer) -> None:
        self.cohort = cohort if isinstance(cohort, Cohort) else read_cohort(cohort) if cohort else synthetic_cohort()
        self._observer = find_observer(observer)

    def _next_eye(self, seed: int | None) -> None:
        super().reset(seed=seed)
        row = self.np_random.integers(len(self.cohort)) if seed is None else seed % len(self.cohort)
        self._truth = self.cohort.fields[row]
        self._p_seen = self._observer.p_seen(self._truth[:, None], LEVELS)

    def _read(self, action: ArrayLike) -> tuple[int, int]:
        """An action's location and stimulus."""
        if not self.action_space.contains(np.asarray(action)):
            raise InputError(f"the action {action!r} is not in {self.action_space}")
        location, db = np.asarray(action).tolist()
        return location, db

    def _answer(self, location: int, db: int) -> bool:
        return bool(self.np_random.random() < self._p_seen[location, db])
