"""Probabilities that mean what they say, by temperature scaling (Guo et al., 2017) under a ceiling.

A case that is unlike the rest is misjudged whole, and with confidence. No temperature allows for that, so part of
every probability is spread evenly over the classes.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from wherenext.histology.data.balance import image_shares
from wherenext.histology.data.collection import Collection, Rows
from wherenext.runs.metrics import Row

_LEAST_GAIN = 1.0


def believe(logits: Tensor, temperature: Tensor, ceiling: float) -> Tensor:
    """[batch, classes] -> probabilities, none of which is over `ceiling`."""
    floor = (1 - ceiling) / (logits.shape[1] - 1)
    return floor + (ceiling - floor) * (logits / temperature).softmax(1)


def ceiling_for(collection: Collection, validation: Rows) -> float:
    """The most that n held-out cases can vouch for, even if all are right: Laplace's (n + 1) / (n + 2)."""
    cases = float(image_shares(collection, validation).sum())
    return (cases + 1) / (cases + 2)


def calibrate(logits: Tensor, temperature: Tensor, collection: Collection, rows: Rows) -> Row:
    """Set `temperature` to suit the logits of these validation rows, and give the figures that result.

    Each group counts as one observation, against a log-normal prior about 1: a few cases that all happen to be right
    must not make for certainty.
    """
    labels, shares = torch.as_tensor(collection.labels[rows]), torch.as_tensor(image_shares(collection, rows)).float()
    log_temperatures = torch.linspace(-3, 3, 121)
    losses = torch.stack(
        [nll_loss((logits / t).log_softmax(1), labels, reduction="none") @ shares for t in log_temperatures.exp()]
    )
    best = (losses + log_temperatures.square() / 2).argmin()
    temperature.copy_(log_temperatures[best].exp())
    accuracy = (logits.argmax(1) == labels).float().mean()
    return {"score": -(losses[best] / shares.sum()).item(), "accuracy": accuracy.item()}


def weigh_detectors(read: Tensor, detected: Tensor, collection: Collection, rows: Rows) -> tuple[Tensor, float]:
    """From the reader's logits and the lesion detectors' log odds on these validation rows: how far to heed each
    detector, and their share in the belief. They get none unless the cases speak for them.
    """
    cases = image_shares(collection, rows).sum()

    def gain(logits: Tensor) -> float:
        """Over chance, in nats."""
        return float(
            cases * (calibrate(logits, torch.tensor(1.0), collection, rows)["score"] + math.log(read.shape[1]))
        )

    gains = torch.tensor([gain(alone) for alone in detected.diag_embed().unbind(2)]).clamp(min=0.01)
    heed = (gains / gains.max()) ** 2
    shares = 0.0, 0.25, 0.5, 0.75, 1.0
    return heed, max(shares, key=lambda share: gain(read.lerp(heed * detected, share)) - _LEAST_GAIN * bool(share))
