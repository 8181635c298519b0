"""One image being read, through ask and tell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image

from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels, as_rgb
from wherenext.histology.data.lens import Lens
from wherenext.histology.data.tissue import Glimpse, require_tissue
from wherenext.histology.diagnosis import Diagnosis, Finding
from wherenext.histology.glimpses.looking import STOP, allowance, next_sites, pixels_spent
from wherenext.histology.glimpses.survey import Layout, compact, survey
from wherenext.learn.pretrained.backbone import Backbone, pooled

if TYPE_CHECKING:
    from wherenext.histology.glimpses.network import GlimpseNetwork, Notes

MOST_SITES = 4096
"""How many places in one image the guide chooses among."""


class Reading:
    """The first request is the overview. The caller owns the pixels, so they can come from a file or a microscope."""

    def __init__(
        self, network: GlimpseNetwork, backbone: Backbone, layout: Layout, classes: Sequence[str] = ()
    ) -> None:
        self._network, self._backbone, self._layout, self._classes = network, backbone, layout, classes
        self._costs = torch.tensor([layout.costs], dtype=torch.float64)
        self._asked: Glimpse | None = layout.overview
        self._notes: Notes | None = None
        self._taken: list[int] = []

    def ask(self) -> Glimpse | None:
        """The region to show next, which stays the same until it is told; or None, when it has seen enough."""
        return self._asked

    def tell(self, pixels: ArrayLike | Image.Image) -> None:
        """The region that was asked for, at its full size or already shrunk: an image, or 8-bit RGB values."""
        tell_all([self], [pixels])

    def result(self) -> Diagnosis:
        """The conclusion so far. It can be had at any time after the overview."""
        return Diagnosis.of(self.finding(), self._classes, self._layout.settings.abstain_below)

    def finding(self) -> Finding:
        if (notes := self._notes) is None:
            raise RuntimeError("there is no result before the overview has been told")
        probabilities = (notes.logits[0] / self._network.temperature).softmax(0)
        glimpses = [self._layout.site(int(self._sites[index])) for index in self._taken]
        spent, attention = pixels_spent(notes, self._costs).item(), notes.attention[0, self._taken].tolist()
        return Finding(probabilities, int(probabilities.argmax()), spent, glimpses, attention)

    def _checked(self, pixels: ArrayLike | Image.Image) -> Pixels:
        if (asked := self._asked) is None:
            raise RuntimeError("the reading is over, so there is nothing to tell")
        values = np.asarray(as_rgb(pixels) if isinstance(pixels, Image.Image) else pixels)
        shapes = dict.fromkeys([(asked.height, asked.width, 3), (*asked.size[::-1], 3)])
        if values.dtype != np.uint8 or values.shape not in shapes:
            wanted = " or ".join(map(str, shapes))
            raise InputError(f"expected uint8 pixels of shape {wanted}, not {values.dtype} of {values.shape}")
        return np.asarray(Image.fromarray(values).resize(asked.size, Image.Resampling.BOX))

    def _survey(self, overview: Pixels) -> None:
        require_tissue(overview)
        self._lens = Lens(overview, self._layout.settings.normalise)
        surveyed = survey(self._layout, overview, self._lens, self._backbone, MOST_SITES)
        self._sites = surveyed["sites"]
        real = torch.ones(1, len(self._sites), dtype=torch.bool)
        self._notes = self._network.start(surveyed["overview"][None], surveyed["hints"][None], real)
        self._choose(self._notes)

    def _note(self, features: torch.Tensor) -> None:
        notes = self._notes
        assert notes is not None
        notes.evidence[0, self._next], notes.weight[0, self._next] = self._network.read(features)
        notes.seen[0, self._next] = True
        self._taken.append(self._next)
        self._choose(notes)

    def _choose(self, notes: Notes) -> None:
        settings = self._layout.settings
        self._next = int(next_sites(self._network, notes, allowance(self._costs, settings), settings))
        self._asked = None if self._next == STOP else self._layout.site(int(self._sites[self._next]))


@torch.no_grad()
def tell_all(readings: Sequence[Reading], regions: Sequence[ArrayLike | Image.Image]) -> None:
    """Tell readings of one classifier at once, which lets the encoder take their glimpses as a batch."""
    looking = []
    for reading, pixels in [(r, r._checked(region)) for r, region in zip(readings, regions, strict=True)]:
        if reading._notes is None:
            reading._survey(pixels)
        else:
            looking.append((reading, reading._lens(pixels[None])))
    if looking:
        encoded = compact(pooled(readings[0]._backbone(torch.cat([image for _, image in looking]))))
        for (reading, _), features in zip(looking, encoded, strict=True):
            reading._note(features)
