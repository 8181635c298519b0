"""The encoder for a `Dict` or `Tuple` that holds pictures, such as a camera's frame beside a robot's joint angles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from wherenext.control.observations import as_box, channels_first, has_pictures, is_picture, leaves
from wherenext.learn.encoders import Encoder, Rescale, plain_encoder
from wherenext.learn.learner import LearnerSettings
from wherenext.learn.normalisation import ObservationNormaliser, measured_entries
from wherenext.learn.spaces import Array


def multi_input_encoder(space: spaces.Space[Any], settings: LearnerSettings) -> Callable[[], Encoder] | None:
    """What builds it, or None if the learner's own encoder suits the space."""
    if not (isinstance(space, spaces.Dict | spaces.Tuple) and has_pictures(space) and settings.convolutions):
        return None

    def build() -> Encoder:
        parts = _Parts(space, settings)
        return plain_encoder(parts, (parts.features,), (), settings.hidden, settings.activation, settings.layer_norm)

    return build


class _Parts(nn.Module):
    """From a flattened observation to features: as many for each picture as for all the other values together."""

    def __init__(self, space: spaces.Space[Any], settings: LearnerSettings) -> None:
        super().__init__()
        dense = settings.hidden, settings.activation, settings.layer_norm
        self._places: list[tuple[slice, spaces.Box]] = []
        self._others: list[int] = []
        encoders, start = [], 0
        for _, _, part in leaves(space):
            end = start + spaces.flatdim(part)
            if isinstance(part, spaces.Box) and is_picture(part):
                box = as_box(part)[0]
                encoders.append(plain_encoder(Rescale(box), box.shape, settings.convolutions, *dense))
                self._places.append((slice(start, end), part))
            else:
                self._others += range(start, end)
            start = end
        self.pictures = nn.ModuleList(encoders)
        self.others: Encoder | None = None
        if self._others:
            scaling = _scaling(as_box(space)[0], self._others, settings)
            self.others = plain_encoder(scaling, (len(self._others),), (), *dense)
        self.features = sum(encoder.features for encoder in (*encoders, self.others) if encoder)

    def forward(self, flat: Tensor) -> Tensor:
        features = [
            encoder(channels_first(flat[:, place].reshape(-1, *box.shape), box))
            for encoder, (place, box) in zip(self.pictures, self._places, strict=True)
        ]
        return torch.cat([*features, self.others(flat[:, self._others])] if self.others else features, dim=1)


def _scaling(flat: spaces.Box, columns: list[int], settings: LearnerSettings) -> nn.Module:
    box = spaces.Box(flat.low[columns], flat.high[columns], dtype=np.dtype(flat.dtype).type)
    measured = settings.normalise_observations and measured_entries(box).any()
    return _ColumnNormaliser(box, columns) if measured else Rescale(box)


class _ColumnNormaliser(ObservationNormaliser):
    """A learner updates it with whole observations, of which it measures these columns."""

    def __init__(self, space: spaces.Box, columns: list[int]) -> None:
        super().__init__(space)
        self._columns = columns

    def update(self, observations: Array) -> None:
        super().update(observations[:, self._columns])
