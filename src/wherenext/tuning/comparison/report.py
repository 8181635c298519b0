"""The page that a comparison leaves."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from wherenext.study.charts import chart, colour, literal
from wherenext.study.pages import Page
from wherenext.tuning.comparison.compare import Results


def report(results: Results) -> Page:
    page = Page("Regret against trials")
    page.text(results.conditions())
    for notice in results.notices:
        page.notice(notice)
    page.table(*results.summary())
    page.text(
        "Regret is (best - found) / (best - worst) within a task. Brackets and bands are 95% intervals, from "
        "resampling tasks. Differences are paired by task."
    )
    page.figure(regret_curves(results), "Each searcher's mean regret after each trial")
    page.heading("By task")
    ends = np.array([regrets[:, -1] for regrets in results.regrets.values()]).T
    page.table(
        ["task", *results.regrets],
        [[task, *(f"{r:.3f}" for r in row)] for task, row in zip(results.tasks, ends, strict=True)],
    )
    return page


def regret_curves(results: Results) -> Figure:
    figure, (panel,) = chart(8.5, 4.6)
    for index, (name, regrets) in enumerate(results.regrets.items()):
        trials = np.unique(np.linspace(0, regrets.shape[1] - 1, 25).round().astype(int))
        mean, low, high = np.array([results.regret(name, trial) for trial in trials]).T
        panel.plot(trials + 1, mean, ".-", color=colour(index), label=literal(name), lw=1.2 if index else 2.4)
        panel.fill_between(trials + 1, low, high, color=colour(index), alpha=0.1, lw=0)
    panel.set(xlabel="trials", ylabel="regret")
    if min(regrets.mean(0).min() for regrets in results.regrets.values()) > 0:
        panel.set_yscale("log")
        panel.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=StrMethodFormatter("{x:g}"))
        panel.yaxis.set_minor_formatter(NullFormatter())
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper", frameon=False)
    return figure
