"""What a method concludes about an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from wherenext.histology.data.tissue import Glimpse


class Finding(NamedTuple):
    probabilities: Tensor
    """[classes]."""
    choice: int
    """The class that it would name. For a vote among patches, it needn't be the most probable."""
    pixels: float
    glimpses: Sequence[Glimpse] = ()
    attention: Sequence[float] = ()


@dataclass(frozen=True)
class Diagnosis:
    label: str | None
    """None if the classifier abstains."""
    best_guess: str
    probabilities: dict[str, float]
    pixels: float
    """All that the encoder was given, as a share of the image's pixels."""
    glimpses: tuple[Glimpse, ...]
    """In the order that they were taken, without the overview."""
    attention: tuple[float, ...]
    """Each glimpse's share in the conclusion. The rest is the overview's."""

    @classmethod
    def of(cls, finding: Finding, classes: Sequence[str], abstain_below: float) -> Diagnosis:
        probabilities, guess = dict(zip(classes, finding.probabilities.tolist(), strict=True)), classes[finding.choice]
        label = guess if probabilities[guess] >= abstain_below else None
        return cls(label, guess, probabilities, finding.pixels, tuple(finding.glimpses), tuple(finding.attention))
