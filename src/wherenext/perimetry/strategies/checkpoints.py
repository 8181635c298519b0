"""Trained strategies on disk: a run's best checkpoint, or a bundled copy of one."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.population import BUNDLED, Population
from wherenext.perimetry.strategies.rlperi.network import Greedy
from wherenext.perimetry.strategies.rlperi.strategy import RLPeri
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.model import Trained
from wherenext.perimetry.strategies.wholefield.presets import FIRST_PRESETS, MONITOR, PRESETS, Preset
from wherenext.runs.checkpoint import load_checkpoint

ARCHITECTURE = 2
"""The version of the networks. The second may work out a grid's tensors from its coordinates."""
BELIEF, FIRST_BELIEF = "belief", "belief-1"
"""Bundled weights. A policy runs on the belief that it was trained on, which is the first unless it names one."""
_BELIEFS = {name: name for name in (BELIEF, FIRST_BELIEF)}


def tuned_for() -> dict[str, Any]:
    """What a checkpoint of our strategy records, so that a later release runs it as it was chosen."""
    return {"presets": {name: asdict(preset) for name, preset in PRESETS.items()}}


def load_strategy(path: Path, preset: str | None = None) -> WholeField | RLPeri:
    """Exams share one copy of the weights, until their file changes."""
    stat = path.stat() if path.is_file() else None
    strategy, presets = _load(path, stat and (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns))
    if isinstance(strategy, WholeField):
        return replace(strategy, preset=presets[preset or "standard"])
    if preset:
        raise InputError("RLPeri has no presets; name the run's folder alone", path.parents[1])
    return strategy


def shipped_belief(name: str = BELIEF) -> WholeField:
    strategy = load_strategy(BUNDLED / f"{name}.safetensors")
    assert isinstance(strategy, WholeField)
    return strategy


@lru_cache(maxsize=16)
def _load(path: Path, _identity: object) -> tuple[WholeField | RLPeri, dict[str, Preset]]:
    checkpoint = load_checkpoint(path, tensors=False)
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    try:
        about, weights = checkpoint["about"], checkpoint["network"]
        if (version := about.get("architecture", 1)) > ARCHITECTURE:
            raise InputError(f"architecture {version} is newer than this wherenext runs; upgrade it", path)
        presets = (
            FIRST_PRESETS
            | {"monitor": MONITOR}
            | {name: Preset(**values) for name, values in about.get("presets", {}).items()}
        )
        match about["method"]:
            case "belief":
                grid = Grid(**about["grid"]) if "kernels" in weights else None
                trained = Trained(weights, about["stages"], about["blocks"])
            case "policy":
                base = shipped_belief(look_up("belief", about.get("belief", FIRST_BELIEF), _BELIEFS))
                grid, trained, sha256 = base.grid, replace(base.trained, planner=weights), f"{base.sha256}+{sha256}"
            case "rlperi":
                population = Population(Grid(**about["grid"]), about["histograms"])
                return RLPeri(about["stop"], population, Greedy(weights, about["pooled"]), sha256), {}
            case other:
                raise KeyError(other)
    except (KeyError, TypeError) as error:
        raise InputError("this checkpoint doesn't hold the best weights of a perimetry run", path) from error
    return WholeField(grid, trained, presets["standard"], sha256), presets
