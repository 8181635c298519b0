"""How good a set of predictions is, with intervals from resampling whole cases."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np
from numpy.typing import NDArray

from wherenext.histology.data.collection import Collection, Rows
from wherenext.histology.diagnosis import Finding
from wherenext.study.intervals import Interval, bootstrap, bootstrap_mean, bootstrap_share

Floats = NDArray[np.float64]
BINS = 10
_SURE = 0.95
COLUMNS = {
    "pixels": ("pixels", ".1%"),
    "accuracy": ("accuracy", ".1%"),
    "patient_accuracy": ("by patient", ".1%"),
    "balanced_accuracy": ("balanced", ".1%"),
    "auc": ("AUC", ".2f"),
    "calibration_error": ("calibration error", ".2f"),
}
"""The figures that a table shows, with their titles and formats."""
POSSIBLY_INFLATED = "These scores are possibly inflated, as one patient may be on both sides of the split."
_NEGATIVE = ("benign", "normal", "negative", "neg", "healthy", "no", "false", "0", "control")


@dataclass(frozen=True)
class Predictions:
    """Each is [predictions], but `probabilities` is [predictions, classes]. An image may appear more than once."""

    images: Rows
    labels: Rows
    choices: Rows
    probabilities: Floats
    pixels: Floats
    groups: Rows
    """The case or slide, which is what a patient means here."""

    @classmethod
    def of(cls, collection: Collection, rows: Rows, findings: Sequence[Finding]) -> Predictions:
        probabilities = np.array([finding.probabilities.tolist() for finding in findings])
        choices, pixels = np.array([f.choice for f in findings]), np.array([f.pixels for f in findings])
        return cls(rows, collection.labels[rows], choices, probabilities, pixels, collection.groups[rows])

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray(self.choices == self.labels)

    @property
    def confidence(self) -> Floats:
        return np.take_along_axis(self.probabilities, self.choices[:, None], 1)[:, 0]

    def mean(self, values: NDArray[np.generic], weights: NDArray[np.generic] | float = 1.0) -> Interval:
        return bootstrap_mean(values, self.groups, weights)

    def share(self, hits: NDArray[np.bool_], among: NDArray[np.bool_] | bool = True) -> Interval:
        """The interval has width even if every one is a hit."""
        counted = np.broadcast_to(among, hits.shape)
        return bootstrap_share(hits & counted, counted.astype(int), self.groups)

    def figures(self) -> dict[str, Interval]:
        """The accuracy by patient is BreakHis's: the mean over patients of the share of their images that is right."""
        _, patient, images = np.unique(self.groups, return_inverse=True, return_counts=True)
        truth = np.take_along_axis(self.probabilities, self.labels[:, None], 1)[:, 0]
        return {
            "accuracy": self.share(self.right),
            "patient_accuracy": self.mean(self.right, 1 / images[patient]),
            "balanced_accuracy": bootstrap(self._balanced_accuracy, self.groups),
            "auc": bootstrap(self._auc(), self.groups),
            "calibration_error": bootstrap(self._calibration_error, self.groups),
            "log_loss": self.mean(-np.log(truth.clip(min=1e-12))),
            "sure": self.share(sure := self.confidence >= _SURE),
            "accuracy_when_sure": self.share(self.right, sure) if sure.any() else Interval(*[math.nan] * 3),
            "pixels": self.mean(self.pixels),
        }

    def sensitivity_and_specificity(self, label: int) -> dict[str, Interval]:
        """Of one class against the rest."""
        has, called = self.labels == label, self.choices == label
        return {"sensitivity": self.share(called, has), "specificity": self.share(~called, ~has)}

    def lead_over(self, other: Predictions) -> Interval:
        """How much more accurate these are than other predictions of the same images, pairing each with itself."""
        _, first, tests = np.unique(self.images, return_index=True, return_counts=True)
        return bootstrap_mean(self._share_right() - other._share_right(), self.groups[first], tests)

    def auc_lead_over(self, other: Predictions) -> Interval:
        """The same for the AUC, resampling the same cases for both."""
        ours, theirs, split = self._auc(), other._auc(), len(self.groups)
        groups = np.concatenate([self.groups, other.groups])
        return bootstrap(lambda weights: ours(weights[:split]) - theirs(weights[split:]), groups)

    def confusion_per_pass(self) -> Floats:
        """[true class, predicted class], in which each image counts once however often it was tested."""
        counts = np.zeros((self.probabilities.shape[1],) * 2)
        np.add.at(counts, (self.labels, self.choices), 1 / np.bincount(self.images)[self.images])
        return counts.round(9)

    def reliability(self, weights: Floats | float = 1.0) -> tuple[Floats, Floats, Floats]:
        """For each tenth of confidence: the totals of predictions, of their confidence and of those that are right."""
        bins = np.minimum((self.confidence * BINS).astype(int), BINS - 1)
        summed = (np.ones(len(bins)), self.confidence, self.right)
        count, confidence, right = (np.bincount(bins, weights * values, BINS).astype(np.float64) for values in summed)
        return count, confidence, right

    def _share_right(self) -> Floats:
        image = np.unique(self.images, return_inverse=True)[1]
        return np.bincount(image, self.right) / np.bincount(image)

    def _calibration_error(self, weights: Floats) -> float:
        count, confidence, right = self.reliability(weights)
        return float(abs(confidence - right).sum() / count.sum())

    def _balanced_accuracy(self, weights: Floats) -> float:
        totals, hits = np.bincount(self.labels, weights), np.bincount(self.labels, weights * self.right)
        return float(np.mean(hits[totals > 0] / totals[totals > 0]))

    def _auc(self) -> Callable[[Floats], float]:
        """The mean over classes of each one's area against the rest."""
        areas = [
            partial(_area, np.unique(self.probabilities[:, label], return_inverse=True)[1], self.labels == label)
            for label in np.unique(self.labels)
        ]

        def auc(weights: Floats) -> float:
            known = [value for area in areas if not math.isnan(value := area(weights))]
            return float(np.mean(known)) if known else math.nan

        return auc


def cells(figures: Mapping[str, Interval]) -> list[str]:
    """Pixels vary too little to need an interval in a table."""
    return [format(figures[key].value if key == "pixels" else figures[key], spec) for key, (_, spec) in COLUMNS.items()]


def _area(ranks: Rows, positive: NDArray[np.bool_], weights: Floats) -> float:
    """The chance that a positive outranks a negative, where a tie counts half."""
    positives, negatives = np.bincount(ranks, weights * positive), np.bincount(ranks, weights * ~positive)
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else math.nan


def positive_class(classes: Sequence[str]) -> int:
    """Of two classes, the one that sensitivity is about: the second, unless its name says that it is the negative."""
    second = classes[1].casefold()
    return 0 if second in _NEGATIVE or second.startswith(("non-", "non_", "no_", "not ", "no ")) else 1
