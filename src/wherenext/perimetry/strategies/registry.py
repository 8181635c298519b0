"""Finding a strategy: by its name, in a run's folder, or as an object of the user's own."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from wherenext.files.errors import InputError
from wherenext.files.suggest import suggest
from wherenext.perimetry.core.grid import GRID_24_2, Grid, find_grid
from wherenext.perimetry.core.options import ExamOptions
from wherenext.perimetry.core.population import BUNDLED
from wherenext.perimetry.core.strategy import BatchStrategy, Strategy
from wherenext.perimetry.strategies.checkpoints import load_strategy
from wherenext.perimetry.strategies.classic.staircase import FourTwo, FullThreshold, Staircase
from wherenext.perimetry.strategies.classic.zest import Zest
from wherenext.perimetry.strategies.rlperi.progress import DEFAULT_STOP, STOPS
from wherenext.perimetry.strategies.rlperi.strategy import RLPeri
from wherenext.perimetry.strategies.users import Checked, OneAtATime
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.presets import PRESETS

if TYPE_CHECKING:
    from wherenext.runs.folder import Run

AnyStrategy = str | PathLike[str] | Strategy | BatchStrategy

_CLASSIC: dict[str, BatchStrategy] = {
    "zest": Zest(),
    "full-threshold": Staircase(FullThreshold),
    "four-two": Staircase(FourTwo),
}
_UNTRAINED = {
    **_CLASSIC,
    "rlperi-random": RLPeri(DEFAULT_STOP),
    **{f"rlperi-random:{stop}": RLPeri(stop) for stop in STOPS},
}
_TRAINED: dict[str, tuple[str, str | None]] = {
    **{preset: ("belief", preset) for preset in PRESETS},
    **{f"{preset}:greedy": ("belief", preset) for preset in PRESETS},
    **{f"{preset}:learned": ("policy", preset) for preset in PRESETS},
    "monitor": ("belief", "monitor"),
    "rlperi": (f"rlperi-{DEFAULT_STOP}", None),
    **{f"rlperi:{stop}": (f"rlperi-{stop}", None) for stop in STOPS},
}
"""The bundled weights, and the preset."""

NAMES = (*PRESETS, *_CLASSIC, "rlperi", "rlperi-random")
BUILT_IN = tuple(dict.fromkeys([*NAMES, *_TRAINED, *_UNTRAINED]))
"""With their variants."""


def names_for(grid: Grid) -> tuple[str, ...]:
    """The strategies to compare on this grid, when the user names none."""
    return NAMES if grid.matches(GRID_24_2) else (*PRESETS, *_CLASSIC)


def find_strategy(strategy: AnyStrategy) -> BatchStrategy:
    """A name is that of a built-in strategy or of a run's folder. `FOLDER:fast` picks a run's preset."""
    if not isinstance(strategy, str | PathLike):
        if not isinstance(strategy, BatchStrategy) or isinstance(strategy, type):
            return Checked(OneAtATime(strategy), name_of(strategy), copied=False)
        return strategy if type(strategy) in (Zest, WholeField, RLPeri) else Checked(strategy, name_of(strategy))
    if (key := _key(strategy)) in _UNTRAINED:
        return _UNTRAINED[key]
    if key in _TRAINED:
        weights, preset = _TRAINED[key]
        return load_strategy(BUNDLED / f"{weights}.safetensors", preset)
    run, preset = _run(str(strategy))
    return load_strategy(run.best, preset)


def canonical(name: str) -> str:
    """One spelling for each built-in strategy."""
    return _key(name).removesuffix(":greedy").removesuffix(f":{DEFAULT_STOP}")


def name_of(strategy: AnyStrategy) -> str:
    """An object goes by its `name`, or else by its class's. It can't pass for a built-in one, and get its norms."""
    if isinstance(strategy, str | PathLike):
        return str(strategy)
    name = str(getattr(strategy, "name", None) or type(strategy).__name__)
    return f"{name} (custom)" if _key(name) in BUILT_IN else name


def grid_for(strategy: BatchStrategy, grid: Grid | str | None, name: str) -> Grid:
    """The grid that was asked for, which must be the strategy's own `grid` if it has one. By default, the 24-2."""
    grid = None if grid is None else find_grid(grid)
    if not isinstance(own := getattr(strategy, "grid", None), Grid):
        return grid or GRID_24_2
    if grid and not grid.matches(own):
        cause = f"{name} is for the {own.name} grid, not the {grid.name}"
        raise InputError(f"{cause}; the presets, such as standard, take any grid")
    return own


def budget_for(strategy: BatchStrategy, options: ExamOptions, grid: Grid, name: str) -> int | None:
    """The flashes of any time budget, which the strategy must be able to plan for."""
    if options.minutes is not None and not getattr(strategy, "keeps_to_budget", False):
        raise InputError(
            f"{name} can't plan for a time budget, and would leave points untested; use {', '.join(PRESETS)}"
        )
    return options.budget_on(grid)


def trained_on(name: str, cohort: Path) -> bool:
    """Whether the strategy is a run that had this very file among its data."""
    from wherenext.runs.folder import DataFile

    if _key(name) in BUILT_IN:
        return False
    return DataFile.of(cohort).sha256 in {file.sha256 for file in _run(name)[0].config.data.values()}


def _key(name: str | PathLike[str]) -> str:
    return name.strip().casefold() if isinstance(name, str) else ""


def _run(name: str) -> tuple[Run, str | None]:
    from wherenext.runs.folder import Run  # a shipped strategy starts sooner without it

    folder, preset = name, None
    if not Path(name).exists() and ":" in name:
        folder, _, preset = name.rpartition(":")
    if not folder or not Path(folder).exists():
        raise InputError(f"{name!r} is neither a strategy nor a run's folder; {suggest(name, BUILT_IN, len(NAMES))}")
    if preset is not None and preset not in (*PRESETS, "monitor"):
        raise InputError(f"a run's folder takes only a preset, and only for our strategy; {suggest(preset, PRESETS)}")
    return Run.open(Path(folder), "perimetry"), preset
