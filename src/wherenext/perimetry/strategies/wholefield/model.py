"""The weights and tables that stay the same throughout an exam."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Array, Namespace, float32
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.psychometric import Likelihood
from wherenext.perimetry.core.scale import LEVELS, MAX_DB
from wherenext.perimetry.core.strategy import CAP
from wherenext.perimetry.strategies.wholefield.drift import Drift
from wherenext.perimetry.strategies.wholefield.gain import Policy, greedy_gain
from wherenext.perimetry.strategies.wholefield.layout import laid_out
from wherenext.perimetry.strategies.wholefield.network import Network, Weights
from wherenext.perimetry.strategies.wholefield.patient import Curves
from wherenext.perimetry.strategies.wholefield.planner import Planner
from wherenext.perimetry.strategies.wholefield.presets import Preset
from wherenext.perimetry.strategies.wholefield.timing import ResponseTimes


@dataclass(frozen=True, eq=False)
class Trained:
    """Weights as NumPy arrays. Without a planner's, the policy is the greedy one."""

    network: Weights
    stages: int
    blocks: int
    planner: Weights | None = None


class Model:
    """A strategy's constants for one grid, likelihood, device's range and budget of flashes, as arrays of `xp`."""

    def __init__(
        self,
        xp: Namespace,
        trained: Trained,
        preset: Preset,
        grid: Grid,
        likelihood: Likelihood,
        db_range: tuple[int, int] = (0, MAX_DB),
        budget: int | None = None,
        longest: int = CAP,
    ) -> None:
        if trained.planner and (likelihood.sd, *db_range) != (None, 0, MAX_DB):
            raise InputError("a learned policy knows only Henson's spread and the full 0-40 dB; use the greedy one")

        def moved(weights: Weights) -> Weights:
            return {name: float32(xp, weight) for name, weight in weights.items() if not name.startswith("layout.")}

        self.xp, self.preset, self.size, self.budget = xp, preset.suited_to(likelihood, grid), grid.size, budget
        self.longest = min(budget or longest, longest)
        """The most answers that an exam takes."""
        self.network = Network(xp, moved(laid_out(np, trained.network, grid)), trained.stages, trained.blocks)
        self.curves, self.times, self.drift = Curves(xp, likelihood), ResponseTimes(xp), Drift(xp)
        self.policy: Policy = Planner(xp, moved(trained.planner)) if trained.planner else greedy_gain
        self.locations, self.stimuli = xp.arange(self.size), xp.arange(len(LEVELS))
        self.levels, self.level_column = float32(xp, LEVELS), float32(xp, LEVELS[:, None])
        self.brightest, self.dimmest = db_range
        # Every other stimulus is enough to rank locations. The chosen location then gets the best of them all.
        self.every_stimulus, self.alternate_stimuli = (xp.arange(self.brightest, self.dimmest + 1, n) for n in (1, 2))

    def mean(self, posterior: Array) -> Array:
        """[..., levels] -> dB, [...]."""
        return self.xp.matmul(posterior, self.levels)
