"""The tables and the page of a cohort's predictions."""

from __future__ import annotations

from pathlib import Path

from wherenext.files.tables import write_table
from wherenext.histology.prediction.cohort import Cohort
from wherenext.histology.prediction.scoring import Scores


def earlier_output(out: Path) -> list[Path]:
    """What a prediction into this folder would replace or delete."""
    files = [out / "predictions.csv", out / "glimpses.csv", out / "report.html", *(out / "glimpses").glob("*")]
    return list(filter(Path.exists, files))


def write_outputs(run: Path, cohort: Cohort, scores: Scores | None, out: Path) -> dict[str, Path]:
    files = {"csv": out / "predictions.csv", "glimpses_csv": out / "glimpses.csv", "report": out / "report.html"}

    columns = ["prediction", "best_guess", *(f"p_{name}" for name in cohort.classes), "glimpses", "pixels"]
    columns += "label", "picture"
    rows: list[list[object]] = [
        [specimen.name, d.label, d.best_guess, *d.probabilities.values(), len(d.glimpses), d.pixels, truth, picture, ""]
        for specimen, d, truth, picture in cohort.predictions
    ]
    rows += [[str(error.path), *[""] * len(columns), error.cause] for error in cohort.failures]
    write_table(files["csv"], ["path", *columns, "error"], rows)

    looks = [
        (specimen.name, index + 1, *glimpse[:4], diagnosis.attention[index])
        for specimen, diagnosis, *_ in cohort.predictions
        for index, glimpse in enumerate(diagnosis.glimpses)
    ]
    write_table(files["glimpses_csv"], ["path", "order", "x", "y", "width", "height", "attention"], looks)

    if scores:
        scores.page(run, cohort.notices).write(files["report"])
    elif (stale := files.pop("report")).exists():
        stale.unlink()
    return files
