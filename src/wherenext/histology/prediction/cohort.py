"""Predictions for many files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wherenext.files.errors import InputError
from wherenext.files.suggest import suggest
from wherenext.histology.classifier import KIND, Classifier
from wherenext.histology.data import breakhis
from wherenext.histology.data.collection import some
from wherenext.histology.data.sources import list_specimens
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import SLIDE_SUFFIXES
from wherenext.histology.diagnosis import Diagnosis
from wherenext.histology.ledger import FILE, learned_from, read_ledger
from wherenext.histology.prediction.jobs import Case, examine_each
from wherenext.histology.prediction.marks import Album
from wherenext.runs.folder import Run
from wherenext.study.cluster import HERE, Workers
from wherenext.study.tracking import Track, untracked


class Prediction(NamedTuple):
    specimen: Specimen
    diagnosis: Diagnosis
    truth: str | None
    picture: Path | None


@dataclass
class Cohort:
    classes: list[str]
    predictions: list[Prediction] = field(default_factory=list)
    failures: list[InputError] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        results = [
            {"path": specimen.name, **vars(own), "glimpses": [g._asdict() for g in own.glimpses], "picture": picture}
            for specimen, own, _, picture in self.predictions
        ]
        errors = [{"path": error.path, "error": str(error)} for error in self.failures]
        return {"results": results, "errors": errors, "notices": self.notices}


def predict_cohort(
    path: Path,
    changes: dict[str, Any],
    sources: Sequence[Path],
    album: Album,
    track: Track = untracked,
    workers: Workers = HERE,
) -> Cohort:
    """Classify images, slides, and the contents of folders, manifests and TFRecords, with the run at `path`."""
    classifier, run = Classifier(path, **changes), Run.open(path, KIND)
    cohort, specimens = Cohort(classifier.classes), []
    for source in sources:
        try:
            specimens += [s for s in list_specimens(source, cohort.failures.append) if not album.holds(s.path)]
        except InputError as error:
            cohort.failures.append(error)

    truths = {s: _truth(s, cohort.classes, coded=bool(run.config.settings["task"])) for s in specimens}
    cases = (Case(specimen, specimen.absolute(), needs_digest=bool(truth)) for specimen, truth in truths.items())
    outcomes = examine_each(classifier, cases, album.wanted, workers)
    known, learned, slides = learned_from(run), 0, 0
    for specimen, outcome in zip(track(list(truths), "Predicting"), outcomes, strict=True):
        if isinstance(outcome, InputError):
            cohort.failures.append(outcome)
            continue
        truth, marks = truths[specimen], outcome.marks
        if isinstance(marks, InputError):
            cohort.notices.append(f"There is no picture of {marks}.")
            marks = None
        cohort.predictions.append(Prediction(specimen, outcome.diagnosis, truth, album.add(specimen, marks)))
        learned += bool(truth and known & {specimen.case, specimen.slide, outcome.digest})
        slides += outcome.is_slide
    if not cohort.predictions:
        raise cohort.failures[0] if cohort.failures else InputError("there are no images here", sources[0])

    if learned:
        cohort.notices.append(
            f"The run has learned from {learned:,} of these images or their cases, which flatters them."
        )
    if slides and "mpp" not in changes and not _knows_slides(run):
        mpp = run.config.settings["mpp"]
        cohort.notices.append(f"Slides were read at {mpp:g} microns per pixel; give the training images' with --mpp.")
    if (blind := sum(not own.diagnosis.glimpses for own in cohort.predictions)) and run.config.learner == "wherenext":
        cohort.notices.append(f"{blind:,} images were judged on the overview alone; see budget and doubt.")
    if strange := Counter(own.specimen.label for own in cohort.predictions if own.specimen.label and not own.truth):
        hint = suggest(next(iter(strange)), cohort.classes)
        cohort.notices.append(f"Not scored, as the run has no such class: {some(strange)}; {hint}")
    if any(own.truth and not own.specimen.case for own in cohort.predictions):
        cohort.notices.append("Some cases are unknown, so leakage can't be ruled out and intervals may be too narrow.")
    return cohort


def _truth(specimen: Specimen, classes: Sequence[str], coded: bool) -> str | None:
    """The run's class for a specimen. A label such as `A` is BreakHis's code only if the run took labels that way."""
    if specimen.label in classes:
        return specimen.label
    subtype = (breakhis.subtype_of(specimen.label) if coded or len(specimen.label) > 2 else None) or specimen.subtype
    meanings = [breakhis.SUBTYPES[subtype], breakhis.behaviour(subtype), subtype] if subtype else []
    folded = {name.casefold(): name for name in classes}
    return next((folded[word.casefold()] for word in (specimen.label, *meanings) if word.casefold() in folded), None)


def _knows_slides(run: Run) -> bool:
    """Whether it may have been trained on slides, so that its `mpp` means something."""
    suffixes = SLIDE_SUFFIXES | {".tif", ".tiff"}
    return not (run.path / FILE).exists() or any(
        s.path.suffix.casefold() in suffixes for s in read_ledger(run)[0].specimens
    )
