"""What a perimeter can show, and whether an exam fits in that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wherenext.files.errors import NothingWorked
from wherenext.perimetry.clinic.protocol import DIAMETERS
from wherenext.perimetry.core.grid import NAMED_GRIDS, Grid
from wherenext.perimetry.core.scale import MAX_DB


class Unsuitable(NothingWorked):
    """This perimeter can't give this exam, however often it is tried."""


class Display(NamedTuple):
    brightest: int = 0
    dimmest: int = MAX_DB
    """Each whole dB from the brightest to this one can be shown."""
    field_of_view: tuple[float, float] | None = None
    """The full width and height in degrees, centred on fixation, if the perimeter gives them."""
    binocular: bool = False
    """Each eye has a view of its own."""

    def narrowed(self, db_range: tuple[int, int]) -> tuple[int, int]:
        brightest, dimmest = max(db_range[0], self.brightest), min(db_range[1], self.dimmest)
        if brightest >= dimmest:
            raise self._out_of(db_range)
        return brightest, dimmest

    def check_range(self, db_range: tuple[int, int]) -> None:
        if self.narrowed(db_range) != db_range:
            raise self._out_of(db_range)

    def check_grid(self, grid: Grid, size: str) -> None:
        """A flash that falls off the screen would be taken for loss."""
        if (view := self.field_of_view) and not _fits(grid, size, view):
            fitting = dict.fromkeys(named.name for named in NAMED_GRIDS.values() if _fits(named, size, view))
            raise Unsuitable(
                "the perimeter's field of view is {:g} by {:g} degrees, ".format(*np.round(view, 1))
                + "and the {} grid needs {:.1f} by {:.1f}; ".format(grid.name, *_extent(grid, size))
                + (f"the grids that fit are: {', '.join(fitting)}" if fitting else "no named grid fits")
            )

    def _out_of(self, db_range: tuple[int, int]) -> Unsuitable:
        needed = "the exam needs {} to {} dB".format(*db_range)
        return Unsuitable(f"{needed}, but the perimeter shows only {self.brightest} to {self.dimmest} dB")


def _fits(grid: Grid, size: str, field_of_view: tuple[float, float]) -> bool:
    return bool(np.all(np.array(_extent(grid, size)) <= field_of_view))


def _extent(grid: Grid, size: str) -> tuple[float, float]:
    width, height = 2 * np.abs(grid.points).max(axis=0) + DIAMETERS[size]
    return width, height
