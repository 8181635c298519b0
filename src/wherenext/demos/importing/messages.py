"""ROS's image and audio messages, as frames and sound."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from wherenext.demos.importing.settings import ImportSettings
from wherenext.demos.streams import Samples
from wherenext.files.errors import InputError
from wherenext.files.pictures import read_picture

_ENCODINGS = {
    **{"rgb8": (3, None), "bgr8": (3, cv2.COLOR_BGR2RGB), "8uc3": (3, cv2.COLOR_BGR2RGB)},
    **{"rgba8": (4, cv2.COLOR_RGBA2RGB), "bgra8": (4, cv2.COLOR_BGRA2RGB)},
    **{"mono8": (1, cv2.COLOR_GRAY2RGB), "8uc1": (1, cv2.COLOR_GRAY2RGB)},
    **{"yuv422": (2, cv2.COLOR_YUV2RGB_UYVY), "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY)},
    **{"yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2), "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2)},
}
"""The bytes of a pixel, and OpenCV's way to RGB."""


def pixels_of(message: Any) -> NDArray[np.uint8]:
    """From `sensor_msgs/Image` or `CompressedImage`."""
    if hasattr(message, "format"):
        return np.asarray(read_picture(message.data.tobytes(), "a compressed image"))
    if not hasattr(message, "encoding"):
        raise InputError(f"{message.__msgtype__} is not an image")
    if message.encoding.casefold() not in _ENCODINGS:
        raise InputError(f"images in {message.encoding!r:.30} can't be read, only those in {', '.join(_ENCODINGS)}")
    depth, conversion = _ENCODINGS[message.encoding.casefold()]
    step = message.step or message.width * depth
    if not 0 < message.width * depth <= step or not 0 < message.height * step <= len(message.data):
        raise InputError("an image has fewer bytes than its size needs")
    rows = message.data[: message.height * step].reshape(message.height, step)[:, : message.width * depth]
    pixels = rows.reshape(message.height, message.width, depth)
    return np.asarray(pixels if conversion is None else cv2.cvtColor(pixels, conversion), dtype=np.uint8)


def samples_of(message: Any, settings: ImportSettings) -> tuple[Samples, int]:
    """The first channel and its rate, from NAO's `AudioBuffer`, or `audio_common_msgs`' 16-bit PCM."""
    if hasattr(message, "frequency"):
        channels = len(getattr(message, "channelMap", getattr(message, "channel_map", ()))) or 1
        return np.asarray(message.data[::channels] / 32768, dtype=np.float32), int(message.frequency)
    data = getattr(getattr(message, "audio", message), "data", None)
    if not isinstance(data, np.ndarray) or data.dtype.itemsize > 2:
        raise InputError(f"{message.__msgtype__} is not sound")
    pcm = np.frombuffer(data.tobytes(), "<i2", data.nbytes // 2)
    return np.asarray(pcm[:: settings.audio_channels] / 32768, dtype=np.float32), settings.audio_rate


def is_mp3(message: Any) -> bool:
    """`audio_capture` publishes MP3 unless it is told otherwise, and each message then starts with a frame's header."""
    data = getattr(getattr(message, "audio", message), "data", None)
    if hasattr(message, "frequency") or not isinstance(data, np.ndarray) or len(data) < 4:
        return False
    return bool(data[0] == 0xFF and data[1] & 0xE6 == 0xE2 and data[2] & 0xF0 not in (0, 0xF0))
