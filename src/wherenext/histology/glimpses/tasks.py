"""How the reader and the guide are taught, from cached features."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, huber_loss

from wherenext.histology.data.balance import Examples
from wherenext.histology.glimpses.bag_networks import BagNetwork
from wherenext.histology.glimpses.encoded import Encoded, Features
from wherenext.histology.glimpses.layers import Probe
from wherenext.histology.glimpses.lesions import LesionFinder, Scan
from wherenext.histology.glimpses.looking import Bags, mark, shuffled_ranks
from wherenext.histology.glimpses.network import GlimpseNetwork, Notes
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

Error = Callable[[Tensor], Tensor]
Read = tuple[Tensor, Tensor | float]
"""Logits, [batch, classes, readings], and any further loss."""


class ProbeTask(Stateful):
    """Penalised logistic regression. `images` and `labels` are those of the `examples`."""

    saved = ()

    def __init__(
        self,
        network: Probe | GlimpseNetwork | BagNetwork,
        images: Encoded,
        labels: Tensor,
        examples: Examples,
        settings: GlimpseSettings,
        *,
        evaluate: Callable[[], Row],
        sample: Callable[[], tuple[Tensor, ...]],
    ) -> None:
        self.network, self.evaluate, self.sample = network, evaluate, sample
        self._images, self._labels, self._examples, self._settings = images, labels, examples, settings
        network.fit_inputs(images.chosen(examples.draw(_FITTING_IMAGES, np.random.default_rng(settings.seed))))

    def loss(self, step: int, rng: np.random.Generator) -> tuple[Tensor, Row]:
        drawn = self._examples.draw(self._settings.batch_size, rng)
        images, labels = [self._images[index] for index in drawn], self._labels[drawn]

        def error(logits: Tensor) -> Tensor:
            """[batch, classes, readings] -> [readings]."""
            errors = cross_entropy(logits, labels[:, None].expand(-1, logits.shape[2]), reduction="none")
            return (errors * self._examples.weights[drawn, None]).mean(0)

        logits, further = self._read(images, error, step, rng)
        loss = error(logits).mean() + self._settings.penalty * self.network.roughness()
        return loss + further, {"accuracy": (logits[..., -1].argmax(1) == labels).float().mean().item()}

    def _read(self, images: Sequence[Features], error: Error, step: int, rng: np.random.Generator) -> Read:
        return self.network(torch.stack([image["overview"] for image in images]))[..., None], 0.0


class BagTask(ProbeTask):
    """Every site of each image is read."""

    network: BagNetwork

    def _read(self, images: Sequence[Features], error: Error, step: int, rng: np.random.Generator) -> Read:
        network, bags = self.network, Bags.of(images)
        if not network.lesions:
            return network.read(bags)[..., None], 0.0
        further = _teach_finder(network.lesions, network.scores(bags), bags.real, bags.neighbours, error, step)
        return network.read(bags)[..., None], further


class GlimpseTask(ProbeTask):
    """Every site's features are at hand, so the guide can be shown what the reader makes of them all. It learns from
    that, and not from the labels, which the reader has already fitted.
    """

    network: GlimpseNetwork

    def _read(self, images: Sequence[Features], error: Error, step: int, rng: np.random.Generator) -> Read:
        notes = Bags.of(images).notes(self.network)
        ranks = shuffled_ranks(notes.real, rng)
        weights = (notes.weight * notes.real)[:, None] * (ranks[:, None] < torch.tensor(_COUNTS)[:, None])
        # The overview is fitted apart. Together, the glimpses would be left with only what it fails to memorise.
        logits = torch.cat([notes.prior[:, None], weights @ notes.evidence / (1 + weights.sum(2, keepdim=True))], dim=1)
        unevenness = notes.weight.log().abs()[notes.real].mean() * linear(max(0, step - _FREE_STEPS), 0, 1, _FREE_STEPS)
        further = self._settings.evenness * unevenness + self._guide_loss(notes, ranks, rng)
        return logits.transpose(1, 2), further + self._lesion_loss(notes, error, step, ranks, rng)

    def _lesion_loss(
        self, notes: Notes, error: Error, step: int, ranks: Tensor, rng: np.random.Generator
    ) -> Tensor | float:
        """The finder learns from the labels, with every site seen. The scout learns to forecast its scores, which is
        a target at every site and not only one an image. Readings of a few sites teach what an unseen one is worth.
        """
        finder, scout, scan, real = self.network.lesions, self.network.scout, notes.scan, notes.real
        if not (finder and scout and scan):
            return 0.0
        loss = _teach_finder(finder, scan.scores, real, scan.neighbours, error, step)
        for expected, truth in ((scan.expected_scores, scan.scores), (scan.expected_evidence, notes.evidence)):
            truth = truth.detach()[real]
            loss = loss + ((expected[real] - truth).square().mean(0) / (truth.var(0, correction=0) + 1e-3)).mean()

        fixed = Scan(*(part.detach() for part in scan))
        with torch.no_grad():
            attention = finder.pool(scout.contrasts(fixed, real, notes.seen), real, scan.neighbours)[1]
        order = (
            attention.argsort(1, descending=True)
            .argsort(1)
            .where(torch.as_tensor(rng.random((len(real), 1)) < 0.7), ranks)
        )
        seen = real & (order < torch.as_tensor(rng.geometric(0.15, (len(real), 1))))
        return (
            loss + error(finder.pool(scout.contrasts(fixed, real, seen), real, scan.neighbours)[0].diag_embed()).sum()
        )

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


def _teach_finder(
    finder: LesionFinder, scores: Tensor, real: Tensor, members: Tensor, error: Error, step: int
) -> Tensor:
    """Each class's detector is judged as if the others were silent."""
    return error(finder(scores, real, members, crutch=linear(step, 1, 0, _FREE_STEPS)).diag_embed()).sum()
