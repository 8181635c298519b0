"""The reader, which turns glimpses into a belief, and the guide, which says where to look and when to stop."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

_GUIDE_WIDTH = 32
_MOST_LOG_WEIGHT = 9.0
_VARIETY = 3.0
"""What a fair sample of the tissue is worth, beside a site's expected log weight."""


class Notes(NamedTuple):
    """What is known of a batch of images. Only the `evidence` and `weight` of sites that are `seen` are ever read."""

    prior: Tensor
    """[batch, classes]: the overview's evidence, whose weight is 1."""
    evidence: Tensor
    """[batch, sites, classes]."""
    weight: Tensor
    """[batch, sites], as are `real`, which is false for padding, and `seen`."""
    real: Tensor
    seen: Tensor
    forecast: Tensor
    """[batch, sites]: the log of the weight that each site is expected to have, from the overview alone."""
    likeness: Tensor
    """[batch, sites, sites]: how alike each two look in the overview, from 0 to 1."""

    @property
    def mass(self) -> Tensor:
        """[batch, 1]: the weight of all that has been seen."""
        return 1 + (self.weight * self.seen).sum(1, keepdim=True)

    @property
    def logits(self) -> Tensor:
        """[batch, classes]: the weighted mean of the evidence so far (Ilse et al., 2018)."""
        return (self.prior + ((self.weight * self.seen)[..., None] * self.evidence).sum(1)) / self.mass

    @property
    def attention(self) -> Tensor:
        return self.weight * self.seen / self.mass


