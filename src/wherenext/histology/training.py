"""Training runs of any method."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from wherenext.files.errors import InputError
from wherenext.histology.calibration import ceiling_for
from wherenext.histology.catalogue import find_method
from wherenext.histology.data.collection import Collection, read_collection
from wherenext.histology.data.splits import Split, gaps, hold_out
from wherenext.histology.ledger import learned_from, locate_images, read_ledger, write_ledger
from wherenext.histology.method import Method
from wherenext.histology.scores import POSSIBLY_INFLATED, Predictions
from wherenext.histology.settings import MODULE
from wherenext.histology.stored import KIND, about, method_of, restore
from wherenext.runs.checkpoint import load_checkpoint
from wherenext.runs.domain import Scores
from wherenext.runs.folder import Run
from wherenext.runs.loop import Training, stored_about
from wherenext.runs.settings import Layer
from wherenext.study.cluster import HERE, Workers
from wherenext.study.intervals import flatten
from wherenext.study.tracking import Track, untracked


def start(
    name: str,
    source: Path,
    layers: Sequence[Layer],
    *,
    fold_file: Path | None = None,
    encoder: nn.Module | None = None,
    out: Path | None = None,
    warm_start: Path | None = None,
    track: Track = untracked,
    workers: Workers = HERE,
) -> tuple[Training, list[str]]:
    """Set up a new run. Also gives what the user should know about the data."""
    kind = find_method(name)
    named: list[Layer] = [] if encoder is None else [("encoder", {"encoder": MODULE})]
    parent = Run.open(warm_start, KIND) if warm_start else None
    if (
        parent
        and "lesions" in method_of(parent).settings_type.model_fields
        and "lesions" in kind.settings_type.model_fields
    ):
        layers = [(parent.path, {"lesions": parent.config.settings["lesions"]}), *layers]
    settings = kind.settings_type.layered(*layers, *named)
    Run.require_room(out)
    collection = read_collection(source, settings, track)
    kind = find_method(name, collection.of_bags)
    scale_is_stated = "mpp" in settings.model_fields_set
    settings, collection = kind.settle(settings, collection)
    method = kind(settings, collection.classes, encoder)
    method.workers = workers
    classes, collection = collection.classes, method.screen(collection, track)
    if classes != collection.classes:
        method = kind(settings, collection.classes, encoder)
        method.workers = workers
    split = hold_out(collection, settings, fold_file)
    inherited = _inheritance(parent, method, collection, split) if parent else set()
    method.get_acquainted(collection, split, track, scale_is_stated)
    training = begin(name, method, collection, split, out, warm_start, track)
    method.workers = HERE  # they may be gone by the time that it trains
    write_ledger(training.run, collection, split, inherited)
    return training, [*collection.notices(), *gaps(collection, [split]), *method.notices(collection)]


def begin(
    name: str,
    method: Method[Any],
    collection: Collection,
    split: Split,
    out: Path | None,
    warm_start: Path | None = None,
    track: Track = untracked,
) -> Training:
    method.ceiling = ceiling_for(collection, split.validation)
    trainer, kept = method.trainer(collection, split, track), about(method)
    return Training.start(
        trainer, method.settings, kind=KIND, task=KIND, learner=name, out=out, warm_start=warm_start, about=kept
    )


def reopen(run: Run, layers: Sequence[Layer] = (), encoder: nn.Module | None = None) -> Training:
    """Set up an existing run again, on the images that it started with."""
    kind = method_of(run)
    if encoder is None:
        run.relocate_model("encoder")
    settings = run.settings(kind.settings_type, layers)
    locate_images(run, settings)
    collection, split = read_ledger(run)
    # A best checkpoint names the encoder that the run began with, and `restore` holds it to that.
    if run.best.exists():
        method = restore(run, layers, encoder)
    else:
        method = kind(settings, collection.classes, encoder)
        if (kept := stored_about(run)) and not method.recognises(kept["encoder"]):
            raise InputError("the encoder is not the one that the run was trained with", run.path)
        method.ceiling = ceiling_for(collection, split.validation)
    if not method.familiarity.is_fitted:
        # A stored config lists every setting, so only a change of the default shows that the user gave this one.
        method.get_acquainted(collection, split, untracked, scale_is_stated=settings.mpp != 1)
    return Training(run, method.trainer(collection, split, untracked), settings, about(method))


def network_and_sample(run: Run) -> tuple[nn.Module, tuple[Tensor, ...]]:
    method = restore(run)
    return method.network, method.sample()


def conclude(run: Run) -> Scores:
    """The best checkpoint on the run's test images: figures for JSON, and a line of text."""
    collection, split = read_ledger(run)
    inflated = bool(collection.unknown_cases)
    if not len(split.test):
        return Scores({"possibly_inflated": inflated}, POSSIBLY_INFLATED * inflated)
    figures = Predictions.of(collection, split.test, restore(run).test(collection, split.test)).figures()
    line = (
        f"On {len(split.test):,} test images, with 95% intervals: accuracy {figures['accuracy']:.1%}, "
        f"AUC {figures['auc']:.2f}, on {figures['pixels'].value:.1%} of the pixels."
    )
    line += f" {POSSIBLY_INFLATED}" * inflated
    test = {"images": len(split.test), **flatten(figures), "possibly_inflated": inflated}
    return Scores({"test": test, "possibly_inflated": inflated}, line)


def _inheritance(parent: Run, method: Method[Any], collection: Collection, split: Split) -> set[str]:
    """What a run to start from has learned from, once it is known to suit this one and not to spoil its test."""
    kept, learned = load_checkpoint(parent.best)["about"], learned_from(parent)
    if kept["classes"] != collection.classes or not method.recognises(kept["encoder"]):
        raise InputError("this run has other classes or another encoder, so it is no start for this one", parent.path)
    if seen := sum(bool(learned & collection.identities(row)) for row in split.test):
        advice = "keep its split with the same --seed and --group, name a test set, or --set test_share=0"
        raise InputError(
            f"this run has learned from {seen:,} of the new test images or their cases; {advice}", parent.path
        )
    return learned
