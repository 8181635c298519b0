"""`exam_keys` in array operations, so that an exported exam takes a seed and draws the same numbers as `Exam`.

It follows NumPy's `SeedSequence`, whose words have 32 bits.
"""

import numpy as np

from wherenext.perimetry.core.arrays import Array, Namespace
from wherenext.perimetry.core.draws import splitmix

_POOL = 4
_ABSORB, _EMIT, _MIX = (0x43B0D7E5, 0x931E8875), (0x8B51F9DD, 0x58F38DED), (0xCA01F9DD, 0x4973F715)
"""The first key and the multiplier of its two hashes, and the weights of its mix."""


def keys_of(xp: Namespace, seed: Array, streams: list[int]) -> Array:
    """`exam_keys(seed, [0], stream)` for each stream, [1] -> [streams]. Only the seed's low 32 bits count."""
    words = np.arange(_POOL)

    def constant(values: object) -> Array:
        return xp.asarray(np.array(values, dtype=np.uint64))

    def fold(values: Array) -> Array:
        values = values & 0xFFFFFFFF
        return values ^ (values >> 16)

    def hashed(values: Array, constants: tuple[int, int], turns: Array) -> Array:
        """The hash's key is multiplied at every turn."""
        key, following = (
            constant([constants[0] * constants[1] ** (turn + ahead) % 2**32 for turn in turns.tolist()])
            for ahead in (0, 1)
        )
        return fold((values ^ key) * following)

    entropy = xp.astype(seed, xp.uint64) * constant(words == 0) + constant(np.outer(streams, words == 1))
    pool = hashed(entropy, _ABSORB, words)
    for source in range(_POOL):
        # A word is mixed into the three others, and each of those takes the hash's next key.
        turns = _POOL + source * (_POOL - 1) + words - (words > source)
        word = hashed(xp.take(pool, xp.asarray([source]), axis=1), _ABSORB, turns)
        pool = pool * constant(words == source) + fold(pool * _MIX[0] - word * _MIX[1]) * constant(words != source)
    low, high = (xp.take(hashed(pool, _EMIT, words), xp.asarray([half]), axis=1) for half in (0, 1))
    return splitmix(xp.reshape(low + high * 2**32, (-1,)), 0)
