"""The methods, by name."""

from __future__ import annotations

from typing import Any, NamedTuple

from wherenext.demos.methods.drqn import DRQN, Cloning
from wherenext.demos.methods.method import Method
from wherenext.demos.methods.waiting import Waiting
from wherenext.demos.settings import STREAMS
from wherenext.files.suggest import look_up
from wherenext.runs.settings import Layer

OURS = "wherenext"


class Entry(NamedTuple):
    kind: type[Method[Any]]
    defining: dict[str, Any]
    """The settings that make it what it is called."""

    def layers(self, preset: str) -> list[Layer]:
        return [(f"preset {preset}", look_up("preset", preset, self.kind.presets)), ("--method", self.defining)]


METHODS: dict[str, Entry] = {
    OURS: Entry(Waiting, {}),
    **{str(stream): Entry(DRQN, {"streams": [stream]}) for stream in STREAMS},
    "drqn": Entry(DRQN, {}),
    "cloning": Entry(Cloning, {}),
    **{stream: Entry(DRQN, {"streams": [stream]}) for stream in ("motion", "speech")},
    "cloning-same": Entry(Cloning, {"streams": ["motion", "speech"]}),
}


def find_method(name: str) -> Entry:
    return look_up("method", name, METHODS)
