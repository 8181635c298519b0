"""Trained networks on disk: a run's best checkpoint, or a bundled copy of one."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from wherenext.files.errors import InputError
from wherenext.perimetry.grid import Grid
from wherenext.perimetry.learned.examiner import Learned
from wherenext.perimetry.learned.network import BeliefNet
from wherenext.perimetry.learned.planner import Planner
from wherenext.perimetry.learned.presets import PRESETS
from wherenext.perimetry.population import BUNDLED
from wherenext.perimetry.rlperi.strategy import RLPeri
from wherenext.runs.checkpoint import load_best, load_checkpoint
from wherenext.runs.trainer import seeded
from wherenext.study.device import current_device


class Model(NamedTuple):
    strategy: Learned | RLPeri
    """With the `standard` preset, or the stop that it was trained for."""
    network: nn.Module
    """The part of it that the checkpoint holds."""


def load_model(path: Path) -> Model:
    """Exams share one network, until its file changes."""
    stat = path.stat() if path.is_file() else None
    return _load(path, stat and (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns), current_device())


def shipped_belief() -> Learned:
    strategy = load_model(BUNDLED / "belief.safetensors").strategy
    assert isinstance(strategy, Learned)
    return strategy


@lru_cache(maxsize=16)
def _load(path: Path, _identity: object, _device: str) -> Model:
    checkpoint = load_checkpoint(path)
    try:
        with seeded(0):
            model = _untrained(checkpoint["about"])
    except (KeyError, TypeError) as error:
        raise InputError("this checkpoint doesn't hold the best weights of a perimetry run", path) from error
    load_best(model.network.requires_grad_(False).eval(), path)
    return model


def _untrained(about: Mapping[str, Any]) -> Model:
    match about["method"]:
        case "belief":
            grid = Grid(**about["grid"])
            belief = BeliefNet(grid, about["width"], about["stages"], about["blocks"])
            return Model(Learned(grid, belief, PRESETS["standard"]), belief)
        case "policy":
            planner, base = Planner(about["width"]), shipped_belief()
            return Model(Learned(base.grid, base.network, base.preset, planner.worth), planner)
        case "rlperi":
            from wherenext.perimetry.rlperi.network import rebuild  # it loads Gymnasium, which ours doesn't need

            return Model(*rebuild(about))
    raise KeyError(about["method"])
