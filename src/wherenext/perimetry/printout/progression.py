"""The progression report: one A4 page, and a web page that also has its figures as text."""

from __future__ import annotations

import math
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from wherenext.files.errors import printable
from wherenext.perimetry.analysis.eye import EYE_NAMES, Lines
from wherenext.perimetry.analysis.progression.eye import Progression
from wherenext.perimetry.core.record import OURS, Record
from wherenext.perimetry.printout.documents import write_both
from wherenext.perimetry.printout.paper import MARGIN, Paper, draw_trend
from wherenext.study.charts import rendered
from wherenext.study.disclaimer import DISCLAIMER
from wherenext.study.pages import Page

_ACROSS, _MOST_SHOWN = 6, 12
_COLUMNS, _MAP = (MARGIN, 3.05, 5.55), (2.2, 1.95)
_NOTES = (
    "Brackets are 95% intervals. Our test allows for ageing, for shifts of the whole field and for noise that grows "
    "with damage; the rates are as measured. Shaded points are the places that it found, and a slow one's rate may "
    "be overstated. A point's own p is not corrected for the number of points. Change from baseline compares the last "
    "test with the mean of the first two, by limits from weekly Humphrey retests; it is not the Humphrey's own "
    "analysis. Cataract lowers the whole field too."
)


def pdf(found: Progression) -> bytes:
    return rendered(_sheet(found), "pdf")


def page(found: Progression) -> Page:
    page = Page(_title(found))
    page.text(found.verdict)
    page.notice(" ".join([*found.notices, DISCLAIMER]))
    page.figure(_sheet(found), "The series of greyscales, each point's slope, where it is significant, and the trend")
    page.heading("In words")
    page.table(["", ""], [*_about(found), *_rates(found)], text_columns=2)
    page.heading("The tests")
    rows = [
        [_when(test), test.strategy.removeprefix(OURS) or "-", found.left_out.get(number, "-"), test.caution or "-"]
        for number, test in enumerate(found.given)
    ]
    page.table(["when", "strategy", "left out for", "cautions"], rows, text_columns=4)
    page.text(_NOTES)
    return page


def write_report(found: Progression, path: Path) -> dict[str, Path]:
    return write_both(page(found), pdf(found), path)


def _title(found: Progression) -> str:
    return f"Progression: {EYE_NAMES[found.given[-1].eye]}"


def _when(test: Record) -> str:
    return str(test.date) if test.date else f"age {test.age:.1f}" if test.age >= 0 else "undated"


def _about(found: Progression) -> Lines:
    first, last = found.given[0], found.given[-1]
    tests = f"{found.tests} of {len(found.given)} used, over {found.years.max(initial=0):.1f} years"
    lines = [("Patient", last.id or "not stated"), ("Name", last.name), ("Grid", found.grid.name), ("Tests", tests)]
    return [line for line in (*lines, ("Period", f"{_when(first)} to {_when(last)}")) if line[1]]


def _rates(found: Progression) -> Lines:
    rates = {"Mean": (found.mean_rate, "dB"), "MD": (found.md_rate, "dB"), "VFI": (found.vfi_rate, "%")}
    lines = [(name, f"{rate:+.2f} {unit} a year") for name, (rate, unit) in rates.items() if not math.isnan(rate.value)]
    lines += [("PoPLR", f"p = {found.poplr_p:.2g}")] * (found.poplr_p >= 0)
    return lines + [("From baseline", str(found.change))] * bool(found.change)


def _sheet(found: Progression) -> Figure:
    paper = Paper(found.grid, found.given[-1].eye)
    paper.write(MARGIN, 0.5, _title(found), fontsize=15, fontweight="bold")
    paper.rule(0.82)
    paper.lines(MARGIN, 0.92, _about(found), indent=0.6)
    paper.lines(4.2, 0.92, _rates(found), indent=0.95)
    verdict = textwrap.fill(found.verdict, 92)
    paper.write(MARGIN, 1.88, verdict, fontsize=9.5, fontweight="bold")
    paper.write(
        MARGIN, 2.1 + 0.17 * verdict.count("\n"), textwrap.fill(printable(" ".join(found.notices)), 135), fontsize=7
    )
    _greyscales(paper, found)
    if not math.isnan(found.mean_slope):
        _maps(paper, found)
        title = f"Mean threshold: {found.mean_rate:+.2f} dB a year"
        draw_trend(paper.panel(1.1, 9.2, (6.55, 1.1)), found.years, found.mean, found.mean_slope, title, "dB")
    paper.rule(10.78)
    paper.write(MARGIN, 10.83, textwrap.fill(_NOTES, 150), fontsize=6.5)
    paper.write(MARGIN, 11.36, DISCLAIMER, fontsize=7.5, fontweight="bold")
    return paper.figure


def _greyscales(paper: Paper, found: Progression) -> None:
    """A long series shows its first and last tests, and others at even steps."""
    count = len(found.given)
    shown = np.unique(np.linspace(0, count - 1, min(count, _MOST_SHOWN)).round().astype(int)).tolist()
    paper.write(MARGIN, 3.1, "The tests" + f" ({len(shown)} of {count})" * (len(shown) < count), 9, "bold")
    for place, number in enumerate(shown):
        (row, column), test = divmod(place, _ACROSS), found.given[number]
        left, top = MARGIN + 1.21 * column, 3.33 + 1.45 * row
        paper.map("", left, top, (1.1, 1.05), test.grid).greyscale(test.threshold, pixels=60)
        why = found.left_out.get(number)
        paper.write(left + 0.2, top + 1.06, _when(test), fontsize=7)
        paper.write(left + 0.05, top + 1.18, textwrap.fill(f"Left out: {why}", 24) if why else "", 6, "bold")


def _maps(paper: Paper, found: Progression) -> None:
    lines, marked = found.pointwise, [point for place in found.places for point in place.points]
    slopes = paper.map("Slope (dB a year)", _COLUMNS[0], 6.5, _MAP)
    slopes.shade(marked, "0.8")
    slopes.numbers(
        ["" if np.isnan(slope) else f"{slope:z.1f}" if abs(slope) < 10 else f"{slope:.0f}" for slope in lines.slope]
    )
    significant = paper.map("Where it falls", _COLUMNS[1], 6.5, _MAP)
    significant.shade(marked, "0.8")
    significant.symbols(np.select([lines.p < 0.005, lines.p < 0.05], [0.005, 0.05], 1)[found.grid.tested])
    paper.write(_COLUMNS[1], 8.48, "Dotted: p < 5%. Black: p < 0.5%.\nShaded: a place that our test found.", fontsize=7)
    if change := found.change:
        marks = [str(tests) if tests else "\N{MIDDLE DOT}" for tests in change.repeats]
        labels = ["" if np.isnan(db) else mark for db, mark in zip(change.db, marks, strict=True)]
        paper.map("Change from baseline", _COLUMNS[2], 6.5, _MAP).numbers(labels)
        key = "In how many of the latest tests running\na point was worse than retest noise."
        paper.write(_COLUMNS[2], 8.48, key, fontsize=7)
