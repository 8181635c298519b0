"""An A4 page. Places are in inches from the top left."""

from __future__ import annotations

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wherenext.files.errors import printable
from wherenext.perimetry.analysis.eye import Lines
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.printout.maps import Map

MARGIN = 0.55

_WIDTH, _HEIGHT, _LINE = 8.27, 11.69, 0.165


class Paper:
    def __init__(self, grid: Grid, eye: str) -> None:
        self.figure, self._grid, self._eye = Figure(figsize=(_WIDTH, _HEIGHT)), grid, eye

    def write(self, left: float, top: float, text: str, fontsize: float = 8.5, fontweight: str = "normal") -> None:
        place = left / _WIDTH, 1 - top / _HEIGHT
        self.figure.text(*place, text, va="top", fontsize=fontsize, fontweight=fontweight, parse_math=False)

    def lines(
        self, left: float, top: float, lines: Lines, indent: float, wrap: int = 44, fontweight: str = "normal"
    ) -> None:
        """Labelled values. Only the last may run to a second line."""
        for row, (label, value) in enumerate(lines):
            most = 3 if row == len(lines) - 1 else 1
            text = (
                textwrap.fill(printable(value), wrap, max_lines=most, placeholder="...")
                if value[wrap:]
                else printable(value)
            )
            self.write(left, top + row * _LINE, label)
            self.write(left + indent, top + row * _LINE, text, fontweight=fontweight)

    def rule(self, top: float) -> None:
        ends = MARGIN / _WIDTH, 1 - MARGIN / _WIDTH
        self.figure.add_artist(Line2D(ends, [1 - top / _HEIGHT] * 2, color="k", linewidth=0.8))

    def panel(self, left: float, top: float, size: tuple[float, float]) -> Axes:
        width, height = size
        return self.figure.add_axes((left / _WIDTH, 1 - (top + height) / _HEIGHT, width / _WIDTH, height / _HEIGHT))

    def map(self, title: str, left: float, top: float, size: tuple[float, float], grid: Grid | None = None) -> Map:
        return Map(self.panel(left, top, size), title, grid or self._grid, self._eye)


def draw_trend(panel: Axes, years: Floats, db: Floats, slope: float, title: str, label: str) -> None:
    panel.plot(years, db, "ko", markersize=3.5, clip_on=False)
    panel.plot(years, db.mean() + slope * (years - years.mean()), "k", linewidth=0.8)
    middle, reach = (db.max() + db.min()) / 2, max(np.ptp(db) / 2 + 0.5, 3)
    panel.set_ylim(middle - reach, middle + reach)  # never so close that retest noise looks like change
    panel.set_title(title, fontsize=8.5, fontweight="bold", pad=3)
    panel.set_xlabel("years from the first test", fontsize=7, labelpad=1)
    panel.set_ylabel(label, fontsize=7)
    panel.tick_params(labelsize=7, length=2, pad=1)
    panel.spines[["top", "right"]].set_visible(False)
