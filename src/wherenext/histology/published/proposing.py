"""DeNet proposes patches until each image has enough."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.distributions import Bernoulli, Normal

from wherenext.files.errors import InputError
from wherenext.histology.data.lens import PLAIN, Lens, Variant
from wherenext.histology.data.mask import require_tissue
from wherenext.histology.data.region import Region, read_to_encode
from wherenext.histology.data.tissue import Glimpse, Slide, Tissue, square, whole
from wherenext.histology.published.networks import SaNetDeNet
from wherenext.histology.published.rules import PublishedSettings


class Cutter:
    """Cuts patches from one image. On a slide, a position on glass moves to the nearest tissue."""

    def __init__(self, tissue: Tissue, settings: PublishedSettings, variant: Variant = PLAIN) -> None:
        self._tissue, self._patch, self._sides = tissue, settings.patch, square(tissue, settings.patch)
        if tissue.size[0] < self._sides[0] or tissue.size[1] < self._sides[1]:
            width, height = tissue.size
            raise InputError(f"at {width} x {height} pixels, it is smaller than one patch of {self._sides[0]}")
        mask = require_tissue(overview := tissue.read(whole(tissue.size, 256)), settings.keep_ink)
        self._lens, self._spots = Lens(overview, settings.normalise, variant), None
        if isinstance(tissue, Slide | Region):
            self._spots = ((np.argwhere(mask.to_look_at) + 0.5) / overview.shape[:2])[:, ::-1]
        self.cost = self._sides[0] * self._sides[1] / (tissue.size[0] * tissue.size[1])

    def cut(self, position: Tensor) -> tuple[Glimpse, Tensor]:
        """From x and y in 0..1: where the patch is, and its pixels."""
        place = position.numpy(force=True)
        if self._spots is not None:
            place = self._spots[np.square(self._spots - place).sum(1).argmin()]
        x, y = (
            round(share * room)
            for share, room in zip(place, np.subtract(self._tissue.size, self._sides).tolist(), strict=True)
        )
        glimpse = Glimpse(x, y, *self._sides, (self._patch, self._patch))
        return glimpse, self._lens(read_to_encode(self._tissue, glimpse)[None])


class Proposals(NamedTuple):
    patches: Tensor
    """Those that were kept, [images, patches, 3, side, side]."""
    logits: Tensor
    """SaNet's when it was shown them, [images, patches, classes]."""
    glimpses: list[list[Glimpse]]
    rounds: list[int]
    """How many patches of each image were looked at, kept or not."""
    log_probability: Tensor
    """Of all DeNet's free choices."""


def draw_chances(images: int, settings: PublishedSettings, rng: np.random.Generator) -> NDArray[np.float32]:
    """Uniform numbers for every choice that could arise, [rounds, images, 3]: an x, a y, and whether to keep."""
    return rng.uniform(1e-6, 1 - 1e-6, (settings.free_rounds + settings.patches + 1, images, 3)).astype(np.float32)


def propose(
    network: SaNetDeNet, cutters: Sequence[Cutter], chances: NDArray[np.float32], settings: PublishedSettings
) -> Proposals:
    network.eval()
    uniform = torch.tensor(chances)
    kept: list[list[tuple[Glimpse, Tensor, Tensor]]] = [[] for _ in cutters]
    rounds, log_probability = [0] * len(cutters), torch.tensor(0.0)
    active, position, memory = torch.arange(len(cutters)), uniform[0, :, :2], None
    for number in range(len(uniform) - 1):
        cuts = [cutters[image].cut(place) for image, place in zip(active.tolist(), position, strict=True)]
        with torch.no_grad():
            logits, feature = network.sanet(torch.cat([patch for _, patch in cuts]))
        decision = network.denet(logits, feature, position, memory)

        keep = torch.ones(len(active), dtype=torch.bool)
        if number < settings.free_rounds:
            keep = uniform[number, active, 2] < decision.keep.sigmoid()
            log_probability = log_probability + Bernoulli(logits=decision.keep).log_prob(keep.float()).sum()
        for index, image in enumerate(active.tolist()):
            rounds[image] += 1
            if keep[index]:
                kept[image].append((*cuts[index], logits[index]))

        going = torch.tensor([len(kept[image]) < settings.patches for image in active.tolist()])
        if not going.any():
            break
        active, memory = active[going], tuple(half[going] for half in decision.memory)
        spread = Normal(decision.position[going], network.denet.log_sd.exp())
        drawn = spread.icdf(uniform[number + 1, active, :2]).detach()
        log_probability, position = log_probability + spread.log_prob(drawn).sum(), drawn.clamp(0, 1)

    return Proposals(
        torch.stack([torch.cat([patch for _, patch, _ in own]) for own in kept]),
        torch.stack([torch.stack([logits for *_, logits in own]) for own in kept]),
        [[glimpse for glimpse, *_ in own] for own in kept],
        rounds,
        log_probability,
    )
