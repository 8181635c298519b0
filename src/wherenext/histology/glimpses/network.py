"""The reader, which turns glimpses into a belief, and the guide, which says where to look and when to stop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wherenext.histology.glimpses.layers import Probe, Standardise, roughness, zeroed
from wherenext.histology.glimpses.lesions import LesionFinder, Scan, Scout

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
    scan: Scan | None = None
    """What the search for a lesion knows, if the network has one."""

    @property
    def mass(self) -> Tensor:
        """[batch, 1]: the weight of all that has been seen."""
        return 1 + (self.weight * self.seen).sum(1, keepdim=True)

    @property
    def logits(self) -> Tensor:
        """[batch, classes]: the reader's belief, the weighted mean of the evidence so far (Ilse et al., 2018)."""
        return (self.prior + ((self.weight * self.seen)[..., None] * self.evidence).sum(1)) / self.mass

    @property
    def attention(self) -> Tensor:
        return self.weight * self.seen / self.mass


class GlimpseNetwork(nn.Module):
    """The reader judges the tissue as a whole. With `lesions`, its belief is mixed with a `LesionFinder`'s."""

    def __init__(self, features: int, hints: int, classes: int, lesions: bool) -> None:
        super().__init__()
        self.probe = Probe(features, classes)
        self.glimpse_input, self.glimpse = Standardise(features), zeroed(nn.Linear(features, classes))
        self.attention = zeroed(nn.Linear(features, 1, bias=False))
        self.curiosity = nn.Parameter(torch.tensor(1.0))
        self.hint_input = Standardise(hints)
        self.forecast = nn.Sequential(nn.Linear(2 * hints, _GUIDE_WIDTH), nn.GELU(), zeroed(nn.Linear(_GUIDE_WIDTH, 1)))
        self.doubt = nn.Sequential(nn.Linear(7, _GUIDE_WIDTH), nn.GELU(), nn.Linear(_GUIDE_WIDTH, 1))
        self.lesions = LesionFinder(features, classes) if lesions else None
        self.scout = Scout(hints, classes) if lesions else None

    def forward(self, overview: Tensor, hints: Tensor, glimpses: Tensor) -> tuple[Tensor, ...]:
        """For drawing the network: the logits and the advice once every site has been seen."""
        real = torch.ones_like(hints[..., 0], dtype=torch.bool)
        alone = torch.arange(real.shape[1])[None, :, None].expand(len(real), -1, 9)
        notes = self.start(overview, hints, real, alone, glimpses)._replace(seen=real)
        return self.belief(notes), *self.advise(notes)

    def start(
        self, overview: Tensor, hints: Tensor, real: Tensor, neighbours: Tensor, glimpses: Tensor | None = None
    ) -> Notes:
        """Notes with nothing seen yet. Without `glimpses`, the caller fills in each site's as it is looked at."""
        prior, hints = self.probe(overview), self.hint_input(hints)
        share = (real / real.sum(1, keepdim=True))[:, None]
        contrasts = hints - share @ hints
        described = 4 * torch.cat([hints, contrasts], dim=-1)
        forecast = _bounded(self.forecast(described)[..., 0])
        apart = torch.cdist(contrasts, contrasts)
        likeness = (apart / -(share @ apart @ share.mT + 1e-6)).exp()
        blank = torch.zeros(*real.shape, prior.shape[1])
        evidence, weight, scores = (blank, 0 * forecast, blank.clone()) if glimpses is None else self.read(glimpses)
        scan = Scan(scores, neighbours, *self.scout(described)) if self.scout else None
        return Notes(prior, evidence, weight, real, torch.zeros_like(real), forecast, likeness, scan)

    def read(self, glimpses: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[..., features] -> the evidence for each class, its weight, and the score as each class's lesion.

        Unusual tissue starts with more weight. Without that, attention can settle on one class's sign and take its
        absence for the other class, which no glimpse can show.
        """
        features = self.glimpse_input(glimpses)
        oddness = features.norm(dim=-1).clamp(min=1).log()
        evidence = self.glimpse(features)
        weight = _bounded(self.attention(features)[..., 0] + self.curiosity * oddness).exp()
        return evidence, weight, self.lesions.score(features) if self.lesions else evidence

    @property
    def lesion_share(self) -> float:
        return float(self.lesions.share) if self.lesions else 0.0

    def search(self, notes: Notes) -> tuple[Tensor, Tensor]:
        """The lesion detectors' log odds and attention, with forecasts where there has been no glimpse."""
        assert self.lesions
        assert self.scout
        assert notes.scan
        contrasts = self.scout.contrasts(notes.scan, notes.real, notes.seen)
        return self.lesions.pool(contrasts, notes.real, notes.scan.neighbours)

    def belief(self, notes: Notes) -> Tensor:
        """[batch, classes]: logits before calibration."""
        return (
            self.lesions.mix(notes.logits, self.search(notes)[0])
            if self.lesions and self.lesion_share
            else notes.logits
        )

    def choose(self, notes: Notes) -> tuple[Tensor, Tensor]:
        """Each site's appeal, and the chance that the answer would change. The likeliest lesion is checked first."""
        share, appeal, doubt = self.lesion_share, torch.zeros(notes.seen.shape), torch.zeros(len(notes.seen))
        if share < 1:
            appeal, log_odds = self.advise(notes)
            appeal, doubt = (1 - share) * appeal, (1 - share) * log_odds.sigmoid()
        if self.lesions and share:
            detected, attention = self.search(notes)
            appeal = appeal + share * _VARIETY * (attention + 1e-12).log()
            logits = self.lesions.mix(notes.logits, detected) / self.temperature
            doubt = doubt + share * (1 - logits.softmax(1).amax(1))
        return appeal.masked_fill(notes.seen | ~notes.real, -torch.inf), doubt

    def explain(self, notes: Notes) -> tuple[Tensor, Tensor]:
        """Each site's share in the belief, [batch, sites], and its evidence, [batch, sites, classes].

        Where there was no glimpse the evidence is a forecast, or NaN if this network makes none.
        """
        if not (notes.scan and self.lesions and self.scout):
            return notes.attention, notes.evidence.where(notes.seen[..., None], torch.nan)
        share, contrasts = self.lesion_share, self.scout.contrasts(notes.scan, notes.real, notes.seen)
        read = notes.evidence.where(notes.seen[..., None], notes.scan.expected_evidence)
        found = self.lesions.evidence(contrasts, notes.scan.neighbours)
        return notes.attention.lerp(self.search(notes)[1], share), self.lesions.mix(read, found)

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
        self.probe.fit_inputs(images)
        self.glimpse_input.fit_sites(images, "glimpses")
        self.hint_input.fit_sites(images, "hints")

    def roughness(self) -> Tensor:
        reader = self.probe.roughness() + roughness(self.glimpse) + 0.1 * roughness(self.attention)
        return reader + self.lesions.roughness() if self.lesions else reader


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
