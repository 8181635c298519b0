"""The pictures of a comparison."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.scale import MAX_DB
from wherenext.perimetry.simulation.comparison.comparison import Conditions, Result
from wherenext.study.charts import chart, colour, literal
from wherenext.study.intervals import Interval

_MARKERS = "osD^vP*X"
_SQUARE = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) / 2


def trade_off(conditions: Conditions, results: Sequence[Result]) -> Figure:
    """Error against presentations, and small defects found against presentations."""
    figure, (errors, defects) = chart(10, 4.2, columns=2)
    for index, result in enumerate(results):
        figures = result.figures
        errors.plot(*result.curve.T, color=colour(index), linewidth=1.2, alpha=0.7)
        _mark(errors, figures["presentations"], figures["mse"], index, label=literal(result.name))
        if not np.isnan(figures["small_defects"].value):
            _mark(defects, figures["small_defect_presentations"], figures["small_defects"], index)

    errors.set(title="Error as the exam goes on", xlabel="mean presentations", ylabel="MSE (dB²)", yscale="log")
    errors.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    errors.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    errors.yaxis.set_minor_formatter(NullFormatter())
    defects.set(title="One-point defects of 15 dB", xlabel="mean presentations on these eyes", ylabel="found")
    defects.set_ylim(top=1.02)
    defects.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for panel in (errors, defects):
        panel.set_xlim(left=0)
    figure.legend(loc="outside lower center", ncols=min(len(results), 4), frameon=False)
    figure.suptitle(literal(str(conditions.cohort)), fontsize=10, color="#555555")
    return figure


def example(conditions: Conditions, results: Sequence[Result], number: int) -> Figure:
    """One eye, with a row for each strategy: truth, estimate, error and order of testing."""
    cohort, row = conditions.cohort, conditions.examples[number]
    truth = cohort.fields[row]
    figure, axes = chart(10.4, 0.3 + 2.5 * len(results), rows=len(results), columns=4)
    for index, result in enumerate(results):
        estimate, first = result.example_threshold[number], result.example_first_flash[number]
        order = np.where(first > 0, first, np.nan)
        error, panels = estimate - truth, iter(axes[4 * index :])
        field_map(next(panels), "truth (dB)", cohort.grid, truth, "gray", (0, MAX_DB))
        field_map(next(panels), f"{literal(result.name[-20:])}: estimate", cohort.grid, estimate, "gray", (0, MAX_DB))
        field_map(next(panels), f"error (MSE {np.nanmean(error**2):.1f})", cohort.grid, error, "RdBu", (-10, 10))
        field_map(next(panels), "first tested at flash", cohort.grid, order, "YlGnBu", (0, first.max()))
    kind = "Synthetic field" if cohort.synthetic else "Field"
    figure.suptitle(f"{kind} {row + 1:,} of the cohort, as a right eye", fontsize=11)
    return figure


def _mark(panel: Axes, x: Interval, y: Interval, index: int, label: str | None = None) -> None:
    xerr, yerr = ([[max(side.value - side.low, 0)], [max(side.high - side.value, 0)]] for side in (x, y))
    marker = _MARKERS[index % len(_MARKERS)]
    panel.errorbar(x.value, y.value, yerr, xerr, marker, color=colour(index), markersize=7, label=label, zorder=3)


def field_map(
    panel: Axes, title: str, grid: Grid, values: Floats, palette: str, scale: tuple[float, float], spec: str = "z.0f"
) -> None:
    """A numbered square for each location. One with no value is left blank."""
    colours = colormaps[palette](Normalize(*scale)(values))
    panel.set_title(title, fontsize=10)
    squares = grid.xy[:, None] + grid.spacing * _SQUARE
    panel.add_collection(PolyCollection(list(squares), facecolors=colours, edgecolors="#c8c8c8", linewidths=0.5))
    across = np.ptp(grid.xy, axis=0).max() / grid.spacing + 1
    size = min(67 / across, 10) * (0.85 if np.nanmax(values, initial=0) > 99 else 1)
    for (x, y), value, shade in zip(grid.xy, values, colours, strict=True):
        if not np.isnan(value):
            ink = "white" if shade[:3] @ [0.3, 0.59, 0.11] < 0.5 else "black"
            panel.text(x, y, format(value, spec), ha="center", va="center", fontsize=size, color=ink, in_layout=False)
    panel.autoscale()
    panel.set_aspect("equal")
    panel.axis("off")
