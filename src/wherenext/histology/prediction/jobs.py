"""The part of prediction that needs an image's pixels, cut into jobs that can run anywhere."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from wherenext.files.errors import InputError
from wherenext.histology.classifier import BATCH_IMAGES, Classifier, predict_each
from wherenext.histology.data.opening import SLIDE_SUFFIXES
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.diagnosis import Diagnosis
from wherenext.histology.prediction.marks import Marks
from wherenext.study.cluster import Workers
from wherenext.study.device import one_thread

_LARGE_BYTES = 16 * 2**20


class Case(NamedTuple):
    specimen: Specimen
    absolute: Specimen
    needs_digest: bool


class Examined(NamedTuple):
    diagnosis: Diagnosis
    marks: Marks | InputError | None
    digest: str | None


def examine_each(
    classifier: Classifier, cases: Iterable[Case], draw: bool, workers: Workers
) -> Iterator[Examined | InputError]:
    """In order."""
    return chain.from_iterable(workers.map(partial(_examine, classifier, draw), _jobs(cases)))


def _jobs(cases: Iterable[Case]) -> Iterator[list[Case]]:
    """The cut depends on the files alone, as a network's last bits can depend on the size of its batch."""
    job = []
    for case in cases:
        job.append(case)
        if len(job) == BATCH_IMAGES or _is_large(case.specimen):
            yield job
            job = []
    if job:
        yield job


def _is_large(specimen: Specimen) -> bool:
    """Whether it is work enough for a job by itself."""
    path = specimen.path
    with suppress(OSError, ValueError):  # whoever opens it will say why
        return specimen.offset is None and (
            path.suffix.casefold() in SLIDE_SUFFIXES or path.stat().st_size > _LARGE_BYTES
        )
    return False


@one_thread()
def _examine(classifier: Classifier, draw: bool, job: list[Case]) -> list[Examined | InputError]:
    outcomes: list[Examined | InputError] = []
    predicted = predict_each(classifier, (case.absolute for case in job))
    for (specimen, _, needs_digest), (_, tissue, outcome) in zip(job, predicted, strict=True):
        if isinstance(outcome, InputError):
            outcomes.append(specimen.blamed(outcome))
            continue
        assert tissue
        marks: Marks | InputError | None
        try:
            marks = Marks.of(specimen, tissue, outcome) if draw else None
        except InputError as error:
            marks = specimen.blamed(error)
        outcomes.append(
            Examined(replace(outcome, heatmap=None, mask=None), marks, tissue.digest() if needs_digest else None)
        )
    return outcomes
