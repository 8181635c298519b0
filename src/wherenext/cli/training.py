"""What every `train` command shares: its flags, its progress bar and its summary."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from wherenext.cli.console import print_json, print_lines, progress
from wherenext.files.errors import InputError, printable
from wherenext.files.suggest import look_up

if TYPE_CHECKING:
    from wherenext.runs.domain import Domain
    from wherenext.runs.folder import Run
    from wherenext.runs.loop import Status, Training
    from wherenext.runs.settings import Layer

Config = Annotated[Path | None, Option(metavar="TOML", help="Settings, which override the preset's.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting, which overrides the file's. Repeatable.")
]
Steps = Annotated[int | None, Option(metavar="N", help="Train until this step.")]
RunSeed = Annotated[int | None, Option("--seed", metavar="N", help="The same seed gives the same run.  [default: 0]")]
RunOut = Annotated[
    Path | None, Option("--out", metavar="FOLDER", help="A new folder for the run.  [default: a free name in runs/]")
]
WarmStart = Annotated[Path | None, Option(metavar="RUN", help="Start from the best weights of this run.")]
Env = Annotated[
    str | None,
    Option("--env", metavar="ENV", help="A control run's environment. A module:NAME is imported only if named here."),
]
Data = Annotated[
    list[Path] | None,
    Option(metavar="PATH", help="The new place of data or an encoder that moved without the run. Repeatable."),
]


def open_run(path: Path, data: list[Path] | None, env: str | None) -> Run:
    """A run of any kind, with its `--data` and `--env`. A flag that the run has no use for is refused."""
    from wherenext.runs.folder import Run

    run = Run.open(path, places=data or ())
    is_control = run.config.kind == "control"
    if env is not None and not is_control:
        raise InputError(f"--env is for control runs, and this is a {run.config.kind} run", path)
    if data and is_control and not run.config.warm_start:
        raise InputError("a control run has no data, so it takes no --data", path)
    return replace(run, env=env)


def domain_of(run: Run) -> Domain:
    """The module that made a run. Only that one is imported, since each needs its own extra."""
    match run.config.kind:
        case "perimetry":
            from wherenext.perimetry.training import runs as perimetry

            return perimetry
        case "histology":
            from wherenext.histology import training as histology

            return histology
        case "tuning":
            from wherenext.tuning import training as tuning

            return tuning
        case "demos":
            from wherenext.demos import training as demos

            return demos
        case "control":
            from wherenext.control import training as control

            return control
    raise InputError(f"this wherenext knows no runs of the kind {run.config.kind!r}; upgrade it", run.path)


def preset_layer(presets: Mapping[str, Mapping[str, Any]], name: str) -> Layer:
    return f"preset {name}", look_up("preset", name, presets)


def user_layers(config: Path | None, assignments: list[str] | None, **flags: object) -> list[Layer]:
    """The user's settings, weakest first. A flag that wasn't given sets nothing."""
    from wherenext.runs.toml import parse_assignment, read_toml

    layers: list[Layer] = [(config, read_toml(config))] if config else []
    layers += [("--set", parse_assignment(assignment)) for assignment in assignments or []]
    return layers + [(f"--{key.replace('_', '-')}", {key: value}) for key, value in flags.items() if value is not None]


def train(training: Training, as_json: bool) -> None:
    """Take a run to its end, and say how it did: on validation, and on test data if it has any."""
    from wherenext.runs.loop import Interrupted

    path, trained, seconds = training.run.path, False, math.ceil(60 * (training.settings.minutes or 0))
    try:
        with progress(str(path) + " (seconds)" * bool(seconds), seconds or training.settings.steps) as update:

            def watch(status: Status) -> None:
                nonlocal trained
                trained = True
                done = min(int(status.seconds), seconds) if seconds else status.step
                update(completed=done, note="" if status.score is None else f"best {status.score:.4g}")

            status = training.complete(watch)
    except Interrupted as stop:
        print(printable(str(stop)), file=sys.stderr)
        raise typer.Exit(130) from None

    settings, best_step, validation = training.settings, status.best["step"], status.best["evaluation"]
    reached = settings.reached(validation)
    if not trained:
        timed_out = settings.finished(0, {}, status.stepped_at)
        further = (
            "--set target_score=none" if reached else "more with --set minutes=" if timed_out else "a higher --steps"
        )
        print(f"The run had already finished, and is unchanged. To go on, pass {further}.", file=sys.stderr)

    tested, line = domain_of(training.run).conclude(training.run)
    if as_json:
        totals = {"seconds": status.seconds, "steps": status.step, "best_step": best_step}
        print_json({"run": path, "score": status.score, **tested, **totals, "validation": validation})
        return
    figures = ", ".join(f"{name} {value:.4g}" for name, value in validation.items())
    length = f"{status.step:,} {settings.unit}{'s' * (status.step != 1)} in {status.seconds:,.0f} s"
    verdict = f", and {'reached' if reached else 'did not reach'} target_score" * (settings.target_score is not None)
    print_lines(
        f"Trained for {length}{verdict}.",
        f"Best on validation, at {settings.unit} {best_step:,}: {figures}.",
        *line.splitlines(),
        f"Run: {path}",
    )
