"""`wherenext/RLPeri-v0`: a location a step."""

from __future__ import annotations

from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from wherenext.files.errors import InputError
from wherenext.perimetry.core.population import Population, bundled_population
from wherenext.perimetry.core.scale import LEVELS
from wherenext.perimetry.core.strategy import STOP
from wherenext.perimetry.simulation.environments.eyes import CohortSource, EyeEnv
from wherenext.perimetry.simulation.observers import Observer
from wherenext.perimetry.strategies.rlperi.progress import COUNT_SCALE, DEFAULT_STOP, STOPS, Progress

Reward = Literal["shaping", "steps", "mse"]

_ONLY = np.array([0])


def published_reward(kind: Reward, presentations: int, mse_before: float, mse_after: float, discount: float) -> float:
    """The reward for one location. The last potential is kept, not zeroed: it is what pays for accuracy."""
    steps = (10 - presentations) / 10
    before, after = ((250 - mse) / 200 for mse in (mse_before, mse_after))
    return {"steps": steps, "mse": (350 - mse_after) / 300, "shaping": steps + discount * after - before}[kind] / 10


class RLPeriEnv(EyeEnv):
    """An action is a location and a first stimulus. One that names a finished location tests the first untested.

    The state counts seen and unseen answers, [2, stimulus, row, column], divided by 10. With `whole_counts` it
    is left undivided, as bytes, which makes replay a quarter of the size.
    """

    def __init__(
        self,
        cohort: CohortSource = None,
        observer: str | Observer = "ideal",
        stop: int = DEFAULT_STOP,
        reward: Reward = "shaping",
        discount: float = 0.99,
        population: Population | None = None,
        whole_counts: bool = False,
    ) -> None:
        super().__init__(cohort, observer)
        if stop not in STOPS or reward not in get_args(Reward) or not 0 <= discount <= 1:
            raise InputError(f"RLPeri takes a stop in {STOPS}, a reward in {get_args(Reward)} and a discount of 0 to 1")
        self._population = population or bundled_population(self.cohort.grid)
        self._stop, self._reward, self._discount, self._whole_counts = stop, reward, discount, whole_counts
        shape = Progress(self._population, stop, 1).counts.shape[1:]
        self.observation_space = (
            spaces.Box(0, 255, shape, np.uint8) if whole_counts else spaces.Box(0, 255 / COUNT_SCALE, shape, np.float32)
        )
        self.action_space = spaces.MultiDiscrete([self.cohort.grid.size, len(LEVELS)])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        self._next_eye(seed)
        self._progress, self._presentations = Progress(self._population, self._stop, 1), 0
        return self._look()

    def step(self, action: NDArray[np.int64]) -> tuple[NDArray[Any], float, bool, bool, dict[str, Any]]:
        (location, start), progress, before, presentations = self._read(action), self._progress, self._mse(), 0
        if not progress.untested.any():
            raise ResetNeeded("every location has been tested; call reset()")
        if not progress.untested[0, location]:
            location = int(progress.untested[0].argmax())
        progress.open(_ONLY, np.array([location]), np.array([start]))
        while progress.location[0] != STOP:
            db = progress.stimulus(_ONLY)
            progress.update(_ONLY, np.array([location]), db, np.array([self._answer(location, db[0])]))
            presentations += 1
        self._presentations += presentations

        (observation, info), after = self._look(), self._mse()
        if finished := not progress.untested.any():
            info |= {"mse": after, "presentations": self._presentations}
        return (
            observation,
            published_reward(self._reward, presentations, before, after, self._discount),
            finished,
            False,
            info,
        )

    def _mse(self) -> float:
        return float(np.mean((self._progress.thresholds(_ONLY, untested=-1) - self._truth) ** 2))

    def _look(self) -> tuple[NDArray[Any], dict[str, Any]]:
        counts = self._progress.counts[0]
        mask = self._progress.untested[0].astype(np.int8), np.ones(len(LEVELS), dtype=np.int8)
        return counts.copy() if self._whole_counts else counts / np.float32(COUNT_SCALE), {"action_mask": mask}
