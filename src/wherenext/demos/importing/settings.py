"""How recordings are read."""

from __future__ import annotations

import re
from pathlib import Path

from pydantic import Field, field_validator

from wherenext.demos.dataset import USUAL_VOICE
from wherenext.demos.streams import SIDE
from wherenext.files.errors import InputError
from wherenext.runs.settings import Layered

GREET = "greet"
NAMES = (GREET, "prompt", "reward", "end")
"""In the order of the published codes."""


class ImportSettings(Layered):
    action_topic: str = "/action_finished"
    image_topic: str | None = "/nao_robot/camera/top/camera/image_raw"
    audio_topic: str | None = "/nao_robot/microphone/naoqi_microphone/audio_raw"
    audio_rate: int = Field(16_000, ge=8000, le=384_000)
    audio_channels: int = Field(1, ge=1, le=64)
    """These two are for messages that don't say."""

    greet: str = "0"
    prompt: str = "1"
    reward: str = "2"
    end: str = "3"
    """What each action is called, besides its own name. Commas part several spellings."""
    voice: float = Field(USUAL_VOICE, ge=0, le=60)
    """The seconds that the robot takes to greet or prompt. A bag marks the end of that, and a CSV file the start."""
    reward_seconds: float = Field(1.0, ge=0, le=60)
    """How long after a reward began a bag marks it."""

    participant: str | None = None
    side: int = Field(SIDE, ge=32, le=512)
    record_fps: float = Field(15, ge=1, le=240)
    """The frame rate of the TFRecords, which don't say."""

    @field_validator(*NAMES, "participant", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        return ",".join(map(str, value)) if isinstance(value, list) else str(value) if isinstance(value, int) else value

    def action(self, spelling: object) -> str:
        word = re.sub(r"^(\d+)\.0$", r"\1", str(spelling).strip().casefold())
        for name in NAMES:
            if word in (name, *(own.strip().casefold() for own in getattr(self, name).split(","))):
                return name
        raise InputError(
            f"{str(spelling)!r:.40} is none of {', '.join(NAMES)}; say which it is, as in --set prompt=ask"
        )

    def participant_of(self, path: Path) -> str:
        """Unless it is set: the folder that a recording is in, above any `compliant` or `noncompliant`."""
        folders = (folder.name for folder in path.resolve().parents)
        return self.participant or next(
            name for name in folders if name.casefold() not in ("compliant", "noncompliant")
        )
