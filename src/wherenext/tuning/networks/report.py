"""The page that a search leaves."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from wherenext.runs.folder import Run
from wherenext.study.charts import chart, colour
from wherenext.study.pages import Page
from wherenext.tuning.networks.trials import Record, score_of

_SHORT = {"learning_rate": "rate", "weight_decay": "decay", "batch_size": "batch"}


def report(run: Run, records: list[Record], outcome: str) -> Page:
    def shown(value: object) -> str:
        return f"{value:.2g}" if isinstance(value, float) else str(value)

    names = list({name: None for record in records for name in record["params"]})
    page = Page(f"A search for a network on {run.config.task}")
    page.notice(outcome)
    page.text("Trials are chosen on validation images. Only the best is ever shown the test images.")
    page.figure(_progress(records), "Validation accuracy by trial and by epoch")
    rows = [
        [
            *(str(number), record["state"], "-" if math.isnan(score_of(record)) else f"{score_of(record):.1%}"),
            *(f"{record['seconds']:.0f}", *(shown(record["params"].get(name, "")) for name in names)),
        ]
        for number, record in enumerate(records, start=1)
    ]
    page.table(["trial", "state", "accuracy", "s", *(_SHORT.get(name, name) for name in names)], rows, text_columns=2)
    return page


def _progress(records: list[Record]) -> Figure:
    figure, (by_trial, by_epoch) = chart(10, 3.8, columns=2)
    scores, numbers = np.array([score_of(record) for record in records]), np.arange(1, len(records) + 1)
    complete = np.array([record["state"] == "complete" for record in records])
    by_trial.step(numbers, np.fmax.accumulate(scores), where="post", color=colour(1), label="best so far")
    by_trial.plot(numbers[complete], scores[complete], "o", color=colour(0), label="complete")
    by_trial.plot(numbers[~complete], scores[~complete], "x", color=colour(3), label="stopped early")
    by_trial.set(xlabel="trial", ylabel="validation accuracy")
    for record, whole in zip(records, complete, strict=True):
        epochs = range(1, len(record["accuracies"]) + 1)
        by_epoch.plot(epochs, record["accuracies"], ".-", color=colour(0 if whole else 3), alpha=0.6, lw=1)
    by_epoch.set(xlabel="epoch")
    for panel in (by_trial, by_epoch):
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
