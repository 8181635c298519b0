"""The reader, which turns glimpses into a belief, and the guide, which says what each further look is worth."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

_GUIDE_WIDTH, _CUES = 32, 16
_MOST_LOG_WEIGHT = 12.0
_FAR = 8.0
"""Sites this many apart are as good as unrelated."""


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
    cues: Tensor
    """[batch, sites, cues], from the overview alone."""
    places: Tensor
    """[batch, sites, 2]: rows and columns."""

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
        return torch.addcmul(-self.mean * self.scale, features.float(), self.scale)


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

    def roughness(self) -> Tensor:
        """The sum of squared weights, as they would be on features of unit variance."""
        return _roughness(self.overview)


class GlimpseNetwork(nn.Module):
    def __init__(self, features: int, hints: int, classes: int) -> None:
        super().__init__()
        self.probe = Probe(features, classes)
        self.glimpse_input, self.glimpse = Standardise(features), _zeroed(nn.Linear(features, classes))
        self.attention = _zeroed(nn.Linear(features, 1, bias=False))
        self.hint_input = Standardise(hints)
        self.cues = nn.Sequential(nn.Linear(2 * hints, _GUIDE_WIDTH), nn.GELU(), nn.Linear(_GUIDE_WIDTH, _CUES))
        self.of_site, self.of_image = nn.Linear(2 * _CUES + 4, _GUIDE_WIDTH), nn.Linear(5, _GUIDE_WIDTH, bias=False)
        self.doubt = nn.Sequential(nn.Linear(7, _GUIDE_WIDTH), nn.GELU(), nn.Linear(_GUIDE_WIDTH, 1))
        self.worth = _zeroed(nn.Linear(_GUIDE_WIDTH, 1))

    def forward(self, overview: Tensor, hints: Tensor, places: Tensor, glimpses: Tensor) -> tuple[Tensor, ...]:
        """For drawing the network: the logits and the advice once every site has been seen."""
        real = torch.ones_like(places[..., 0], dtype=torch.bool)
        notes = self.start(overview, hints, places, real, glimpses)._replace(seen=real)
        return notes.logits, *self.advise(notes)

    def start(
        self, overview: Tensor, hints: Tensor, places: Tensor, real: Tensor, glimpses: Tensor | None = None
    ) -> Notes:
        """Notes with nothing seen yet. Without `glimpses`, the caller fills in each site's as it is looked at."""
        prior, hints = self.probe(overview), self.hint_input(hints) * 4
        cues = self.cues(torch.cat([hints, hints - _mean(hints, real)], dim=-1))
        blank = torch.zeros(*real.shape, prior.shape[1]), torch.zeros(real.shape)
        evidence, weight = blank if glimpses is None else self.read(glimpses)
        return Notes(prior, evidence, weight, real, torch.zeros_like(real), cues, places)

    def read(self, glimpses: Tensor) -> tuple[Tensor, Tensor]:
        """[..., features] -> the evidence for each class, and its weight."""
        # The same as standardising the features and then applying the layers, but without a copy of every feature.
        weights = torch.cat([self.attention.weight, self.glimpse.weight]) * self.glimpse_input.scale
        output = linear(glimpses.float(), weights, pad(self.glimpse.bias, (1, 0)) - weights @ self.glimpse_input.mean)
        return output[..., 1:], (_MOST_LOG_WEIGHT * (output[..., 0] / 3).tanh()).exp()

    def advise(self, notes: Notes) -> tuple[Tensor, Tensor]:
        """The gains, [batch, sites]: how much nearer, in nats, each look should bring the belief to that from every
        site. And the doubt, [batch]: the log odds that seeing every site would change the answer.
        """
        count, attention = notes.seen.sum(1, keepdim=True), notes.attention
        centred = notes.cues - _mean(notes.cues, notes.real)
        covered = (attention[..., None] * centred).sum(1, keepdim=True)

        looked = notes.seen.float().topk(max(1, int(count.max())), dim=1).indices
        rows, columns = (axis[..., None] - axis.gather(1, looked)[:, None] for axis in notes.places.unbind(2))
        apart = rows.hypot(columns)
        apart = apart.clamp(max=_FAR).where(notes.seen.gather(1, looked)[:, None], _FAR)
        nearest = apart.amin(2)
        crowding = [((-apart / reach).exp() * attention.gather(1, looked)[:, None]).sum(2) for reach in (1, 3)]
        spacing = torch.stack([nearest / _FAR, 1 / (1 + nearest), *crowding], dim=-1)

        first, second = notes.logits.topk(2, dim=1).values.split(1, dim=1)
        margin, log_mass = first - second, notes.mass.log()
        image = torch.cat([1 / (1 + count), count.log1p() / 3, log_mass / 4, (-2 * margin).exp(), (2 * margin).log1p()], dim=1)
        site = torch.cat([notes.cues, centred * covered * (1 + count[..., None]).sqrt(), spacing], dim=-1)
        worth = self.worth((self.of_site(site) + self.of_image(image)[:, None]).relu())[..., 0]
        unseen = notes.real & ~notes.seen
        left = [(worth.detach() * unseen).amax(1, keepdim=True), unseen.sum(1, True) / notes.real.sum(1, True)]
        return worth / (1 + count), self.doubt(torch.cat([image, *left], dim=1))[:, 0]

    def roughness(self) -> Tensor:
        return self.probe.roughness() + _roughness(self.glimpse) + _roughness(self.attention)


def _mean(values: Tensor, real: Tensor) -> Tensor:
    """Over the real sites: [batch, sites, n] -> [batch, 1, n]."""
    return (real / real.sum(1, keepdim=True))[:, None] @ values


def _roughness(layer: nn.Linear) -> Tensor:
    return layer.weight.square().sum() / layer.in_features


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for weights in layer.parameters():
        nn.init.zeros_(weights)
    return layer
