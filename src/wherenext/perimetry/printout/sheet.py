"""The printout's layout, on one A4 page. Places are in inches from the top left."""

from __future__ import annotations

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wherenext.files.errors import printable
from wherenext.perimetry.analysis.deviations import P_LEVELS, Deviations
from wherenext.perimetry.analysis.eye import Analysis, Lines, Trend
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.printout.maps import Map, draw_symbols
from wherenext.study.disclaimer import DISCLAIMER

_WIDTH, _HEIGHT, _MARGIN = 8.27, 11.69, 0.55
_COLUMNS, _SMALL = (_MARGIN, 3.05, 5.55), (2.2, 1.9)
_LINE = 0.165


def sheet(analysis: Analysis) -> Figure:
    page, record, own = _Sheet(analysis), analysis.record, analysis.record.exam
    page.write(_MARGIN, 0.5, analysis.title, fontsize=15, fontweight="bold")
    page.rule(0.82)
    page.lines(_MARGIN, 0.92, analysis.about(), indent=0.7)
    page.lines(4.9, 0.92, analysis.reliability(), indent=1.15)
    cautions = printable(" ".join(analysis.cautions()))[:600]
    short = len(cautions) < 290
    page.write(_MARGIN, 2.07, textwrap.fill(cautions, 105 if short else 135), 8.5 if short else 6.5, "bold")

    page.map("Threshold (dB)", 0.75, 2.7, (3.1, 2.5)).numbers(_thresholds(record))
    page.map("Greyscale", 4.4, 2.7, (3.1, 2.5)).greyscale(record.threshold)
    if analysis.last.deviations:
        _deviations(page, analysis.last.deviations, analysis.last.row)
        page.lines(_COLUMNS[2], 5.42, analysis.summary(), indent=0.75, wrap=20, fontweight="bold")
    if own:
        uncertainty = page.map("Uncertainty (± dB, 90%)", _COLUMNS[2], 7.45, _SMALL)
        uncertainty.numbers(_whole(np.where(np.isnan(record.threshold), np.nan, (own.high - own.low) / 2)))
    if analysis.trend:
        _trend(page.panel(1.1, 9.72, (6.55, 0.72)), analysis.trend)

    page.rule(10.85)
    page.write(_MARGIN, 10.9, textwrap.fill(" ".join(analysis.notes()), 138), fontsize=6.5)
    page.write(_MARGIN, 11.36, DISCLAIMER, fontsize=7.5, fontweight="bold")
    return page.figure


class _Sheet:
    def __init__(self, analysis: Analysis) -> None:
        self.figure, self.record = Figure(figsize=(_WIDTH, _HEIGHT)), analysis.record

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
        ends = _MARGIN / _WIDTH, 1 - _MARGIN / _WIDTH
        self.figure.add_artist(Line2D(ends, [1 - top / _HEIGHT] * 2, color="k", linewidth=0.8))

    def panel(self, left: float, top: float, size: tuple[float, float]) -> Axes:
        width, height = size
        return self.figure.add_axes((left / _WIDTH, 1 - (top + height) / _HEIGHT, width / _WIDTH, height / _HEIGHT))

    def map(self, title: str, left: float, top: float, size: tuple[float, float], grid: Grid | None = None) -> Map:
        return Map(self.panel(left, top, size), title, grid or self.record.grid, self.record.eye)


def _deviations(page: _Sheet, indices: Deviations, row: int) -> None:
    grid = indices.norms.grid
    for left, measure in zip(_COLUMNS, ("total", "pattern"), strict=False):
        values = grid.to_points(indices.measures[measure][row])
        page.map(f"{measure.title()} deviation (dB)", left, 5.55, _SMALL, grid).numbers(_whole(values))
        page.map("", left, 7.45, _SMALL, grid).symbols(indices.probability(measure)[row])

    key = page.panel(_COLUMNS[2], 6.55, (2.0, 0.5))
    key.set(xlim=(0, 2), ylim=(0, 0.5))
    key.axis("off")
    places = np.array([[0.08, 0.37], [0.08, 0.13], [1.05, 0.37], [1.05, 0.13]])
    draw_symbols(key, places, P_LEVELS, 0.16)
    for (x, y), level in zip(places, P_LEVELS, strict=True):
        key.text(x + 0.15, y, f"p < {100 * level:g}%", va="center", fontsize=8)


def _trend(panel: Axes, trend: Trend) -> None:
    panel.plot(trend.years, trend.md, "ko", markersize=3.5, clip_on=False)
    panel.plot(
        trend.years, trend.md.mean() + trend.slope.value * (trend.years - trend.years.mean()), "k", linewidth=0.8
    )
    middle, reach = (trend.md.max() + trend.md.min()) / 2, max(np.ptp(trend.md) / 2 + 0.5, 3)
    panel.set_ylim(middle - reach, middle + reach)  # never so close that retest noise looks like change
    panel.set_title(str(trend), fontsize=8.5, fontweight="bold", pad=3)
    panel.set_xlabel("years from the first test", fontsize=7, labelpad=1)
    panel.set_ylabel("MD (dB)", fontsize=7)
    panel.tick_params(labelsize=7, length=2, pad=1)
    panel.spines[["top", "right"]].set_visible(False)


def _thresholds(record: Record) -> list[str]:
    labels, bounds = _whole(record.threshold), dict(record.bounds)
    for point, db in enumerate(record.threshold):
        if db < 0:
            labels[point] = "<0"
        elif np.isnan(db):
            labels[point] = "" if point in record.grid.blind_spot else "?"
        else:
            labels[point] = bounds.get(record.grid.points[point], labels[point])
    return labels


def _whole(values: Floats) -> list[str]:
    return ["" if np.isnan(value) else f"{value:z.0f}" for value in values]
