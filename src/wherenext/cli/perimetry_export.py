"""`wherenext perimetry export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from wherenext.cli.console import print_files
from wherenext.cli.options import Force, Json, output_file
from wherenext.cli.perimetry import GridFile, Minutes, Pace


def export(
    strategy: Annotated[
        str, Option(metavar="NAME", help="fast, standard or precise, each also with :learned, or a run's folder.")
    ] = "standard",
    assume: Annotated[
        str, Option(metavar="NAME", help="Who is taken to be answering: clinic, unreliable or ideal.")
    ] = "clinic",
    db_range: Annotated[
        tuple[float, float], Option(metavar="BRIGHTEST DIMMEST", help="The stimuli that the device can show, in dB.")
    ] = (0, 40),
    fixation_checks: Annotated[
        int, Option(min=0, max=100, metavar="N", help="The most flashes to put in the blind spot.")
    ] = 0,
    grid_file: GridFile = None,
    minutes: Minutes = None,
    pace: Pace = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="The ONNX file to write, or a folder for it.  [default: exam.onnx]")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write one step of an exam as an ONNX file, for a device that has no Python."""
    from wherenext.perimetry.core.options import PACE, ExamOptions
    from wherenext.perimetry.io.grids import read_grid
    from wherenext.perimetry.training.export.graph import export_step

    path = output_file(out, "exam.onnx", force)
    budget = {"minutes": minutes, "pace": PACE if pace is None else pace}
    options = ExamOptions.of(db_range=db_range, fixation_checks=fixation_checks, **budget)
    export_step(path, strategy, assume, read_grid(grid_file) if grid_file else None, options)
    print_files({"model": path}, as_json)
