"""Runs of `tuning search`, and what they leave."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor, nn

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError, NothingWorked
from wherenext.files.tables import write_table
from wherenext.runs.checkpoint import load_best, load_checkpoint
from wherenext.runs.folder import Run
from wherenext.runs.loop import Training
from wherenext.runs.settings import Layer
from wherenext.study.charts import chart, colour
from wherenext.study.intervals import Interval, bootstrap_share, flatten
from wherenext.study.pages import Page
from wherenext.tuning.agent.policy import KIND
from wherenext.tuning.networks.datasets import Dataset, read_dataset
from wherenext.tuning.networks.design import build_network
from wherenext.tuning.networks.fitting import hits
from wherenext.tuning.networks.searcher import Record, Searcher, SearchSettings, divide, score_of

LEARNER = "search"


def start(layers: Sequence[Layer], out: Path | None = None) -> Training:
    settings = SearchSettings.layered(*layers)
    Run.require_room(out)
    dataset = read_dataset(settings.data, settings.side)
    files = {key: getattr(settings, key) for key in ("data", "history")}
    settings = settings.model_copy(
        update={key: str(Path(file).resolve()) for key, file in files.items() if file and Path(file).exists()}
    )
    searcher = Searcher(dataset, settings)
    return Training.start(
        searcher, settings, kind=KIND, task=dataset.name, learner=LEARNER, out=out, about=searcher.about
    )


def reopen(run: Run, layers: Sequence[Layer] = ()) -> Training:
    settings = run.settings(SearchSettings, layers)
    searcher = Searcher(_dataset(run, settings), settings)
    return Training(run, searcher, settings, searcher.about)


def load_network(run: str | os.PathLike[str]) -> tuple[nn.Module, list[str]]:
    """A search's best network, from [batch, channels, height, width] in 0..1 to logits; and its classes."""
    opened = Run.open(Path(run), KIND)
    about = load_checkpoint(opened.best).get("about", {})
    if "params" not in about:
        raise InputError("this run has no network: it is not a search, or every trial failed", run)
    load_best(network := build_network(about["params"], about["shape"], len(about["classes"])), opened.best)
    return network.eval(), about["classes"]


def examine(run: Run) -> tuple[nn.Module, tuple[Tensor, ...]]:
    network, (height, width, channels) = load_network(run.path)[0], load_checkpoint(run.best)["about"]["shape"]
    return network, (torch.from_numpy(np.random.default_rng(0).random((2, channels, height, width), np.float32)),)


def conclude(run: Run) -> tuple[dict[str, object], str]:
    """Write the history and the report, and test the best network: figures for JSON, and lines of text."""
    state, settings = load_checkpoint(run.latest)["trainer"], run.settings(SearchSettings)
    records, about = state["records"], state["about"]
    files = {"trials": run.path / "trials.csv", "report": run.path / "search.html"}
    names = list({name: None for record in records for name in record["params"]})
    write_table(
        files["trials"],
        ["task", *names, "score"],
        [[run.config.task, *(r["params"].get(name, "") for name in names), _final_score(r)] for r in records],
    )
    if "params" not in about:
        causes = ", ".join(sorted({record["state"] for record in records}))
        _report(run, records, names, f"Every trial failed: {causes}.").write(files["report"])
        raise NothingWorked(f"all {len(records)} trials failed ({causes}); see {files['report']} and {files['trials']}")

    right = hits(load_network(run.path)[0], divide(_dataset(run, settings), settings.seed)[2])
    accuracy: Interval = bootstrap_share(right, np.ones(len(right), dtype=int))
    best = {key: about[key] for key in ("trial", "params", "shape", "classes")}
    figures: dict[str, Any] = {"test_images": len(right), **flatten({"test_accuracy": accuracy})}
    files["best"] = run.path / "best.json"
    write_atomically(files["best"], json.dumps(best | figures, indent=2) + "\n")
    line = f"Trial {about['trial']} is right on {accuracy:.1%} of {len(right):,} test images (95% interval)."
    _report(run, records, names, line).write(files["report"])
    return figures | {
        "params": about["params"],
        **files,
    }, f"{line}\nSettings: {files['best']}\nReport: {files['report']}"


def _dataset(run: Run, settings: SearchSettings) -> Dataset:
    dataset = read_dataset(settings.data, settings.side)
    if run.latest.exists() and load_checkpoint(run.latest)["trainer"]["about"]["digest"] != dataset.digest():
        raise InputError("the images have changed since the search began", settings.data)
    return dataset


def _final_score(record: Record) -> float:
    """As a history should have it: only a trial that ran to its end can be compared with another."""
    return score_of(record) if record["state"] == "complete" else math.nan


def _report(run: Run, records: list[Record], names: list[str], outcome: str) -> Page:
    def shown(value: object) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value)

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
    page.table(
        ["trial", "state", "accuracy", "seconds", *(name.replace("_", " ") for name in names)], rows, text_columns=2
    )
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
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
