"""A trained run, ready to classify."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels, as_rgb
from wherenext.files.suggest import suggest
from wherenext.histology.catalogue import OURS
from wherenext.histology.data.opening import in_memory
from wherenext.histology.data.region import Region
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Tissue
from wherenext.histology.diagnosis import Diagnosis
from wherenext.histology.glimpses.methods import Glimpses
from wherenext.histology.glimpses.reading import Reading
from wherenext.histology.glimpses.survey import Layout
from wherenext.histology.stored import KIND, method_of, restore
from wherenext.runs.folder import Run
from wherenext.runs.settings import merged

BATCH_IMAGES, _BATCH_PIXELS = 32, 16 * 10**6


class Classifier:
    """`Classifier("runs/breast", budget=0.05)`. The keywords are the settings that need no retraining.

    `encoder` is only needed if the run was trained with a torch module, or its encoder's folder has moved.
    """

    def __init__(
        self, run: str | os.PathLike[str], *, encoder: str | os.PathLike[str] | nn.Module | None = None, **settings: Any
    ) -> None:
        opened, module = Run.open(Path(run), KIND), encoder if isinstance(encoder, nn.Module) else None
        changes = merged([("", settings)]) | ({"encoder": str(encoder)} if encoder and module is None else {})
        free = method_of(opened).settings_type.at_prediction
        for key in changes:
            if key not in free:
                raise InputError(f"{key} is not a setting that this run can change; {suggest(key, free)}", run)
        # What the training images were scanned at says nothing of new ones.
        self._method = restore(opened, [("settings", {"scanned_mpp": None} | changes)], module, fixed=False)
        self.classes = self._method.classes
        if "mpp" in changes:
            self._method.familiarity = replace(self._method.familiarity, scaled=True)

    def predict(
        self, image: str | os.PathLike[str] | Image.Image | Pixels, region: str | os.PathLike[str] | None = None
    ) -> Diagnosis:
        """Classify an image, a slide or a feature bag from its path, or an image in memory.

        `region` is a GeoJSON file from QuPath that outlines the part to read.
        """
        outline = Path(region) if region else None
        if isinstance(image, str | os.PathLike):
            with self._method.open(Specimen(Path(image), region=outline)) as tissue:
                return self._diagnose([tissue])[0]
        if self._method.takes_bags:
            raise InputError("this run reads feature bags, so give the path of an .h5 or .pt file")
        try:
            picture = image if isinstance(image, Image.Image) else Image.fromarray(np.asarray(image))
        except (TypeError, ValueError, IndexError):
            raise InputError("expected a path, a PIL image, or uint8 pixels of shape (height, width, 3)") from None
        tissue = in_memory(as_rgb(picture), self._method.settings)
        return self._diagnose([Region(tissue, outline) if outline else tissue])[0]

    def reading(self, width: int, height: int, mpp: float | None = None) -> Reading:
        """Start on an image whose pixels the caller will supply. For a slide, `mpp` is what it was scanned at."""
        if not isinstance(method := self._method, Glimpses):
            raise InputError(f"only a run of {OURS} on images chooses glimpses through ask and tell")
        if mpp is not None and not 0 < mpp < math.inf:
            raise InputError(f"mpp must be above 0, not {mpp}")
        mpp = mpp or method.settings.scanned_mpp
        layout = Layout((int(width), int(height)), method.settings.mpp / mpp if mpp else 1, method.settings)
        return Reading(method, layout, (mpp, mpp) if mpp else None)

    def _diagnose(self, tissues: Sequence[Tissue]) -> list[Diagnosis]:
        with torch.no_grad():
            findings = self._method.diagnose(tissues)
        return [
            self._method.judge(finding._replace(appearance=finding.appearance or self._method.inspect(tissue)))
            for finding, tissue in zip(findings, tissues, strict=True)
        ]


def predict_each(
    classifier: Classifier, specimens: Iterable[Specimen]
) -> Iterator[tuple[Specimen, Tissue | None, Diagnosis | InputError]]:
    """In order, and in batches. A tissue stays open until the next is asked for. One failure doesn't stop the rest."""
    waiting = iter(specimens)
    while True:
        with ExitStack() as stack:
            batch = _open_batch(classifier, waiting, stack)
            if not batch:
                return
            tissues = [tissue for _, tissue in batch if not isinstance(tissue, InputError)]
            diagnoses = iter(_diagnose_apart(classifier, tissues) if tissues else [])
            for specimen, tissue in batch:
                if isinstance(tissue, InputError):
                    yield specimen, None, tissue
                elif isinstance(outcome := next(diagnoses), InputError):
                    yield specimen, None, InputError(outcome.cause, specimen.name)
                else:
                    yield specimen, tissue, outcome


def _open_batch(
    classifier: Classifier, waiting: Iterator[Specimen], stack: ExitStack
) -> list[tuple[Specimen, Tissue | InputError]]:
    batch: list[tuple[Specimen, Tissue | InputError]] = []
    pixels = 0
    while len(batch) < BATCH_IMAGES and pixels < _BATCH_PIXELS and (specimen := next(waiting, None)):
        try:
            tissue = stack.enter_context(classifier._method.open(specimen))
        except InputError as error:
            batch.append((specimen, error))
        else:
            batch.append((specimen, tissue))
            pixels += _BATCH_PIXELS if specimen.is_bag else math.prod(tissue.size)
    return batch


def _diagnose_apart(classifier: Classifier, tissues: Sequence[Tissue]) -> Sequence[Diagnosis | InputError]:
    """Together if they all work. If not, one at a time, to learn which is at fault."""
    try:
        return classifier._diagnose(tissues)
    except InputError as error:
        return [error] if len(tissues) == 1 else [_diagnose_apart(classifier, [tissue])[0] for tissue in tissues]