class Standardise(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def fit(self, examples: Tensor) -> None:
        """To vectors of about unit length. The floor keeps a feature that is nearly always zero from being loud."""
        sd, mean = torch.std_mean(examples.float(), 0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(1 / (sd + 0.05 * sd.mean() + 1e-6) / math.sqrt(len(sd)))

    def forward(self, features: Tensor) -> Tensor:
        return features.to(torch.float32, copy=True).sub_(self.mean).mul_(self.scale)


class Probe(nn.Module):
    """A linear reading of one view of the whole image: [batch, features] -> logits."""

    temperature: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.overview_input, self.overview = Standardise(features), _zeroed(nn.Linear(features, classes))
        self.register_buffer("temperature", torch.tensor(1.0))

    def forward(self, overview: Tensor) -> Tensor:
        logits: Tensor = self.overview(self.overview_input(overview))
        return logits

    def fit_inputs(self, images: Sequence[Mapping[str, Tensor]]) -> None:
        self.overview_input.fit(torch.stack([image["overview"] for image in images]))

    def roughness(self) -> Tensor:
        """The sum of squared weights, as they would be on features of unit variance."""
        return _roughness(self.overview)


class GlimpseNetwork(nn.Module):
    def __init__(self, features: int, hints: int, classes: int) -> None:
        super().__init__()
        self.probe = Probe(features, classes)
        self.glimpse_input, self.glimpse = Standardise(features), _zeroed(nn.Linear(features, classes))
        self.attention = _zeroed(nn.Linear(features, 1, bias=False))
        self.curiosity = nn.Parameter(torch.tensor(1.0))
        self.hint_input = Standardise(hints)
        self.forecast = nn.Sequential(
            nn.Linear(2 * hints, _GUIDE_WIDTH), nn.GELU(), _zeroed(nn.Linear(_GUIDE_WIDTH, 1))
        )
        self.doubt = nn.Sequential(nn.Linear(7, _GUIDE_WIDTH), nn.GELU(), nn.Linear(_GUIDE_WIDTH, 1))

    def forward(self, overview: Tensor, hints: Tensor, glimpses: Tensor) -> tuple[Tensor, ...]:
        """For drawing the network: the logits and the advice once every site has been seen."""
        real = torch.ones_like(hints[..., 0], dtype=torch.bool)
        notes = self.start(overview, hints, real, glimpses)._replace(seen=real)
        return notes.logits, *self.advise(notes)

    def start(self, overview: Tensor, hints: Tensor, real: Tensor, glimpses: Tensor | None = None) -> Notes:
        """Notes with nothing seen yet. Without `glimpses`, the caller fills in each site's as it is looked at."""
        prior, hints = self.probe(overview), self.hint_input(hints)
        share = (real / real.sum(1, keepdim=True))[:, None]
        contrasts = hints - share @ hints
        forecast = _bounded(self.forecast(4 * torch.cat([hints, contrasts], dim=-1))[..., 0])
        apart = torch.cdist(contrasts, contrasts)
        likeness = (apart / -(share @ apart @ share.mT + 1e-6)).exp()
        blank = torch.zeros(*real.shape, prior.shape[1]), torch.zeros(real.shape)
        evidence, weight = blank if glimpses is None else self.read(glimpses)
        return Notes(prior, evidence, weight, real, torch.zeros_like(real), forecast, likeness)

    def read(self, glimpses: Tensor) -> tuple[Tensor, Tensor]:
        """[..., features] -> the evidence for each class, and its weight.

        Unusual tissue starts with more weight. Without that, attention can settle on one class's sign and take its
        absence for the other class, which no glimpse can show.
        """
        features = self.glimpse_input(glimpses)
        oddness = features.norm(dim=-1).clamp(min=1).log()
        return self.glimpse(features), _bounded(self.attention(features)[..., 0] + self.curiosity * oddness).exp()

    def advise(self, notes: Notes) -> tuple[Tensor, Tensor]:
        """The appeal of each site, [batch, sites], which is -inf where there is nothing new to see. And the doubt,
        [batch]: the log odds that seeing every site would change the answer.

        A site appeals if it is expected to weigh much, and if it is like the tissue that the glimpses have missed.
        """
        with torch.no_grad():
            expected = notes.weight.where(notes.seen, notes.forecast.exp()) * notes.real
            now, added = mismatch(expected, notes.seen, notes.likeness)
            first, second = notes.logits.topk(2, dim=1).values.split(1, dim=1)
            margin, count, mass = first - second, notes.seen.sum(1, keepdim=True), notes.mass
            unseen = 1 - mass / (1 + expected.sum(1, keepdim=True))
            signs = margin, margin / now.sqrt(), count, mass, 1 / now
        doubt = self.doubt(torch.cat([*(sign.log1p() for sign in signs), unseen, 4 * (-4 * margin).exp()], dim=1))
        appeal = notes.forecast.detach() - _VARIETY * added
        return appeal.masked_fill(notes.seen | ~notes.real, -torch.inf), 3 * doubt[:, 0]

    @property
    def temperature(self) -> Tensor:
        return self.probe.temperature

    def fit_inputs(self, images: Sequence[Mapping[str, Tensor]]) -> None:
        """On about sixteen sites of each image."""
        self.probe.fit_inputs(images)
        for name, layer in (("glimpses", self.glimpse_input), ("hints", self.hint_input)):
            layer.fit(torch.cat([image[name][:: 1 + len(image[name]) // 16] for image in images]))

    def roughness(self) -> Tensor:
        return self.probe.roughness() + _roughness(self.glimpse) + 0.1 * _roughness(self.attention)


def mismatch(weight: Tensor, seen: Tensor, likeness: Tensor) -> tuple[Tensor, Tensor]:
    """How unlike all the sites the weighted sample of seen ones is, [batch, 1]; and what one more glimpse
    of average weight at each site would add to that, in units of such a glimpse, [batch, sites].

    It is the squared maximum mean discrepancy, whose greedy descent is kernel herding (Chen et al., 2010). The
    overview is in the sample with weight 1, and is like no site.
    """

    def dot(left: Tensor, right: Tensor) -> Tensor:
        return (left * right).sum(1, keepdim=True)

    target, sample = weight / weight.sum(1, keepdim=True), weight * seen
    to_target, to_sample = (likeness @ torch.stack([target, sample], dim=2)).unbind(2)
    total, typical = sample.sum(1, keepdim=True), dot(target, to_target)
    pull = to_sample - total * to_target - dot(sample, to_target) + total * typical
    error = 1 + dot(sample, pull).clamp(min=0)
    added = 2 * pull * seen.sum(1, keepdim=True) / total.clamp(min=1e-6) + 1 - 2 * to_target + typical
    return error / (1 + total).square(), added


def _bounded(output: Tensor) -> Tensor:
    return _MOST_LOG_WEIGHT * (4 * output / _MOST_LOG_WEIGHT).tanh()


def _roughness(layer: nn.Linear) -> Tensor:
    return layer.weight.square().sum() / layer.in_features


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for weights in layer.parameters():
        nn.init.zeros_(weights)
    return layer
