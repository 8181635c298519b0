"""The tables and the page of a cohort's predictions."""

from __future__ import annotations

from pathlib import Path

from wherenext.files.outputs import in_the_way
from wherenext.files.tables import write_table
from wherenext.histology.data.finding import PICTURE_FOLDERS
from wherenext.histology.prediction.cohort import Cohort
from wherenext.histology.prediction.scoring import Scores


def earlier_output(out: Path) -> list[Path]:
    """What a prediction into this folder would replace or delete."""
    pictures = (file for name in PICTURE_FOLDERS.values() for file in (out / name).glob("*"))
    files = [out / "predictions.csv", out / "glimpses.csv", out / "report.html", *pictures]
    return list(filter(Path.exists, files))


def write_outputs(run: Path, cohort: Cohort, scores: Scores | None, out: Path) -> dict[str, Path]:
    files = {"csv": out / "predictions.csv", "glimpses_csv": out / "glimpses.csv", "report": out / "report.html"}

    columns = ["prediction", "best_guess", *(f"p_{name}" for name in cohort.classes), "glimpses", "pixels"]
    columns += "label", "picture"
    rows: list[list[object]] = []
    for specimen, own, truth, pictures in cohort.predictions:
        figures = *own.probabilities.values(), len(own.glimpses), own.pixels
        doubts = own.unfamiliar, "; ".join(own.reasons), " ".join(own.cautions)
        rows.append([specimen.name, own.label, own.best_guess, *figures, truth, pictures.get("picture"), "", *doubts])
    rows += [[str(error.path), *[""] * len(columns), error.cause, "", "", ""] for error in cohort.failures]
    write_table(files["csv"], ["path", *columns, "error", "unfamiliar", "reasons", "cautions"], rows)

    looks = [
        (specimen.name, index + 1, *glimpse[:4], own.attention[index], own.unfamiliar, "; ".join(own.reasons))
        for specimen, own, *_ in cohort.predictions
        for index, glimpse in enumerate(own.glimpses)
    ]
    header = ["path", "order", "x", "y", "width", "height", "attention", "unfamiliar", "reasons"]
    write_table(files["glimpses_csv"], header, looks)

    if scores:
        scores.page(run, cohort.notices).write(files["report"])
    elif not in_the_way(stale := files.pop("report")):
        stale.unlink(missing_ok=True)
    return files
