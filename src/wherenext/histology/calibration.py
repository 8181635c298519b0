"""Probabilities that mean what they say, by temperature scaling (Guo et al., 2017)."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from wherenext.histology.data.balance import image_shares
from wherenext.histology.data.collection import Collection, Rows
from wherenext.runs.metrics import Row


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
