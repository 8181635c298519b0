"""What a method concludes about an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from wherenext.histology.data.appearance import Appearance
from wherenext.histology.data.mask import Mask
from wherenext.histology.data.tissue import Glimpse


class Heatmap(NamedTuple):
    corners: NDArray[np.int64]
    """[sites, 2]: the x and y of each one's top left, in the full image's own pixels."""
    size: tuple[int, int]
    """The width and height of each."""
    evidence: NDArray[np.float32]
    """[sites, classes], as logits. NaN where nothing is known."""

    def in_favour_of(self, label: int) -> NDArray[np.float32]:
        """[sites]: the log odds of one class against the strongest of the others."""
        return np.asarray(self.evidence[:, label] - np.delete(self.evidence, label, 1).max(1))


class Finding(NamedTuple):
    probabilities: Tensor
    """[classes]."""
    choice: int
    """The class that it would name. For a vote among patches, it needn't be the most probable."""
    pixels: float
    glimpses: Sequence[Glimpse] = ()
    attention: Sequence[float] = ()
    heatmap: Heatmap | None = None
    appearance: Appearance | None = None
    features: NDArray[np.float64] | None = None
    """What a frozen encoder made of the image as a whole."""


@dataclass(frozen=True)
class Diagnosis:
    label: str | None
    """None if the image is unfamiliar, or no class is as probable as was asked."""
    best_guess: str
    probabilities: dict[str, float]
    """For an unfamiliar image, these and the best guess mean nothing."""
    pixels: float
    """All that the encoder was given, as a share of the image's pixels."""
    glimpses: tuple[Glimpse, ...]
    """In the order that they were taken, without the overview."""
    attention: tuple[float, ...]
    """Each glimpse's share in the conclusion. The rest is the overview's."""
    unfamiliar: bool = False
    reasons: tuple[str, ...] = ()
    """Why it is unfamiliar."""
    cautions: tuple[str, ...] = ()
    """The checks that could not be made."""
    heatmap: Heatmap | None = field(default=None, compare=False, repr=False)
    mask: Mask | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        finding: Finding,
        classes: Sequence[str],
        abstain_below: float,
        reasons: Sequence[str],
        cautions: Sequence[str],
    ) -> Diagnosis:
        probabilities, guess = dict(zip(classes, finding.probabilities.tolist(), strict=True)), classes[finding.choice]
        label = guess if probabilities[guess] >= abstain_below and not reasons else None
        return cls(
            label,
            guess,
            probabilities,
            finding.pixels,
            tuple(finding.glimpses),
            tuple(finding.attention),
            unfamiliar=bool(reasons),
            reasons=tuple(reasons),
            cautions=tuple(cautions),
            heatmap=finding.heatmap,
            mask=finding.appearance.mask if finding.appearance else None,
        )
