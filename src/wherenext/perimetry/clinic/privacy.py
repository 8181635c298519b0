"""Stored exams are for their owner alone."""

import os
import warnings
from pathlib import Path

_OWNER, _OTHERS = 0o700, 0o077


def keep_private(path: Path) -> None:
    """For a file that an earlier release wrote, or that was copied back from a backup."""
    if os.name == "posix" and path.exists() and (mode := path.stat().st_mode) & _OTHERS:
        try:
            path.chmod(mode & _OWNER)
        except OSError as error:
            warnings.warn(f"other users can read {path}, and it can't be changed: {error.strerror}", stacklevel=1)
