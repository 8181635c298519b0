"""A dataset folder: `dataset.json`, which lists the episodes, and a `.npy` file of ticks for each recording."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, JsonValue, NonNegativeInt, ValidationError, model_validator

from wherenext.demos.actions import GREETING, Actions
from wherenext.demos.frames import WHOLE, Region
from wherenext.demos.streams import TICK, Ticks, tick_type
from wherenext.files.atomic import open_atomically, write_atomically
from wherenext.files.errors import MISSING, InputError, refuse_newer
from wherenext.files.text import read_whole

FORMAT = 2
INDEX = "dataset.json"
NO_RESPONSE = "none"
USUAL_VOICE = 2.5
"""The seconds that the published robot takes to greet or prompt."""
SCRIPTED = "The labels are scripted: these episodes were assembled from clips, and no person operated a robot."
NO_SPEECH = "The voice detector can't be used, as this dataset holds TFRecords or is of format 1."


class Observation(BaseModel):
    """The ticks between two actions, labelled by the one that closes them."""

    start: NonNegativeInt
    end: NonNegativeInt
    action: str
    prompts: NonNegativeInt
    """How many actions came before it in its episode."""
    voice: NonNegativeInt = 0
    """The first ticks, in which the robot itself was speaking."""
    response: str | None = None
    onset: float | None = None
    """Seconds from the start to the response. These two are known only from a script, and are never trained on."""

    @property
    def seconds(self) -> float:
        return (self.end - self.start) * TICK

    def too_soon(self, seconds: float) -> bool:
        """Whether an action at this time comes before what called for it: the response, or else the end of the wait.

        Only a script can say.
        """
        if self.response == NO_RESPONSE:
            return seconds < self.seconds - TICK / 2
        return self.onset is not None and seconds <= self.onset + 1e-6


class Episode(BaseModel):
    file: str = Field(pattern=r"^[\w-]+\.npy$")
    checksum: int
    source: str
    participant: str
    shares: list[str] = []
    """What else must stay on one side of a split, such as a speaker."""
    observations: list[Observation] = Field(min_length=1)


class Index(BaseModel):
    format: int = FORMAT
    side: int = Field(ge=16, le=512)
    scripted: bool
    actions: Actions = GREETING
    region: Region = WHOLE
    labels: dict[str, JsonValue] = {}
    """The import's settings that say what labels mean, so that a run reads a recording's in the same way."""
    speech: bool = False
    """Whether the voice detector heard every recording. It needs the sound itself, and came with format 2."""
    notices: list[str] = []
    """What importing left out or mended."""
    episodes: list[Episode]

    @model_validator(mode="after")
    def _names_its_actions(self) -> Self:
        if any(own.action not in self.actions.names for episode in self.episodes for own in episode.observations):
            raise ValueError("an observation's action is not one of the dataset's")
        return self


class Case(NamedTuple):
    """One decision."""

    episode: Episode
    number: int

    @property
    def observation(self) -> Observation:
        return self.episode.observations[self.number]

    @property
    def history(self) -> tuple[str, ...]:
        """The episode's earlier actions. A published record may start after a prompt."""
        earlier = tuple(own.action for own in self.episode.observations[: self.number])
        return ("prompt",) * min(self.episode.observations[0].prompts, 1) + earlier

    @property
    def next(self) -> Case | None:
        return Case(self.episode, self.number + 1) if self.number + 1 < len(self.episode.observations) else None


def median_seconds(cases: Sequence[Case]) -> dict[str, float]:
    """How long the demonstrator usually waited before each action that they took."""
    shown = [case.observation for case in cases]
    return {
        action: round(median(own.seconds for own in shown if own.action == action), 6)
        for action in sorted({own.action for own in shown})
    }


@dataclass(frozen=True)
class Dataset:
    path: Path
    index: Index

    @classmethod
    def open(cls, path: Path) -> Dataset:
        if not (file := path / INDEX).is_file():
            cause = f"not a dataset: it has no {INDEX}; make one with `demos import` or `demos assemble`"
            raise InputError(cause if path.exists() else MISSING, path)
        try:
            fields = json.loads(read_whole(file, max_megabytes=200))
            refuse_newer(fields["format"], FORMAT, file)
            return cls(path, Index.model_validate(fields))
        except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError, RecursionError) as error:
            raise InputError("the list of episodes is damaged, or is not a wherenext dataset's", file) from error

    def save(self) -> None:
        """The index is written last, so a folder that has one is whole."""
        write_atomically(self.path / INDEX, self.index.model_dump_json(indent=1) + "\n")

    @property
    def cases(self) -> list[Case]:
        return [Case(own, number) for own in self.index.episodes for number in range(len(own.observations))]

    def recording(self, episode: Episode) -> Ticks:
        """Mapped from the disk, not read."""
        path = self.path / "ticks" / episode.file
        try:
            ticks: Ticks = np.load(path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError("this file of the dataset is missing or damaged", path) from error
        if ticks.dtype != tick_type(self.index.side, speech=self.index.format > 1) or not all(
            o.start < o.end <= len(ticks) for o in episode.observations
        ):
            raise InputError(f"this file doesn't match {INDEX}", path)
        return ticks

    def ticks(self, case: Case) -> Ticks:
        return self.recording(case.episode)[case.observation.start : case.observation.end]

    def verify(self) -> None:
        for episode in {episode.file: episode for episode in self.index.episodes}.values():
            if zlib.crc32(self.recording(episode).view(np.uint8).data) != episode.checksum:
                raise InputError("this file is damaged: its checksum doesn't match", self.path / "ticks" / episode.file)


class Written(NamedTuple):
    file: str
    checksum: int
    present: NDArray[np.bool_]
    """[ticks, 2]: whether each was seen, and whether it was heard."""


def write_ticks(folder: Path, number: int, side: int, ticks: Iterable[Ticks]) -> Written:
    """Write ticks as they come. If they raise an error, nothing is left."""
    path = folder / "ticks" / f"{number:06}.npy"
    checksum, present = 0, bytearray()
    header = {"descr": tick_type(side).descr, "fortran_order": False}
    with open_atomically(path) as file:
        # NumPy pads the header so that the length of the first axis can be rewritten in place.
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0,)})
        for some in ticks:
            file.write(content := some.tobytes())
            checksum = zlib.crc32(content, checksum)
            present += np.stack([some["seen"], some["heard"]], axis=1).tobytes()
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (len(present) // 2,)})
    return Written(path.name, checksum, np.frombuffer(present, bool).reshape(-1, 2))
