"""Checking fixation with flashes in the blind spot (Heijl and Krakau, 1975). One that is seen is a fixation loss."""

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Array, Namespace
from wherenext.perimetry.core.draws import uniform
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.strategy import CAP

_DB = 10
_SPAN, _SHORTEST_STRETCH = 120, 10


class FixationChecks:
    """Up to `count` checks over the first 120 flashes. Those are cut into stretches, and each has one at random."""

    def __init__(self, count: int, grid: Grid, db_range: tuple[int, int], cap: int) -> None:
        if count and not grid.blind_spot:
            raise InputError(f"fixation_checks needs a grid with a blind spot, and the {grid.name} has none")
        self._stretch = max(_SHORTEST_STRETCH, min(_SPAN, cap) // max(count, 1))
        self.count = min(count, cap // self._stretch, CAP)
        self.end = self._stretch * self.count
        """No check comes after this many flashes."""
        # The lower of the 24-2's two points is the one that lies inside most people's blind spot.
        self.point = grid.blind_spot[-1] if count else 0
        self.db = min(max(_DB, db_range[0]), db_range[1])

    def due(self, key: Array, flashes: Array, xp: Namespace = np) -> Array:
        """Whether a check follows this many flashes. None starts a stretch, so no two are adjacent."""
        place = 1 + (self._stretch - 1) * uniform(key, flashes // self._stretch, xp)
        return (flashes % self._stretch == xp.astype(place, xp.int64)) & (flashes < self.end)
