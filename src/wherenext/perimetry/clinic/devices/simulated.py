"""A simulated patient, in place of a perimeter."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from wherenext.perimetry.clinic.devices.perimeter import Response
from wherenext.perimetry.core.draws import OBSERVER, exam_keys, uniform
from wherenext.perimetry.io.exam_file import Flash
from wherenext.perimetry.simulation.observers import MISSED_SECONDS, SEEN_SECONDS, Observer


class SimulatedPatient:
    """Each draw depends on the seed and the flash's number alone, so a resumed exam goes as it would have.

    `truth` holds x, y and dB of each location, in right-eye form. Anywhere else is the blind spot.
    """

    def __init__(self, truth: Iterable[tuple[float, float, float]], observer: Observer, seed: int) -> None:
        self._truth = {(x, y): db for x, y, db in truth}
        self._observer, self._key, self._side = observer, exam_keys(seed, [0], OBSERVER), 1

    def open(self, eye: str) -> int:
        self._side = -1 if eye == "OS" else 1
        return 0

    def show(self, flash: Flash) -> Response:
        threshold = self._truth.get((self._side * flash.x, flash.y))
        chance = self._observer.false_positive if threshold is None else self._observer.p_seen(threshold, flash.db)
        seen = bool(np.less(uniform(self._key, flash.number - 1), chance)[0])
        return Response(seen, seconds=SEEN_SECONDS if seen else MISSED_SECONDS)

    def close(self) -> None:
        pass
