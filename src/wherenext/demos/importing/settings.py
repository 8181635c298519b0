"""How recordings are read."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from wherenext.demos.actions import GREETING, Actions
from wherenext.demos.dataset import USUAL_VOICE
from wherenext.demos.frames import SIDE, WHOLE, Region
from wherenext.runs.settings import Layered

GREET, IGNORED = "(greeting)", "(ignored)"
"""What a label may mean, besides an action."""
_CODES = {"prompt": "1", "reward": "2", "end": "3"}
"""The published ones."""


def _listed(value: object) -> tuple[str, ...]:
    words = value if isinstance(value, list | tuple) else str("" if value is None else value).split(",")
    return tuple(text for word in words if (text := str(word).strip()))


Words = Annotated[tuple[str, ...], BeforeValidator(_listed)]
"""A list, or text that commas divide."""
Seconds = Annotated[float, Field(ge=0, le=60)]


class ImportSettings(Layered):
    action_topic: str = "/action_finished"
    image_topic: str | None = "/nao_robot/camera/top/camera/image_raw"
    audio_topic: str | None = "/nao_robot/microphone/naoqi_microphone/audio_raw"
    audio_rate: int = Field(16_000, ge=8000, le=384_000)
    audio_channels: int = Field(1, ge=1, le=64)
    """These two are for messages that don't say."""

    actions: Words = ()
    ending: Words = ()
    needs_response: Words = ()
    """A lab's own actions, those that end an episode, and any that are never taken without a response."""
    ignore: Words = ()
    """Labels that are not the robot's decisions."""
    spellings: dict[str, Words] = Field(default_factory=dict)
    greet: Words = ("0",)
    prompt: Words = ()
    reward: Words = ()
    end: Words = ()
    """What each action is called, besides its own name."""
    voice: Seconds = USUAL_VOICE
    """How long the robot takes to greet or prompt. A bag marks the end of that, and a CSV file the start."""
    reward_seconds: Seconds = 1.0
    """How long after a reward began a bag marks it."""
    durations: dict[str, Seconds] = Field(default_factory=dict)
    """The same, for any action by name."""

    region: Region = WHOLE
    participant: str | None = None
    side: int = Field(SIDE, ge=32, le=512)
    record_fps: float = Field(15, ge=1, le=240)
    """The frame rate of the TFRecords, which don't say."""

    @field_validator("participant", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, int) else value

    @model_validator(mode="after")
    def _names_its_actions(self) -> Self:
        spelt = {name for name in _CODES if getattr(self, name)} | {*self.spellings, *self.durations}
        if unknown := spelt - set(self.action_set.names):
            raise ValueError(f"{min(unknown)!r:.50} is none of the actions {', '.join(self.action_set.names)}")
        self.action("")  # which finds any label that is given two meanings
        return self

    @cached_property
    def action_set(self) -> Actions:
        if not (self.actions or self.ending or self.needs_response):
            return GREETING
        names = self.actions or GREETING.names
        # Beside a lab's own actions, the greeting's keep their meanings unless the lab says otherwise.
        ending, answers = (
            tuple(name for name in own if name in names) for own in (GREETING.ending, GREETING.needs_response)
        )
        try:
            return Actions(names=names, ending=self.ending or ending, needs_response=self.needs_response or answers)
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    @property
    def topics(self) -> tuple[str | None, ...]:
        return self.action_topic, self.image_topic, self.audio_topic

    @property
    def labels(self) -> dict[str, Any]:
        """What the user has said of labels, and of how late a bag marks them."""
        said = {"ignore", "spellings", "greet", *_CODES, "reward_seconds", "durations"}
        return self.model_dump(mode="json", include=said, exclude_unset=True)

    def action(self, label: object) -> str | None:
        """The action that a label means, `GREET` or `IGNORED`, if it is known."""
        return self._meanings.get(_plain(label))

    def lead(self, action: str | None) -> float:
        """How long after an action began a bag marks it."""
        if action in self.durations:
            return self.durations[action]
        if action in self.action_set.ending:
            return 0 if action == "end" else self.reward_seconds
        return self.voice

    @cached_property
    def _meanings(self) -> dict[str, str]:
        """What the user has said comes before the published names and codes."""
        given = {name: (name, *self.spellings.get(name, ())) for name in self.action_set.names}
        given |= {name: (*given[name], *getattr(self, name)) for name in _CODES if name in given}
        given |= {IGNORED: self.ignore, GREET: self.greet if "greet" in self.model_fields_set else ()}
        meanings: dict[str, str] = {}
        for meaning, labels in given.items():
            for label in labels:
                if meanings.setdefault(_plain(label), meaning) != meaning:
                    raise ValueError(f"{label!r:.50} can't mean both {meanings[_plain(label)]} and {meaning}")
        published = {_plain(label): GREET for label in ("greet", *self.greet)}
        if self.action_set.names == GREETING.names:
            published |= {code: name for name, code in _CODES.items() if len(given[name]) == 1}
        return published | meanings

    def participant_of(self, path: Path) -> str:
        return self.participant or participants_folder(path).name


def participants_folder(path: Path) -> Path:
    """The folder that a recording is in, above any `compliant` or `noncompliant`."""
    return next(own for own in path.resolve().parents if own.name.casefold() not in ("compliant", "noncompliant"))


def _plain(label: object) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", str(label).strip().casefold())
