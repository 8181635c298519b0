"""Networks that act, and how well they do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.learn.environments import Environments
from wherenext.learn.spaces import Array


class Agent(nn.Module, ABC):
    memory_size = 0
    """The numbers that it carries from one step of an episode to the next. They start at zero."""

    @abstractmethod
    def act(self, observation: Tensor, mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Its best actions, and its memory afterwards. All are [environments, ...]."""

    def arguments(self, observation: Tensor) -> tuple[Tensor, ...]:
        """What `forward` takes, for these first observations."""
        return (observation,)


def play(agent: Agent, environments: Environments, seeds: Sequence[int]) -> Iterator[None]:
    """Play one episode for each seed, side by side and without exploring. It yields before every step."""
    environments.restart(seeds)
    memory = torch.zeros(len(environments), agent.memory_size)
    while environments.running.any():
        yield
        observation, mask = torch.as_tensor(environments.observation), torch.as_tensor(environments.mask)
        with torch.no_grad():
            action, memory = agent.act(observation, mask, memory)
        environments.step(action.numpy(force=True))
    environments.take_episodes()


def evaluate(agent: Agent, environments: Environments, seeds: Sequence[int]) -> tuple[Array, Array]:
    """The return and the length of each seed's episode.

    The episodes are fixed beforehand and all are played out. Keeping the first to finish would favour short ones.
    """
    returns, lengths = [], []
    for first in range(0, len(seeds), len(environments)):
        wave = seeds[first : first + len(environments)]
        for _ in play(agent, environments, wave):
            pass
        returns += environments.returns[: len(wave)].tolist()
        lengths += environments.lengths[: len(wave)].tolist()
    return np.array(returns), np.array(lengths)
