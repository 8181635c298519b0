"""The search for a lesion: a few neighbouring sites that stand out from the rest of their own image.

It is a scan statistic (Kulldorff, 1997) with a learned score, pooled by log-sum-exp (Pinheiro and Collobert, 2015).
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from wherenext.histology.calibration import weigh_detectors
from wherenext.histology.data.collection import Collection, Rows
from wherenext.histology.glimpses.layers import roughness, zeroed

_SIDES = 1, 2, 3
"""Of the square windows, in sites. A larger lesion fills several."""
_STEPS = list(product(range(_SIDES[-1]), repeat=2))
_SCOUT_WIDTH = 32
_TRUST = 0.75
"""How far a glimpse moves a site's score from its forecast. Both are noisy."""
_LEVEL_PRIOR = 4
"""The overview's forecast of an image's mean score is worth this many glimpses."""
_MOST_GAIN = 10.0
"""With no limit, a high gain would undo the penalty on the score's weights."""
_PACE = 3.0
"""The few numbers that shape the pooling must move further than a weight does, in the same steps."""


class Scan(NamedTuple):
    """Each is [batch, sites, classes], apart from `neighbours`. Only the `scores` of seen sites are ever read."""

    scores: Tensor
    neighbours: Tensor
    expected_scores: Tensor
    expected_evidence: Tensor
    """The forecast of the reader's evidence, which is only for the heatmap."""


def neighbours(places: Tensor) -> Tensor:
    """From rows and columns, [sites, 2]: the sites of the 3 x 3 window that starts at each, or -1 for none."""
    stride = int(places[:, 1].max()) + _SIDES[-1]
    numbers = places[:, 0] * stride + places[:, 1]
    ordered, order = numbers.sort()
    wanted = numbers[:, None] + torch.tensor([down * stride + across for down, across in _STEPS])
    found = torch.searchsorted(ordered, wanted).clamp(max=len(numbers) - 1)
    members = order[found].where(ordered[found] == wanted, -1)
    members[:, 0] = torch.arange(len(places))  # two patches of a bag may round to one place
    return members.int()


def centred(values: Tensor, real: Tensor) -> Tensor:
    """[batch, sites, classes], less each image's own mean, and zero for padding."""
    return (values - _mean(values, real)) * real[..., None]


class LesionFinder(nn.Module):
    """Each class has a detector, which is taught on its own. Only those that do well on held-out cases are
    heeded: a class such as "benign" has no lesion to find, and its detector can only memorise.
    """

    heed: Tensor
    """[classes]: what each detector's log odds are multiplied by, from 0 to 1."""
    share: Tensor
    """Its share in the belief."""
    _windows: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.score = zeroed(nn.Linear(features, classes, bias=False))
        self.gain, self.prior = (nn.Parameter(torch.zeros(len(_SIDES), classes)) for _ in range(2))
        self.bias = nn.Parameter(torch.zeros(classes))
        self.register_buffer("heed", torch.ones(classes))
        self.register_buffer("share", torch.tensor(0.0))
        windows = torch.tensor([[(max(step) < side) / side for step in _STEPS] for side in _SIDES])
        self.register_buffer("_windows", windows, persistent=False)

    def forward(self, scores: Tensor, real: Tensor, members: Tensor, crutch: float = 0.0) -> Tensor:
        """Each detector's log odds, when every site has been seen.

        Contrast alone can't tell a score from its opposite at first, so training begins with a `crutch` of the mean.
        """
        return self.pool(centred(scores, real), real, members)[0] + crutch * _mean(scores, real)[:, 0]

    def pool(self, contrasts: Tensor, real: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        """Each detector's log odds, [batch, classes], and each site's share in the likeliest lesions, [batch, sites]."""
        windows = self._scan(contrasts, members).masked_fill(~real[..., None, None], -torch.inf)
        total = windows.logsumexp((1, 2))
        logits = total - (len(_SIDES) * real.sum(1, keepdim=True)).log() + _PACE * self.bias
        with torch.no_grad():
            chances = (windows - total[:, None, None]).exp() @ (self.heed / self.heed.sum()) @ self._windows.square()
            places = members.long().flatten(1) % (real.shape[1] + 1)
            attention = torch.zeros(len(real), real.shape[1] + 1).scatter_add_(1, places, chances.flatten(1))[:, :-1]
        return logits, attention

    def mix(self, read: Tensor, detected: Tensor) -> Tensor:
        """The belief, from the reader's logits and the detectors' log odds, for an image or for each site."""
        return read.lerp(self.heed * detected, self.share)

    def weigh(self, both: Iterable[tuple[Tensor, Tensor]], collection: Collection, rows: Rows) -> None:
        """Set `heed` and `share` from batches of the same two, for these validation rows."""
        read, detected = map(torch.cat, zip(*both, strict=True))
        heed, share = weigh_detectors(read, detected, collection, rows)
        self.heed.copy_(heed)
        self.share.fill_(share)

    def evidence(self, contrasts: Tensor, members: Tensor) -> Tensor:
        """[batch, sites, classes]: the log of how much likelier than usual each site is to lie in a lesion."""
        windows, count = self._scan(contrasts, members).double(), contrasts.shape[1]
        odds = torch.einsum("bswc,wm->bsmc", windows.clamp(-50, 50).exp(), self._windows.square().double())
        places = (members.long() % (count + 1))[..., None].expand_as(odds).flatten(1, 2)
        totals = odds.new_zeros(len(odds), count + 1, odds.shape[3]).scatter_add_(1, places, odds.flatten(1, 2))
        usual = (_PACE * self.prior).logsumexp(0)
        return totals[:, :-1].log().float() - usual

    def roughness(self) -> Tensor:
        return 2 * roughness(self.score)

    def _scan(self, contrasts: Tensor, members: Tensor) -> Tensor:
        """[batch, sites, sides, classes]: the log odds of a lesion in the window of each side that starts at a site."""
        inside = pad(contrasts, (0, 0, 0, 1))[torch.arange(len(members))[:, None, None], members.long()]
        return self._windows @ inside * _MOST_GAIN * (_PACE * self.gain).sigmoid() + _PACE * self.prior


class Scout(nn.Module):
    """Forecasts from the overview what a glimpse at each site would show."""

    def __init__(self, hints: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2 * hints, _SCOUT_WIDTH), nn.GELU(), zeroed(nn.Linear(_SCOUT_WIDTH, 2 * classes))
        )
        self.unseen = nn.Parameter(torch.zeros(classes))

    def forward(self, described: Tensor) -> tuple[Tensor, ...]:
        """The scores and the evidence."""
        forecasts: tuple[Tensor, ...] = (0.25 * self.layers(described)).chunk(2, dim=-1)
        return forecasts

    def contrasts(self, scan: Scan, real: Tensor, seen: Tensor) -> Tensor:
        """Each site's score against its own image. A surprise that all the glimpses share is put down to the image."""
        looked = seen[..., None]
        surprise = (scan.scores - scan.expected_scores) * looked
        shared = surprise.sum(1, keepdim=True) / (looked.sum(1, keepdim=True) + _LEVEL_PRIOR)
        update = (_TRUST * (surprise - shared)).where(looked, 0.25 * self.unseen)
        return centred(scan.expected_scores, real) + update * real[..., None]


def _mean(values: Tensor, real: Tensor) -> Tensor:
    return (real / real.sum(1, keepdim=True))[:, None] @ values
