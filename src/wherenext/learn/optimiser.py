"""AdamW with gradient clipping and a learning-rate schedule, as every learner uses it."""

import math

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from wherenext.files.errors import InputError
from wherenext.learn.schedules import linear
from wherenext.runs.settings import Settings
from wherenext.runs.state import Stateful

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-6


class OptimiserSettings(Settings):
    learning_rate: PositiveFloat = 1e-3
    warmup_steps: NonNegativeInt = 0
    """The rate rises from zero over these first steps."""
    decay_steps: PositiveInt | None = None
    """The rate falls in a line until this step. It is apart from `steps` so that a run can be made longer."""
    decay_to: float = Field(0.02, ge=0, le=1)
    """The share of the rate that is left from then on."""
    weight_decay: NonNegativeFloat = 0.0
    decoupled_decay: bool = True
    """False adds the decay to the gradient, as plain Adam does."""
    max_gradient_norm: PositiveFloat = 1.0


class Optimiser(Stateful):
    """It moves the network's weights into one flat tensor, and their gradients into another.

    A step is then a handful of operations whatever the number of layers. `benchmarks/control_optimiser.py`
    measures what that saves over `torch.optim`, in each update and at the start.
    """

    saved = ("_updates", "_mean", "_square")

    def __init__(self, network: nn.Module, settings: OptimiserSettings) -> None:
        self._settings, self._updates = settings, 0
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._weights = nn.utils.parameters_to_vector(parameters).detach()
        self._gradient, self._mean, self._square = (torch.zeros_like(self._weights) for _ in range(3))
        sizes = [parameter.numel() for parameter in parameters]
        pieces = zip(parameters, self._weights.split(sizes), self._gradient.split(sizes), strict=True)
        for parameter, weights, gradient in pieces:
            parameter.data, parameter.grad = weights.view_as(parameter), gradient.view_as(parameter)

    def descend(self, loss: Tensor, step: int) -> None:
        """Take one step down `loss`, at the learning rate that is due at this step of the run."""
        settings, gradient = self._settings, self._gradient.zero_()
        loss.backward()
        norm = gradient.norm().item()
        if not math.isfinite(norm):
            raise InputError(f"training has diverged by step {step:,}; start again with a lower learning_rate")
        if norm > settings.max_gradient_norm:
            gradient *= settings.max_gradient_norm / norm

        rate = settings.learning_rate * linear(step + 1, 0, 1, settings.warmup_steps)
        if settings.decay_steps:
            rate *= linear(step, 1, settings.decay_to, settings.decay_steps)
        if settings.weight_decay and settings.decoupled_decay:
            self._weights *= 1 - rate * settings.weight_decay
        elif settings.weight_decay:
            gradient.add_(self._weights, alpha=settings.weight_decay)
        self._updates += 1
        self._mean.lerp_(gradient, 1 - _BETA_1)
        self._square.lerp_(gradient.square(), 1 - _BETA_2)
        spread = (self._square / (1 - _BETA_2**self._updates)).sqrt_().add_(_EPSILON)
        self._weights.addcdiv_(self._mean, spread, value=-rate / (1 - _BETA_1**self._updates))
