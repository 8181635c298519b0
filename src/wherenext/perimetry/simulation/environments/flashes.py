"""`wherenext/Perimetry-v0`: a flash a step."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from wherenext.files.errors import InputError
from wherenext.perimetry.core.options import ExamOptions
from wherenext.perimetry.core.population import bundled_population
from wherenext.perimetry.core.posterior import normalise
from wherenext.perimetry.core.psychometric import find_likelihood
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.core.strategy import CAP
from wherenext.perimetry.simulation.environments.eyes import CohortSource, EyeEnv
from wherenext.perimetry.simulation.observers import Observer

Observation = NDArray[np.float32]


class PerimetryEnv(EyeEnv):
    """The agent sees each location's posterior over 0-40 dB, from the population's prior and its own answers.

    An action is a location and a stimulus, and the location past the last one stops the exam. A flash earns the fall
    in the MSE of the posterior means, less `price` / locations. So a return is the error removed less the time spent.
    """

    def __init__(
        self, cohort: CohortSource = None, observer: str | Observer = "clinic", price: float = 1.0, cap: int = CAP
    ) -> None:
        super().__init__(cohort, observer)
        if not (isinstance(price, int | float) and 0 <= price < np.inf):
            raise InputError(f"price must be a number from 0 up, not {price!r}")
        self._likelihood = find_likelihood(self._observer)
        self._prior = bundled_population(self.cohort.grid).prior
        self._price, self._cap = price, ExamOptions.of(cap=cap).cap
        self.observation_space = spaces.Box(0, 1, self._prior.shape, np.float32)
        self.action_space = spaces.MultiDiscrete([len(self._prior) + 1, len(LEVELS)])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        self._next_eye(seed)
        self._posterior, self._presentations = self._prior.copy(), 0
        return self._posterior.astype(np.float32), {}

    def step(self, action: NDArray[np.int64]) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        (location, db), locations, reward = self._read(action), len(self._prior), 0.0
        if not (stopped := bool(location == locations)):
            before = self._mse()
            evidence = self._likelihood.table[int(self._answer(location, db)), db]
            self._posterior[location] = normalise(self._posterior[location] * evidence)
            self._presentations += 1
            reward = before - self._mse() - self._price / locations
        capped = not stopped and self._presentations >= self._cap
        info = {"mse": self._mse(), "presentations": self._presentations} if stopped or capped else {}
        return self._posterior.astype(np.float32), reward, stopped, capped, info

    def _mse(self) -> float:
        return float(np.mean((self._posterior @ LEVELS - self._truth) ** 2))
