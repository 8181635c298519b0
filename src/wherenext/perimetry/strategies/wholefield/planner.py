"""A learned policy, which looks ahead to all the flashes that a location may still get."""

from __future__ import annotations

import math

from wherenext.perimetry.core.arrays import Array, Namespace
from wherenext.perimetry.strategies.wholefield.gain import Candidates, errors, variance_drop
from wherenext.perimetry.strategies.wholefield.network import Watch, Weights
from wherenext.perimetry.strategies.wholefield.presets import Preset

_MOST_FORESIGHT = 6
"""A flash gains at most this many times its own fall in variance. One that tells nothing leaves the posterior as it
was, so if the network overrated it, it would be shown for ever."""


class Planner:
    """Action values for one location: what each stimulus gains if the best course is followed afterwards.

    The first answer's fall in variance is known exactly, so the network learns only the rest. Stopping gains
    nothing, so a flash is shown if its value covers its cost. One network serves every location of every grid.
    """

    def __init__(self, xp: Namespace, weights: Weights) -> None:
        self.xp, self._weights = xp, weights

    def __call__(self, posterior: Array, candidates: Candidates, preset: Preset) -> Array:
        """A `Policy`."""
        value, now = self.values(posterior, candidates, preset)
        return self.xp.minimum(value, _MOST_FORESIGHT * now)

    def values(self, posterior: Array, candidates: Candidates, preset: Preset) -> tuple[Array, Array]:
        """Each stimulus's action value, and the part of it that is known exactly."""
        xp, rates = self.xp, (candidates.false_positive, candidates.false_negative)
        costs = (xp.full_like(rates[0], math.log(cost)) for cost in (preset.cost, preset.defect_weight / 50))
        later = self.later(posterior, xp.stack([*costs, *(10 * rate for rate in rates)], axis=-1)[..., None])
        error, seen = errors(xp, candidates.levels, posterior), xp.matmul(candidates.p_seen, posterior)
        now = variance_drop(posterior, error, seen, candidates)
        return now + xp.take(later, candidates.db, axis=-2), now

    def later(self, posterior: Array, terms: Array, watch: Watch | None = None) -> Array:
        """The network: from posteriors, and the costs and lapse rates, all as columns, to a column of dB^2 for each."""
        xp, weights = self.xp, self._weights

        def layer(name: str, inputs: Array) -> Array:
            outputs = xp.matmul(weights[f"{name}.weight"], inputs)
            outputs = outputs + weights[f"{name}.bias"][:, None] if f"{name}.bias" in weights else outputs
            if watch:
                watch(name, outputs.mT)
            return outputs

        # The root lets the network see the small chances that defects hide in.
        features = xp.maximum(layer("belief", 4 * xp.sqrt(posterior)) + layer("terms", terms), 0.0)
        return layer("value", xp.maximum(layer("hidden", features), 0.0))
