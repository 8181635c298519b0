"""A simulated patient, in place of a perimeter."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wherenext.perimetry.clinic.devices.perimeter import Response
from wherenext.perimetry.core.draws import OBSERVER, exam_keys, uniform
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.io.exam_file import Flash
from wherenext.perimetry.simulation.observers import MISSED_SECONDS, SEEN_SECONDS, Eyes, Observer
from wherenext.perimetry.simulation.people import People

_BLIND_DB = -60


class SimulatedPatient:
    """Each draw depends on the seed and the flash's number alone, so a resumed exam goes as it would have.

    `truth` holds x, y and dB of each location, in right-eye form. Anywhere else is the blind spot.
    """

    def __init__(self, truth: Sequence[tuple[float, float, float]], observer: Observer | People, seed: int) -> None:
        self._locations = {(x, y): location for location, (x, y, _) in enumerate(truth)}
        # The blind spot is one more location, which sees nothing.
        db, only = np.array([[*(db for _, _, db in truth), _BLIND_DB]]), np.array([0])
        grid = Grid("simulated", (*self._locations, (math.pi, math.pi)))
        self._respond = observer.responder(grid, Eyes(0, only, db, np.array([np.nan]), None, np.array([""])), seed)
        self._key, self._side = exam_keys(seed, only, OBSERVER), 1

    def open(self, eye: str) -> int:
        self._side = -1 if eye == "OS" else 1
        return 0

    def show(self, flash: Flash) -> Response:
        location = self._locations.get((self._side * flash.x, flash.y), -1)
        (chance,), (ms,) = self._respond(np.array([0]), np.array([location]), np.array([flash.db]), flash.number - 1)
        if uniform(self._key, flash.number - 1)[0] < chance:
            return Response(True, None if math.isnan(ms) else round(ms), SEEN_SECONDS)
        return Response(False, seconds=MISSED_SECONDS)

    def close(self) -> None:
        pass
