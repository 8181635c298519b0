"""A trained run, ready to classify."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels, as_rgb
from wherenext.files.suggest import suggest
from wherenext.histology.catalogue import OURS, find_method
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Picture, Tissue
from wherenext.histology.diagnosis import Diagnosis
from wherenext.histology.glimpses.methods import Glimpses
from wherenext.histology.glimpses.reading import Reading
from wherenext.histology.glimpses.survey import Layout
from wherenext.histology.method import Method
from wherenext.histology.settings import MODULE
from wherenext.runs.checkpoint import load_best, load_checkpoint
from wherenext.runs.folder import Run
from wherenext.runs.settings import Layer, merged

KIND = "histology"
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
        free = find_method(opened.config.learner).settings_type.at_prediction
        for key in changes:
            if key not in free:
                raise InputError(f"{key} is not a setting that this run can change; {suggest(key, free)}", run)
        self._method, self.classes = restore(opened, [("settings", changes)], module, fixed=False)

    def predict(self, image: str | os.PathLike[str] | Image.Image | Pixels) -> Diagnosis:
        """Classify an image or a whole slide from its path, or an image in memory."""
        if isinstance(image, str | os.PathLike):
            with self._method.open(Specimen(Path(image))) as tissue:
                return self._diagnose([tissue])[0]
        try:
            picture = image if isinstance(image, Image.Image) else Image.fromarray(np.asarray(image))
        except (TypeError, ValueError, IndexError):
            raise InputError("expected a path, a PIL image, or uint8 pixels of shape (height, width, 3)") from None
        return self._diagnose([Picture(as_rgb(picture))])[0]

    def reading(self, width: int, height: int, mpp: float | None = None) -> Reading:
        """Start on an image whose pixels the caller will supply. For a slide, `mpp` is what it was scanned at."""
        if not isinstance(method := self._method, Glimpses):
            raise InputError(f"only a run of the method {OURS} chooses glimpses through ask and tell")
        if mpp is not None and not 0 < mpp < math.inf:
            raise InputError(f"mpp must be above 0, not {mpp}")
        layout = Layout((int(width), int(height)), method.settings.mpp / mpp if mpp else 1, method.settings)
        return Reading(method.network, method.backbone, layout, self.classes)

    def _diagnose(self, tissues: Sequence[Tissue]) -> list[Diagnosis]:
        with torch.no_grad():
            findings = self._method.diagnose(tissues)
        return [Diagnosis.of(finding, self.classes, self._method.settings.abstain_below) for finding in findings]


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
            pixels += math.prod(tissue.size)
    return batch


def _diagnose_apart(classifier: Classifier, tissues: Sequence[Tissue]) -> Sequence[Diagnosis | InputError]:
    """Together if they all work. If not, one at a time, to learn which is at fault."""
    try:
        return classifier._diagnose(tissues)
    except InputError as error:
        return [error] if len(tissues) == 1 else [_diagnose_apart(classifier, [tissue])[0] for tissue in tissues]


def restore(
    run: Run, changes: Sequence[Layer] = (), encoder: nn.Module | None = None, *, fixed: bool = True
) -> tuple[Method[Any], list[str]]:
    """A run's method with its best weights, and its classes. Unless `fixed`, any setting may change."""
    kind, stored = find_method(run.config.learner), (run.path / "config.json", run.config.settings)
    settings = run.settings(kind.settings_type, changes) if fixed else kind.settings_type.layered(stored, *changes)
    if encoder is None and getattr(settings, "encoder", None) == MODULE:
        raise InputError(
            "the run's encoder was a torch module; in Python, pass it as encoder= to Classifier or resume", run.path
        )
    about = load_checkpoint(run.best).get("about", {})
    if "classes" not in about:
        raise InputError("this checkpoint is not a histology run's", run.best)
    method = kind(settings, len(about["classes"]), encoder)
    if not method.recognises(about["encoder"]):
        raise InputError("the encoder is not the one that the run was trained with", run.path)
    load_best(method.network, run.best)
    method.network.eval()
    return method, about["classes"]
