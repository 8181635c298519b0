"""ROS's audio messages as sound."""

from __future__ import annotations

from typing import Any

import numpy as np

from wherenext.demos.importing.settings import ImportSettings
from wherenext.demos.streams import Samples
from wherenext.files.errors import InputError


def samples_of(message: Any, settings: ImportSettings) -> tuple[Samples, int]:
    """One channel and its rate: the first of NAO's microphones, or a mix of `audio_common_msgs`' 16-bit PCM."""
    if hasattr(message, "frequency"):
        channels = len(getattr(message, "channelMap", getattr(message, "channel_map", ()))) or 1
        return np.asarray(message.data[::channels] / 32768, dtype=np.float32), int(message.frequency)
    data = getattr(getattr(message, "audio", message), "data", None)
    if not isinstance(data, np.ndarray) or data.dtype.itemsize > 2:
        raise InputError(f"{message.__msgtype__} is not sound")
    channels = settings.audio_channels
    pcm = np.frombuffer(data.tobytes(), "<i2", data.nbytes // (2 * channels) * channels).reshape(-1, channels)
    return np.asarray(pcm.mean(1) / 32768, dtype=np.float32), settings.audio_rate


def is_mp3(message: Any) -> bool:
    """`audio_capture` publishes MP3 unless it is told otherwise, and each message then starts with a frame's header."""
    data = getattr(getattr(message, "audio", message), "data", None)
    if hasattr(message, "frequency") or not isinstance(data, np.ndarray) or len(data) < 4:
        return False
    return bool(data[0] == 0xFF and data[1] & 0xE6 == 0xE2 and data[2] & 0xF0 not in (0, 0xF0))
