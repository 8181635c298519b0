"""A simulated patient, in place of a perimeter."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wherenext.perimetry.clinic.devices.display import Display
from wherenext.perimetry.clinic.devices.perimeter import Response
from wherenext.perimetry.core.draws import OBSERVER, exam_keys, uniform
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.io.exam_file import Flash, Setup
from wherenext.perimetry.simulation.observers import MISSED_SECONDS, SEEN_SECONDS, Eyes, Observer
from wherenext.perimetry.simulation.people import People

_BLIND_DB = -60
_ONLY = np.array([0])


class SimulatedPatient:
    """Each draw depends on the seed and the flash's number alone, so a resumed exam goes as it would have.

    `truth` holds x, y and dB of each location, in right-eye form. Anywhere else is the blind spot.
    """

    def __init__(self, truth: Sequence[tuple[float, float, float]], observer: Observer | People) -> None:
        self._locations, self._observer = {(x, y): location for location, (x, y, _) in enumerate(truth)}, observer
        # The blind spot is one more location, which sees nothing.
        self._grid = Grid("simulated", (*self._locations, (math.pi, math.pi)))
        db = np.array([[*(db for _, _, db in truth), _BLIND_DB]])
        self._eyes = Eyes(0, _ONLY, db, np.array([np.nan]), None, np.array([""]))

    def open(self, setups: Sequence[Setup]) -> Display:
        self._responders = {own.eye: self._observer.responder(self._grid, self._eyes, own.seed or 0) for own in setups}
        return Display(binocular=True)

    def show(self, flash: Flash, setup: Setup) -> Response:
        location = self._locations.get((-flash.x if setup.eye == "OS" else flash.x, flash.y), -1)
        respond, earlier = self._responders[setup.eye], flash.number - 1
        (chance,), (ms,) = respond(_ONLY, np.array([location]), np.array([flash.db]), earlier)
        if uniform(exam_keys(setup.seed or 0, _ONLY, OBSERVER), earlier)[0] < chance:
            return Response(True, None if math.isnan(ms) else round(ms), SEEN_SECONDS)
        return Response(False, seconds=MISSED_SECONDS)

    def close(self) -> None:
        pass
