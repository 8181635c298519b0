"""One image or slide, and what is known of it without opening it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from wherenext.files.errors import InputError
from wherenext.histology.data.breakhis import parse_name


@dataclass(frozen=True)
class Specimen:
    """Text that isn't known is empty."""

    path: Path
    label: str = ""
    case: str = ""
    slide: str = ""
    magnification: int | None = None
    subtype: str = ""
    """BreakHis's code, if the name or the record gives one."""
    part: str = ""
    """`training`, `validation` or `test`, if the user has chosen."""
    offset: int | None = None
    """Where its record starts, if `path` is a TFRecord file."""

    @classmethod
    def named(cls, path: Path) -> Specimen:
        """With all that the file's name says."""
        if name := parse_name(path.name):
            return cls(path, "", name.case, name.slide, name.magnification, name.subtype)
        return cls(path)

    def absolute(self) -> Specimen:
        """The same from any working folder, such as a worker's."""
        return replace(self, path=self.path.absolute())

    def blamed(self, error: InputError) -> InputError:
        """The error, under the name that the user knows this specimen by."""
        return InputError(error.cause, self.name, error.place)

    @property
    def name(self) -> str:
        return str(self.path) if self.offset is None else f"{self.path}#{self.offset}"
