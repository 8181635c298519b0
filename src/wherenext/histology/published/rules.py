"""The paper's settings, loss, vote and reward."""

from __future__ import annotations

import math

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import one_hot

from wherenext.histology.settings import TissueSettings

_GOOD_LOSS = 0.25


class PublishedSettings(TissueSettings):
    """A step is one batch of images for SaNet."""

    fixed = TissueSettings.fixed | {"width", "patch", "patches", "horizon"}

    width: int = Field(8, ge=1, le=512)
    """SaNet's channels. The paper's 64 are some twenty times slower."""
    patch: int = Field(112, ge=8, le=1024)
    patches: int = Field(5, ge=1, le=64)
    """How many DeNet keeps of each image."""
    free_rounds: int = Field(10, ge=0, le=1000)
    """After this many proposals for an image, every one is kept."""
    reward_batches: PositiveInt = 2
    horizon: PositiveInt | None = None
    """The `total` that progress is a share of. Unset, it is the `steps` that the run starts with."""
    policy_learning_rate: PositiveFloat = 1e-2

    batch_size: PositiveInt = 4
    epochs: PositiveInt = 10
    """It gives `steps` and `evaluate_every`, unless they are set."""
    warmup_steps: NonNegativeInt = 10
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.0


def mean_log_probability(logits: Tensor) -> Tensor:
    """[images, patches, classes] -> [images, classes]: the log of each class's probability, averaged over patches."""
    return logits.log_softmax(2).logsumexp(1) - math.log(logits.shape[1])


def vote(logits: Tensor) -> Tensor:
    """[images, patches, classes] -> [images]: the class of most patches. A tie goes to the more probable."""
    votes = one_hot(logits.argmax(2), logits.shape[2]).sum(1)
    return torch.argmax(votes + mean_log_probability(logits).exp() / 2, dim=1)


def reward(*, accuracy: float, loss: float, progress: float) -> float:
    """Accuracy on validation batches, with a bonus for a low loss that is greater the earlier it comes."""
    return accuracy - math.log(progress) * (loss <= _GOOD_LOSS)
