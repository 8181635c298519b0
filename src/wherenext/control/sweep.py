"""The same training from several seeds. One run says little, as learners vary so much between seeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from wherenext.control.evaluation import score
from wherenext.control.plan import Plan, open_run, stored_settings
from wherenext.control.training import reopen, start
from wherenext.files.errors import InputError
from wherenext.files.folders import new_folder
from wherenext.runs.folder import claim_folder
from wherenext.runs.settings import Layer
from wherenext.study.cluster import HERE, Workers
from wherenext.study.intervals import Interval, flatten, student_mean
from wherenext.study.pages import Table
from wherenext.study.tracking import Track, untracked

_HANDOVER_SECONDS = 3600
"""A worker that was given up for dead may still be training its seed."""


@dataclass(frozen=True)
class Finished:
    seed: int
    figures: dict[str, Interval]
    """On new episodes, which are the same for every seed."""
    cut_off: int
    steps: int
    seconds: float

    def as_json(self) -> dict[str, object]:
        totals = {"cut_off": self.cut_off, "steps": self.steps, "seconds": self.seconds}
        return {"seed": self.seed, **flatten(self.figures), **totals}


@dataclass(frozen=True)
class Sweep:
    runs: dict[Path, Finished]

    @property
    def score(self) -> Interval:
        """The mean over seeds."""
        return student_mean([run.figures["score"].value for run in self.runs.values()])

    @property
    def cut_off(self) -> int:
        return sum(run.cut_off for run in self.runs.values())

    def table(self) -> Table:
        rows = [
            [str(path), str(run.seed), f"{run.figures['score']:.4g}", f"{run.steps:,}", f"{run.seconds:,.0f}"]
            for path, run in self.runs.items()
        ]
        return ["run", "seed", "score", "steps", "seconds"], rows

    def as_json(self) -> dict[str, Any]:
        """It has the keys of a single run: `run` is the folder that holds them all, and `seconds` is their sum."""
        return {
            "run": next(iter(self.runs)).parent,
            **flatten({"score": self.score}),
            "cut_off": self.cut_off,
            "seconds": sum(run.seconds for run in self.runs.values()),
            "runs": [{"run": path, **run.as_json()} for path, run in self.runs.items()],
        }


def start_seeds(
    name: str,
    learner: str | None,
    layers: Sequence[Layer],
    count: int,
    *,
    out: Path | None = None,
    warm_start: Path | None = None,
) -> list[Path]:
    """A run's folder for each of `count` seeds, from the settings' own upwards. Those of a stopped sweep are kept."""
    plan = Plan.new(name, learner, layers, warm_start)
    out = out or claim_folder(f"{name}-seeds")
    folders = {seed: out / f"seed-{seed}" for seed in range(plan.settings.seed, plan.settings.seed + count)}
    if not any(map(Path.exists, folders.values())):
        new_folder(out)
    for seed, folder in folders.items():
        own = [*layers, ("--seeds", {"seed": seed})]
        if not (folder / "config.json").exists():
            start(name, learner, own, out=folder, warm_start=warm_start)
        elif not _holds(folder, Plan.new(name, learner, own, warm_start)):
            raise InputError("this is in use by a run with other settings; choose a new or empty folder", folder)
    return list(folders.values())


def _holds(folder: Path, plan: Plan) -> bool:
    run = open_run(folder)
    same = (run.config.task, run.config.learner) == (plan.task.name, plan.learner)
    return same and stored_settings(run).model_dump() == plan.settings.model_dump()


def complete_seeds(
    folders: Sequence[Path], workers: Workers = HERE, track: Track = untracked, env: str | None = None
) -> Sweep:
    """`env` is the environment as the user named it."""
    finished = workers.map(partial(_complete, env=env), [folder.absolute() for folder in folders])
    return Sweep(dict(zip(track(folders, "Training seeds"), finished, strict=True)))


def _complete(folder: Path, env: str | None) -> Finished:
    """It goes on from the latest checkpoint, so a worker can take over from one that was killed."""
    training = reopen(open_run(folder, env))
    try:
        status = training.complete(patience=_HANDOVER_SECONDS)
    except InputError as error:
        raise InputError(error.cause, error.path or folder, error.place) from None
    tested = score(training.run)
    figures = {"score": tested.score, "length": tested.length}
    return Finished(training.settings.seed, figures, tested.cut_off, status.step, status.seconds)
