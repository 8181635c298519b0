"""The Octopus 900, through the OPI server that runs beside EyeSuite."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from wherenext.files.errors import InputError
from wherenext.perimetry.clinic.devices.display import Display
from wherenext.perimetry.clinic.devices.link import Link
from wherenext.perimetry.clinic.devices.perimeter import DeviceError, NotShown, Response
from wherenext.perimetry.core.scale import FLASH_MS, RESPONSE_WINDOW_MS, ZERO_DB_ASB, db_between
from wherenext.perimetry.io.exam_file import Flash, Setup

SETTINGS_FOLDER = "C:/ProgramData/Haag-Streit/EyeSuite/"
SCALES = (ZERO_DB_ASB, 4000)
"""What the device may be told to call 0 dB, in asb."""

_GOLDMANN = {"III": 3, "V": 5}
_FIXATION_PERCENT = 50
_NUMBER = re.compile(r"-?\d{1,9}([.,]\d{1,20})?", re.ASCII)


class Octopus:
    def __init__(self, link: Link, scale: int, settings_folder: str) -> None:
        if scale not in SCALES:
            raise InputError(f"the Octopus's scale is 10000 or 4000 asb, not {scale}")
        if '"' in settings_folder or not settings_folder.isprintable():
            raise InputError("EyeSuite's settings folder can't have a quote or a line break in its name")
        self._link, self._scale, self._white = link, scale, 0
        self._folder = settings_folder.replace("\\", "/").removesuffix("/") + "/"
        self._shift = db_between(ZERO_DB_ASB, scale)

    def open(self, setups: Sequence[Setup]) -> Display:
        (setup,) = setups
        self._link.connect()
        side, full_scale = "left" if setup.eye == "OS" else "right", int(self._scale == ZERO_DB_ASB)
        self._order(f'OPI_INITIALIZE "{self._folder}" {side} 0 0 {full_scale} NA')
        self._white, *background = map(self._constant, ("STIM_WHITE", "BG_WHITE", "BG_10", "FIX_CENTRE"))
        self._order(_words("OPI_SET_BACKGROUND", *background, _FIXATION_PERCENT))
        return Display(brightest=math.ceil(self._shift))

    def show(self, flash: Flash, setup: Setup) -> Response:
        x, y, db = (round(10 * value) for value in (flash.x, flash.y, flash.db - self._shift))
        size = _GOLDMANN[setup.size]
        # The next place depends on this answer, so the projector is told to stay where it is.
        request = _words("OPI_PRESENT_STATIC", x, y, db, size, FLASH_MS, RESPONSE_WINDOW_MS, self._white, x, y)
        reply = self._link.ask(request, RESPONSE_WINDOW_MS / 1000)
        error, *rest = (part.strip() for part in reply.split("|||"))
        if rest and error != "0":
            raise NotShown(f"the Octopus refused a flash: {error:.200}")
        if len(rest) < 2 or (seen := _number(rest[0])) not in (0, 1):
            raise self._link.unreadable(reply)
        ms = _number(rest[1])
        return Response(bool(seen), ms if seen and ms >= 0 else None)

    def close(self) -> None:
        self._link.close("OPI_CLOSE")

    def _order(self, request: str) -> None:
        if _number(reply := self._link.ask(request)) != 0:
            raise DeviceError(f"the Octopus answered {reply[:200]!r} to {request.split()[0]}")

    def _constant(self, name: str) -> int:
        if math.isnan(value := _number(reply := self._link.ask(f"OPI_GET_CONSTANT {name}"))):
            raise DeviceError(f"the Octopus answered {reply[:200]!r} when asked for {name}")
        return round(value)


def _words(*parts: object) -> str:
    return " ".join(map(str, parts))


def _number(text: str) -> float:
    """The server writes numbers in its computer's locale, so perhaps with a decimal comma."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
