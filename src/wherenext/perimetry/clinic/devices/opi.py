"""The Open Perimetry Interface's JSON server, which drives the Tempo and imo, screens and headsets."""

from __future__ import annotations

import json
import math
import time
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, PositiveFloat, ValidationError

from wherenext.perimetry.clinic.devices.display import Display
from wherenext.perimetry.clinic.devices.link import Link
from wherenext.perimetry.clinic.devices.perimeter import DeviceError, NotShown, Response
from wherenext.perimetry.clinic.protocol import DIAMETERS
from wherenext.perimetry.core.scale import BACKGROUND, FLASH_MS, MAX_DB, RESPONSE_WINDOW_MS, db_between, increment
from wherenext.perimetry.io.exam_file import Flash, Setup

_RETRY_SECONDS = 0.25
_SIDES = {"OD": "right", "OS": "left"}
_MOST_ROUNDING_DB = 0.5
"""A stimulus that is rounded by less is still nearer to its own dB than to the next."""


class _Report(BaseModel):
    """What the server says of its display. Older ones leave some of it out."""

    brightest: FiniteFloat = Field(alias="maxLum", gt=BACKGROUND)
    decimals: int | None = Field(None, alias="lumPrecision", ge=-3, le=300)
    """Luminance is rounded to this many."""
    fov: tuple[PositiveFloat, PositiveFloat] | None = None
    view: Annotated[Literal["MONO", "STEREO"], BeforeValidator(lambda mode: str(mode).upper())] | None = Field(
        None, alias="viewMode"
    )

    def display(self) -> Display:
        """The server clamps and rounds what it can't show and doesn't say so, so that must never be asked for."""
        brightest = max(math.ceil(db_between(increment(0), self.brightest - BACKGROUND) - 1e-9), 0)
        dimmest = next((db - 1 for db in range(brightest, MAX_DB + 1) if not self._survives_rounding(db)), MAX_DB)
        return Display(brightest, dimmest, self.fov, self.view == "STEREO")

    def _survives_rounding(self, db: int) -> bool:
        if self.decimals is None:
            return True
        shown = round(BACKGROUND + increment(db), self.decimals) - BACKGROUND
        return shown > 0 and abs(db_between(shown, increment(db))) < _MOST_ROUNDING_DB


class OpiServer:
    def __init__(self, link: Link) -> None:
        self._link = link

    def open(self, setups: Sequence[Setup]) -> Display:
        self._link.connect()
        self._call({"command": "initialize", "ip": self._link.host, "port": self._link.port})
        about = self._call({"command": "query"})
        about |= self._call({"command": "setup", "eye": "both", "bgLum": BACKGROUND})  # or one eye sees full white
        try:
            report = _Report.model_validate(about)
        except ValidationError as error:
            fault = error.errors()[0]
            key = str(fault["loc"][0])
            raise DeviceError(f"the perimeter's {key} is {about.get(key)!r:.40}: {fault['msg'].lower()}") from None
        if not report.fov:
            warnings.warn("the perimeter doesn't give its field of view, so check that the grid fits", stacklevel=1)
        if report.view != "STEREO" and not setups[1:]:
            other = _SIDES["OS" if setups[0].eye == "OD" else "OD"]
            warnings.warn(
                f"both eyes {'can' if report.view else 'may'} see this display, so cover the {other} eye", stacklevel=1
            )
        return report.display()

    def show(self, flash: Flash, setup: Setup) -> Response:
        stimulus = {
            "eye": _SIDES[setup.eye],
            "x": flash.x,
            "y": flash.y,
            "sx": DIAMETERS[setup.size],
            "sy": DIAMETERS[setup.size],
            "lum": BACKGROUND + increment(flash.db),  # the server adds no background
            "t": FLASH_MS,
            "color1": [1, 1, 1],
        }
        request = {"command": "present", "stim.length": 1, "w": RESPONSE_WINDOW_MS}
        answer = self._call(request | {name: [value] for name, value in stimulus.items()}, RESPONSE_WINDOW_MS / 1000)
        if answer.get("seen") not in (0, 1):
            raise self._link.unreadable(answer)
        ms = answer.get("time")
        timed = answer["seen"] and isinstance(ms, int | float) and 0 <= ms < math.inf
        return Response(bool(answer["seen"]), ms if timed else None)

    def close(self) -> None:
        self._link.close(json.dumps({"command": "close"}))

    def _call(self, request: dict[str, Any], linger: float = 0) -> dict[str, Any]:
        """The reply's `msg`, if it is an object. The engine starts in the background, so it may need asking again."""
        deadline = time.monotonic() + self._link.timeout
        while True:
            reply = _as_object(line := self._link.ask(json.dumps(request), linger))
            if "error" not in reply:
                raise self._link.unreadable(line)
            if reply.get("close"):
                self._link.close()
                raise DeviceError(f"the perimeter closed the link: {reply.get('msg')!s:.200}")
            if not reply["error"]:
                return _as_object(reply.get("msg"))
            if "not ready" not in str(reply.get("msg")).casefold() or time.monotonic() > deadline:
                raise NotShown(f"the perimeter refused {request['command']}: {reply.get('msg')!s:.200}")
            time.sleep(_RETRY_SECONDS)


def _as_object(value: object) -> dict[str, Any]:
    """Some versions of the server put an object in `msg` as JSON text."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
