"""Where tensors live.

Code never names a device. It makes tensors with torch's constructors, `torch.as_tensor` among them, and reads them
with `.numpy(force=True)`. `computing_on` then moves all of it, and files hold no trace of where they were made.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

from wherenext.files.errors import InputError


@contextmanager
def computing_on(device: str, who: str = "--device") -> Iterator[None]:
    """`cpu`, `cuda`, or `auto` for CUDA if there is any. The CPU costs nothing, not even the import of torch."""
    if (device == "cpu" and current_device() == "cpu") or (device == "auto" and not find_spec("torch")):
        yield
        return
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        cause = "no GPU is visible" if torch.version.cuda else f"torch {torch.__version__} was built without it"
        raise InputError(f"CUDA can't be used, as {cause}; choose --device cpu", who)
    if device == "auto":
        with computing_on("cuda" if torch.cuda.is_available() else "cpu"):
            yield
        return
    # TF32 keeps 10 bits of a number, so with it a network would not give on one device what it learned on the other.
    exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    # The optimiser keeps all weights in one tensor. Repacking them, as this warning advises, would take them from it.
    warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
    try:
        with torch.device(device), exact:
            yield
    except torch.OutOfMemoryError as error:
        raise MemoryError("The GPU is full.") from error


def current_device() -> str:
    torch = sys.modules.get("torch")
    return str(torch.empty(0).device.type) if torch else "cpu"


@contextmanager
def one_thread() -> Iterator[None]:
    """For jobs that must give the same outcome anywhere. The last bits that torch and NumPy's BLAS give depend on
    their number of threads, and an agent that chooses what to measure next turns them into another choice.

    Also for small steps that someone waits for. If another program holds a core, threads wait up to 100 ms for it.
    """
    torch = sys.modules.get("torch")  # work that needs it has loaded it
    pools = [(pool, pool.get_num_threads()) for pool in (*_blas(), *([torch] if torch else []))]
    shared = [(pool, threads) for pool, threads in pools if threads != 1]
    for pool, _ in shared:
        pool.set_num_threads(1)
    try:
        yield
    finally:
        for pool, threads in shared:
            pool.set_num_threads(threads)


@cache
def _blas() -> list[Any]:
    """threadpoolctl's own `limit` reads every library's details at each call, which takes longer than a flash."""
    import numpy  # noqa: F401 (it loads the library)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
