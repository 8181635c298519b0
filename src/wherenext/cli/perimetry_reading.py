"""What the commands that read files of fields share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from wherenext.cli.console import track
from wherenext.cli.options import output_file, requested_file
from wherenext.files.errors import InputError

if TYPE_CHECKING:
    from wherenext.perimetry.analysis.assessment import FindNorms
    from wherenext.perimetry.core.record import Record
    from wherenext.perimetry.io.reading import Reading

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Files of fields in any format, or folders of them.")]
Dates = Annotated[
    Literal["dmy", "mdy"] | None, Option(help="Whether 01/02/2024 starts with the day or the month, if nothing tells.")
]
Names = Annotated[bool, Option("--keep-names", help="Carry names and birth dates into the output.")]
Patient = Annotated[str | None, Option("--id", metavar="ID", help="Only this patient.")]
Eye = Annotated[str | None, Option(metavar="OD|OS", help="Only this eye.")]
Age = Annotated[float | None, Option(min=0, max=120, metavar="YEARS", help="For tests that state none.")]
NormsFile = Annotated[Path | None, Option(metavar="COHORT", help="Healthy eyes to fit norms on.  [default: SUNY-IU's]")]


def read(files: list[Path], grid_file: Path | None, workers: int | None, **hints: Any) -> Reading:
    from wherenext.perimetry.io.grids import read_grid
    from wherenext.perimetry.io.hints import Hints
    from wherenext.perimetry.io.reading import read_tests
    from wherenext.study.cluster import open_workers

    given = Hints(read_grid(grid_file) if grid_file else None, **hints)
    with open_workers(workers) as pool:
        return read_tests(files, given, pool, track)


def left_out(reading: Reading) -> dict[str, object]:
    return {"left_out": [test._asdict() for test in reading.left_out]}


def norms_from(healthy: Path | None, grid_file: Path | None, scale: int | None) -> FindNorms:
    from wherenext.perimetry.analysis.normative import own_norms
    from wherenext.perimetry.analysis.norms import norms_for

    return (
        own_norms(read([healthy], grid_file, None, scale=scale, details=False).records, healthy)
        if healthy
        else norms_for
    )


def chosen(
    records: list[Record], patient: str | None, eye: str | None, age: float | None, source: Path
) -> list[Record]:
    """The tests that the flags ask for, with the age where they have none."""
    from wherenext.files.suggest import suggest
    from wherenext.perimetry.core.options import eye_named

    known = dict.fromkeys(record.id for record in records)
    if patient and not (records := [record for record in records if record.id.casefold() == patient.casefold()]):
        raise InputError(f"no patient is called {patient!r}; {suggest(patient, known)}", source)
    if eye and not (records := [record for record in records if record.eye == eye_named(eye)]):
        raise InputError(f"there is no test of the eye {eye_named(eye)}", source)
    return records if age is None else [record if record.age >= 0 else record._replace(age=age) for record in records]


def page_paths(out: Path | None, stem: str, eyes: list[Record], force: bool) -> list[Path]:
    """Where each eye's web page goes. Its PDF goes beside it."""
    from wherenext.perimetry.printout.documents import file_stem

    named = out.with_suffix(".html") if out and out.suffix.casefold() == ".pdf" and not out.is_dir() else out
    path = requested_file(named, Path("reports", f"{stem}.html"))
    paths = (
        [path]
        if path == named and len(eyes) == 1
        else [path.with_stem(f"{path.stem}-{file_stem(eye)}") for eye in eyes]
    )
    return [output_file(own if out else None, own, force, beside=[".pdf"]) for own in paths]
