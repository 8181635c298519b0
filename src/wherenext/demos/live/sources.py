"""Devices and streams, as FFmpeg opens them."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

import av
from av.container import InputContainer

from wherenext.demos.importing.decoding import FORMATS, tracks_of
from wherenext.files.errors import InputError

_SCHEMES = ("tcp", "udp", "rtp", "rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
_DRIVERS = ("v4l2", "alsa", "pulse", "oss", "avfoundation", "dshow", "lavfi")
_USUAL_DRIVERS = {
    "linux": {"video": "v4l2:{}", "audio": "alsa:{}"},
    "darwin": {"video": "avfoundation:{}:none", "audio": "avfoundation:none:{}"},
    "win32": {"video": "dshow:video={}", "audio": "dshow:audio={}"},
}
_STREAM_OPTIONS = {
    "format_whitelist": f"{FORMATS},rtsp,rtp,mpjpeg,nut",
    "protocol_whitelist": ",".join([*_SCHEMES, "tls"]),
    "analyzeduration": "1000000",
}
_TIMEOUTS = 10.0, 30.0
"""Seconds to wait for a source to open, and for its next packet."""


class LiveSource(NamedTuple):
    address: str
    kind: str | None = None
    """`video` or `audio`, to take only that."""

    @property
    def name(self) -> str:
        """Without any password or token."""
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", self.address)

    def open(self) -> InputContainer:
        address, driver, options = self.address, None, _STREAM_OPTIONS
        if "://" not in address:
            if address.partition(":")[0] not in _DRIVERS:
                address = _USUAL_DRIVERS.get(sys.platform, _USUAL_DRIVERS["linux"])[self.kind or "video"].format(
                    address
                )
            (driver, _, address), options = address.partition(":"), {}
        elif address.partition(":")[0] not in _SCHEMES:
            raise InputError(f"a stream's address starts with one of {', '.join(_SCHEMES)}", self.name)
        try:
            container = av.open(address, "r", driver, options, metadata_errors="replace", timeout=_TIMEOUTS)
        except av.FFmpegError as error:
            raise OSError(error.errno, f"it can't be opened ({error.strerror})", self.name) from None
        except ValueError:
            raise InputError(f"this build of PyAV has no driver {driver}", self.name) from None
        if not any(self.kind in (None, own.type) for own in tracks_of(container)):
            container.close()
            raise InputError(f"it has no {self.kind or 'video or audio'}", self.name)
        return container


Opened = Sequence[tuple[LiveSource, InputContainer]]
