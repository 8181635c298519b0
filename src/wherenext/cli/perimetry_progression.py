"""`wherenext perimetry progression`."""

from __future__ import annotations

import math
from collections import Counter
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
    "change",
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
            [*(_rounded(own[name]) for name in _COLUMNS), len(found.deep_loss), found.verdict, " ".join(found.notices)]
            for own, found in zip(results, eyes, strict=True)
        ]
        write_table(table, [*_COLUMNS, "deep_loss_points", "verdict", "notices"], rows)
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


def _rounded(cell: object) -> object:
    return round(cell, 4) if isinstance(cell, float) else cell


def _rank(found: Progression) -> tuple[bool, float, float]:
    """Eyes to act on come first, and those that can't be judged last. Of those with one p, the faster is first."""
    fastest = min([found.mean_slope, *(place.rate.value for place in found.places)])
    evidence = (math.inf, 0.0) if found.worsening is None else (found.p_value, fastest)
    return not (found.worsening or found.deep_loss), *evidence


def _outcome(found: Progression) -> str:
    if found.deep_loss and not found.worsening:
        return "new loss"
    return {True: "worse", False: "not shown", None: "too few tests"}[found.worsening]


def _print_cohort(eyes: list[Progression]) -> None:
    several_grids = len({own.grid.name for own in eyes}) > 1
    rows = [
        [
            own.given[-1].id,
            (own.given[-1].eye or "-") + f" {own.grid.name}" * several_grids,
            _outcome(own) + " *" * bool(own.notices),
            str(own.tests),
            *(
                "-" if math.isnan(p) else f"{p:.3f}" if p > 0.00101 else "\N{LESS-THAN OR EQUAL TO}0.001"
                for p in (own.p_value, own.poplr_p)
            ),
            f"{own.mean_rate:+.2f}",
        ]
        for own in eyes[:_MOST_ROWS]
    ]
    print_table(["Patient", "Eye", "Worsening", "Tests", "p", "PoPLR p", "dB a year"], rows, text_columns=3)
    outcomes = Counter(map(_outcome, eyes))
    judged = sum(own.worsening is not None for own in eyes)
    print_lines(
        "",
        f"Of {len(eyes):,} series, {judged:,} can be judged, and {outcomes['worse']:,} are getting worse; "
        "up to 5% of stable eyes seem so by chance.",
        *[f"In {outcomes['new loss']:,} more, the latest test has a deep loss."] * bool(outcomes["new loss"]),
        f"The CSV file has {'all of them, and ' * (len(eyes) > _MOST_ROWS)}the notices of those marked *.",
    )
