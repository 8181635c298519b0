"""The Open Perimetry Interface's JSON server, which drives the Tempo and imo, screens and headsets."""

from __future__ import annotations

import json
import math
import time
from typing import Any

from wherenext.perimetry.clinic.devices.link import Link
from wherenext.perimetry.clinic.devices.perimeter import DeviceError, NotShown, Response
from wherenext.perimetry.core.scale import BACKGROUND, FLASH_MS, RESPONSE_WINDOW_MS, SIZE_III, db_between, increment
from wherenext.perimetry.io.exam_file import Flash

_RETRY_SECONDS = 0.25


class OpiServer:
    def __init__(self, link: Link) -> None:
        self._link, self._eye = link, ""

    def open(self, eye: str) -> int:
        self._eye = "left" if eye == "OS" else "right"
        self._link.connect()
        self._call({"command": "initialize", "ip": self._link.host, "port": self._link.port})
        about = self._call({"command": "query"})
        self._call({"command": "setup", "eye": self._eye, "bgLum": BACKGROUND})
        # The server clamps what it can't show and doesn't say so, so such a stimulus must never be asked for.
        brightest = about.get("maxLum")
        if not isinstance(brightest, int | float) or not BACKGROUND < brightest < math.inf:
            raise DeviceError(f"the perimeter's maxLum is {brightest!r:.40}, and must be over {BACKGROUND:g} cd/m^2")
        return max(math.ceil(db_between(increment(0), brightest - BACKGROUND) - 1e-9), 0)

    def show(self, flash: Flash) -> Response:
        stimulus = {
            "eye": self._eye,
            "x": flash.x,
            "y": flash.y,
            "sx": SIZE_III,
            "sy": SIZE_III,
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
