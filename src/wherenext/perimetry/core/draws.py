"""Random numbers that belong to an exam, and not to the batch that it happens to run in.

Each exam has a key, and each draw is a hash of that key and a counter: SplitMix64 (Steele, Lea and Flood, 2014).
So an exam gets the same random numbers alone or among thousands, and under every strategy.
"""

import numpy as np
from numpy.typing import ArrayLike

from wherenext.perimetry.core.arrays import Array, Floats, Ints, Keys, Namespace

STRATEGY, OBSERVER, FIXATION, PERSON, CURVE, TIME = range(6)
"""The streams of one seed, which are independent of each other."""
_BLOCK = 16


def exam_keys(seed: int, exams: ArrayLike, stream: int = STRATEGY) -> Keys:
    """A key for each exam number."""
    root = np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)
    keys: Keys = splitmix(root, np.array(exams, dtype=np.uint64, ndmin=1))
    return keys


def uniform(keys: Array, counter: Array, xp: Namespace = np) -> Array:
    """Each key's draw number `counter`, which is uniform on [0, 1)."""
    counter = counter if isinstance(counter, int) else xp.astype(counter, xp.uint64)
    return xp.astype(splitmix(keys, counter) >> 11, xp.float64) * 2.0**-53


def splitmix(keys: Array, counter: Array) -> Array:
    """Output number `counter` of the generators that start at `keys`."""
    stride = (counter + 1) * 0x9E3779B97F4A7C15
    z = keys + (stride % 2**64 if isinstance(stride, int) else stride)
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


class Draws:
    """`uniform` for a batch that takes one draw at each flash. They are made in blocks, which is quicker."""

    def __init__(self, keys: Keys) -> None:
        self._keys, self._first = keys, -_BLOCK

    def at(self, exams: Ints, flashes: int) -> Floats:
        if not 0 <= flashes - self._first < _BLOCK:
            self._first, self._block = flashes, uniform(self._keys, flashes + np.arange(_BLOCK)[:, None])
        draws: Floats = self._block[flashes - self._first].take(exams)
        return draws
