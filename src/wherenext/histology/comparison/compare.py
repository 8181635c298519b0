"""Every method, trained and tested on the same folds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.histology.catalogue import ON_BAGS, OURS, find_method
from wherenext.histology.data.collection import Collection, read_collection
from wherenext.histology.data.lens import PLAIN
from wherenext.histology.data.splits import Split, cross_validation, gaps, given_split
from wherenext.histology.glimpses.features import MAX_WHOLE_MEGAPIXELS, too_large_to_read_whole
from wherenext.histology.glimpses.frozen import FrozenEncoder
from wherenext.histology.glimpses.methods import Glimpses
from wherenext.histology.method import Method
from wherenext.histology.scores import Predictions
from wherenext.histology.settings import TissueSettings
from wherenext.histology.training import begin
from wherenext.runs.curves import Curves, read_curves
from wherenext.runs.loop import train_temporary
from wherenext.runs.routing import route_layers
from wherenext.runs.settings import Layer, merged
from wherenext.study.cluster import HERE, Workers
from wherenext.study.tracking import Track, untracked

RANDOM, WHOLE = "random", "whole-image"
DEFAULT_METHODS = (OURS, RANDOM, "overview-only", WHOLE)
_BUDGETS = (0.05, 0.07, 0.1, 0.15, 0.25, 0.5)
_RANDOM_DRAWS = 5
"""Each image is read this often with random glimpses, so that the baseline's own luck matters less."""
_SHARED = {"task", "group", "magnification", "validation_share", "mpp", "untagged_mpp", "seed"}
_SHARED |= {"scanned_mpp", "keep_ink", "case_pattern", "features"}
"""The settings that make the folds."""


@dataclass
class Result:
    folds: list[Predictions] = field(default_factory=list)
    by_budget: defaultdict[float, list[Predictions]] = field(default_factory=lambda: defaultdict(list))
    curves: list[Curves] = field(default_factory=list)

    @property
    def predictions(self) -> Predictions:
        return Predictions.joined(self.folds)


class Comparison:
    """Setting one up reads and checks the images, and makes the folds. `extra` names methods beyond the default."""

    def __init__(
        self,
        source: Path,
        extra: Sequence[str] = (),
        layers: Sequence[Layer] = (),
        *,
        preset: str = "default",
        folds: int = 5,
        shuffles: int = 1,
        fold_files: Sequence[Path] = (),
        track: Track = untracked,
        workers: Workers = HERE,
    ) -> None:
        self._track, self._workers = track, workers
        self.names = list(dict.fromkeys([*DEFAULT_METHODS, *extra]))
        kinds = {name: find_method(name) for name in [*self.names, "abmil"] if name != RANDOM}
        look_up("preset", preset, {key: None for kind in kinds.values() for key in kind.presets})
        every = _settings(kinds, preset, layers)
        collection = read_collection(source, shared := every[OURS], track)
        if collection.of_bags:
            self.names = list(dict.fromkeys([*ON_BAGS, *extra]))
        self._kinds = kinds = {name: find_method(name, collection.of_bags) for name in self.names if name != RANDOM}
        self.settings = {name: every[name] for name in kinds}
        for name, kind in kinds.items():
            self.settings[name], collection = kind.settle(self.settings[name], collection)
        self.notices: list[str] = []
        if not collection.of_bags and any(too_large_to_read_whole(entry.size) for entry in collection.entries):
            self.notices.append(f"{WHOLE} is left out, as some images are over {MAX_WHOLE_MEGAPIXELS} megapixels.")
            self.names.remove(WHOLE)
            del self.settings[WHOLE]
        self._encoders: dict[str, nn.Module] = {}
        for name, settings in self.settings.items():  # any fault in a method is met before anything is trained
            method = kinds[name](settings, collection.classes)
            method.workers = workers
            collection = method.screen(collection, track)
            self.notices += method.notices(collection)
            if isinstance(method, FrozenEncoder) and not method.takes_bags:
                self._encoders[name] = method.backbone
        self.collection = collection

        files: Sequence[Path | None] = fold_files or (None,)
        given = [split for file in files if (split := given_split(collection, shared, file))]
        given = [split for split in given if len(split.test)]
        if len(given) < len(fold_files):
            raise InputError("a fold file names no test image of this collection", source)
        self.design = (
            f"{len(given)} given split{'s' * (len(given) > 1)}"
            if given
            else f"{folds} folds{f', shuffled {shuffles} times' * (shuffles > 1)}"
        )
        seeds = np.random.SeedSequence(shared.seed).generate_state(shuffles).tolist()
        self.splits = given or [split for seed in seeds for split in cross_validation(collection, folds, shared, seed)]
        self.notices += [*collection.notices(), *gaps(collection, self.splits)]

    def run(self) -> dict[str, Result]:
        results = {name: Result() for name in self.names}
        for name, settings in self.settings.items():
            for split in self._track(self.splits, f"Training {name}"):
                method = self._kinds[name](settings, self.collection.classes, self._encoders.get(name))
                method.workers = self._workers
                results[name].curves.append(train_fold(name, method, self.collection, split))
                findings = method.test(self.collection, split.test)
                results[name].folds.append(Predictions.of(self.collection, split.test, findings))
                if isinstance(method, Glimpses):
                    self._vary_glimpses(method, split, results)
        return results

    def _vary_glimpses(self, method: Glimpses, split: Split, results: Mapping[str, Result]) -> None:
        """The same trained reader at other budgets, and with random glimpses."""
        collection, settings = self.collection, method.settings
        test, validation = (
            method.encode(collection, [(row, PLAIN) for row in rows]) for rows in (split.test, split.validation)
        )
        at = {budget: settings.model_copy(update={"budget": budget}) for budget in {*_BUDGETS, settings.budget}}
        for budget in sorted(at):
            findings = method.conclude(test, at[budget])
            results[OURS].by_budget[budget].append(Predictions.of(collection, split.test, findings))

        rng = np.random.default_rng([settings.seed, len(results[OURS].folds)])
        method.validate(validation, collection, split.validation, rng)
        for budget in sorted(at):
            findings = method.conclude(test * _RANDOM_DRAWS, at[budget], rng)
            rows = np.tile(split.test, _RANDOM_DRAWS)
            results[RANDOM].by_budget[budget].append(Predictions.of(collection, rows, findings))
        results[RANDOM].folds.append(results[RANDOM].by_budget[settings.budget][-1])


def train_fold(name: str, method: Method[Any], collection: Collection, split: Split) -> Curves:
    """Leave the method with the weights that did best on validation."""
    with train_temporary(partial(begin, name, method, collection, split)) as training:
        return read_curves(training.run, window=max(1, method.settings.steps // 20))


def _settings(
    kinds: Mapping[str, type[Method[Any]]], preset: str, layers: Sequence[Layer]
) -> dict[str, TissueSettings]:
    """A plain setting leaves alone a method that is defined by it."""
    routed, settings = route_layers(layers, {name: kind.settings_type for name, kind in kinds.items()}, _SHARED), {}
    for name, kind in kinds.items():
        if issubclass(kind, FrozenEncoder) and "encoder" in merged(routed[name].own):
            raise InputError("encoder must be the same for every method that has it frozen", routed[name].own[0][0])
        plain = [layer for layer in routed[name].plain if not kind.defined_by & layer[1].keys()]
        chosen: Layer = f"preset {preset}", kind.presets.get(preset, kind.presets["default"])
        settings[name] = kind.settings_type.layered(chosen, *plain, *routed[name].own)
    return settings
