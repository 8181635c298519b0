"""The agent's linear algebra runs on one thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
"""Finding them takes milliseconds."""
_lock = threading.RLock()
"""The limit is the whole process's, so two threads must not set and restore it in turns."""


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On matrices this small, more threads make a suggestion several times slower. Workers have one too."""
    with _lock, _libraries().limit(limits=1, user_api="blas"):
        yield
