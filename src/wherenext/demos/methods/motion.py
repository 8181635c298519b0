"""Flow as a pattern of motion that is the same wherever a person stands, and however large they appear.

As in Efros, Berg, Mori and Malik, ICCV 2003, flow is split into four directions and blurred on a grid around the
figure. Here the grid is placed and sized by the motion's own centre and spread, so no one needs to be tracked.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from wherenext.demos.frames import FLOW_SIDE

_CELLS, _REACH = 6, 1.6
"""The grid's cells each way, and how many spreads they lie from its centre at most."""
MOTION_FEATURES = 4 * _CELLS**2 + 2
_NOISE, _BRISK = 0.03, 0.1
"""Speeds, in widths of the square a second."""
_FRINGE = 0.15
"""Motion that is slower than this share of the fastest doesn't place the grid."""
_SMALLEST = 0.4
"""Training shows a person at from this share of their size to all of it."""
_WINDOW = 1.5
"""The standard deviation, in cells of flow, over which Farnebäck's window smears motion."""
_TINY = 1e-9


def motion_pattern(flow: Tensor, mirror: bool, rng: np.random.Generator | None = None) -> Tensor:
    """[time, 2, rows, columns] -> [time, MOTION_FEATURES]. With `rng`, it is varied for training."""
    flow = _from_afar(flow, rng) if rng else flow
    speed = (flow[:, 0].square() + flow[:, 1].square()).sqrt_()
    peak = speed.amax((1, 2))
    weights = speed.sub_((_FRINGE * peak).clamp(min=_NOISE)[:, None, None]).relu_()
    profiles = torch.stack([weights.sum(2), weights.sum(1)], dim=1)
    profiles = profiles / (profiles.sum(2, keepdim=True) + _TINY)

    places = torch.arange(FLOW_SIDE)
    centre = (profiles * places).sum(2, keepdim=True)
    variance = (profiles * (places - centre).square()).sum(2, keepdim=True) + 1
    spread = variance.sum(1, keepdim=True).sqrt()
    grid, pace = torch.linspace(-_REACH, _REACH, _CELLS).expand(2, -1), 1.0
    if rng:
        stretch = np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.08, (2, 1)))
        grid = (grid * torch.as_tensor(stretch) + torch.as_tensor(rng.normal(0, 0.12, (2, 1)))).float()
        pace = np.exp(rng.normal(0, 0.25))
    distances = ((places - centre) / spread)[:, :, None] - grid[..., None]
    # The floor keeps the far tails from becoming denormal numbers, which are very slow.
    rows, columns = (-(distances * (_CELLS - 1) / _REACH).square() / 3).clamp(min=-20).exp().unbind(1)
    net, gross = (rows[:, None] @ own @ columns[:, None].mT for own in (flow, flow.abs()))
    pattern = torch.cat([gross + net, gross - net], dim=1)  # right, down, left and up
    pattern = (pattern[:, [2, 1, 0, 3]].flip(3) if mirror else pattern).flatten(1).clamp(min=0)
    pattern = (pattern / (pattern.amax(1, keepdim=True) + _TINY)).sqrt()
    pattern = 3 * (pattern - pattern.mean(1, keepdim=True))

    relative_speed = (pace * peak * FLOW_SIDE / spread.flatten()).log1p()
    tallness = (variance[:, 0, 0] / variance[:, 1, 0]).log() / 2
    stirring = ((peak - _NOISE) / _BRISK).clamp(0, 1)
    return torch.cat([pattern, relative_speed[:, None], tallness[:, None]], dim=1) * stirring[:, None]


def _from_afar(flow: Tensor, rng: np.random.Generator) -> Tensor:
    """The flow that a smaller person would give: slower, and smeared over more of them."""
    size = rng.uniform(_SMALLEST, 1.15)
    if size > 0.95:
        return flow
    places, middle = torch.arange(FLOW_SIDE), (FLOW_SIDE - 1) / 2
    smear = _WINDOW * (1 - size**2) ** 0.5
    distances = (places[:, None] - middle - size * (places - middle)) / smear
    weights: Tensor = (-distances.square() / 2).clamp(min=-20).exp() * size / (smear * (2 * np.pi) ** 0.5)
    return weights.mul(size) @ flow @ weights.T
