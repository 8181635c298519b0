"""The trained policy, in NumPy: a correction to expected improvement, for each candidate on a shortlist."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wherenext.files.errors import InputError
from wherenext.runs.checkpoint import load_checkpoint
from wherenext.runs.folder import Run
from wherenext.tuning.space import Floats

KIND, LEARNER = "tuning", "policy"
SHIPPED = Path(__file__).parents[1] / "data" / "policy.safetensors"
SHORTLIST = 48
LAYERS = ("0", "2", "4")


class Policy:
    def __init__(self, weights: Mapping[str, NDArray[np.float32]]) -> None:
        self._layers = [(weights[f"layers.{layer}.weight"], weights[f"layers.{layer}.bias"]) for layer in LAYERS]

    def __call__(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """[candidates, features] -> the log of the progress that each is expected to make, up to a constant."""
        hidden = features
        for weight, bias in self._layers[:-1]:
            hidden = np.tanh(hidden @ weight.T + bias)
        weight, bias = self._layers[-1]
        return np.asarray(features[:, 0] + (hidden @ weight.T + bias)[:, 0])


def shortlist(promise: Floats) -> NDArray[np.intp]:
    """The most promising candidates, and ever fewer of those behind them."""
    order = np.argsort(-promise, kind="stable")
    if len(order) <= SHORTLIST:
        return order
    steps = np.arange(SHORTLIST)
    return np.asarray(order[steps + (np.geomspace(1, len(order) - SHORTLIST + 1, SHORTLIST) - 1).astype(int)])


def find_policy(source: str | os.PathLike[str], informed: bool = False) -> Policy | None:
    """`shipped`, a run's folder, or `ei` for none: plain expected improvement. `auto` is whichever of `shipped` and
    `ei` won on validation tasks, which depends on whether a search is `informed` by a history.
    """
    if source in ("auto", "shipped", "ei"):
        return None if source == "ei" or (source == "auto" and informed) else _shipped()
    if not Path(source).exists():
        raise InputError("a policy is auto, shipped, ei, or the folder of a run of `tuning train`", source)
    run = Run.open(Path(source), KIND)
    if run.config.learner != LEARNER:
        raise InputError("this run is a search, and has no policy", source)
    return _load(run.best)


@cache
def _shipped() -> Policy:
    return _load(SHIPPED)


def _load(path: Path) -> Policy:
    try:
        return Policy(load_checkpoint(path, tensors=False)["network"])
    except KeyError as error:
        raise InputError("this checkpoint doesn't hold a tuning policy", path) from error
