"""The same training from several seeds. One run says little, as learners vary so much between seeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wherenext.control.evaluation import score
from wherenext.control.plan import Plan
from wherenext.control.training import reopen, start
from wherenext.files.folders import new_folder
from wherenext.runs.folder import Run
from wherenext.runs.settings import Layer
from wherenext.study.cluster import HERE, Workers
from wherenext.study.intervals import Interval, bootstrap_mean, flatten
from wherenext.study.pages import Table
from wherenext.study.tracking import Track, untracked


@dataclass(frozen=True)
class Finished:
    seed: int
    figures: dict[str, Interval]
    """On new episodes, which are the same for every seed."""
    steps: int
    seconds: float

    def as_json(self) -> dict[str, object]:
        return {"seed": self.seed, **flatten(self.figures), "steps": self.steps, "seconds": self.seconds}


@dataclass(frozen=True)
class Sweep:
    runs: dict[Path, Finished]

    @property
    def score(self) -> Interval:
        """The mean over seeds, with an interval from resampling them."""
        return bootstrap_mean([run.figures["score"].value for run in self.runs.values()])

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
    """Make a run's folder for each of `count` seeds, from the settings' own upwards."""
    first, folders = Plan.new(name, learner, layers).settings.seed, []
    if out:
        new_folder(out)
    for seed in range(first, first + count):
        own = [*layers, ("--seeds", {"seed": seed})]
        folders.append(start(name, learner, own, out=out and out / f"seed-{seed}", warm_start=warm_start).run.path)
    return folders


def complete_seeds(folders: Sequence[Path], workers: Workers = HERE, track: Track = untracked) -> Sweep:
    finished = workers.map(_complete, [folder.absolute() for folder in folders])
    return Sweep(dict(zip(track(folders, "Training seeds"), finished, strict=True)))


def _complete(folder: Path) -> Finished:
    """It goes on from the latest checkpoint, so a worker can take over from one that was killed."""
    training = reopen(Run.open(folder))
    standing = training.complete()
    return Finished(training.settings.seed, score(training.run)[1], standing.step, standing.seconds)
