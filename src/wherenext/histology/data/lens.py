"""From pixels to a network's input: stain augmentation, normalisation, flips and quarter turns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wherenext.files.pictures import Pixels

TURNS = 8
_STAINS = ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78))
"""The optical densities of haematoxylin, eosin and DAB, in red, green and blue (Ruifrok and Johnston, 2001)."""
_MEAN, _SD = 0.5, 0.2
"""What a normalised image has: about the range that pretrained encoders know."""


class Variant(NamedTuple):
    """One way of showing an image. The default shows it as it is."""

    turn: int = 0
    """Quarter turns, after a flip if it is 4 or more."""
    stains: tuple[float, ...] | None = None
    """What each stain's amount is multiplied by."""


PLAIN = Variant()


def draw_stains(strength: float, rng: np.random.Generator) -> tuple[float, ...] | None:
    return tuple(rng.uniform(1 - strength, 1 + strength, 3).tolist()) if strength else None


class Lens:
    """Treats every region of one image alike. Normalisation is by the statistics of `overview`, a view of it all.

    `standardise` gives each colour the same mean and SD. `contrast` does that for all three together, which is
    global contrast normalisation.
    """

    def __init__(self, overview: Pixels, normalise: str, variant: Variant = PLAIN) -> None:
        self._variant, self._gain, self._offset = variant, torch.tensor(1.0), torch.tensor(0.0)
        if normalise != "none":
            axes = (0, 2, 3) if normalise == "standardise" else (0, 1, 2, 3)
            sd, mean = torch.std_mean(self(overview[None]), axes, correction=0, keepdim=True)
            self._gain = _SD / sd.clamp(min=0.01)
            self._offset = _MEAN - mean * self._gain

    def __call__(self, pixels: Pixels) -> Tensor:
        """[batch, height, width, 3] -> [batch, 3, height, width], in about 0..1."""
        colours = torch.tensor(pixels) / 255
        if self._variant.stains:
            stains = torch.tensor(_STAINS)
            remix = stains.inverse() @ torch.tensor(self._variant.stains).diag() @ stains
            colours = (colours.clamp(min=1 / 255).log() @ remix).exp().clamp(max=1)
        images, turn = torch.addcmul(self._offset, colours.permute(0, 3, 1, 2), self._gain), self._variant.turn
        return (images.flip(3) if turn >= 4 else images).rot90(turn % 4, (2, 3)) if turn else images

    def turn_back(self, maps: Tensor) -> Tensor:
        """Line up maps of a turned input, [batch, channels, rows, columns], with the image as it is stored."""
        maps = maps.rot90(-self._variant.turn % 4, (2, 3))
        return maps.flip(3) if self._variant.turn >= 4 else maps
