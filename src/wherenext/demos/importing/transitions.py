"""The published TFRecords, each of which holds one transition."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wherenext.demos.actions import GREETING
from wherenext.demos.dataset import Observation
from wherenext.demos.importing.settings import ImportSettings
from wherenext.demos.streams import BANDS, HOPS, TICK, Frame, Ticker, Ticks, ticks_covering
from wherenext.files.records import Record

_DECIBELS = 80
"""What the records' 0..255 is taken to span."""


def read_transition(record: Record, settings: ImportSettings) -> list[tuple[Observation, Ticks]]:
    """Its observation, and the next if there is one.

    Flow is computed again from the frames: the records' own is scaled frame by frame, so noise looks like motion.
    """
    parts: list[tuple[Observation, Ticks]] = []
    for suffix, action in (("", "act"), ("_t2", "pos_act")):
        length, code = _number(record, f"length{suffix}"), _number(record, action)
        if suffix and not length:
            break
        if code not in (1, 2, 3) or length < 1:
            raise record.error(
                f"its {action} is {code} and its length{suffix} {length}, where 1 to 3 and some frames are needed"
            )
        ticks = np.concatenate(list(_ticks(record, suffix, length, settings)))
        start, prompts = sum(len(own) for _, own in parts), int(_number(record, "pre_act") > 0) + len(parts)
        voice = ticks_covering(settings.voice)
        parts.append(
            (
                Observation(
                    start=start, end=start + len(ticks), action=GREETING.names[code - 1], prompts=prompts, voice=voice
                ),
                ticks,
            )
        )
    return parts


def _ticks(record: Record, suffix: str, length: int, settings: ImportSettings) -> Iterator[Ticks]:
    frames = _array(record, f"image_raw{suffix}", "img", length, np.uint8)
    # Each frame has a window of the spectrogram, whose last column is the newest.
    columns = _array(record, f"audio_raw{suffix}", "aud", length, np.float64)[:, :, -1, 0]
    if frames.shape[3] != 3 or not np.isfinite(columns).all():
        raise record.error("its frames don't have three colours, or its sound isn't finite")
    bands = np.stack([np.interp(np.linspace(0, 1, BANDS), np.linspace(0, 1, len(own)), own) for own in columns])
    ticker, fps = Ticker(0, settings.side, settings.region), settings.record_fps
    for number, frame in enumerate(frames, start=1):
        ticker.add(Frame(number / fps, frame[..., ::-1]))
        for tick in ticker.ready(until=number / fps + (TICK - 1e-3) * (number == length)):
            shown = (ticker.count - 1 + np.arange(HOPS) / HOPS) * TICK * fps
            tick["audio"], tick["heard"] = (
                (bands[shown.astype(int).clip(max=length - 1)].clip(0, 255) / 255 - 1) * _DECIBELS,
                True,
            )
            yield tick


def _array(record: Record, name: str, prefix: str, length: int, dtype: type[np.generic]) -> NDArray[Any]:
    shape, content = (length, *(_number(record, f"{prefix}_{axis}") for axis in "hwc")), record.values(name)[0]
    if not isinstance(content, bytes) or min(shape) < 1 or len(content) != math.prod(shape) * np.dtype(dtype).itemsize:
        raise record.error(f"its {name} doesn't hold {' x '.join(map(str, shape))} values")
    return np.frombuffer(content, dtype).reshape(shape)


def _number(record: Record, name: str) -> int:
    if not isinstance(value := record.values(name)[0], int):
        raise record.error(f"its {name} is not a whole number")
    return value
