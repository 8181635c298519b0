"""`wherenext perimetry exam` and `serve`."""

from __future__ import annotations

import errno
import os
import shlex
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from wherenext.cli.console import print_json, print_lines, progress
from wherenext.cli.options import Json, make_folder, requested_file
from wherenext.cli.perimetry import GridFile, Minutes, Pace
from wherenext.cli.perimetry_reading import Dates
from wherenext.files.errors import InputError, NothingWorked, printable
from wherenext.files.outputs import new_name

if TYPE_CHECKING:
    from wherenext.perimetry.clinic.journal import Journal
    from wherenext.perimetry.io.exam_file import Setup, Transcript

TOKEN_VARIABLE = "WHERENEXT_TOKEN"
_TIMEOUT = 30
_NEEDS_ANOTHER = "Every answer is kept. An exam keeps its grid and range, so resume it on a --perimeter that suits it"


def exam(
    perimeter: Annotated[
        str | None,
        Option(metavar="DEVICE", help="simulated, opi://HOST:PORT or octopus://HOST:PORT.  [default: simulated]"),
    ] = None,
    strategy: Annotated[
        str | None, Option(metavar="NAME", help="A name or a run's folder.  [default: standard]")
    ] = None,
    eye: Annotated[
        str | None, Option(metavar="OD|OS|both", help="A device needs to be told. Both are interleaved.")
    ] = None,
    age: Annotated[float | None, Option(min=0, max=120, metavar="YEARS", help="The printout needs it.")] = None,
    patient: Annotated[str | None, Option("--id", metavar="ID", help="The patient's id.")] = None,
    previous: Annotated[
        Path | None, Option(metavar="FILE", help="Earlier tests of this eye; the last is used.")
    ] = None,
    history: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="Earlier tests of this eye, in files or folders.")
    ] = None,
    more_history: Annotated[list[Path] | None, Argument(hidden=True, metavar="MORE_HISTORY")] = None,
    dates: Dates = None,
    grid_file: GridFile = None,
    size: Annotated[Literal["III", "V"] | None, Option(help="The stimulus's Goldmann size.  [default: III]")] = None,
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
    timeout: Annotated[
        float, Option(min=0.01, max=3600, metavar="SECONDS", help="How late a reply may be.")
    ] = _TIMEOUT,
    resume: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Go on with the exam in this file. Twice for both eyes.")
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="The same seed and answers give the same exam.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="A new .jsonl file, or a folder.  [default: exams/]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Examine one eye or both, writing down each answer before the next flash."""
    from wherenext.perimetry.clinic.devices import examining
    from wherenext.perimetry.clinic.devices.catalogue import address
    from wherenext.perimetry.clinic.devices.display import Unsuitable
    from wherenext.perimetry.clinic.devices.planning import plan
    from wherenext.perimetry.clinic.journal import Journal

    of_exam = _given(strategy=strategy, eye=eye, age=age, patient=patient, previous=previous, seed=seed)
    of_exam |= _given(fixation_checks=fixation_checks, db_range=db_range, dates=dates, grid=grid_file)
    of_exam |= _given(minutes=minutes, pace=pace, size=size)
    if more_history and not history:  # an option takes one value, so the rest of its files arrive as arguments
        raise InputError(f"unexpected argument {str(more_history[0])!r}; is a flag missing before it?")
    of_exam |= _given(history=history and history + (more_history or []))
    of_device = _given(truth=truth, observer=observer, scale=scale, settings_folder=settings_folder)
    if gap and not 0 <= gap[0] <= gap[1] <= 60:
        raise InputError("--gap is the least and the most seconds between flashes, from 0 to 60")
    if resume and (of_exam or of_device or out):
        raise InputError("a resumed exam keeps its setup; only --perimeter, --gap and --timeout may change")
    planned = None if resume else plan(of_exam, address(perimeter or "simulated") | of_device)
    journals = list(map(Journal, _new_files(out, planned[0]) if planned else resume or []))
    repeated = _flags_to_repeat(perimeter if resume else None, gap, timeout)
    try:
        with progress("Flashes", None) as update:
            timing = examining.Timing(gap, timeout, lambda answered, note: update(completed=answered, note=note))
            if planned:
                transcripts = examining.begin(journals, *planned, timing)
            else:
                transcripts = examining.resume(journals, address(perimeter) if perimeter else {}, timing)
    except Unsuitable as error:
        advice = [_NEEDS_ANOTHER] if resume else []
        raise NothingWorked(". ".join([str(error), *advice])) from None
    except NothingWorked as error:
        raise NothingWorked(". ".join([str(error), *_how_to_resume(journals, repeated)])) from None
    except OSError as error:
        cause = InputError((error.strerror or str(error)).lower(), error.filename)
        advice = ["Make room on the disk"] * (error.errno in (errno.ENOSPC, errno.EDQUOT))
        raise NothingWorked(". ".join([str(cause), *advice, *_how_to_resume(journals, repeated)])) from None
    except KeyboardInterrupt:
        print(
            *map(printable, _how_to_resume(journals, repeated) or ["Stopped before the first flash."]), file=sys.stderr
        )
        raise typer.Exit(130) from None
    exams = {journal.path: transcript for journal, transcript in zip(journals, transcripts, strict=True)}
    if as_json:
        results = [_as_json(transcript, path) for path, transcript in exams.items()]
        print_json({"exams": results} if results[1:] else results[0])
    else:
        for path, transcript in exams.items():
            _print_exam(transcript, path)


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
    from wherenext.perimetry.clinic.server.guard import Token
    from wherenext.perimetry.clinic.server.serving import serving

    token = Token.of(os.environ.get(TOKEN_VARIABLE))
    made = None if token.everywhere else token.secret  # one that the user chose stays out of logs
    make_folder(database.parent, private=True)
    with serving(host, port, token, database, strategy or [], max_open) as (url, run):
        if as_json:
            print_json({"url": url, "token": made, "database": database})
        else:
            print_lines(f"Open {url}/#token={made or 'TOKEN'} for the page, or {url}/docs for the API.")
            if not made:
                print_lines(f"TOKEN stands for the value of {TOKEN_VARIABLE}.")
            print_lines(f"Exams are kept in {database}. Ctrl-C stops the server.")
        sys.stdout.flush()
        run()


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _new_files(out: Path | None, setups: list[Setup]) -> list[Path]:
    """Each eye of a visit has a file of its own."""
    path = requested_file(out, Path(f"exams/exam-{datetime.now():%Y%m%d-%H%M%S}.jsonl"), private=True)
    files = [path.with_stem(f"{path.stem}-{setup.eye}") for setup in setups] if setups[1:] else [path]
    return files if path == out else list(map(new_name, files))


def _flags_to_repeat(moved_to: str | None, gap: tuple[float, float] | None, timeout: float) -> list[str]:
    """What a resumed exam needs to be told again, since its file doesn't hold it."""
    flags = [f"--perimeter={moved_to}"] if moved_to else []
    if gap:
        flags += ["--gap", *(f"{seconds:g}" for seconds in gap)]
    if timeout != _TIMEOUT:
        flags.append(f"--timeout={timeout:g}")
    return flags


def _how_to_resume(journals: list[Journal], flags: list[str]) -> list[str]:
    """A sentence, if there is anything to resume."""
    files = [word for journal in journals if journal.path.exists() for word in ("--resume", str(journal.path))]
    return [f"Every answer is kept. To go on: wherenext perimetry exam {shlex.join(files + flags)}"] * bool(files)


def _as_json(transcript: Transcript, path: Path) -> dict[str, Any]:
    assert transcript.outcome is not None
    setup = transcript.heading.setup
    return {"exam": path, "eye": setup.eye, "size": setup.size, **transcript.outcome.model_dump()}


def _print_exam(transcript: Transcript, path: Path) -> None:
    from wherenext.perimetry.analysis.eye import Analysis
    from wherenext.study.disclaimer import DISCLAIMER

    record = transcript.record(str(path))
    analysis = Analysis([record])
    lines = [*analysis.about(), *analysis.reliability(), *analysis.summary()]
    print_lines(analysis.title, *(f"{label:16} {value}" for label, value in lines), "", *analysis.cautions())
    print_lines(DISCLAIMER, f"Wrote {path}", f"For the printout: wherenext perimetry report {shlex.quote(str(path))}")
