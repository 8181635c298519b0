"""Array types. Our strategy is written against the Python array API standard, and everything else against NumPy."""

from typing import Any, cast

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
    """NumPy without the Python wrappers of some functions, and with quick paths for scalars. In one exam, those
    overheads cost more than the work.

    The quick paths don't broadcast. So a scalar condition of `where`, or a scalar first argument of `maximum` or
    `minimum`, needs other arguments that are scalars too, or that all have one shape.
    """

    def __init__(self) -> None:
        methods = ("argmax", "argmin", "reshape", "squeeze", "take")
        vars(self).update(
            {name: value for name, value in vars(np).items() if name[0] != "_" and name not in vars(_NumPy)}
        )
        vars(self).update({name: getattr(np.ndarray, name) for name in methods})
        self.sum, self.max, self.any = np.add.reduce, np.maximum.reduce, np.logical_or.reduce

    @staticmethod
    def astype(array: Array, dtype: Any) -> Array:
        return array.astype(dtype) if isinstance(array, np.ndarray) else np.dtype(dtype).type(array)

    @staticmethod
    def where(condition: Array, yes: Array, no: Array) -> Array:
        if isinstance(condition, np.ndarray):
            return np.where(condition, yes, no)
        chosen, other = (yes, no) if condition else (no, yes)
        return chosen if hasattr(chosen, "dtype") else other.dtype.type(chosen)

    @staticmethod
    def maximum(one: Array, other: Array) -> Array:
        return np.maximum(one, other) if isinstance(one, np.ndarray) else type(one)(other) if one < other else one

    @staticmethod
    def minimum(one: Array, other: Array) -> Array:
        return np.minimum(one, other) if isinstance(one, np.ndarray) else type(one)(other) if one > other else one

    def __reduce__(self) -> str:
        """A module can't be copied, and users copy and pickle their exams."""
        return "NUMPY"


NUMPY = _NumPy()


def namespace() -> Namespace:
    """NumPy, unless `--device` has chosen a GPU."""
    if current_device() == "cpu":
        return NUMPY
    from array_api_compat import torch

    return torch


def on_host(array: Array) -> NDArray[Any]:
    """An array of NumPy or torch, as one of NumPy."""
    return cast("NDArray[Any]", array if isinstance(array, (np.ndarray, np.generic)) else array.numpy(force=True))


def float32(xp: Namespace, values: object) -> Array:
    return xp.asarray(np.array(values, dtype=np.float32, order="C"))


def softmax(xp: Namespace, logits: Array, axis: int) -> Array:
    weight = xp.exp(logits - xp.max(logits, axis=axis, keepdims=True))
    return weight * (1 / xp.sum(weight, axis=axis, keepdims=True))


def sigmoid(xp: Namespace, log_odds: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * log_odds)
