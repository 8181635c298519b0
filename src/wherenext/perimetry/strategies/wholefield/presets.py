"""The trade-offs between time and error that have names."""

from __future__ import annotations

from dataclasses import dataclass, replace

from wherenext.perimetry.core.grid import GRID_24_2, Grid
from wherenext.perimetry.core.psychometric import Likelihood
from wherenext.perimetry.core.reliability import RULED_OUT

_STEADY_COST = 0.7
"""An observer of fixed spread is a research subject, of whom finer results are wanted: flashes cost this much less."""


@dataclass(frozen=True)
class Preset:
    cost: float
    """What a flash must be expected to gain, in dB^2, to be shown."""
    defect_weight: float
    """The weight on ruling out a small defect; see `greedy_gain`."""
    defect_depths: tuple[float, float] = (9.0, 19.0)
    """Those defects lie this many dB below the estimate. A flash that would show them shows deeper ones too."""
    damaged_weight: float = 1.0
    """The share of its gain that counts at a location under 15 dB, where a threshold means little. All does at 19."""
    patience: float = 1e4
    """The cost rises steeply in a long exam, and has doubled after this many answers on the 24-2."""
    tolerance: float = 12.0
    """How far answers may move their own locations, in dB^2, before the network runs again."""
    at_threshold: float = 0.0
    """The share of a location's second and later flashes that are shown just above its estimate.

    Looking for defects favours bright flashes. With those alone, a steep curve can't be told from a sensitive eye.
    """
    catch_trials: int = 0
    """The least that an exam has."""
    doubt: float = RULED_OUT
    """Catch trials go on until the probability that the patient is unreliable is under this, or is high."""
    quota: float = 0
    """The answers that a location of 18 to 25 dB gets whatever they gain; see `monitoring`."""

    def suited_to(self, likelihood: Likelihood, grid: Grid) -> Preset:
        sized = replace(self, patience=self.patience * max(1, grid.size / GRID_24_2.size))
        return replace(sized, cost=self.cost * _STEADY_COST, catch_trials=0) if likelihood.sd else sized


_SHARED = Preset(0, 0, defect_depths=(5, 17), damaged_weight=0.8, at_threshold=0.55)
PRESETS = {
    "fast": replace(_SHARED, cost=2.2, defect_weight=85, patience=190, doubt=0.1),
    "standard": replace(_SHARED, cost=1.4, defect_weight=82, patience=260, catch_trials=3),
    "precise": replace(_SHARED, cost=0.62, defect_weight=55, patience=500, catch_trials=3, damaged_weight=1),
}
MONITOR = Preset(cost=5, defect_weight=0, damaged_weight=0.5, patience=200, catch_trials=3, doubt=0.1, quota=3.4)
FIRST_PRESETS = {
    "fast": Preset(cost=1.85, defect_weight=60, doubt=0.1),
    "standard": Preset(cost=0.88, defect_weight=50, catch_trials=3),
    "precise": Preset(cost=0.38, defect_weight=38, catch_trials=3),
}
"""Those of a checkpoint that records none."""
