"""The trade-offs between time and error that have names."""

from __future__ import annotations

from dataclasses import dataclass, replace

from wherenext.perimetry.core.psychometric import Likelihood

_STEADY_COST = 0.7
"""An observer of fixed spread is a research subject, of whom finer results are wanted: flashes cost this much less."""


@dataclass(frozen=True)
class Preset:
    cost: float
    """What a flash must be expected to gain, in dB^2, to be shown."""
    defect_weight: float
    """The weight on ruling out a small defect; see `greedy_gain`."""
    tolerance: float = 12.0
    """How far answers may move their own locations, in dB^2, before the network runs again."""
    catch_trials: int = 0
    """The least that an exam has. Without them, a healthy eye never shows its false positives."""

    def suited_to(self, likelihood: Likelihood) -> Preset:
        return replace(self, cost=self.cost * _STEADY_COST, catch_trials=0) if likelihood.sd else self


PRESETS = {
    "fast": Preset(cost=1.85, defect_weight=60),
    "standard": Preset(cost=0.88, defect_weight=50, catch_trials=3),
    "precise": Preset(cost=0.38, defect_weight=38, catch_trials=3),
}
