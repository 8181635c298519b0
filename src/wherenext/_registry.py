"""Registers our environments with Gymnasium, without importing it: that alone would double the time of `--help`."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

ENVIRONMENTS = {
    "wherenext/CNNTraining-v0": "wherenext.tuning.networks.environment:CNNTrainingEnv",
    "wherenext/Glimpse-v0": "wherenext.histology.environment:GlimpseEnv",
    "wherenext/Greeting-v0": "wherenext.demos.environment:GreetingEnv",
    "wherenext/Maze-v0": "wherenext.control.maze:Maze",
    "wherenext/Perimetry-v0": "wherenext.perimetry.simulation.environments.flashes:PerimetryEnv",
    "wherenext/RLPeri-v0": "wherenext.perimetry.simulation.environments.rlperi:RLPeriEnv",
}


def register_environments() -> None:
    """Register them now if Gymnasium is loaded, or else as soon as it is."""
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _AfterGymnasium())


def _register(gymnasium: ModuleType) -> None:
    for name, entry_point in ENVIRONMENTS.items():
        if name not in gymnasium.registry:
            gymnasium.register(name, entry_point)


class _AfterGymnasium:
    """An import hook that leaves the finding and the loading to the usual machinery."""

    _looking = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._looking:
            return None
        self._looking = True
        try:
            spec = find_spec(name)
        finally:
            self._looking = False
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_register(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:
                    _register(module)

            spec.loader.exec_module = load_and_register  # type: ignore[method-assign]
        return spec
