"""Random numbers that belong to an exam, not to the batch that it happens to run in.

Each exam has a key, and each draw is a hash of that key and a counter. So an exam has the same luck alone
or among thousands, and under every strategy.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wherenext.perimetry.arrays import Floats, Keys

STRIDE, ROUNDS, LAST_SHIFT = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)), 31
"""SplitMix64's constants. Each round is a shift and a multiplier."""


def exam_keys(seed: int, exams: ArrayLike, stream: int = 0) -> Keys:
    """A key for each exam number. Different streams under one seed are independent."""
    root = np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)
    return _splitmix(root.astype(np.uint64), exams)


def uniform(keys: Keys, counter: ArrayLike) -> Floats:
    """Each key's draw number `counter`, uniform on [0, 1)."""
    return (_splitmix(keys, counter) >> 11) * 2.0**-53


def _splitmix(keys: Keys, counter: ArrayLike) -> Keys:
    """Output number `counter` of the SplitMix64 generators that start at `keys`."""
    z: Any = keys + (np.array(counter, dtype=np.uint64, ndmin=1) + 1) * STRIDE
    for shift, multiplier in ROUNDS:
        z = (z ^ (z >> shift)) * multiplier
    hashed: Keys = z ^ (z >> LAST_SHIFT)
    return hashed
