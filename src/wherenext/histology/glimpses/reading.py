"""One image being read, through ask and tell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels, as_rgb
from wherenext.histology.calibration import believe
from wherenext.histology.data.appearance import Appearance, close_looks, focus
from wherenext.histology.data.resolution import Mpp
from wherenext.histology.data.tissue import Glimpse, Tissue
from wherenext.histology.diagnosis import Diagnosis, Finding, Heatmap
from wherenext.histology.glimpses.encoded import Features
from wherenext.histology.glimpses.looking import STOP, allowance, next_sites, pixels_spent
from wherenext.histology.glimpses.survey import Layout, Overview, compact, survey
from wherenext.learn.pretrained.backbone import pooled

if TYPE_CHECKING:
    from wherenext.histology.glimpses.methods import Glimpses
    from wherenext.histology.glimpses.network import Notes

MOST_SITES = 4096
"""How many places in one image the guide chooses among."""


class Reading:
    """The first request is the overview. The caller owns the pixels, so they can come from a file or a microscope."""

    def __init__(self, method: Glimpses, layout: Layout, scanned: Mpp | None) -> None:
        self._method, self._network, self._layout, self._scaled = method, method.network, layout, bool(scanned)
        self._costs = torch.tensor([layout.costs], dtype=torch.float64)
        self._asked: Glimpse | None = layout.overview
        self._notes: Notes | None = None
        self._taken: list[int] = []
        self._shown: list[Pixels] = []

    def ask(self) -> Glimpse | None:
        """The region to show next, which stays the same until it is told; or None, when it has seen enough."""
        return self._asked

    def tell(self, pixels: ArrayLike | Image.Image) -> None:
        """The region that was asked for, at its full size or already shrunk: an image, or 8-bit RGB values."""
        tell_all([self], [pixels])

    def result(self) -> Diagnosis:
        """The conclusion so far. It can be had at any time after the overview."""
        return self._method.judge(self._finding(self._shown))

    @torch.no_grad()
    def _finding(self, tiles: Sequence[Pixels]) -> Finding:
        """Focus is judged on `tiles`."""
        if (notes := self._notes) is None:
            raise RuntimeError("there is no result before the overview has been told")
        network, layout = self._network, self._layout
        probabilities = believe(network.belief(notes), network.temperature, self._method.ceiling)[0]
        attention, evidence = network.explain(notes)
        return Finding(
            probabilities,
            int(probabilities.argmax()),
            pixels_spent(notes, self._costs).item(),
            [layout.site(int(self._sites[index])) for index in self._taken],
            attention[0, self._taken].tolist(),
            Heatmap(layout.corners(self._sites), layout.sides, (evidence[0] / network.temperature).numpy(force=True)),
            Appearance.of(self._overview.pixels, self._overview.mask, tiles, self._scaled),
            self._features.double().numpy(force=True),
        )

    def _checked(self, pixels: ArrayLike | Image.Image) -> Pixels:
        if (asked := self._asked) is None:
            raise RuntimeError("the reading is over, so there is nothing to tell")
        values = np.asarray(as_rgb(pixels) if isinstance(pixels, Image.Image) else pixels)
        shapes = dict.fromkeys([(asked.height, asked.width, 3), (*asked.size[::-1], 3)])
        if values.dtype != np.uint8 or values.shape not in shapes:
            wanted = " or ".join(map(str, shapes))
            raise InputError(f"expected uint8 pixels of shape {wanted}, not {values.dtype} of {values.shape}")
        return np.asarray(Image.fromarray(values).resize(asked.size, Image.Resampling.BOX))

    def _begin(self, overview: Overview, surveyed: Features) -> None:
        self._overview, self._sites, self._features = overview, surveyed["sites"], surveyed["overview"]
        real = torch.ones(1, len(self._sites), dtype=torch.bool)
        self._notes = self._network.start(
            self._features[None], surveyed["hints"][None], real, surveyed["neighbours"][None]
        )
        self._choose(self._notes)

    def _note(self, pixels: Pixels, evidence: Tensor, weight: Tensor, scores: Tensor) -> None:
        notes = self._notes
        assert notes is not None
        notes.evidence[0, self._next], notes.weight[0, self._next], notes.seen[0, self._next] = evidence, weight, True
        if notes.scan:
            notes.scan.scores[0, self._next] = scores
        self._taken.append(self._next)
        self._shown.append(pixels)
        self._choose(notes)

    def _choose(self, notes: Notes) -> None:
        method, settings = self._method, self._layout.settings
        allowed = allowance(self._costs, settings)
        self._next = int(next_sites(self._network, notes, allowed, settings, method.ceiling))
        if self._next == STOP and focus(self._shown)[0] < method.familiarity.least_sharpness:
            # A few smooth glimpses don't show that the image is blurred, so it looks on while it may.
            self._next = int(next_sites(self._network, notes, allowed, settings.model_copy(update={"doubt": 0}), 1))
        self._asked = None if self._next == STOP else self._layout.site(int(self._sites[self._next]))


def read_all(method: Glimpses, tissues: Sequence[Tissue]) -> list[Finding]:
    """Whole readings, side by side. With all the pixels at hand, focus is judged on more than the glimpses."""
    pairs = [(Reading(method, Layout.of(tissue, method.settings), tissue.mpp), tissue) for tissue in tissues]
    while asking := [(reading, tissue.read(asked)) for reading, tissue in pairs if (asked := reading.ask())]:
        tell_all(*zip(*asking, strict=True))
    return [reading._finding(close_looks(tissue, reading._overview.mask)) for reading, tissue in pairs]


@torch.no_grad()
def tell_all(readings: Sequence[Reading], regions: Sequence[ArrayLike | Image.Image]) -> None:
    """Tell readings of one classifier at once, which lets the encoder take their pixels as a batch."""
    told = [(reading, reading._checked(region)) for reading, region in zip(readings, regions, strict=True)]
    starting = [(reading, Overview(reading._layout, pixels)) for reading, pixels in told if reading._notes is None]
    looking = [(reading, pixels) for reading, pixels in told if reading._notes is not None]
    method = readings[0]._method
    surveys = survey([overview for _, overview in starting], method.backbone, MOST_SITES)
    for (reading, overview), surveyed in zip(starting, surveys, strict=True):
        reading._begin(overview, surveyed)
    if looking:
        images = torch.cat([reading._overview.lens(pixels[None]) for reading, pixels in looking])
        read = method.network.read(compact(pooled(method.backbone(images))))
        for (reading, pixels), *parts in zip(looking, *read, strict=True):
            reading._note(pixels, *parts)
