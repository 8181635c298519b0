"""An agent and the conversions of its observations and actions, as one network that both acts and is exported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from wherenext.control.observations import channels_first, leaves
from wherenext.files.errors import InputError
from wherenext.learn.agent import Agent
from wherenext.learn.normalisation import ObservationNormaliser
from wherenext.learn.spaces import DiscreteActions, read_actions, span


def input_type(space: spaces.Space[Any], real: type[np.generic]) -> type[np.generic]:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.int64
    return np.uint8 if space.dtype == np.uint8 else real


class Actor(nn.Module):
    """It does in torch what `as_box` and `for_environment` do around an agent in training."""

    def __init__(self, agent: Agent, observations: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
        super().__init__()
        if shapeless := [leaf.space for leaf in leaves(observations) if leaf.space.shape is None]:
            raise InputError(f"a Policy can't take observations of the kind {type(shapeless[0]).__name__}")
        self.agent, self.observations, self.actions = agent, observations, read_actions(actions)
        wide = any(layer.needs_float64 for layer in agent.modules() if isinstance(layer, ObservationNormaliser))
        self.real: type[np.generic] = np.float64 if wide else np.float32
        """The type in which it takes real numbers."""

    def forward(self, parts: Sequence[Tensor], mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and the next memory, from a batch of each leaf and a mask of [batch, choices]."""
        action, memory = self.agent.act(self._boxed(parts), self._padded(mask), memory)
        space = self.actions.space
        action = action.reshape(-1, *space.shape or ())
        if isinstance(space, spaces.Box):
            centre, reach, low, high = (
                torch.tensor(np.asarray(values, space.dtype)) for values in (*span(space), space.low, space.high)
            )
            return (centre + reach * action.to(centre.dtype)).maximum(low).minimum(high), memory
        return action + torch.tensor(space.start, dtype=torch.int64), memory

    def _boxed(self, parts: Sequence[Tensor]) -> Tensor:
        space = self.observations
        if isinstance(space, spaces.Box) and space.shape:
            return channels_first(parts[0], space)
        flat = [_flat(part, leaf.space) for part, leaf in zip(parts, leaves(space), strict=True)]
        return torch.cat([part.double() if self.real is np.float64 else part.float() for part in flat], dim=1)

    def _padded(self, mask: Tensor) -> Tensor:
        """[batch, choices] -> [batch, branches, choices]. A branch that allows nothing is taken to allow everything."""
        if not isinstance(self.actions, DiscreteActions):
            return mask
        unmasked = self.actions.unmasked
        places = torch.tensor(unmasked.cumsum().reshape(unmasked.shape) - 1)
        allowed = mask[:, places] & torch.tensor(unmasked)
        return (allowed | ~allowed.any(-1, keepdim=True)) & torch.tensor(unmasked)


def _flat(part: Tensor, space: spaces.Space[Any]) -> Tensor:
    part = part.reshape(-1, int(np.prod(space.shape or ())))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        starts = np.ravel(space.start).tolist()
        values = np.concatenate([np.arange(size) + start for size, start in zip(sizes, starts, strict=True)])
        part = part[:, torch.tensor(np.arange(len(sizes)).repeat(sizes))] == torch.tensor(values)
    return part
