"""Predictions for many files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from wherenext.files.errors import MISSING, InputError, counted
from wherenext.files.suggest import suggest
from wherenext.histology.classifier import Classifier
from wherenext.histology.data import breakhis
from wherenext.histology.data.collection import some
from wherenext.histology.data.finding import PICTURE_FOLDERS, FilesById
from wherenext.histology.data.sources import list_specimens, with_cases
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.diagnosis import Diagnosis
from wherenext.histology.ledger import knows_its_cases, learned_from
from wherenext.histology.prediction.jobs import Case, examine_each
from wherenext.histology.prediction.marks import Album
from wherenext.histology.settings import TissueSettings
from wherenext.histology.stored import KIND
from wherenext.runs.folder import Run
from wherenext.study.cluster import HERE, Workers
from wherenext.study.tracking import Track, untracked


class Prediction(NamedTuple):
    specimen: Specimen
    diagnosis: Diagnosis
    truth: str | None
    pictures: dict[str, Path]

    def as_json(self) -> dict[str, Any]:
        fields = vars(self.diagnosis) | {"glimpses": [glimpse._asdict() for glimpse in self.diagnosis.glimpses]}
        return {"path": self.specimen.name, **fields, **dict.fromkeys(PICTURE_FOLDERS), **self.pictures}


class Companions(NamedTuple):
    """What the user gives beside the images."""

    features: Path | None = None
    slides: Path | None = None
    region: Path | None = None
    """A GeoJSON file for every image, or a folder with one named after each."""
    case_pattern: str | None = None


@dataclass
class Cohort:
    classes: list[str]
    predictions: list[Prediction] = field(default_factory=list)
    failures: list[InputError] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    possibly_inflated: bool = False
    """Whether the run may have learned from the patients that it is scored on."""

    def as_json(self) -> dict[str, Any]:
        results = [prediction.as_json() for prediction in self.predictions]
        errors = [{"path": error.path, "error": str(error)} for error in self.failures]
        return {"results": results, "errors": errors, "notices": self.notices}


def predict_cohort(
    path: Path,
    changes: dict[str, Any],
    sources: Sequence[Path],
    album: Album,
    companions: Companions,
    track: Track = untracked,
    workers: Workers = HERE,
) -> Cohort:
    """Classify images, slides, and the contents of folders, manifests and TFRecords, with the run at `path`."""
    classifier, run = Classifier(path, **changes), Run.open(path, KIND)
    cohort, pattern = Cohort(classifier.classes), run.config.settings.get("case_pattern")
    specimens = [s for s in _gather(sources, companions, cohort.failures) if not album.holds(s.path)]
    specimens = with_cases(specimens, pattern, strict=False)

    truths = {s: _truth(s, cohort.classes, coded=bool(run.config.settings["task"])) for s in specimens}
    cases = (Case(specimen, specimen.absolute(), needs_digest=bool(truth)) for specimen, truth in truths.items())
    outcomes = examine_each(classifier, cases, album.wanted, workers)
    known, learned = learned_from(run), 0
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
    if not cohort.predictions:
        raise cohort.failures[0] if cohort.failures else InputError("there are no images here", sources[0])

    if learned:
        cohort.notices.append(
            f"The run has learned from {learned:,} of these images or their cases, which flatters them."
        )
    diagnoses = {own.specimen.name: own.diagnosis for own in cohort.predictions}
    if unfamiliar := [f"{name} ({', '.join(own.reasons)})" for name, own in diagnoses.items() if own.unfamiliar]:
        cohort.notices.append(
            f"Unfamiliar, so given no class: {counted(len(unfamiliar), 'image')}. {some(unfamiliar)}."
        )
    cohort.notices += dict.fromkeys(caution for own in diagnoses.values() for caution in own.cautions)
    glimpsing = run.config.learner == "wherenext" and not run.config.settings.get("bag_width")
    if (blind := sum(not own.glimpses for own in diagnoses.values())) and glimpsing:
        cohort.notices.append(f"{blind:,} images were judged on the overview alone; see budget and most_glimpses.")
    if strange := Counter(own.specimen.label for own in cohort.predictions if own.specimen.label and not own.truth):
        hint = suggest(next(iter(strange)), cohort.classes)
        cohort.notices.append(f"Not scored, as the run has no such class: {some(strange)}; {hint}")
    scored = [own.specimen for own in cohort.predictions if own.truth]
    if unknown := bool(scored) and not (all(specimen.case for specimen in scored) and knows_its_cases(run)):
        cohort.notices.append("Some cases are unknown, so leakage can't be ruled out: scores are possibly inflated.")
    cohort.possibly_inflated = unknown or bool(learned)
    return cohort


def _gather(sources: Sequence[Path], companions: Companions, failures: list[InputError]) -> list[Specimen]:
    features, slides, region, pattern = companions
    if region and not region.exists():
        raise InputError(MISSING, region)
    specimens, pictures = [], slides and FilesById(slides)
    for source in sources:
        try:
            specimens += list_specimens(source, failures.append, str(features) if features else None)
        except InputError as error:
            failures.append(error)

    def accompanied(specimen: Specimen) -> Specimen:
        stem = specimen.path.stem
        outline = region / f"{stem}.geojson" if region and region.is_dir() else region
        return replace(specimen, region=outline or specimen.region, picture=pictures.find(stem) if pictures else None)

    pattern = TissueSettings.layered(("--case-pattern", {"case_pattern": pattern})).case_pattern
    return with_cases(list(map(accompanied, specimens)), pattern)


def _truth(specimen: Specimen, classes: Sequence[str], coded: bool) -> str | None:
    """The run's class for a specimen. A label such as `A` is BreakHis's code only if the run took labels that way."""
    if specimen.label in classes:
        return specimen.label
    subtype = (breakhis.subtype_of(specimen.label) if coded or len(specimen.label) > 2 else None) or specimen.subtype
    meanings = [breakhis.SUBTYPES[subtype], breakhis.behaviour(subtype), subtype] if subtype else []
    folded = {name.casefold(): name for name in classes}
    return next((folded[word.casefold()] for word in (specimen.label, *meanings) if word.casefold() in folded), None)
