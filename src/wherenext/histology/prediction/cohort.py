"""Predictions for many files, and their scores where the labels are known."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.files.suggest import suggest
from wherenext.files.tables import write_table
from wherenext.histology.classifier import Classifier, predict_each
from wherenext.histology.comparison import charts
from wherenext.histology.comparison.report import DISCLAIMER
from wherenext.histology.comparison.summary import COLUMNS, Table, cells
from wherenext.histology.data import breakhis
from wherenext.histology.data.collection import some
from wherenext.histology.data.sources import list_specimens
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Tissue
from wherenext.histology.diagnosis import Diagnosis
from wherenext.histology.ledger import FILE, read_ledger
from wherenext.histology.prediction import marks
from wherenext.histology.scores import Predictions, positive_class
from wherenext.runs.folder import Run
from wherenext.study.intervals import flatten
from wherenext.study.pages import Page
from wherenext.study.tracking import Track, untracked


@dataclass
class Cohort:
    classes: list[str]
    diagnoses: list[tuple[Specimen, Diagnosis]] = field(default_factory=list)
    failures: list[InputError] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        results = [
            {"path": specimen.name, **vars(diagnosis), "glimpses": [g._asdict() for g in diagnosis.glimpses]}
            for specimen, diagnosis in self.diagnoses
        ]
        errors = [{"path": error.path, "error": str(error)} for error in self.failures]
        return {"results": results, "errors": errors, "notices": self.notices, **self.files}


def predict_files(
    run: Path, classifier: Classifier, sources: Sequence[Path], out: Path, pictures: bool, track: Track = untracked
) -> tuple[Cohort, Scores | None]:
    """Classify images, slides, and the contents of folders, manifests and TFRecords. Everything is written to `out`."""
    cohort, specimens = Cohort(classifier.classes), []
    for source in sources:
        try:
            specimens += [s for s in list_specimens(source, cohort.failures.append) if not _is_ours(s.path, out)]
        except InputError as error:
            cohort.failures.append(error)
    stems = _stems(specimens := list(dict.fromkeys(specimens)))
    known, seen = _trained_on(Run.open(run)), 0
    for specimen, tissue, outcome in predict_each(classifier, track(specimens, "Predicting")):
        if isinstance(outcome, InputError):
            cohort.failures.append(outcome)
            continue
        assert tissue
        try:
            if pictures:
                _mark(tissue, outcome, out / "glimpses" / stems[specimen])
        except InputError as error:
            cohort.notices.append(f"There is no picture of {error}.")
        cohort.diagnoses.append((specimen, outcome))
        if _truth(specimen, cohort.classes):
            seen += bool(known & {specimen.case, specimen.slide}) or tissue.digest() in known
    if not cohort.diagnoses:
        raise cohort.failures[0] if cohort.failures else InputError("there are no images here", sources[0])
    if seen:
        cohort.notices.append(f"The run has learned from {seen:,} of these images or their cases, which flatters them.")

    _write_tables(cohort, out)
    if pictures:
        cohort.files["pictures"] = out / "glimpses"
    if scores := Scores.of(cohort):
        cohort.files["report"] = out / "report.html"
        scores.page(run, cohort.notices).write(cohort.files["report"])
    return cohort, scores


class Scores:
    """Of every labelled image's best guess, whether or not the classifier abstained; and of those that it answered."""

    def __init__(self, labelled: Sequence[tuple[Specimen, Diagnosis, str]], classes: list[str]) -> None:
        specimens, diagnoses, truths = zip(*labelled, strict=True)
        self._classes = classes
        self._predictions = predictions = Predictions(
            np.arange(len(labelled)),
            np.array([classes.index(truth) for truth in truths]),
            np.array([classes.index(diagnosis.best_guess) for diagnosis in diagnoses]),
            np.array([list(diagnosis.probabilities.values()) for diagnosis in diagnoses]),
            np.array([diagnosis.pixels for diagnosis in diagnoses]),
            np.unique([s.case or s.slide or s.name for s in specimens], return_inverse=True)[1],
        )
        answered = np.array([diagnosis.label is not None for diagnosis in diagnoses])
        self._by_class = {name: predictions.sensitivity_and_specificity(index) for index, name in enumerate(classes)}
        self._figures = predictions.figures() | {
            "answered": predictions.mean(answered),
            "accuracy_when_answered": predictions.mean(predictions.right, answered),
        }

    @classmethod
    def of(cls, cohort: Cohort) -> Scores | None:
        truths = [(s, diagnosis, _truth(s, cohort.classes)) for s, diagnosis in cohort.diagnoses]
        if strange := Counter(s.label for s, _, truth in truths if s.label and not truth):
            hint = suggest(next(iter(strange)), cohort.classes)
            cohort.notices.append(f"Not scored, as the run has no such class: {some(strange)}; {hint}")
        labelled = [(specimen, diagnosis, truth) for specimen, diagnosis, truth in truths if truth]
        if len(labelled) < 2:
            return None
        if not all(specimen.case or specimen.slide for specimen, *_ in labelled):
            cohort.notices.append("Some cases are unknown, so leakage can't be ruled out and intervals may be narrow.")
        return cls(labelled, cohort.classes)

    def tables(self) -> list[Table]:
        images = np.bincount(self._predictions.labels, minlength=len(self._classes))
        by_class = [
            [name, f"{count:,}", *(f"{figure:.1%}" for figure in figures.values())]
            for (name, figures), count in zip(self._by_class.items(), images, strict=True)
        ]
        header, row = (
            ["scored", *(title for title, _ in COLUMNS.values())],
            [f"{images.sum():,}", *cells(self._figures)],
        )
        if self._figures["answered"].value < 1:
            header += ["answered", "accuracy on those"]
            row += [f"{self._figures['answered'].value:.1%}", f"{self._figures['accuracy_when_answered']:.1%}"]
        return [(header, [row]), (["class", "images", "sensitivity", "specificity"], by_class)]

    def as_json(self) -> dict[str, Any]:
        scores = {"images": len(self._predictions.labels), **flatten(self._figures)}
        if len(self._classes) == 2:
            positive = self._classes[positive_class(self._classes)]
            scores |= {"positive": positive, **flatten(self._by_class[positive])}
        by_class = {name: flatten(figures) for name, figures in self._by_class.items()}
        return scores | {"by_class": by_class, "confusion": self._predictions.confusion_per_pass().astype(int).tolist()}

    def page(self, run: Path, notices: Sequence[str]) -> Page:
        page = Page(f"Predictions of {run}")
        page.text(f"Brackets are 95% intervals, from resampling cases. {DISCLAIMER}")
        for notice in notices:
            page.notice(notice)
        for table in self.tables():
            page.table(*table)
        page.figure(charts.confusion({"": self._predictions}, self._classes), "The confusion matrix")
        page.figure(charts.calibration({"": self._predictions}), "Calibration, and accuracy against the share answered")
        return page


