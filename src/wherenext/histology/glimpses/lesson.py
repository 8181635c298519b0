"""How the reader and the guide are taught, from cached features."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, huber_loss

from wherenext.histology.data.balance import Examples
from wherenext.histology.glimpses.encoded import Features
from wherenext.histology.glimpses.looking import Bags, mark, shuffled_ranks
from wherenext.histology.glimpses.network import GlimpseNetwork, Notes, Probe
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.learn.schedules import linear
from wherenext.learn.targets import forbid
from wherenext.runs.metrics import Row
from wherenext.runs.state import Stateful

_COUNTS = (1, 2, 4, 8, 16, 32, 2**30)
"""The reader learns from this many random glimpses of each image, so that it suits any budget."""
_GUIDED_STEPS = 4
_LEVEL = 0.1
"""How much the forecast's total matters, beside its shape."""
_FREE_STEPS = 100
"""The penalty on uneven attention waits this long, and takes as long to come in, so that a rare site is found first."""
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
        network.fit_inputs([images[i] for i in examples.draw(_FITTING_IMAGES, np.random.default_rng(settings.seed))])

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
    """Every site's features are at hand, so the guide can be shown what the reader makes of them all. It learns from
    that, and not from the labels, which the reader has already fitted.
    """

    network: GlimpseNetwork

    def _read(self, images: Sequence[Features], step: int, rng: np.random.Generator) -> tuple[Tensor, Tensor | float]:
        notes = Bags.of(images).notes(self.network)
        ranks = shuffled_ranks(notes.real, rng)
        weights = (notes.weight * notes.real)[:, None] * (ranks[:, None] < torch.tensor(_COUNTS)[:, None])
        # The overview is fitted apart. Together, the glimpses would be left with only what it fails to memorise.
        logits = torch.cat([notes.prior[:, None], weights @ notes.evidence / (1 + weights.sum(2, keepdim=True))], dim=1)
        unevenness = notes.weight.log().abs()[notes.real].mean() * linear(max(0, step - _FREE_STEPS), 0, 1, _FREE_STEPS)
        return logits.transpose(1, 2), self._settings.evenness * unevenness + self._guide_loss(notes, ranks, rng)

    def _guide_loss(self, notes: Notes, ranks: Tensor, rng: np.random.Generator) -> Tensor:
        """The forecast should match the attention. The doubt is tried on a few steps of the guide's own choosing,
        from the start or after some random glimpses.
        """
        truth, forecast = (forbid(values, notes.real) for values in (notes.weight.detach().log(), notes.forecast))
        loss = cross_entropy(forecast, truth.softmax(1)) - cross_entropy(truth, truth.softmax(1))
        loss = loss + _LEVEL * huber_loss(forecast.logsumexp(1), truth.logsumexp(1))

        head_start = torch.as_tensor(rng.geometric(0.15, len(ranks)) * (rng.random(len(ranks)) < 0.6))
        # The overview and the forecast are right more often here than they will be on new cases, so some images
        # get another's.
        prior, forecast = (
            own.where(torch.as_tensor(rng.random((len(ranks), 1)) > share), own.roll(1, 0))
            for own, share in ((notes.prior, 0.5), (notes.forecast, 0.15))
        )
        notes = notes._replace(prior=prior, forecast=forecast, seen=notes.real & (ranks < head_start[:, None]))
        informed = notes._replace(seen=notes.real).logits.argmax(1)
        for _ in range(_GUIDED_STEPS):
            appeal, doubt = self.network.advise(notes)
            changes = (notes.logits.argmax(1) != informed).float()
            loss = loss + binary_cross_entropy_with_logits(doubt, changes) / _GUIDED_STEPS
            notes = mark(notes, appeal.argmax(1))
        return loss
