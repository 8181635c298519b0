"""The features of many images, in memory that doesn't grow with their number."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import overload

from torch import Tensor

Features = dict[str, Tensor]
Recall = Callable[[], Features]

HELD_MEGABYTES = 200


class Encoded(Sequence[Features]):
    """Features that are at hand, or else are fetched whenever they are asked for."""

    def __init__(self, images: list[Features | Recall]) -> None:
        self._images = images

    @classmethod
    def of(cls, found: Iterable[tuple[Features, Recall | None]]) -> Encoded:
        """Hold the first that fit, and any that could not be recalled."""
        images, room = list[Features | Recall](), HELD_MEGABYTES * 2**20
        for features, recall in found:
            room -= sum(tensor.nbytes for tensor in features.values())
            images.append(recall if recall and room < 0 else features)
        return cls(images)

    def __len__(self) -> int:
        return len(self._images)

    def __mul__(self, times: int) -> Encoded:
        return Encoded(self._images * times)

    def chosen(self, indices: Iterable[int]) -> Encoded:
        return Encoded([self._images[index] for index in indices])

    @overload
    def __getitem__(self, index: int) -> Features: ...
    @overload
    def __getitem__(self, index: slice) -> Encoded: ...
    def __getitem__(self, index: int | slice) -> Features | Encoded:
        if isinstance(index, slice):
            return Encoded(self._images[index])
        image = self._images[index]
        return image() if callable(image) else image