def _truth(specimen: Specimen, classes: Sequence[str]) -> str | None:
    """The run's class for a specimen's label or subtype, if it has one."""
    subtype = breakhis.subtype_of(specimen.label) or specimen.subtype
    spellings = [
        specimen.label,
        *([subtype, breakhis.SUBTYPES[subtype], breakhis.behaviour(subtype)] if subtype else []),
    ]
    folded = {name.casefold(): name for name in classes}
    exact = specimen.label if specimen.label in classes else None
    return exact or next((folded[word.casefold()] for word in spellings if word.casefold() in folded), None)


def _trained_on(run: Run) -> set[str]:
    """The digests, and the cases or slides, of a run's training and validation images."""
    if not (run.path / FILE).exists():
        return set()
    collection, split = read_ledger(run)
    entries = [collection.entries[row] for row in (*split.training, *split.validation)]
    return {name for entry in entries for name in (entry.digest, collection.unit(entry.specimen))} - {""}


def _is_ours(path: Path, out: Path) -> bool:
    return path.resolve().is_relative_to((out / "glimpses").resolve())


def _stems(specimens: Sequence[Specimen]) -> dict[Specimen, str]:
    """A file name for each, which no other has even where letter case is ignored."""
    stems, taken = {}, set()
    for specimen in specimens:
        base = re.sub(r"[^\w.-]", "_", specimen.path.stem).encode()[:180].decode(errors="ignore")
        stem = base = base if specimen.offset is None else f"{base}-{specimen.offset}"
        number = 1
        while stem.casefold() in taken:
            stem = f"{base}-{(number := number + 1)}"
        taken.add(stem.casefold())
        stems[specimen] = stem
    return stems


def _mark(tissue: Tissue, diagnosis: Diagnosis, stem: Path) -> None:
    write_atomically(stem.with_name(f"{stem.name}.geojson"), marks.geojson(tissue, diagnosis))
    write_atomically(stem.with_name(f"{stem.name}.png"), marks.picture(tissue, diagnosis))


def _write_tables(cohort: Cohort, out: Path) -> None:
    cohort.files |= {"csv": out / "predictions.csv", "glimpses_csv": out / "glimpses.csv"}
    columns = ["path", "prediction", "best_guess", *(f"p_{name}" for name in cohort.classes), "glimpses", "pixels"]
    rows: list[list[object]] = [
        [
            s.name,
            d.label,
            d.best_guess,
            *d.probabilities.values(),
            len(d.glimpses),
            d.pixels,
            _truth(s, cohort.classes),
            "",
        ]
        for s, d in cohort.diagnoses
    ]
    rows += [[str(error.path), *[""] * len(columns), error.cause] for error in cohort.failures]
    write_table(cohort.files["csv"], [*columns, "label", "error"], rows)
    looks = [
        (specimen.name, index + 1, *glimpse[:4], diagnosis.attention[index])
        for specimen, diagnosis in cohort.diagnoses
        for index, glimpse in enumerate(diagnosis.glimpses)
    ]
    write_table(cohort.files["glimpses_csv"], ["path", "order", "x", "y", "width", "height", "attention"], looks)
