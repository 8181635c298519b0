"""`wherenext perimetry exam` and `serve`."""

from __future__ import annotations

import os
import shlex
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from wherenext.cli.console import print_json, print_lines, progress
from wherenext.cli.options import Json, make_folder, requested_file
from wherenext.cli.perimetry import GridFile, Minutes, Pace
from wherenext.cli.perimetry_files import Dates
from wherenext.files.errors import InputError, NothingWorked, printable
from wherenext.files.outputs import new_name

if TYPE_CHECKING:
    from wherenext.perimetry.clinic.devices.catalogue import Device
    from wherenext.perimetry.io.exam_file import Setup, Transcript

TOKEN_VARIABLE = "WHERENEXT_TOKEN"


def exam(
    perimeter: Annotated[
        str | None,
        Option(metavar="DEVICE", help="simulated, opi://HOST:PORT or octopus://HOST:PORT.  [default: simulated]"),
    ] = None,
    strategy: Annotated[
        str | None, Option(metavar="NAME", help="A name or a run's folder.  [default: standard]")
    ] = None,
    eye: Annotated[str | None, Option(metavar="OD|OS", help="The eye to test. A device needs to be told.")] = None,
    age: Annotated[float | None, Option(min=0, max=120, metavar="YEARS", help="The printout needs it.")] = None,
    patient: Annotated[str | None, Option("--id", metavar="ID", help="The patient's id.")] = None,
    previous: Annotated[
        Path | None, Option(metavar="FILE", help="Earlier tests of this eye; the last is used.")
    ] = None,
    dates: Dates = None,
    grid_file: GridFile = None,
    fixation_checks: Annotated[
        int | None, Option(min=0, max=100, metavar="N", help="Flashes in the blind spot.  [default: 10]")
    ] = None,
    db_range: Annotated[
        tuple[float, float] | None, Option(metavar="BRIGHTEST DIMMEST", help="Narrows the device's own range.")
    ] = None,
    minutes: Minutes = None,
    pace: Pace = None,
    truth: Annotated[
        Path | None,
        Option(metavar="COHORT", help="Simulated: the first field is the truth.  [default: a synthetic eye]"),
    ] = None,
    observer: Annotated[
        str | None, Option(metavar="NAME", help="Simulated: clinic, people, unreliable or ideal.")
    ] = None,
    scale: Annotated[
        int | None, Option(metavar="ASB", help="Octopus: its 0 dB, 10000 or 4000.  [default: 10000]")
    ] = None,
    settings_folder: Annotated[str | None, Option(metavar="FOLDER", help="Octopus: EyeSuite's settings.")] = None,
    gap: Annotated[
        tuple[float, float] | None, Option(metavar="LEAST MOST", help="Seconds between flashes.  [default: 0.3 0.9]")
    ] = None,
    timeout: Annotated[float, Option(min=0.01, max=3600, metavar="SECONDS", help="How late a reply may be.")] = 30,
    resume: Annotated[Path | None, Option(metavar="FILE", help="Go on with the exam in this file.")] = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="The same seed and answers give the same exam.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="A new .jsonl file, or a folder.  [default: exams/]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Examine one eye, writing down each answer before the next flash."""
    from wherenext.perimetry.clinic.devices import examining
    from wherenext.perimetry.clinic.devices.catalogue import address
    from wherenext.perimetry.clinic.devices.perimeter import DeviceError
    from wherenext.perimetry.clinic.devices.planning import plan

    of_exam = _given(strategy=strategy, eye=eye, age=age, patient=patient, previous=previous, seed=seed)
    of_exam |= _given(fixation_checks=fixation_checks, db_range=db_range, dates=dates, grid=grid_file)
    of_exam |= _given(minutes=minutes, pace=pace)
    of_device = _given(truth=truth, observer=observer, scale=scale, settings_folder=settings_folder)
    if gap and not 0 <= gap[0] <= gap[1] <= 60:
        raise InputError("--gap is the least and the most seconds between flashes, from 0 to 60")
    if resume and (of_exam or of_device or out):
        raise InputError("a resumed exam keeps its setup; only --perimeter, --gap and --timeout may change")
    planned: tuple[Setup, Device] | None = None
    if not resume:
        planned = plan(of_exam, address(perimeter or "simulated") | of_device)
    path = resume or requested_file(out, Path(f"exams/exam-{datetime.now():%Y%m%d-%H%M%S}.jsonl"))
    path = path if path in (resume, out) else new_name(path)

    way_on = f"Every answer is kept. To go on: wherenext perimetry exam --resume {shlex.quote(str(path))}"
    try:
        with progress("Flashes", None) as update:
            timing = examining.Timing(gap, timeout, lambda answered, note: update(completed=answered, note=note))
            if planned:
                transcript = examining.begin(path, *planned, timing)
            else:
                transcript = examining.resume(path, address(perimeter) if perimeter else {}, timing)
    except DeviceError as error:
        raise NothingWorked(f"{error}. {way_on}" if path.exists() else str(error)) from None
    except KeyboardInterrupt:
        print(printable(way_on) if path.exists() else "Stopped before the first flash.", file=sys.stderr)
        raise typer.Exit(130) from None
    _print_exam(transcript, path, as_json)


def serve(
    host: Annotated[
        str, Option(metavar="ADDRESS", help=f"Any but loopback needs a token in {TOKEN_VARIABLE}.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8000,
    database: Annotated[Path, Option(metavar="FILE", help="Where exams are kept.")] = Path("exams/exams.sqlite"),
    strategy: Annotated[
        list[Path] | None, Option(metavar="RUN", help="Also offer this run, by its folder's name. Repeatable.")
    ] = None,
    max_open: Annotated[int, Option(min=1, metavar="N", help="The most exams in progress at once.")] = 200,
    as_json: Json = False,
) -> None:
    """Give exams over HTTP and in a browser."""
    from wherenext.files.extras import require_extra

    require_extra("clinic", "fastapi", "uvicorn")
    from wherenext.perimetry.clinic.server.serving import serving

    token = os.environ.get(TOKEN_VARIABLE) or None
    make_folder(database.parent)
    with serving(host, port, token, database, strategy or [], max_open) as (url, run):
        if as_json:
            print_json({"url": url, "database": database})
        else:
            print_lines(f"Open {url}/{'#token=...' * bool(token)} for the page, or {url}/docs for the API.")
            print_lines(f"Exams are kept in {database}. Ctrl-C stops the server.")
        sys.stdout.flush()
        run()


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _print_exam(transcript: Transcript, path: Path, as_json: bool) -> None:
    from wherenext.perimetry.analysis.eye import Analysis
    from wherenext.study.disclaimer import DISCLAIMER

    assert transcript.outcome is not None
    if as_json:
        print_json({"exam": path, "eye": transcript.heading.setup.eye, **transcript.outcome.model_dump()})
        return
    record = transcript.record(str(path))
    analysis = Analysis([record])
    lines = [*analysis.about(), *analysis.reliability(), *analysis.summary()]
    print_lines(analysis.title, *(f"{label:16} {value}" for label, value in lines), "", *analysis.cautions())
    print_lines(DISCLAIMER, f"Wrote {path}", f"For the printout: wherenext perimetry report {shlex.quote(str(path))}")
