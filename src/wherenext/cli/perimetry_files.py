"""`wherenext perimetry convert` and `report`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from wherenext.cli.console import print_json, print_lines, print_table, track
from wherenext.cli.options import Json, output_file
from wherenext.cli.perimetry import GridFile
from wherenext.files.errors import InputError, counted

if TYPE_CHECKING:
    from wherenext.perimetry.core.series import Record

MOST_PRINTOUTS = 50

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Files of fields in any format, or folders of them.")]
Dates = Annotated[
    Literal["dmy", "mdy"] | None, Option(help="Whether 01/02/2024 starts with the day or the month, if nothing tells.")
]
Names = Annotated[bool, Option("--keep-names", help="Carry names and birth dates into the output.")]


def convert(
    files: Files,
    out: Annotated[Path, Option(metavar="PATH", help="A .csv file, a .dcm file, or a folder.")],
    to: Annotated[Literal["csv", "dicom"] | None, Option(help="The format.  [default: as --out ends, or csv]")] = None,
    keep_names: Names = False,
    dates: Dates = None,
    grid_file: GridFile = None,
    as_json: Json = False,
) -> None:
    """Write fields as visualFields CSV or DICOM OPV."""
    from wherenext.perimetry.io.writing import in_order_of_visits, write_dicom, write_tables

    records = in_order_of_visits(_read(files, grid_file, dates, keep_names))
    if to == "dicom" or (to is None and out.suffix.casefold() == ".dcm"):
        written = write_dicom(output_file(out, "field.dcm"), records, files, track)
    else:
        written = write_tables(output_file(out, "fields.csv"), records, files)
    patients = len({record.id.casefold() for record in records})
    if as_json:
        print_json({"fields": len(records), "patients": patients, "files": written})
        return
    shown = [f"{written[0]} to {written[-1].name}"] if len(written) > 5 else written
    counts = f"{counted(len(records), 'field')} of {counted(patients, 'patient')}"
    print_lines(f"Read {counts}.", *(f"Wrote {path}" for path in shown))


def report(
    files: Files,
    patient: Annotated[str | None, Option("--id", metavar="ID", help="Only this patient.")] = None,
    eye: Annotated[str | None, Option(metavar="OD|OS", help="Only this eye.")] = None,
    visit: Annotated[int | None, Option(min=1, metavar="N", help="Each eye's Nth test.  [default: its last]")] = None,
    age: Annotated[float | None, Option(min=0, max=120, metavar="YEARS", help="For tests that state none.")] = None,
    norms: Annotated[
        Path | None, Option(metavar="COHORT", help="Healthy eyes to fit norms on.  [default: SUNY-IU's]")
    ] = None,
    keep_names: Names = False,
    dates: Dates = None,
    grid_file: GridFile = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="An .html or .pdf file, or a folder. Both forms are written.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a clinician's printout of each eye, as HTML and PDF."""
    from wherenext.perimetry.analysis.eye import Analysis
    from wherenext.perimetry.analysis.normative import fit_norms
    from wherenext.perimetry.analysis.norms import norms_for
    from wherenext.perimetry.core.series import by_eye
    from wherenext.perimetry.printout.documents import write_printout
    from wherenext.perimetry.simulation.cohort import read_unclipped
    from wherenext.study.disclaimer import DISCLAIMER

    records = _chosen(_read(files, grid_file, dates, keep_names, unfinished=True), patient, eye, files[0])
    eyes = by_eye([record if age is None or record.age >= 0 else record._replace(age=age) for record in records])
    if not (eyes := [series[:visit] for series in eyes if len(series) >= (visit or 1)]):
        raise InputError(f"no eye has {visit} tests", files[0])
    if len(eyes) > MOST_PRINTOUTS:
        raise InputError(f"{len(eyes):,} eyes are over the limit of {MOST_PRINTOUTS}; pick one with --id", files[0])
    grids = {series[0].grid for series in eyes}
    own = {grid: fit_norms(read_unclipped(norms, grid)) for grid in grids} if norms else {}
    analyses = [Analysis(series, own.get(series[0].grid) or norms_for(series)) for series in eyes]

    out = out or Path("reports")
    path = output_file(out, "printout.pdf" if out.suffix.casefold() == ".pdf" else "printout.html")
    named = out.suffix and not out.is_dir() and len(eyes) == 1
    paths = [path] if named else _paths(path, [analysis.record for analysis in analyses])
    pairs = list(zip(analyses, paths, strict=True))
    written = [write_printout(*pair) for pair in track(pairs, "Drawing printouts")]
    if as_json:
        print_json({"results": [analysis.as_json() | own for analysis, own in zip(analyses, written, strict=True)]})
        return
    columns = ("Patient", "Date", "Hemifields", "MD", "PSD", "VFI")
    rows = [[a.record.eye or "-", *(dict(a.about() + a.summary()).get(c, "-") for c in columns)] for a in analyses]
    print_table(["Eye", *columns], rows, text_columns=7)
    cautions = [f"{a.record.id} {a.record.eye}: {' '.join(a.cautions())}" for a in analyses if a.cautions()]
    print_lines("", *cautions, DISCLAIMER, *(f"Wrote {own['report']} and {own['pdf'].name}" for own in written))


def _read(
    files: list[Path],
    grid_file: Path | None,
    dates: Literal["dmy", "mdy"] | None,
    names: bool,
    unfinished: bool = False,
) -> list[Record]:
    from wherenext.perimetry.io.columns import Hints
    from wherenext.perimetry.io.grids import read_grid
    from wherenext.perimetry.io.reading import read_records

    records = read_records(files, Hints(read_grid(grid_file) if grid_file else None, dates, unfinished=unfinished))
    return records if names else [record.anonymous() for record in records]


def _chosen(records: list[Record], patient: str | None, eye: str | None, source: Path) -> list[Record]:
    from wherenext.files.suggest import suggest
    from wherenext.perimetry.core.options import eye_named

    known = dict.fromkeys(record.id for record in records)
    if patient and not (records := [record for record in records if record.id.casefold() == patient.casefold()]):
        raise InputError(f"no patient is called {patient!r}; {suggest(patient, known)}", source)
    if eye and not (records := [record for record in records if record.eye == eye_named(eye)]):
        raise InputError(f"there is no test of the eye {eye_named(eye)}", source)
    return records


def _paths(path: Path, records: list[Record]) -> list[Path]:
    """A name for each eye's printout. An id is any text, so only its letters and digits are used."""
    stems: dict[str, str] = {}
    for record in records:
        stem = "-".join([path.stem, *re.findall(r"[^\W_]+", f"{record.id[:40]} {record.eye}")])
        stem += f"-{len(stems) + 1}" * (stem.casefold() in stems)
        stems[stem.casefold()] = stem
    return [path.with_name(stem + path.suffix) for stem in stems.values()]
