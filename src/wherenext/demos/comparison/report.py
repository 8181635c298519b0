"""The page that a comparison leaves."""

from __future__ import annotations

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from wherenext.demos.comparison.compare import Results
from wherenext.study.charts import chart, colour
from wherenext.study.pages import Page


def report(results: Results) -> Page:
    page = Page("What to do, and when")
    page.text(f"{results.conditions()} Brackets and bars are 95% intervals, from resampling groups.")
    for notice in results.notices:
        page.notice(notice)
    page.figure(_accuracy_and_time(results), "Each method's accuracy, and its seconds to decide")
    for title, table in results.tables().items():
        page.heading(title)
        page.table(*table)
    page.text(
        "There is one decision for each observation, and waits don't count. "
        "Where a script says when a response starts, an action before it is wrong, and the delay is the median "
        "from then to the right action."
    )
    return page


def _accuracy_and_time(results: Results) -> Figure:
    figure, panels = chart(10, 3.2, columns=2)
    for panel, key, label in zip(panels, ("accuracy", "seconds"), ("accuracy", "mean seconds to decide"), strict=True):
        for index, (name, figures) in enumerate(results.figures.items()):
            value, low, high = figures[key]
            panel.barh(
                name, value, xerr=[[max(0, value - low)], [max(0, high - value)]], color=colour(index), capsize=3
            )
        panel.set(xlabel=label)
        panel.invert_yaxis()
    panels[0].set_xlim(0, 1)
    panels[0].xaxis.set_major_formatter(PercentFormatter(1))
    return figure
