"""The answers that `monitor` wants at each location whatever they gain, so that a change there would show."""

from __future__ import annotations

from wherenext.perimetry.core.arrays import Array
from wherenext.perimetry.strategies.wholefield.state import State

_ROOM_DB, _SUSPECT_ROOM_DB = (10, 18), (8, 14)
"""Near the floor no change could show. A quota is nothing at the first estimate, and whole at the second."""
_HEALTHY_DB = 25, 30
"""Over this range the quota halves, as a healthy location's answers are the least noisy."""
_PER_SUSPECT, _EAGERNESS = 7.0, 0.6
"""Where earlier tests show a decline, this many more, times its probability to this power."""
_PER_DROP, _DROP_DB = 5.0, (2.5, 5)
"""Or this many more, where today's estimate is this far under the expected one."""


def quota(state: State, mean: Array, expected: Array, suspicion: Array) -> Array:
    """`expected` is the threshold that earlier tests suggest today, or NaN. The arrays have one shape."""
    xp = state.model.xp

    def ramp(values: Array, low: float, high: float) -> Array:
        return xp.minimum(xp.maximum((values - low) / (high - low), 0.0), 1.0)

    usual = state.model.preset.quota * (ramp(mean, *_ROOM_DB) - 0.5 * ramp(mean, *_HEALTHY_DB))
    drop = ramp(xp.where(xp.isnan(expected), 0.0, expected - mean), *_DROP_DB)
    more = xp.maximum(_PER_SUSPECT * suspicion**_EAGERNESS, _PER_DROP * drop)
    return usual + more * ramp(mean, *_SUSPECT_ROOM_DB) - 0.5
