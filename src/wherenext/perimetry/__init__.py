"""Visual-field exams. Research software, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING

from wherenext.perimetry.core.fields import Field, Presentation, Stimulus
from wherenext.perimetry.core.grid import GRID_10_2, GRID_24_2, Grid
from wherenext.perimetry.core.posterior import Estimate
from wherenext.perimetry.core.psychometric import Likelihood
from wherenext.perimetry.core.record import Record
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.core.strategy import STOP, BatchSettings, BatchStrategy, ExamSettings, Strategy
from wherenext.perimetry.exam import Exam, OutOfOrderError
from wherenext.perimetry.simulation.observers import Observer, Trial
from wherenext.perimetry.strategies.classic.zest import Zest

if TYPE_CHECKING:
    from wherenext.perimetry.analysis.progression.eye import Progression, progression
    from wherenext.perimetry.analysis.summary import Indices, indices
    from wherenext.perimetry.io.reading import read_fields
    from wherenext.perimetry.simulation.comparison.api import Comparison, compare, compare_series
    from wherenext.perimetry.simulation.contract import check_strategy
    from wherenext.perimetry.simulation.replay import Replay

__all__ = [
    "GRID_10_2",
    "GRID_24_2",
    "STOP",
    "BatchSettings",
    "BatchStrategy",
    "Comparison",
    "Estimate",
    "Exam",
    "ExamSettings",
    "Field",
    "Grid",
    "Indices",
    "Likelihood",
    "Observer",
    "OutOfOrderError",
    "Presentation",
    "Progression",
    "Record",
    "Replay",
    "Status",
    "Stimulus",
    "Strategy",
    "Trial",
    "Zest",
    "check_strategy",
    "compare",
    "compare_series",
    "indices",
    "progression",
    "read_fields",
]

_ON_FIRST_USE = {
    "Comparison": "simulation.comparison.api",
    "Indices": "analysis.summary",
    "Progression": "analysis.progression.eye",
    "Replay": "simulation.replay",
    "check_strategy": "simulation.contract",
    "compare": "simulation.comparison.api",
    "compare_series": "simulation.comparison.api",
    "indices": "analysis.summary",
    "progression": "analysis.progression.eye",
    "read_fields": "io.reading",
}
"""These load SciPy or the file readers, which would more than double the time to an exam's first flash."""


def __getattr__(name: str) -> object:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
