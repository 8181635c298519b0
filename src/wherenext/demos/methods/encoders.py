"""From one tick of one stream to features."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from wherenext.demos.methods.motion import MOTION_FEATURES
from wherenext.demos.settings import Stream
from wherenext.demos.speech import SPEECH_FEATURES

FEATURES = 48
_AUDIO_PLACES = 5
"""The bands that are left after the convolutions."""
_FAINT = 0.1
"""An input with nothing larger is silence or stillness."""
_PICTURE = [(6, 4), (3, 2), (3, 1)]
_SHAPES: dict[Stream, tuple[int, list[Any]]] = {
    "rgb": (3, _PICTURE),
    "flow": (2, _PICTURE),
    "audio": (1, [((3, 5), (1, 1)), (3, 2), (3, 2), (3, (1, 2))]),
    "motion": (MOTION_FEATURES, []),
    "speech": (SPEECH_FEATURES, []),
}
"""Each stream's channels, and its convolutions' sizes and strides."""


class StreamEncoder(nn.Module):
    """[batch, time, ...] -> [batch, time, FEATURES]. A tick that is missing or blank gives zeros, and costs nothing."""

    def __init__(self, stream: Stream, width: int, pretrained: int | None = None) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        channels, layers = _SHAPES[stream]
        for depth, (size, stride) in enumerate([] if pretrained else layers):
            outputs = width * min(depth + 1, 2)
            convolution = nn.Conv2d(channels, outputs, size, stride, padding=1, bias=False)
            self.convolutions.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
            channels = outputs
        # Where in the picture a thing happens matters little, but the pitch of a sound does.
        self._places = _AUDIO_PLACES if stream == "audio" else 1
        inputs = pretrained or (2 * channels * self._places if layers else channels)
        # A faint pattern of motion must stay faint.
        norm = nn.Identity() if stream == "motion" else nn.LayerNorm(inputs)
        self.dense = nn.Sequential(norm, nn.Linear(inputs, FEATURES), nn.ReLU())

    def forward(self, inputs: Tensor, present: Tensor) -> Tensor:
        least, most = inputs.flatten(2).amin(2), inputs.flatten(2).amax(2)
        present = present & (most.maximum(-least) > _FAINT)
        features, ticks = inputs.new_zeros(*present.shape, FEATURES), inputs[present]
        if ticks.dim() == 4 and len(ticks):
            maps = self.convolutions(ticks.contiguous(memory_format=torch.channels_last))
            maps = maps.reshape(*maps.shape[:2], -1, self._places)
            ticks = torch.cat([maps.mean(2), maps.amax(2)], dim=1).flatten(1)
        return features.index_put((present,), self.dense(ticks)) if len(ticks) else features
