"""The settings that every method has."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from wherenext.learn.supervised import SupervisedSettings

Stream = Literal["rgb", "flow", "audio", "motion", "speech"]
STREAMS: tuple[Stream, ...] = ("rgb", "flow", "audio")
"""The published three. `motion` is the flow's pattern, and `speech` a pretrained voice detector's features."""
HEARD: tuple[Stream, ...] = ("audio", "speech")


class DemoSettings(SupervisedSettings):
    """A step is one batch of observations."""

    fixed = SupervisedSettings.fixed | {"streams", "width", "rgb_encoder", "hold_out_test"}

    streams: tuple[Stream, ...] = Field(STREAMS, min_length=1, max_length=5)
    width: int = Field(16, ge=1, le=256)
    """The channels of an encoder's first convolution."""
    rgb_encoder: str | None = None
    """A pretrained encoder, by its name on the Hugging Face hub or its folder. It stays frozen."""
    mirror: bool = True
    augment: bool = True
    """Shift and rescale the pictures, and change the sound's pitch and tone."""
    balance: bool = False
    """Draw each action equally often."""
    hold_out_test: bool = True

    batch_size: PositiveInt = 12
    steps: PositiveInt = 600
    decay_steps: PositiveInt | None = 600
    evaluate_every: PositiveInt = 200
    warmup_steps: NonNegativeInt = 20
    log_every: PositiveInt = 20
    histogram_every: NonNegativeInt = 0
    learning_rate: PositiveFloat = 3e-3
