"""ROS's image messages as frames. The encodings are those of `sensor_msgs/image_encodings`."""

from __future__ import annotations

import re
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from wherenext.demos.frames import Pixels
from wherenext.files.errors import InputError
from wherenext.files.pictures import read_picture

_LAYOUTS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2RGB),
}
"""The channels of a pixel, and OpenCV's way to RGB. Each comes with 8 or 16 bits."""
_PACKED = {
    **dict.fromkeys(("yuv422", "uyvy"), cv2.COLOR_YUV2RGB_UYVY),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), cv2.COLOR_YUV2RGB_YUY2),
}
_PLANAR = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_BY_OPENCV = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "16uc3": "bgr16", "16uc4": "bgra16"}
_MEASUREMENTS = re.compile(r"\d+[usf]c\d*")


class Camera:
    """One topic's. It remembers how many of 16 bits are in use, so that its pictures don't flicker."""

    def __init__(self) -> None:
        self._bits = 8

    def pixels_of(self, message: Any) -> Pixels:
        """From `sensor_msgs/Image` or `CompressedImage`."""
        if hasattr(message, "format"):
            return _unpacked(message)
        if not hasattr(message, "encoding"):
            raise InputError(f"{message.__msgtype__} is not an image")
        encoding, height, width = message.encoding.casefold(), message.height, message.width
        if encoding in _PACKED:
            return _as_rgb(_rows(message, height, 2 * width).reshape(height, width, 2), _PACKED[encoding])
        if encoding in _PLANAR:
            return _as_rgb(_rows(message, height * 3 // 2, width), _PLANAR[encoding])
        if encoding == "nv24":
            rows = _rows(message, 3 * height, width, whole=True)
            colour = rows[height:].reshape(height, -1)[:, : 2 * width].reshape(height, width, 2)
            return _as_rgb(np.dstack([rows[:height, :width], colour[..., ::-1]]), cv2.COLOR_YCrCb2RGB)
        named = re.fullmatch(r"(\D+)(8|16)", _BY_OPENCV.get(encoding, encoding))
        if not named or named[1] not in _LAYOUTS:
            kind = "depths or other measurements" if _MEASUREMENTS.fullmatch(encoding) else "in no encoding of ROS's"
            raise InputError(f"its {message.encoding!r:.30} images are {kind}; set image_topic to a camera's pictures")
        channels, conversion = _LAYOUTS[named[1]]
        rows = _rows(message, height, width * channels * int(named[2]) // 8)
        if named[2] == "16":
            rows = self._eight_bits(np.ascontiguousarray(rows).view(">u2" if message.is_bigendian else "<u2"))
        return _as_rgb(rows.reshape(height, width, channels), conversion)

    def _eight_bits(self, values: NDArray[Any]) -> Pixels:
        self._bits = max(self._bits, (int(values.max()).bit_length() + 1) // 2 * 2)
        return np.asarray(values >> (self._bits - 8), np.uint8)


def _unpacked(message: Any) -> Pixels:
    """Its format is such as `jpeg`, or `bayer_rggb8; png compressed`, whose picture is still a mosaic."""
    if "compresseddepth" in (form := message.format.casefold()):
        raise InputError("its images are depths; set image_topic to a camera's pictures")
    pixels = np.asarray(read_picture(message.data.tobytes(), "a compressed image"))
    mosaic = re.match(r"bayer_[rgb]{4}", form)
    if mosaic and mosaic[0] in _LAYOUTS and (pixels == pixels[..., :1]).all():
        return _as_rgb(pixels[..., 0], _LAYOUTS[mosaic[0]][1])
    return pixels


def _rows(message: Any, count: int, length: int, whole: bool = False) -> NDArray[np.uint8]:
    """This many rows of this many bytes. `whole` keeps the padding at the end of each."""
    step = message.step or length
    if not 0 < length <= step or not 0 < count * step <= len(message.data):
        raise InputError("an image has fewer bytes than its size needs")
    return np.asarray(message.data[: count * step].reshape(count, step)[:, : step if whole else length])


def _as_rgb(pixels: NDArray[np.uint8], conversion: int | None) -> Pixels:
    try:
        return np.asarray(pixels if conversion is None else cv2.cvtColor(pixels, conversion), dtype=np.uint8)
    except cv2.error:
        raise InputError("an image's size is not one that its encoding allows") from None
