"""From features to action values, or to a distribution over actions."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.learn.encoders import orthogonal
from wherenext.learn.spaces import Array, ContinuousActions, DiscreteActions
from wherenext.learn.targets import best_allowed, chosen, forbid


class QHead(nn.Module):
    """[..., features] -> [..., branches, choices] (Tavakoli et al., 2018).

    A dueling head (Wang et al., 2016) adds one value of the state to each branch's centred advantages.
    """

    share: Tensor

    def __init__(self, features: int, actions: DiscreteActions, dueling: bool) -> None:
        super().__init__()
        unmasked = torch.tensor(actions.unmasked)
        self.register_buffer("share", unmasked / unmasked.sum(-1, keepdim=True), persistent=False)
        self.advantage = nn.Linear(features, unmasked.numel())
        self.value = nn.Linear(features, 1) if dueling else None

    def forward(self, features: Tensor) -> Tensor:
        advantage: Tensor = self.advantage(features).unflatten(-1, self.share.shape)
        if self.value is None:
            return advantage
        value: Tensor = self.value(features).unsqueeze(-1)
        return advantage + (value - (advantage * self.share).sum(-1, keepdim=True))


class CategoricalHead(nn.Module):
    """Logits, [..., branches, choices]. Each branch is drawn on its own."""

    def __init__(self, features: int, actions: DiscreteActions) -> None:
        super().__init__()
        self._shape = actions.unmasked.shape
        self.logits = orthogonal(nn.Linear(features, actions.unmasked.size), gain=0.01)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.logits(features).unflatten(-1, self._shape)
        return logits

    def mode(self, logits: Tensor, mask: Tensor) -> Tensor:
        return best_allowed(logits, mask)

    def noises(self, count: int, correlation: float, rng: np.random.Generator) -> Iterator[Array]:
        """Gumbel noise for `count` environments. In every fourth, it is kept for a step with chance `correlation`.

        Held noise repeats an action, which finds a distant reward (Dabney et al., 2021, "Temporally-extended
        epsilon-greedy exploration"). In all environments at once, it slows the learning of tasks that don't need it.
        """
        noise, chance = rng.gumbel(size=(count, *self._shape)), correlation * (np.arange(count) % 4 == 3)
        while True:
            yield noise
            kept = rng.random((*noise.shape[:-1], 1)) < chance[:, None, None] if correlation else False
            noise = np.where(kept, noise, rng.gumbel(size=noise.shape))

    def sample(self, logits: Array, mask: Array, noise: Array) -> Array:
        action: Array = np.where(mask, logits + noise, -np.inf).argmax(-1)
        return action

    def log_prob_and_entropy(self, logits: Tensor, mask: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The log probability of each action, and the entropy of the distribution that it came from."""
        log_p = forbid(logits, mask).log_softmax(-1)
        return chosen(log_p, action).sum(-1), -(log_p.exp() * log_p).sum((-2, -1))


class GaussianHead(nn.Module):
    """Means, [..., controls], with a learned spread that doesn't depend on the state."""

    def __init__(self, features: int, actions: ContinuousActions) -> None:
        super().__init__()
        self.mean = orthogonal(nn.Linear(features, len(actions.unmasked)), gain=0.01)
        self.log_sd = nn.Parameter(torch.full((len(actions.unmasked),), -0.5))

    def forward(self, features: Tensor) -> Tensor:
        mean: Tensor = self.mean(features)
        return mean

    def mode(self, mean: Tensor, mask: Tensor) -> Tensor:
        return mean

    def noises(self, count: int, correlation: float, rng: np.random.Generator) -> Iterator[Array]:
        """Standard normal noise for `count` environments, with this correlation between one step and the next.

        Hollenstein et al. (2024), "Colored noise in PPO", find that correlated noise explores better than white.
        """
        shape = count, len(self.log_sd)
        noise = rng.standard_normal(shape, np.float32)
        while True:
            yield noise
            noise = correlation * noise + math.sqrt(1 - correlation**2) * rng.standard_normal(shape, np.float32)

    def sample(self, mean: Array, mask: Array, noise: Array) -> Array:
        action: Array = mean + self.log_sd.exp().numpy(force=True) * noise
        return action

    def log_prob_and_entropy(self, mean: Tensor, mask: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        log_peak = -(self.log_sd + 0.5 * math.log(2 * math.pi))
        log_p = log_peak - 0.5 * ((action - mean) / self.log_sd.exp()).square()
        return log_p.sum(-1), (0.5 - log_peak).sum().expand(mean.shape[:-1])
