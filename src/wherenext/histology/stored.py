"""A stored run, opened again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import nn

from wherenext.files.errors import InputError
from wherenext.histology.catalogue import find_method
from wherenext.histology.data.opening import SLIDE_SUFFIXES
from wherenext.histology.familiarity import Familiarity
from wherenext.histology.ledger import FILE, read_ledger
from wherenext.histology.method import Method
from wherenext.histology.settings import MODULE
from wherenext.runs.checkpoint import load_best, load_checkpoint
from wherenext.runs.folder import Run
from wherenext.runs.settings import Layer, merged

KIND = "histology"


def method_of(run: Run) -> type[Method[Any]]:
    """The run's method. Its config is brought up to date: one that doesn't mention `lesions` was trained without."""
    kind = find_method(run.config.learner, bags=bool(run.config.settings.get("bag_width")))
    if "lesions" in kind.settings_type.model_fields:
        run.config.settings.setdefault("lesions", False)
    return kind


def about(method: Method[Any]) -> dict[str, Any]:
    """What the best checkpoint keeps beside the weights."""
    familiarity = vars(method.familiarity) if method.familiarity.is_fitted else None
    return {
        "classes": method.classes,
        "encoder": method.fingerprint,
        "ceiling": method.ceiling,
        "familiarity": familiarity,
    }


def restore(
    run: Run, changes: Sequence[Layer] = (), encoder: nn.Module | None = None, *, fixed: bool = True
) -> Method[Any]:
    """A run's method with its best weights. Unless `fixed`, any setting may change."""
    if encoder is None and "encoder" not in merged(changes):
        run.relocate_model("encoder")
    kind, stored = method_of(run), (run.path / "config.json", run.config.settings)
    settings = run.settings(kind.settings_type, changes) if fixed else kind.settings_type.layered(stored, *changes)
    if encoder is None and getattr(settings, "encoder", None) == MODULE:
        raise InputError(
            "the run's encoder was a torch module; in Python, pass it as encoder= to Classifier or resume", run.path
        )
    kept = load_checkpoint(run.best).get("about", {})
    if "classes" not in kept:
        raise InputError("this checkpoint is not a histology run's", run.best)
    method = kind(settings, kept["classes"], encoder)
    if not method.recognises(kept["encoder"]):
        raise InputError("the encoder is not the one that the run was trained with", run.path)
    load_best(method.network, run.best)
    method.network.eval()
    method.ceiling = kept.get("ceiling", 1.0)
    method.familiarity = Familiarity.from_state(kept["familiarity"]) if kept.get("familiarity") else _scales_of(run)
    return method


def _scales_of(run: Run) -> Familiarity:
    """For a run with no record of its images' looks, whether they were slides is told from their names."""
    specimens = read_ledger(run)[0].specimens if (run.path / FILE).exists() else []
    slides = [
        suffix in SLIDE_SUFFIXES or (suffix in (".tif", ".tiff") and not each.unscaled and each.path.exists())
        for each in specimens
        for suffix in [each.path.suffix.casefold()]
    ]
    return Familiarity(scaled=any(slides) or run.config.settings["mpp"] != 1, unscaled=not (slides and all(slides)))
