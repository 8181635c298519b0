"""The ends of a device's range."""

import numpy as np
from numpy.typing import ArrayLike

from wherenext.perimetry.core.arrays import Bools, Ints


class Limits:
    """A procedure gives up on a cell once the brightest stimulus is missed, or the dimmest seen, this many times."""

    def __init__(self, cells: int, brightest: int, dimmest: int, times: tuple[int, int] = (2, 2)) -> None:
        self._ends, self._times = np.array([brightest, dimmest]), np.array(times)
        self._count = np.zeros((2, cells), dtype=np.int16)
        self.reached = np.zeros(cells, dtype=np.bool_)

    def clip(self, db: ArrayLike) -> Ints:
        clipped: Ints = np.minimum(np.maximum(db, self._ends[0]), self._ends[1]).astype(np.int64)
        return clipped

    def reset(self, cells: Ints) -> None:
        self._count[:, cells] = self.reached[cells] = False

    def record(self, cells: Ints, db: Ints, seen: Bools) -> None:
        end = seen.astype(np.int64)
        if (at_end := db == self._ends[end]).any():
            end, cells = end[at_end], cells[at_end]
            self._count[end, cells] += 1
            self.reached[cells] = self._count[end, cells] >= self._times[end]
