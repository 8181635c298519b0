"""`wherenext perimetry progression`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from wherenext.cli.console import print_json, print_lines, print_table, track
from wherenext.cli.options import Columns, Encoding, Force, Json, Seed, Workers, output_file
from wherenext.cli.perimetry import GridFile, Scale
from wherenext.cli.perimetry_reading import (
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
from wherenext.files.errors import counted
from wherenext.files.outputs import spare_sources

if TYPE_CHECKING:
    from wherenext.perimetry.analysis.progression.eye import Progression

_MOST_ROWS = 20
_COLUMNS = (
    "id",
    "eye",
    "grid",
    "stimulus",
    "tests",
    "years",
    "p_value",
    "poplr_p",
    "mean_slope",
    "md_slope",
    "vfi_slope",
)


def progression(
    files: Files,
    patient: Patient = None,
    eye: Eye = None,
    keep_unreliable: Annotated[bool, Option("--keep-unreliable", help="Count tests of low reliability too.")] = False,
    reports: Annotated[int, Option(min=0, metavar="N", help="Draw the N eyes with the most evidence.")] = 10,
    norms: NormsFile = None,
    keep_names: Names = False,
    dates: Dates = None,
    grid_file: GridFile = None,
    scale: Scale = None,
    column: Columns = None,
    encoding: Encoding = None,
    workers: Workers = None,
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="An .html or .pdf file, or a folder. Both forms are written.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Say whether each eye is getting worse, and where. A cohort also gets a table, ranked by evidence."""
    from wherenext.files.tables import write_table
    from wherenext.perimetry.analysis.progression.eye import analyse
    from wherenext.perimetry.core.series import by_eye
    from wherenext.study.device import one_thread
    from wherenext.study.disclaimer import DISCLAIMER

    reading = read(files, grid_file, workers, dates=dates, scale=scale, names=keep_names)
    series, find_norms = (
        by_eye(chosen(reading.records, patient, eye, None, files[0])),
        norms_from(norms, grid_file, scale),
    )
    with one_thread():
        eyes = sorted(
            (analyse(own, keep_unreliable, find_norms, seed) for own in track(series, "Analysing eyes")), key=_rank
        )
    drawn = eyes[:reports]
    paths = page_paths(out, "progression", [own.given[-1] for own in drawn], force)
    results, table = [own.as_json() for own in eyes], None
    if eyes[1:]:
        named = out.with_suffix(".csv") if out and out.suffix and not out.is_dir() else out
        table = output_file(named, "reports/progression.csv", force)
        spare_sources(filter(Path.exists, [table]), [*files, norms, grid_file])
        rows = [
            [*map(own.get, _COLUMNS), found.verdict, " ".join(found.notices)]
            for own, found in zip(results, eyes, strict=True)
        ]
        write_table(table, [*_COLUMNS, "verdict", "notices"], rows)
    for result, found, path in track(list(zip(results, drawn, paths, strict=False)), "Drawing reports"):
        from wherenext.perimetry.printout.progression import write_report

        result |= write_report(found, path)
    if as_json:
        print_json({"eyes": results, "csv": table, **left_out(reading)})
        return
    if table:
        _print_cohort(eyes)
    else:
        print_lines(eyes[0].verdict, *eyes[0].notices)
    written = [f"{path} and {path.with_suffix('.pdf').name}" for path in paths] + [str(table)] * bool(table)
    print_lines(DISCLAIMER, *(f"Wrote {name}" for name in written))


def _rank(found: Progression) -> tuple[float, float]:
    """Eyes that can't be judged come last. Of those with one p, the faster decline comes first."""
    fastest = min([found.mean_slope, *(place.rate.value for place in found.places)])
    return (math.inf, 0) if found.worsening is None else (found.p_value, fastest)


def _print_cohort(eyes: list[Progression]) -> None:
    rows = [
        [
            own.given[-1].id,
            own.given[-1].eye or "-",
            {True: "worse", False: "not shown", None: "too few tests"}[own.worsening] + " *" * bool(own.notices),
            str(own.tests),
            *("-" if math.isnan(p) else f"{p:.3f}" for p in (own.p_value, own.poplr_p)),
            f"{own.mean_rate:+.2f}",
        ]
        for own in eyes[:_MOST_ROWS]
    ]
    print_table(["Patient", "Eye", "Worsening", "Tests", "p", "PoPLR p", "dB a year"], rows, text_columns=3)
    judged, worse = (sum(own.worsening in answers for own in eyes) for answers in ((True, False), (True,)))
    counts = f"Of {counted(len(eyes), 'eye')}, {judged:,} can be judged, and {worse:,} are getting worse"
    print_lines(
        "", f"{counts}; up to 5% of stable eyes seem so by chance. * marks an eye with notices, which the table has."
    )
