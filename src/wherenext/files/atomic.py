"""Files that are either wholly old or wholly new."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomically(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that replaces `path` in one step when the block ends. Its folder is made if need be.

    After an error, a kill or a full disk, `path` still holds what it held before. A file that is replaced keeps its
    permissions, and a link stays a link. A new file that is `private` is for its owner alone.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path.resolve()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    kept = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    mode = 0o600 if private or kept is not None else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if kept is not None:
            draft.chmod(kept)
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str, *, private: bool = False) -> None:
    """Text is written as UTF-8."""
    with open_atomically(path, private=private) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def remove_drafts(folder: Path) -> None:
    """Delete what killed writers left in a folder that nobody else is writing to."""
    for draft in folder.glob(".*.part"):
        draft.unlink()
