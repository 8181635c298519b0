"""A comparison in words and rows, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wherenext.perimetry.core.scale import MAX_DB
from wherenext.perimetry.simulation.comparison.comparison import Conditions, Result
from wherenext.perimetry.simulation.comparison.scores import Figures
from wherenext.study.columns import aligned

Rows = tuple[list[str], list[list[str]]]
"""A header and the rows below it."""

_COLUMNS = {
    "presentations": ("presentations", ".0f"),
    "mse": ("MSE (dB²)", ".2f"),
    "bias": ("bias (dB)", "+z.2f"),
    "coverage": ("90% intervals cover", ".1%"),
    "flagged": ("exams flagged unreliable", ".0%"),
    "reliable": ("exams confirmed reliable", ".0%"),
    "shallow_defects": ("10 dB defects found", ".0%"),
    "retest_sd": ("retest SD of MD (dB)", ".2f"),
    "outside_limits": ("outside normal limits", ".0%"),
    "healthy_abnormal": ("healthy eyes not within normal limits", ".0%"),
    "small_defects": ("small defects found", ".0%"),
    "small_defect_presentations": ("presentations", ".0f"),
    "wrongly_found": ("intact points wrongly found", ".2%"),
    "loss_found": ("lost points found", ".1%"),
}


def described(conditions: Conditions) -> list[str]:
    options = conditions.options
    healthy = conditions.healthy.name if conditions.healthy else "the cohort's healthiest eyes"
    assumed = "" if str(conditions.assume) == conditions.observer_name else f" Strategies assume {conditions.assume}."
    return [
        f"{conditions.cohort}. Seed {conditions.seed}.",
        f"Observer: {conditions.observer_name}.{assumed}",
        *([f"Time budget: {options.minutes:g} minutes, at {options.pace:g} s a flash."] if options.minutes else []),
        *(["Device: {} to {} dB.".format(*options.whole_range())] if options.whole_range() != (0, MAX_DB) else []),
        f"Small defects: {len(conditions.defects.eyes):,} planted in {healthy}.",
    ]


def headline(conditions: Conditions, results: Sequence[Result]) -> list[str]:
    """Lines for a terminal."""
    intervals = "Brackets are 95% intervals, from resampling patients."
    return [*described(conditions), "", *aligned(*summary(results)), "", intervals, *conditions.notices]


def summary(results: Sequence[Result]) -> Rows:
    """The headline, narrow enough for a terminal."""
    header = ["strategy", "presentations", "95th pct", "minutes", "MSE (dB²)", "small defects", "exams/s"]
    return header, [
        [
            result.name,
            f"{result.figures['presentations']:.0f}",
            f"{result.presentations_p95:.0f}",
            f"{result.figures['minutes'].value:.1f}",
            f"{result.figures['mse']:.2f}",
            f"{result.figures['small_defects']:.0%}",
            f"{result.figures['exams_per_second'].value:.0f}",
        ]
        for result in results
    ]


def figures(results: Sequence[Result], *keys: str) -> Rows:
    """A column for each of these figures."""
    rows = [[result.name, *_cells(result.figures, keys)] for result in results]
    return ["strategy", *(_COLUMNS[key][0] for key in keys)], rows


def across(results: Sequence[Result], bands: Callable[[Result], dict[str, Figures]], key: str) -> Rows:
    """One figure, with a column for each band."""
    name, spec = _COLUMNS[key]
    rows = [[result.name, *(format(band[key], spec) for band in bands(result).values())] for result in results]
    return [name, *bands(results[0])], rows


def _cells(figures: Figures, keys: Sequence[str]) -> list[str]:
    return [format(figures[key], _COLUMNS[key][1]) for key in keys]
