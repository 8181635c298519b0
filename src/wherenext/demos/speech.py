"""What a pretrained voice detector makes of sound: Silero VAD (github.com/snakers4/silero-vad), which stays frozen.

Its hidden state is kept, and not its verdict, which takes one cry, bark or sneeze in four for speech.
"""

from __future__ import annotations

import os
from functools import cache
from importlib.metadata import distribution
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

SPEECH_FEATURES = 128
_RATE, _CHUNK, _CONTEXT = 8000, 256, 32
"""The detector takes a chunk of samples at a time, after the last few of the chunk before."""


class VoiceDetector:
    """Follows one unbroken stretch of sound."""

    def __init__(self, rate: int) -> None:
        self.rate, self._resampler = rate, av.AudioResampler("flt", "mono", _RATE)
        self._unread = np.zeros(_CONTEXT, np.float32)
        self._state = np.zeros((2, 1, SPEECH_FEATURES), np.float32)

    def hear(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """The mean hidden state over the next samples, which must last for a few chunks."""
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = self.rate
        self._unread = np.concatenate([self._unread, *(own.to_ndarray()[0] for own in self._resampler.resample(frame))])
        hidden = []
        while len(self._unread) >= _CONTEXT + _CHUNK:
            inputs = {"input": self._unread[None, : _CONTEXT + _CHUNK], "state": self._state, "sr": np.array(_RATE)}
            _, self._state = _session().run(None, inputs)
            hidden.append(self._state[0, 0])
            self._unread = self._unread[_CHUNK:]
        return np.asarray(np.mean(hidden, axis=0))


@cache
def _session() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Importing the package would load torch, and set its threads for the whole process.
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
