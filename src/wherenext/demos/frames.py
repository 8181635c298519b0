"""A camera's whole picture, shrunk, and the square of it in which the most is moving."""

from __future__ import annotations

from typing import Annotated, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator

Pixels = NDArray[np.uint8]
"""[height, width, 3], RGB."""

SIDE, FLOW_SIDE = 64, 32
_WIDEST = 8
"""A picture that is longer than this many squares is squeezed."""
_STIR = 0.15
"""Flow of fewer pixels than this is a camera's noise."""
_OVER_NOISE = 10
"""Noise alone changes no spot by this many times as much as the median one."""
_FAINT_CHANGES = 2, 10
"""In grey levels. Less than the first is never motion, and more than the second always is."""


def _four_shares(region: Any) -> tuple[float, ...]:
    try:
        left, top, right, bottom = map(float, region.split(",") if isinstance(region, str) else region)
    except (TypeError, ValueError):
        raise ValueError("a region is four numbers: left,top,right,bottom") from None
    return left, top, right, bottom


def _within_the_frame(region: tuple[float, ...]) -> tuple[float, ...]:
    left, top, right, bottom = region
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise ValueError("a region is left,top,right,bottom, each a share of the frame from 0 to 1")
    return region


Region = Annotated[tuple[float, ...], BeforeValidator(_four_shares), AfterValidator(_within_the_frame)]
WHOLE: Region = (0.0, 0.0, 1.0, 1.0)


def shrink(pixels: Pixels, side: int, region: Region = WHOLE) -> Pixels:
    """The region of a frame, with its shorter edge `side` long."""
    left, top, right, bottom = np.multiply(region, pixels.shape[1::-1] * 2)
    pixels = pixels[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))]
    shorter = min(pixels.shape[:2])
    width, height = (min(round(length * side / shorter), _WIDEST * side) for length in pixels.shape[1::-1])
    if shorter > 4 * side:  # averaging is many times quicker by a whole factor
        pixels = np.asarray(cv2.resize(pixels, (4 * width, 4 * height)))
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA), dtype=np.uint8)


def square(picture: NDArray[Any], place: float = 0.5) -> NDArray[Any]:
    """The largest square of a picture, this share of the way along it."""
    side = min(picture.shape[:2])
    top, left = (round(place * (length - side)) for length in picture.shape[:2])
    return picture[top : top + side, left : left + side]


def optical_flow(before: Pixels, after: Pixels) -> NDArray[Any]:
    """Farnebäck's dense flow, in pixels of a picture whose shorter edge is `SIDE`. A still scene stays still."""
    first, second = (cv2.cvtColor(shrink(frame, SIDE), cv2.COLOR_RGB2GRAY) for frame in (before, after))
    still = np.zeros((*first.shape, 2), np.float32)
    if not _differ(first, second):
        return still
    return cv2.calcOpticalFlowFarneback(first, second, still, 0.5, 2, 7, 2, 5, 1.1, 0)


def _differ(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether any spot has changed by more than noise would. Farnebäck's method would find flow in it."""
    change = cv2.blur(second.astype(np.float32) - first, (3, 3))[1:-1, 1:-1]
    change = abs(change - np.median(change))
    return bool(change.max() > np.clip(_OVER_NOISE * np.median(change), *_FAINT_CHANGES))


def busiest_place(flow: NDArray[Any]) -> float | None:
    """Where the square is that has the most motion, and has it in the middle. None if there is nothing to choose."""
    height, width = flow.shape[:2]
    motion = (np.hypot(flow[..., 0], flow[..., 1]) - _STIR).clip(min=0).sum(axis=int(height > width))
    if height == width or not motion.any():
        return None
    middle = np.convolve(motion, np.hanning(SIDE + 1))[SIDE // 2 : -SIDE // 2].argmax()
    return float(np.clip((middle - SIDE / 2) / abs(width - height), 0, 1))


def coarse(flow: NDArray[Any]) -> NDArray[Any]:
    """A square of flow as a tick holds it: [FLOW_SIDE, FLOW_SIDE, 2], in widths of the square."""
    return cv2.resize(flow, (FLOW_SIDE, FLOW_SIDE), interpolation=cv2.INTER_AREA) / SIDE
