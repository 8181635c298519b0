"""Runs at a glance, from their configs and metrics alone."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wherenext.files.errors import InputError
from wherenext.runs.folder import Run
from wherenext.runs.metrics import read_metrics

_DEEPEST = 3


@dataclass(frozen=True)
class Summary:
    run: Path
    kind: str
    task: str
    learner: str
    step: int
    score: float | None
    """The best validation score."""
    seconds: float
    """Up to the last evaluation."""
    finished: bool
    created: str

    @classmethod
    def of(cls, run: Run) -> Summary:
        step, seconds, best = 0, 0.0, dict[str, float]()
        for row in read_metrics(run.metrics):
            step, seconds = int(row["step"]), row.get("seconds", seconds)
            if "eval/score" in row and row["eval/score"] >= best.get("score", -math.inf):
                best = {key.removeprefix("eval/"): value for key, value in row.items()}
        config, score = run.config, best.get("score")
        finished = run.schedule.finished(step, best, seconds)
        created = f"{config.created:%Y-%m-%d %H:%M}"
        return cls(run.path, config.kind, config.task, config.learner, step, score, seconds, finished, created)


def summary_table(summaries: Sequence[Summary]) -> tuple[list[str], list[list[str]]]:
    header = ["run", "task", "learner", "state", "steps", "best score", "seconds", "started (UTC)"]
    return header, [
        [
            *(str(summary.run), summary.task, summary.learner, "finished" if summary.finished else "unfinished"),
            *(f"{summary.step:,}", "-" if summary.score is None else f"{summary.score:.4g}"),
            *(f"{summary.seconds:,.0f}", summary.created),
        ]
        for summary in summaries
    ]


def list_runs(root: Path) -> tuple[list[Summary], list[InputError]]:
    """The runs up to three folders down, oldest first, and what is wrong with those that won't open."""
    summaries, faults = [], []
    for folder in _run_folders(root):
        try:
            summaries.append(Summary.of(Run.open(folder)))
        except InputError as fault:
            faults.append(fault)
    return sorted(summaries, key=lambda summary: (summary.created, summary.run)), faults


def _run_folders(root: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(root):
        if found := "config.json" in files:
            yield Path(folder)
        deeper = not found and len(Path(folder).relative_to(root).parts) < _DEEPEST
        inner[:] = [name for name in inner if deeper and not name.startswith(".")]
