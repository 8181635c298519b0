"""One image or slide, and what is known of it without opening it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from wherenext.files.errors import InputError
from wherenext.histology.data.breakhis import parse_name

BAG_SUFFIXES = frozenset({".h5", ".hdf5", ".pt"})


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
    region: Path | None = None
    """A GeoJSON file that outlines the part to read."""
    mpp: float | None = None
    """What the user says that it was scanned at, whatever its file says."""
    picture: Path | None = None
    """A feature bag's slide, to draw on."""
    unscaled: bool = False
    """It is read as it is stored, as the run that lists it always has, though it may state a resolution."""

    @classmethod
    def named(cls, path: Path) -> Specimen:
        """With all that the file's name says."""
        if name := parse_name(path.name):
            return cls(path, "", name.case, name.slide, name.magnification, name.subtype)
        return cls(path)

    def absolute(self) -> Specimen:
        """The same from any working folder, such as a worker's."""
        region, picture = (path and path.absolute() for path in (self.region, self.picture))
        return replace(self, path=self.path.absolute(), region=region, picture=picture)

    def blamed(self, error: InputError) -> InputError:
        """The error, under the name that the user knows this specimen by."""
        return InputError(error.cause, self.name, error.place)

    @property
    def is_bag(self) -> bool:
        return self.path.suffix.casefold() in BAG_SUFFIXES

    @property
    def name(self) -> str:
        return str(self.path) if self.offset is None else f"{self.path}#{self.offset}"
