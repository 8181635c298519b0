"""`chance.py` in tensor operations, so that an exported exam draws the same numbers as `Exam`.

torch has little unsigned arithmetic, so words are held in int64, whose products wrap to the same bits.
"""

import numpy as np
import torch
from torch import Tensor

from wherenext.perimetry.chance import LAST_SHIFT, ROUNDS, STRIDE

_WORD = 2**32 - 1
_POOL = 4
_ABSORB, _EMIT, _MIX = (0x43B0D7E5, 0x931E8875), (0x8B51F9DD, 0x58F38DED), (0xCA01F9DD, 0x4973F715)
"""NumPy's `SeedSequence`: the first key and the multiplier of its two hashes, and the weights of its mix."""


def exam_key(seed: Tensor) -> Tensor:
    """`exam_keys(seed, [0])` for a seed below 2**32, [1] -> [1]."""
    words = np.arange(_POOL)
    pool = _hash(seed * torch.tensor([1, 0, 0, 0]), _ABSORB, words)
    for source in range(_POOL):
        # A word is mixed into the three others, and each of those takes the hash's next key.
        turns = _POOL + source * (_POOL - 1) + words - (words > source)
        mixed = _fold(_MIX[0] * pool - _MIX[1] * _hash(pool[source : source + 1], _ABSORB, turns))
        pool = torch.where(torch.tensor(words == source), pool, mixed)
    low, high = _hash(pool[:2], _EMIT, words[:2]).split(1)
    return _splitmix(low + high * 2**32, torch.zeros_like(seed))


def uniform(key: Tensor, counter: Tensor) -> Tensor:
    """The key's draw number `counter`, in float64."""
    return _shift(_splitmix(key, counter), 11).double() / 2**53


def _hash(words: Tensor, constants: tuple[int, int], turns: np.ndarray) -> Tensor:
    """`SeedSequence`'s hash, whose key is multiplied at every turn."""
    first, multiplier = constants
    key, following = (
        torch.tensor([first * multiplier ** (turn + ahead) & _WORD for turn in turns.tolist()]) for ahead in (0, 1)
    )
    return _fold((words ^ key) * following)


def _fold(words: Tensor) -> Tensor:
    words = words & _WORD
    return words ^ (words >> 16)


def _splitmix(key: Tensor, counter: Tensor) -> Tensor:
    z = key + (counter + 1) * _signed(STRIDE)
    for shift, multiplier in ROUNDS:
        z = (z ^ _shift(z, shift)) * _signed(multiplier)
    return z ^ _shift(z, LAST_SHIFT)


def _shift(z: Tensor, bits: int) -> Tensor:
    """To the right, filling with zeros whatever the sign."""
    return (z >> bits) & ((1 << (64 - bits)) - 1)


def _signed(word: int) -> Tensor:
    return torch.tensor([(word + 2**63) % 2**64 - 2**63])
