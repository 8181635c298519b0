"""The clips that episodes are assembled from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wherenext.demos.frames import SIDE, shrink, square
from wherenext.demos.importing.media import SOUND_SUFFIXES, VIDEO_SUFFIXES, read_media
from wherenext.demos.streams import Frame, Samples, Sound
from wherenext.files.errors import MISSING, InputError
from wherenext.files.folders import find_files

FPS, RATE = 25, 8000
_LONGEST = 60
"""Seconds of a clip that are used."""
Film = NDArray[np.uint8]
"""[frames, side, side, 3], at `FPS`."""


@dataclass(frozen=True)
class Clips:
    """Each by the person, the speaker or the fold that it belongs to."""

    films: dict[str, list[tuple[str, Film]]]
    """Each with the name of its movement."""
    speech: dict[str, list[Samples]]
    noises: dict[str, list[Samples]]


def read_clips(folder: Path, skipped: list[InputError], responses: Sequence[str] = ("wave",)) -> Clips:
    """`video/PERSON_MOVEMENT`, `speech/SPEAKER_...` and `noise/FOLD_...`.

    Each person needs a movement whose name starts with each of `responses`, and some other.
    """
    if not folder.exists():
        raise InputError(MISSING, folder)
    clips = Clips(defaultdict(list), defaultdict(list), defaultdict(list))
    for part, suffixes in (("video", VIDEO_SUFFIXES), ("speech", SOUND_SUFFIXES), ("noise", SOUND_SUFFIXES)):
        for path in find_files(folder / part, suffixes):
            owner, _, rest = path.stem.casefold().partition("_")
            try:
                if part == "video":
                    film = _film(path)
                    clips.films[owner].append((rest, film))
                else:
                    samples = _samples(path)
                    (clips.speech if part == "speech" else clips.noises)[owner].append(samples)
            except InputError as error:
                skipped.append(error)
    for person, films in sorted(clips.films.items()):
        if len({next(filter(name.startswith, responses), None) for name, _ in films}) <= len(responses):
            cause = f"{person} needs a {', a '.join(responses)} and some other movement"
            skipped.append(InputError(cause, folder / "video"))
            del clips.films[person]
    for part, owners in (
        ("video/PERSON_wave.mp4", clips.films),
        ("speech/SPEAKER_x.wav", clips.speech),
        ("noise/FOLD_x.wav", clips.noises),
    ):
        if len(owners) < 3:
            raise InputError(
                f"to be split three ways, clips such as {part} need 3 owners, and have {len(owners)}", folder
            )
    return clips


def _film(path: Path) -> Film:
    events = takewhile(lambda event: event.time < _LONGEST, read_media(path))
    frames = [Frame(event.time, square(shrink(event.pixels, SIDE))) for event in events if isinstance(event, Frame)]
    if len(frames) < 2:
        raise InputError("it has no moving picture", path)
    times = np.array([frame.time for frame in frames])
    shown = np.searchsorted(times, np.arange(times[0], times[-1] + 1e-3, 1 / FPS) + 1e-3) - 1
    return np.stack([frames[index].pixels for index in shown])


def _samples(path: Path) -> Samples:
    events = takewhile(lambda event: event.time < _LONGEST, read_media(path, RATE))
    pieces = [event.samples for event in events if isinstance(event, Sound)]
    if not any(piece.any() for piece in pieces):
        raise InputError("it is silent", path)
    return np.concatenate(pieces)
