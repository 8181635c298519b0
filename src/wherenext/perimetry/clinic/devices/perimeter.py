"""What an exam needs from a device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from wherenext.files.errors import NothingWorked
from wherenext.perimetry.clinic.devices.display import Display
from wherenext.perimetry.io.exam_file import Flash, Setup


class DeviceError(NothingWorked):
    """The perimeter can't go on: the link is down, a reply is late, or it said something that we can't read."""


class NotShown(DeviceError):
    """The perimeter answered with an error. The link is still good."""


class Response(NamedTuple):
    seen: bool
    ms: float | None = None
    seconds: float | None = None
    """How long the flash would have taken, from a perimeter that doesn't take that long."""


class Perimeter(Protocol):
    def open(self, setups: Sequence[Setup]) -> Display:
        """Get ready for one eye's exam, or for one of each eye."""

    def show(self, flash: Flash, setup: Setup) -> Response:
        """Show a flash of the exam that has this setup."""

    def close(self) -> None:
        """Never raises, and may be called at any time."""
