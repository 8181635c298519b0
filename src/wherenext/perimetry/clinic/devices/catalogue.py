"""Perimeters as an exam's file describes them."""

from __future__ import annotations

from typing import Literal
from urllib.parse import urlsplit

from wherenext.files.errors import InputError
from wherenext.perimetry.clinic.devices.link import Link
from wherenext.perimetry.clinic.devices.octopus import SETTINGS_FOLDER, Octopus
from wherenext.perimetry.clinic.devices.opi import OpiServer
from wherenext.perimetry.clinic.devices.perimeter import Perimeter
from wherenext.perimetry.clinic.devices.simulated import SimulatedPatient
from wherenext.perimetry.core.scale import ZERO_DB_ASB
from wherenext.perimetry.io.exam_file import Stored
from wherenext.perimetry.simulation.people import observer_named

PORT = 50001


class Device(Stored):
    kind: Literal["simulated", "opi", "octopus"]
    host: str = "127.0.0.1"
    port: int = PORT
    scale: int = ZERO_DB_ASB
    settings_folder: str = SETTINGS_FOLDER
    truth: tuple[tuple[float, float, float], ...] = ()
    observer: str = "clinic"
    visit: str | None = None
    """An id that the two exams share, if the eyes were interleaved."""
    field_of_view: tuple[float, float] | None = None
    """As the perimeter gave it. Without it, the result of an exam on an OPI display has a caution."""

    def perimeter(self, timeout: float) -> Perimeter:
        if self.kind == "simulated":
            return SimulatedPatient(self.truth, observer_named(self.observer))
        link = Link(self.host, self.port, timeout)
        return OpiServer(link) if self.kind == "opi" else Octopus(link, self.scale, self.settings_folder)


def address(text: str) -> dict[str, object]:
    """The kind, and any host and port, from `simulated`, `opi`, `opi://HOST` or `octopus://HOST:PORT`."""
    kind, _, rest = text.strip().partition(":")
    try:
        place = urlsplit(f"//{rest.removeprefix('//')}")
        found = {"kind": kind.casefold(), "host": place.hostname, "port": place.port}
        if place.path.strip("/") or (place.hostname or "").isdigit() or (rest and found["kind"] == "simulated"):
            raise ValueError
        Device.model_validate(given := {key: value for key, value in found.items() if value})
    except ValueError:
        raise InputError(f"--perimeter is simulated, opi://HOST:PORT or octopus://HOST:PORT, not {text!r}") from None
    return dict(given)
