"""What the user has said about the files that are being read. It holds for a whole command, or a whole call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from wherenext.files.errors import InputError


@dataclass(frozen=True)
class TableHints:
    encoding: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """A column's name for a meaning, such as `{"date": "Seen on"}`. An empty name says that no column has it."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"{self.encoding!r} is not an encoding, such as utf-8 or cp1250") from None


_GIVEN = ContextVar[TableHints]("table hints")


def table_hints() -> TableHints:
    return _GIVEN.get(TableHints())


@contextmanager
def reading_tables(**hints: Any) -> Iterator[None]:
    token = _GIVEN.set(replace(table_hints(), **hints))
    try:
        yield
    finally:
        _GIVEN.reset(token)
