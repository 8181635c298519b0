"""How the reader and the guide are taught, from cached features."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from wherenext.histology.data.balance import Examples
from wherenext.histology.glimpses.features import Features
from wherenext.histology.glimpses.looking import Bags, mark, shuffled_ranks
from wherenext.histology.glimpses.network import GlimpseNetwork, Notes, Probe
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.learn.schedules import linear
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful

_COUNTS = torch.tensor([1, 2, 4, 8, 16, 32, 2**30])
"""The reader learns from this many random glimpses of each image, so that it suits any budget."""
_GUIDED_STEPS = 3
_FREE_STEPS = 200
"""The penalty on uneven attention comes in over these, so that a rare site is found before it is charged for."""
_SHARPEN = 2.0
"""The penalty makes the reader timid. The guide sharpens its beliefs, so that changing the answer is what pays."""
_FITTING_IMAGES = 1000


class ProbeLesson(Stateful):
    """Penalised logistic regression. `images` and `labels` are those of the `examples`."""

    saved = ()

    def __init__(
        self,
        network: Probe | GlimpseNetwork,
        images: Sequence[Features],
        labels: Tensor,
        examples: Examples,
        settings: GlimpseSettings,
        *,
        evaluate: Callable[[], Row],
        sample: Callable[[], tuple[Tensor, ...]],
    ) -> None:
        self.network, self.evaluate, self.sample = network, evaluate, sample
        self._images, self._labels, self._examples, self._settings = images, labels, examples, settings
        typical = [images[i] for i in examples.draw(_FITTING_IMAGES, np.random.default_rng(settings.seed))]
        probe = network if isinstance(network, Probe) else network.probe
        probe.overview_input.fit(torch.stack([image["overview"] for image in typical]))
        if isinstance(network, GlimpseNetwork):
            for name, layer in (("glimpses", network.glimpse_input), ("hints", network.hint_input)):
                layer.fit(torch.cat([image[name][:: 1 + len(image[name]) // 16] for image in typical]))

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        drawn = self._examples.draw(self._settings.batch_size, rng)
        images, labels = [self._images[index] for index in drawn], self._labels[drawn]
        logits, further = self._read(images, step, rng)
        errors = cross_entropy(logits, labels[:, None].expand(-1, logits.shape[2]), reduction="none").mean(1)
        loss = (errors * self._examples.weights[drawn]).mean() + self._settings.penalty * self.network.roughness()
        return loss + further, {"accuracy": (logits[..., -1].argmax(1) == labels).float().mean().item()}

    def _read(self, images: Sequence[Features], step: int, rng: np.random.Generator) -> tuple[Tensor, Tensor | float]:
        """Logits, [batch, classes, readings], and any further loss."""
        return self.network(torch.stack([image["overview"] for image in images]))[..., None], 0.0


class GlimpseLesson(ProbeLesson):
    """Every site's features are at hand, so the worth of every look can be computed and regressed on (as Gadgil et
    al., 2024, do for features). It is measured against the reader's belief from all sites, not against the label,
    which the reader has already fitted.
    """

    network: GlimpseNetwork

    def _read(self, images: Sequence[Features], step: int, rng: np.random.Generator) -> tuple[Tensor, Tensor | float]:
        notes = Bags.of(images).notes(self.network)
        ranks = shuffled_ranks(notes.real, rng)
        weights = (notes.weight * notes.real)[:, None] * (ranks[:, None] < _COUNTS[:, None])
        # The overview is fitted apart. Together, the glimpses would be left with only what it fails to memorise.
        logits = torch.cat([notes.prior[:, None], weights @ notes.evidence / (1 + weights.sum(2, keepdim=True))], dim=1)
        unevenness = notes.weight.log().abs()[notes.real].mean() * linear(step, 0, 1, _FREE_STEPS)
        return logits.transpose(1, 2), self._settings.evenness * unevenness + self._guide_loss(notes, ranks, rng)

    def _guide_loss(self, notes: Notes, ranks: Tensor, rng: np.random.Generator) -> Tensor:
        """A few steps of the guide's own choosing, from the start or after some random glimpses."""
        head_start = torch.from_numpy(rng.geometric(0.15, len(ranks)) * (rng.random(len(ranks)) < 0.7))
        seen = notes.real & (ranks < head_start[:, None])
        # The overview is right more often here than it will be on new cases, so half the images get another's.
        prior = notes.prior.where(torch.from_numpy(rng.random((len(ranks), 1)) < 0.5), notes.prior.roll(1, 0))
        notes = Notes(prior.detach(), notes.evidence.detach(), notes.weight.detach(), notes.real, seen, *notes[-2:])
        loss, informed = torch.tensor(0.0), notes._replace(seen=notes.real).logits.argmax(1)
        for _ in range(_GUIDED_STEPS):
            open_ = notes.real & ~notes.seen
            gains, doubt = self.network.advise(notes)
            loss = loss + binary_cross_entropy_with_logits(doubt, (notes.logits.argmax(1) != informed).float())
            # Gains shrink as glimpses add up. Scaled back, late choices matter as much as early ones.
            errors = (gains - true_gains(notes)) * (1 + notes.seen.sum(1, keepdim=True))
            loss = loss + (errors.square() * open_).sum() / open_.sum().clamp(min=1)
            notes = mark(notes, gains.masked_fill(~open_, -torch.inf).argmax(1))
        return loss / _GUIDED_STEPS


def true_gains(notes: Notes) -> Tensor:
    """[batch, sites]: the fall in KL divergence from the belief with every site seen, were each site seen next."""
    informed = (_SHARPEN * notes._replace(seen=notes.real).logits).softmax(1)[:, None]
    now, mass, weight = notes.logits[:, None], notes.mass[..., None], notes.weight[..., None]
    after = (mass * now + weight * notes.evidence) / (mass + weight)
    return (informed * ((_SHARPEN * after).log_softmax(2) - (_SHARPEN * now).log_softmax(2))).sum(2)
