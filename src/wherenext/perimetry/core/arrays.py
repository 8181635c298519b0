"""Array types. Our strategy is written against the Python array API standard, and everything else against NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wherenext.study.device import current_device

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Keys = NDArray[np.uint64]

Array = Any
"""An array of NumPy, torch or ndonnx."""
Namespace = Any
"""The standard's functions for one of those libraries. By custom it is called `xp`."""


class _NumPy:
    """NumPy without the Python wrappers of some functions. On the arrays of one exam, they cost more than the work."""

    def __init__(self) -> None:
        methods = ("argmax", "argmin", "astype", "reshape", "squeeze", "take")
        vars(self).update({name: value for name, value in vars(np).items() if name[0] != "_"})
        vars(self).update({name: getattr(np.ndarray, name) for name in methods})
        self.sum, self.max, self.any = np.add.reduce, np.maximum.reduce, np.logical_or.reduce

    def __reduce__(self) -> str:
        """A module can't be copied, and users copy and pickle their exams."""
        return "_NUMPY"


_NUMPY = _NumPy()


def namespace() -> Namespace:
    """NumPy, unless `--device` has chosen a GPU."""
    if current_device() == "cpu":
        return _NUMPY
    from array_api_compat import torch

    return torch


def on_host(array: Array) -> NDArray[Any]:
    """An array of NumPy or torch, as one of NumPy."""
    host: NDArray[Any] = array if isinstance(array, np.ndarray) else array.numpy(force=True)
    return host


def float32(xp: Namespace, values: object) -> Array:
    return xp.asarray(np.array(values, dtype=np.float32, order="C"))


def softmax(xp: Namespace, logits: Array, axis: int) -> Array:
    weight = xp.exp(logits - xp.max(logits, axis=axis, keepdims=True))
    return weight * (1 / xp.sum(weight, axis=axis, keepdims=True))
