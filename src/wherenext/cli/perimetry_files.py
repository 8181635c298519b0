"""`wherenext perimetry convert`, `report` and `indices`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from wherenext.cli.console import print_json, print_lines, print_table, track
from wherenext.cli.options import Columns, Encoding, Force, Json, Workers, output_file, requested_file
from wherenext.cli.perimetry import GridFile, Scale
from wherenext.cli.perimetry_reading import (
    Age,
    Dates,
    Eye,
    Files,
    Names,
    NormsFile,
    Patient,
    chosen,
    left_out,
    norms_from,
    page_paths,
    read,
)
from wherenext.files.errors import InputError, counted
from wherenext.files.outputs import spare_sources

MOST_PRINTOUTS = 50


def convert(
    files: Files,
    out: Annotated[Path, Option(metavar="PATH", help="A .csv file, a .dcm file, or a folder.")],
    to: Annotated[Literal["csv", "dicom"] | None, Option(help="The format.  [default: as --out ends, or csv]")] = None,
    keep_names: Names = False,
    dates: Dates = None,
    grid_file: GridFile = None,
    scale: Scale = None,
    column: Columns = None,
    encoding: Encoding = None,
    workers: Workers = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write fields as visualFields CSV or DICOM OPV."""
    from wherenext.perimetry.io.writing import DICOM, TABLE, arranged, write_dicom, write_tables

    reading = read(files, grid_file, workers, dates=dates, scale=scale, names=keep_names)
    records, sources = arranged(reading.records), [*files, *filter(None, [grid_file])]
    if to == "dicom" or (to is None and out.suffix.casefold() == ".dcm"):
        written = write_dicom(requested_file(out, Path(DICOM)), records, sources, force, track)
    else:
        written = write_tables(requested_file(out, Path(TABLE)), records, sources, force)
    patients = len({record.id.casefold() for record in records})
    if as_json:
        print_json({"fields": len(records), "patients": patients, "files": written, **left_out(reading)})
        return
    shown = [f"{written[0]} to {written[-1].name}"] if len(written) > 5 else written
    counts = f"{counted(len(records), 'field')} of {counted(patients, 'patient')}"
    print_lines(f"Read {counts}, in dB on the 10,000 asb scale.", *(f"Wrote {path}" for path in shown))


def report(
    files: Files,
    patient: Patient = None,
    eye: Eye = None,
    visit: Annotated[int | None, Option(min=1, metavar="N", help="Each eye's Nth test.  [default: its last]")] = None,
    age: Age = None,
    norms: NormsFile = None,
    keep_names: Names = False,
    dates: Dates = None,
    grid_file: GridFile = None,
    scale: Scale = None,
    column: Columns = None,
    encoding: Encoding = None,
    workers: Workers = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="An .html or .pdf file, or a folder. Both forms are written.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a clinician's printout of each eye, as HTML and PDF."""
    from wherenext.perimetry.analysis.eye import Analysis
    from wherenext.perimetry.core.series import by_eye
    from wherenext.perimetry.printout.documents import write_printout
    from wherenext.study.disclaimer import DISCLAIMER

    reading = read(files, grid_file, workers, dates=dates, scale=scale, names=keep_names, unfinished=True)
    eyes = by_eye(chosen(reading.records, patient, eye, age, files[0]))
    if not (eyes := [series[:visit] for series in eyes if len(series) >= (visit or 1)]):
        raise InputError(f"no eye has {visit} tests", files[0])
    if len(eyes) > MOST_PRINTOUTS:
        cause = f"{len(eyes):,} eyes are over the limit of {MOST_PRINTOUTS}"
        raise InputError(f"{cause}; pick one with --id, or get a table of all by `perimetry indices`", files[0])
    find_norms = norms_from(norms, grid_file, scale)
    analyses = [Analysis(series, find_norms) for series in eyes]

    pairs = list(zip(analyses, page_paths(out, "printout", [series[-1] for series in eyes], force), strict=True))
    written = [write_printout(*pair) for pair in track(pairs, "Drawing printouts")]
    if as_json:
        results = [analysis.as_json() | own for analysis, own in zip(analyses, written, strict=True)]
        print_json({"results": results, **left_out(reading)})
        return
    columns = ("Patient", "Date", "Hemifields", "MD", "PSD", "VFI")
    rows = [[a.record.eye or "-", *(dict(a.about() + a.summary()).get(c, "-") for c in columns)] for a in analyses]
    print_table(["Eye", *columns], rows, text_columns=7)
    cautions = [f"{a.record.id} {a.record.eye}: {' '.join(a.cautions())}" for a in analyses if a.cautions()]
    print_lines("", *cautions, DISCLAIMER, *(f"Wrote {own['report']} and {own['pdf'].name}" for own in written))


def indices(
    files: Files,
    points: Annotated[bool, Option("--points", help="Add each point's deviations and probabilities.")] = False,
    patient: Patient = None,
    eye: Eye = None,
    age: Age = None,
    norms: NormsFile = None,
    dates: Dates = None,
    grid_file: GridFile = None,
    scale: Scale = None,
    column: Columns = None,
    encoding: Encoding = None,
    workers: Workers = None,
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="A .csv file, or a folder.  [default: indices.csv, or none with --json]"),
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a table with the indices and cautions of every test."""
    from wherenext.files.tables import write_table
    from wherenext.perimetry.analysis.assessment import assess
    from wherenext.perimetry.analysis.table import table_of_indices
    from wherenext.study.disclaimer import DISCLAIMER

    path = None if as_json and not out else output_file(out, "indices.csv", force)
    spare_sources([path] if path and path.exists() else [], [*files, norms, grid_file])
    reading = read(files, grid_file, workers, dates=dates, scale=scale, ordered=False)
    tests = assess(chosen(reading.records, patient, eye, age, files[0]), norms_from(norms, grid_file, scale))
    if path:
        write_table(path, *table_of_indices(tests, points))
    if as_json:
        header, rows = table_of_indices(tests, points)
        results = [
            {name: cell if cell == cell else None for name, cell in zip(header, row, strict=True)} for row in rows
        ]
        print_json({"results": results, "csv": path, **left_out(reading)})
        return
    judged, doubted = sum(test.md is not None for test in tests), sum(bool(test.cautions) for test in tests)
    counts = f"{counted(len(tests), 'test')}: {judged:,} with indices, and {doubted:,} with cautions."
    print_lines(counts, DISCLAIMER, f"Wrote {path}")
