"""`wherenext runs`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from wherenext.cli import training
from wherenext.cli.console import print_files, print_json, print_lines, print_table
from wherenext.cli.options import Device, Force, Json, PageOut, RunFolder, output_file
from wherenext.files.errors import MISSING, InputError

app = Typer(help="List, report, inspect and resume training runs.", no_args_is_help=True)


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
def inspect(
    run: RunFolder,
    data: training.Data = None,
    env: training.Env = None,
    out: PageOut = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Export a run's weights and activations, and draw its filters and feature maps."""
    from wherenext.runs.inspection import write_inspection

    opened = training.open_run(run, data, env)
    network, sample = training.domain_of(opened).network_and_sample(opened)
    page = output_file(out, run / "inspect.html", force, ["-weights.npz", "-activations.npz"])
    files = write_inspection(f"Inside {run}", network, sample, page)
    print_files(files | {"page": files["report"]} if as_json else files, as_json)


@app.command()
def resume(
    run: RunFolder,
    steps: training.Steps = None,
    assignments: training.Assignments = None,
    data: training.Data = None,
    env: training.Env = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Go on from the latest checkpoint. --steps makes a run longer."""
    opened = training.open_run(run, data, env)
    resumed = training.domain_of(opened).reopen(opened, training.user_layers(None, assignments, steps=steps))
    training.train(resumed, as_json)
