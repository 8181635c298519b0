"""A dataset folder: `dataset.json`, which lists the episodes, and a `.npy` file of ticks for each recording."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from wherenext.demos.streams import Ticks, tick_type
from wherenext.files.atomic import open_atomically, write_atomically
from wherenext.files.errors import MISSING, InputError, refuse_newer
from wherenext.files.text import read_whole

FORMAT = 1
INDEX = "dataset.json"
Action = Literal["prompt", "reward", "end"]
ACTIONS: tuple[Action, ...] = ("prompt", "reward", "end")
RESPONSES = {"none": 0.4, "wave": 0.24, "speech": 0.24, "both": 0.12}
"""What a scripted observation holds, and how often."""
USUAL_VOICE = 2.5
"""The seconds that the published robot takes to greet or prompt."""
SCRIPTED = "The labels are scripted: these episodes were assembled from clips, and no person operated a robot."


class Observation(BaseModel):
    """The ticks between two actions, labelled by the one that closes them."""

    start: NonNegativeInt
    end: NonNegativeInt
    action: Action
    prompts: NonNegativeInt
    """How many came before it."""
    voice: NonNegativeInt = 0
    """The first ticks, in which the robot itself was speaking."""
    response: str | None = None
    onset: float | None = None
    """Seconds from the start to the response. These two are known only from a script, and are never trained on."""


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
    episodes: list[Episode]


class Case(NamedTuple):
    """One decision."""

    episode: Episode
    number: int

    @property
    def observation(self) -> Observation:
        return self.episode.observations[self.number]

    @property
    def next(self) -> Case | None:
        return Case(self.episode, self.number + 1) if self.number + 1 < len(self.episode.observations) else None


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
        if ticks.dtype != tick_type(self.index.side) or not all(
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
    coverage: dict[str, float]
    """The share of ticks that were `seen`, and that were `heard`."""


def write_ticks(folder: Path, number: int, side: int, ticks: Iterable[Ticks]) -> Written:
    """Write ticks as they come. If they raise an error, nothing is left."""
    path = folder / "ticks" / f"{number:06}.npy"
    count, checksum, present = 0, 0, {"seen": 0, "heard": 0}
    header = {"descr": tick_type(side).descr, "fortran_order": False}
    with open_atomically(path) as file:
        # NumPy pads the header so that the length of the first axis can be rewritten in place.
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0,)})
        for some in ticks:
            file.write(content := some.tobytes())
            checksum = zlib.crc32(content, checksum)
            count += len(some)
            present = {flag: total + int(some[flag].sum()) for flag, total in present.items()}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count,)})
    return Written(path.name, checksum, {flag: total / max(count, 1) for flag, total in present.items()})
