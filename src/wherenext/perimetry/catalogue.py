"""Strategies by name. Only the trained ones load torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from wherenext.files.errors import InputError
from wherenext.files.suggest import suggest
from wherenext.perimetry.classic.staircase import FourTwo, FullThreshold
from wherenext.perimetry.classic.strategies import StaircaseStrategy, ZestStrategy
from wherenext.perimetry.grid import GRID_24_2, Grid
from wherenext.perimetry.learned.presets import PRESETS
from wherenext.perimetry.population import BUNDLED, bundled_population
from wherenext.perimetry.rlperi.progress import DEFAULT_STOP, STOPS
from wherenext.perimetry.rlperi.strategy import RLPeri
from wherenext.perimetry.strategy import Strategy
from wherenext.runs.folder import DataFile, Run


def _at_random(stop: int) -> Callable[[Grid], Strategy]:
    return lambda grid: RLPeri(bundled_population(grid), stop)


_CLASSIC: dict[str, Callable[[Grid], Strategy]] = {
    "zest": ZestStrategy,
    "full-threshold": lambda grid: StaircaseStrategy(grid, FullThreshold),
    "four-two": lambda grid: StaircaseStrategy(grid, FourTwo),
}
_UNTRAINED = {
    **_CLASSIC,
    "rlperi-random": _at_random(DEFAULT_STOP),
    **{f"rlperi-random:{stop}": _at_random(stop) for stop in STOPS},
}
_TRAINED: dict[str, tuple[str, str | None]] = {
    **{preset: ("belief", preset) for preset in PRESETS},
    **{f"{preset}:greedy": ("belief", preset) for preset in PRESETS},
    **{f"{preset}:learned": ("policy", preset) for preset in PRESETS},
    "rlperi": (f"rlperi-{DEFAULT_STOP}", None),
    **{f"rlperi:{stop}": (f"rlperi-{stop}", None) for stop in STOPS},
}
"""The bundled weights, and the preset."""

NAMES = (*PRESETS, *_CLASSIC, "rlperi", "rlperi-random")
BUILT_IN = tuple(dict.fromkeys([*NAMES, *_TRAINED, *_UNTRAINED]))
"""With their variants."""


def names_for(grid: Grid) -> tuple[str, ...]:
    """The strategies to compare on this grid, when the user names none."""
    return NAMES if grid.matches(GRID_24_2) else tuple(_CLASSIC)


def find_strategy(name: str | PathLike[str], grid: Grid | None = None) -> Strategy:
    """The strategy of this name, or the one that a run's folder holds. `FOLDER:fast` picks its preset.

    Without `grid`, it is for the 24-2, or for the grid that the run was trained on.
    """
    key = _key(name)
    if key in _UNTRAINED:
        return _UNTRAINED[key](grid or GRID_24_2)
    if key in _TRAINED:
        weights, preset = _TRAINED[key]
        strategy = _load(BUNDLED / f"{weights}.safetensors", preset)
    else:
        run, preset = _run(str(name))
        strategy = _load(run.best, preset)
    if grid and not grid.matches(strategy.grid):
        cause = f"{name} is for the {strategy.grid.name} grid, not the {grid.name}"
        raise InputError(f"{cause}; `wherenext perimetry train` makes a strategy for any grid")
    return strategy


def trained_on(name: str, cohort: Path) -> bool:
    """Whether the strategy is a run that had this very file among its data."""
    if _key(name) in BUILT_IN:
        return False
    return DataFile.of(cohort).sha256 in {file.sha256 for file in _run(name)[0].config.data.values()}


def _key(name: str | PathLike[str]) -> str:
    return name.strip().casefold() if isinstance(name, str) else ""


def _run(name: str) -> tuple[Run, str | None]:
    folder, preset = name, None
    if not Path(name).exists() and ":" in name:
        folder, _, preset = name.rpartition(":")
    if not folder or not Path(folder).exists():
        raise InputError(f"{name!r} is neither a strategy nor a run's folder; {suggest(name, BUILT_IN, len(NAMES))}")
    if preset is not None and preset not in PRESETS:
        raise InputError(f"a run's folder takes only a preset, and only for our strategy; {suggest(preset, PRESETS)}")
    return Run.open(Path(folder), "perimetry"), preset


def _load(weights: Path, preset: str | None) -> Strategy:
    from wherenext.perimetry.models import load_model

    strategy = load_model(weights).strategy
    if preset is None:
        return strategy
    if isinstance(strategy, RLPeri):
        raise InputError("RLPeri has no presets; name the run's folder alone", weights.parents[1])
    return replace(strategy, preset=PRESETS[preset])
