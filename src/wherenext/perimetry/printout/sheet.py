"""The printout's layout, on one A4 page. Places are in inches from the top left."""

from __future__ import annotations

import textwrap

import numpy as np
from matplotlib.figure import Figure

from wherenext.files.errors import printable
from wherenext.perimetry.analysis.deviations import P_LEVELS, Deviations
from wherenext.perimetry.analysis.eye import Analysis
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.printout.maps import draw_symbols
from wherenext.perimetry.printout.paper import MARGIN, Paper, draw_trend
from wherenext.study.disclaimer import DISCLAIMER

_COLUMNS, _SMALL = (MARGIN, 3.05, 5.55), (2.2, 1.9)


def sheet(analysis: Analysis) -> Figure:
    page, record, own = Paper(analysis.record.grid, analysis.record.eye), analysis.record, analysis.record.exam
    page.write(MARGIN, 0.5, analysis.title, fontsize=15, fontweight="bold")
    page.rule(0.82)
    page.lines(MARGIN, 0.92, analysis.about(), indent=0.7)
    page.lines(4.9, 0.92, analysis.reliability(), indent=1.15)
    cautions = printable(" ".join(analysis.cautions()))[:600]
    short = len(cautions) < 290
    page.write(MARGIN, 2.07, textwrap.fill(cautions, 105 if short else 135), 8.5 if short else 6.5, "bold")

    page.map("Threshold (dB)", 0.75, 2.7, (3.1, 2.5)).numbers(_thresholds(record))
    page.map("Greyscale", 4.4, 2.7, (3.1, 2.5)).greyscale(record.threshold)
    if analysis.last.deviations:
        _deviations(page, analysis.last.deviations, analysis.last.row)
        page.lines(_COLUMNS[2], 5.42, analysis.summary(), indent=0.75, wrap=20, fontweight="bold")
    if own:
        uncertainty = page.map("Uncertainty (± dB, 90%)", _COLUMNS[2], 7.45, _SMALL)
        uncertainty.numbers(_whole(np.where(np.isnan(record.threshold), np.nan, (own.high - own.low) / 2)))
    if trend := analysis.trend:
        draw_trend(page.panel(1.1, 9.72, (6.55, 0.72)), trend.years, trend.md, trend.slope.value, str(trend), "MD (dB)")

    page.rule(10.85)
    page.write(MARGIN, 10.9, textwrap.fill(" ".join(analysis.notes()), 138), fontsize=6.5)
    page.write(MARGIN, 11.36, DISCLAIMER, fontsize=7.5, fontweight="bold")
    return page.figure


def _deviations(page: Paper, indices: Deviations, row: int) -> None:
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
