"""How a run did on the labelled images of a cohort."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wherenext.histology import charts
from wherenext.histology.prediction.cohort import Cohort, Prediction
from wherenext.histology.scores import COLUMNS, Predictions, cells, positive_class
from wherenext.study.disclaimer import DISCLAIMER
from wherenext.study.intervals import flatten
from wherenext.study.pages import Page, Table


class Scores:
    """Of every image's best guess, whether or not the classifier abstained; and of those that it answered."""

    def __init__(self, labelled: Sequence[Prediction], classes: list[str], possibly_inflated: bool) -> None:
        specimens, diagnoses, truths, _ = zip(*labelled, strict=True)
        self._classes, self._inflated = classes, possibly_inflated
        self._unfamiliar = [[s.name, "; ".join(d.reasons)] for s, d, *_ in labelled if d.unfamiliar]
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
            "answered": predictions.share(answered),
            "accuracy_when_answered": predictions.share(predictions.right, answered),
        }

    @classmethod
    def of(cls, cohort: Cohort) -> Scores | None:
        labelled = [prediction for prediction in cohort.predictions if prediction.truth]
        return cls(labelled, cohort.classes, cohort.possibly_inflated) if len(labelled) > 1 else None

    def tables(self) -> list[Table]:
        images = np.bincount(self._predictions.labels, minlength=len(self._classes))
        by_class = [
            [name, f"{count:,}", *(f"{figure:.1%}" for figure in figures.values())]
            for (name, figures), count in zip(self._by_class.items(), images, strict=True)
        ]
        header = ["scored" + " (possibly inflated)" * self._inflated, *(title for title, _ in COLUMNS.values())]
        row = [f"{images.sum():,}", *cells(self._figures)]
        if self._figures["answered"].value < 1:
            header += ["answered", "accuracy on those"]
            row += [f"{self._figures['answered'].value:.1%}", f"{self._figures['accuracy_when_answered']:.1%}"]
        return [(header, [row]), (["class", "images", "sensitivity", "specificity"], by_class)]

    def as_json(self) -> dict[str, Any]:
        scores = {"images": len(self._predictions.labels), **flatten(self._figures)}
        scores |= {"unfamiliar": len(self._unfamiliar), "possibly_inflated": self._inflated}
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
        if self._unfamiliar:
            page.heading("Unfamiliar images")
            page.table(["image", "why it has no class"], self._unfamiliar, text_columns=2)
        return page
