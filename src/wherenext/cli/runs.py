"""`wherenext runs`."""

import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from wherenext.cli import training
from wherenext.cli.console import print_files, print_json, print_lines, print_table
from wherenext.cli.options import Device, Force, Json, PageOut, RunFolder, output_file
from wherenext.files.errors import MISSING, InputError

if TYPE_CHECKING:
    from wherenext.runs.folder import Run

app = Typer(help="List, report, inspect and resume training runs.", no_args_is_help=True)

_KINDS = {
    "perimetry": "wherenext.perimetry.training.runs",
    **{kind: f"wherenext.{kind}.training" for kind in ("histology", "tuning", "demos", "control")},
}
"""Each kind's module has `reopen(run, layers)` and `examine(run)`. One that holds out a test set
also has `score_on_test(run)`."""


@app.command("list")
def list_(
    folder: Annotated[Path | None, Argument(help="Where to look.  [default: runs]")] = None, as_json: Json = False
) -> None:
    """Show the runs in a folder."""
    from wherenext.runs.folder import DEFAULT_ROOT
    from wherenext.runs.listing import list_runs, summary_table

    if folder and not folder.is_dir():
        raise InputError("this is a file, not a folder" if folder.exists() else MISSING, folder)
    summaries, faults = list_runs(folder or DEFAULT_ROOT)
    for fault in faults:
        print(f"skipped: {fault}", file=sys.stderr)
    if as_json:
        print_json({"runs": [asdict(summary) for summary in summaries]})
    elif summaries:
        print_table(*summary_table(summaries), text_columns=4)
    else:
        print_lines(f"There are no runs in {folder or DEFAULT_ROOT}.")


@app.command()
def report(
    runs: Annotated[list[Path], Argument(help="One run's folder, or several to compare.")],
    window: Annotated[
        int | None, Option(min=1, metavar="N", help="Episodes in a window.  [default: a fiftieth of each run]")
    ] = None,
    out: PageOut = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write training curves as HTML, CSV and .npy."""
    from wherenext.runs.folder import Run
    from wherenext.runs.report import write_report

    opened = [Run.open(path) for path in dict.fromkeys(runs)]
    page = output_file(out, (runs[0] if len(opened) == 1 else Path("reports")) / "report.html", force, [".csv", ".npy"])
    print_files(write_report(opened, page, window), as_json)


@app.command()
def inspect(run: RunFolder, out: PageOut = None, force: Force = False, as_json: Json = False) -> None:
    """Export a run's weights and activations, and draw its filters and feature maps."""
    from wherenext.runs.folder import Run
    from wherenext.runs.inspection import write_inspection

    opened = Run.open(run)
    network, sample = _domain(opened).examine(opened)
    page = output_file(out, run / "inspect.html", force, ["-weights.npz", "-activations.npz"])
    files = write_inspection(f"Inside {run}", network, sample, page)
    print_files(files | {"page": files["report"]} if as_json else files, as_json)


@app.command()
def resume(
    run: RunFolder,
    steps: training.Steps = None,
    assignments: training.Assignments = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Go on from the latest checkpoint. --steps makes a run longer."""
    from wherenext.runs.folder import Run

    opened = Run.open(run)
    domain = _domain(opened)
    resumed = domain.reopen(opened, training.user_layers(None, assignments, steps=steps))
    training.train(resumed, as_json, getattr(domain, "score_on_test", None))


def _domain(run: "Run") -> ModuleType:
    if run.config.kind not in _KINDS:
        raise InputError(f"this wherenext knows no runs of the kind {run.config.kind!r}; upgrade it", run.path)
    return import_module(_KINDS[run.config.kind])
