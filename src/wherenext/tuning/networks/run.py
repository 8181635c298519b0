"""Runs of `tuning search`, and what they leave."""

from __future__ import annotations

import json
import math
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError, NothingWorked
from wherenext.files.tables import write_table
from wherenext.runs.checkpoint import load_best, load_checkpoint
from wherenext.runs.domain import Scores
from wherenext.runs.folder import Run
from wherenext.runs.loop import Training
from wherenext.runs.settings import Layer
from wherenext.study.cluster import HERE, Workers
from wherenext.study.intervals import Interval, bootstrap_share, flatten
from wherenext.tuning.agent.policy import KIND
from wherenext.tuning.networks.datasets import DIGITS, Dataset, read_dataset
from wherenext.tuning.networks.design import build_network
from wherenext.tuning.networks.fitting import hits
from wherenext.tuning.networks.report import report
from wherenext.tuning.networks.trials import Record, Searcher, SearchSettings, divide, score_of

LEARNER = "search"


def start(layers: Sequence[Layer], out: Path | None = None, workers: Workers = HERE) -> Training:
    settings = SearchSettings.layered(*layers)
    if settings.history and settings.sampler != "wherenext":
        raise InputError(f"the sampler {settings.sampler} can't use a history", "--history")
    if settings.history and Path(settings.history).is_dir():
        settings = settings.model_copy(update={"history": str(Path(settings.history, "trials.csv"))})
    Run.require_room(out)
    dataset = read_dataset(settings.data, settings.side)
    files = {key: getattr(settings, key) for key in ("data", "history")}
    settings = settings.model_copy(
        update={key: str(Path(file).resolve()) for key, file in files.items() if file and Path(file).exists()}
    )
    searcher = Searcher(dataset, settings, workers)
    data = {"history": Path(settings.history)} if settings.history else {}
    return Training.start(
        searcher, settings, kind=KIND, task=dataset.name, learner=LEARNER, out=out, data=data, about=searcher.about
    )


def reopen(run: Run, layers: Sequence[Layer] = ()) -> Training:
    stored, side = run.config.settings, run.settings(SearchSettings, layers).side
    if history := run.config.data.get("history"):
        stored["history"] = str(run.relocate(history))
    digest = load_checkpoint(run.latest)["trainer"]["about"]["digest"] if run.latest.exists() else None

    def read(source: str | Path) -> tuple[str, Dataset]:
        return str(source), _dataset(source, side, digest)

    stored["data"], dataset = read(DIGITS) if stored["data"] == DIGITS else run.find(Path(stored["data"]), read)
    settings = run.settings(SearchSettings, layers)
    searcher = Searcher(dataset, settings)
    return Training(run, searcher, settings, searcher.about)


def load_network(run: str | os.PathLike[str]) -> tuple[nn.Module, list[str]]:
    """A search's best network, from [batch, channels, height, width] in 0..1 to logits; and its classes.

    0..1 stands for the `value_range` in `best.json`. That is 0-255 for 8-bit images, and otherwise runs from the least
    to the greatest training value, taking in 0.
    """
    opened = Run.open(Path(run), KIND)
    about = load_checkpoint(opened.best).get("about", {})
    if "params" not in about:
        raise InputError("this run has no network: it is not a search, or every trial failed", run)
    load_best(network := build_network(about["params"], about["shape"], len(about["classes"])), opened.best)
    return network.eval(), about["classes"]


def network_and_sample(run: Run) -> tuple[nn.Module, tuple[Tensor, ...]]:
    network, (height, width, channels) = load_network(run.path)[0], load_checkpoint(run.best)["about"]["shape"]
    return network, (torch.as_tensor(np.random.default_rng(0).random((2, channels, height, width), np.float32)),)


def conclude(run: Run) -> Scores:
    """Write the history and the report, and test the best network: figures for JSON, and lines of text."""
    state, settings = load_checkpoint(run.latest)["trainer"], run.settings(SearchSettings)
    records, about = state["records"], state["about"]
    files = {"trials": _write_records(run, records), "report": run.path / "search.html"}
    if "params" not in about:
        causes = ", ".join(sorted({record["state"] for record in records}))
        report(run, records, f"Every trial failed: {causes}.").write(files["report"])
        raise NothingWorked(f"all {len(records)} trials failed ({causes}); see {files['report']} and {files['trials']}")

    dataset = _dataset(settings.data, settings.side, about["digest"])
    right = hits(load_network(run.path)[0], divide(dataset, settings.seed)[2])
    accuracy: Interval = bootstrap_share(right, np.ones(len(right), dtype=int))
    best = {key: about[key] for key in ("trial", "params", "shape", "value_range", "classes")}
    figures: dict[str, Any] = {"test_images": len(right), **flatten({"test_accuracy": accuracy})}
    files["best"] = run.path / "best.json"
    write_atomically(files["best"], json.dumps(best | figures, indent=2) + "\n")
    line = f"Trial {about['trial']} is right on {accuracy:.1%} of {len(right):,} test images (95% interval)."
    report(run, records, line).write(files["report"])
    summary = f"{line}\nSettings: {files['best']}\nReport: {files['report']}"
    return Scores(figures | {"params": about["params"], **files}, summary)


def write_history(run: Run) -> Path:
    return _write_records(run, load_checkpoint(run.latest)["trainer"]["records"])


def _write_records(run: Run, records: Sequence[Record]) -> Path:
    names = list({name: None for record in records for name in record["params"]})
    rows = [[run.config.task, *(r["params"].get(name, "") for name in names), _final_score(r)] for r in records]
    write_table(path := run.path / "trials.csv", ["task", *names, "score"], rows)
    return path


def _dataset(source: str | Path, side: int, digest: str | None) -> Dataset:
    with warnings.catch_warnings(action="ignore"):  # they were given when the search began
        dataset = read_dataset(source, side)
    if digest not in (None, dataset.digest()):
        raise InputError("the images have changed since the search began", source)
    return dataset


def _final_score(record: Record) -> float:
    """As a history should have it: only a trial that ran to its end can be compared with another."""
    return score_of(record) if record["state"] == "complete" else math.nan
