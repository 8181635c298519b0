"""One writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wherenext.files.errors import InputError


@contextmanager
def locked(path: Path, refusal: str, patience: float = 0) -> Iterator[None]:
    """Hold a file or a folder against other processes. The system lets go if this one is killed."""
    lock = path / ".lock" if path.is_dir() else path.with_name(f".{path.name}.lock")
    try:
        held = FileLock(lock).acquire(timeout=patience)
    except Timeout:
        raise InputError(refusal, path) from None
    with held:
        yield
