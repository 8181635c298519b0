"""The weights and tables that stay the same throughout an exam."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Array, Namespace, float32
from wherenext.perimetry.core.psychometric import Likelihood
from wherenext.perimetry.core.scale import LEVELS, MAX_DB
from wherenext.perimetry.strategies.wholefield.drift import Drift
from wherenext.perimetry.strategies.wholefield.gain import Candidates, Policy, greedy_gain
from wherenext.perimetry.strategies.wholefield.lapses import Lapses
from wherenext.perimetry.strategies.wholefield.network import Network, Weights
from wherenext.perimetry.strategies.wholefield.planner import Planner
from wherenext.perimetry.strategies.wholefield.presets import Preset


@dataclass(frozen=True, eq=False)
class Trained:
    """Weights as NumPy arrays. Without a planner's, the policy is the greedy one."""

    network: Weights
    stages: int
    blocks: int
    planner: Weights | None = None


class Model:
    """A strategy's constants for one likelihood and one device's range, as arrays of `xp`."""

    def __init__(
        self, xp: Namespace, trained: Trained, preset: Preset, likelihood: Likelihood, brightest: int, dimmest: int
    ) -> None:
        if trained.planner and (likelihood.sd, brightest, dimmest) != (None, 0, MAX_DB):
            raise InputError("a learned policy knows only Henson's spread and the full 0-40 dB; use the greedy one")

        def moved(weights: Weights) -> Weights:
            return {name: float32(xp, weight) for name, weight in weights.items()}

        self.xp, self.preset, self.brightest, self.dimmest = xp, preset.suited_to(likelihood), brightest, dimmest
        self.network = Network(xp, moved(trained.network), trained.stages, trained.blocks)
        self.lapses, self.drift = Lapses(xp, likelihood), Drift(xp)
        self.size = len(trained.network["population"])
        self.locations, self._levels = xp.arange(self.size), float32(xp, LEVELS)
        self.policy: Policy = Planner(xp, moved(trained.planner)) if trained.planner else greedy_gain

        # Every other stimulus is enough to rank locations. The chosen location then gets the best of them all.
        curve = replace(likelihood, false_positive=0, false_negative=0).table[1]
        self.every_stimulus, self.alternate_stimuli = (
            Candidates(xp, float32(xp, LEVELS[:, None]), xp.asarray(db), float32(xp, curve[db]))
            for db in (np.arange(brightest, dimmest + 1, step) for step in (1, 2))
        )

    def mean(self, posterior: Array) -> Array:
        """[..., levels] -> dB, [...]."""
        return self.xp.matmul(posterior, self._levels)
