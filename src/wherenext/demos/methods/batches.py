"""Observations as padded tensors, perhaps augmented."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from wherenext.demos.actions import Actions
from wherenext.demos.frames import FLOW_SIDE
from wherenext.demos.methods.motion import motion_pattern
from wherenext.demos.settings import HEARD, DemoSettings, Stream
from wherenext.demos.streams import BANDS, Ticks, audible
from wherenext.learn.pretrained.backbone import pooled
from wherenext.learn.pretrained.loading import load_backbone

FLOOR_TICKS = 8
"""A room's own noise is the least that each band has had over this many."""
_MARGIN, _RANGE = 9.0, 35.0
"""In decibels: sound counts from this far above the room's noise, and to this far below its tick's peak."""
_MOST_ENCODED = 200_000
_BRISK = 0.1
"""Frame widths a second."""
_KEPT = 0.75
_REPEATS, _COUNT = 4, 8
"""A history counts the latest action's repeats, and all the actions, up to these."""


class Window(NamedTuple):
    """Some ticks of one observation."""

    ticks: Ticks
    history: tuple[str, ...] = ()
    """The episode's earlier actions."""
    voice: int = 0


class Batch(NamedTuple):
    inputs: dict[Stream, Tensor]
    """[batch, time, ...], with channels first."""
    present: dict[Stream, Tensor]
    """[batch, time]. It is false for padding too."""
    lengths: Tensor
    prompted: Tensor
    histories: Tensor
    """[batch, features], from `encode_history`."""
    speaking: Tensor
    """[batch, time]: whether the robot was."""


class Batcher:
    def __init__(self, settings: DemoSettings, actions: Actions) -> None:
        self._settings, self._actions = settings, actions
        self.backbone = (
            load_backbone(settings.rgb_encoder) if settings.rgb_encoder and "rgb" in settings.streams else None
        )
        self._encoded: dict[int, Tensor] = {}

    def __call__(self, windows: Sequence[Window], rng: np.random.Generator | None = None) -> Batch:
        """With `rng`, it is for training."""
        own = [self._inputs(window.ticks, rng) for window in windows]
        inputs = {name: pad_sequence([each[name] for each in own], batch_first=True) for name in self._settings.streams}
        present = {
            name: pad_sequence([torch.tensor(_present(w.ticks, name)) for w in windows], batch_first=True)
            for name in inputs
        }
        lengths, earlier, voice = torch.tensor([(len(w.ticks), len(w.history), w.voice) for w in windows]).T
        histories = torch.stack([encode_history(window.history, self._actions) for window in windows])
        speaking = torch.arange(int(lengths.max())) < voice[:, None]
        return Batch(inputs, present, lengths, earlier > 0, histories, speaking)

    def _inputs(self, ticks: Ticks, rng: np.random.Generator | None) -> dict[Stream, Tensor]:
        settings, inputs = self._settings, dict[Stream, Tensor]()
        mirror = bool(rng and settings.mirror and rng.random() < 0.5)
        rng = rng if settings.augment else None
        frame = _framing(rng)
        if "rgb" in settings.streams and self.backbone:
            inputs["rgb"] = self._encode(ticks["rgb"][:, :, ::-1] if mirror else ticks["rgb"])
        elif "rgb" in settings.streams:
            side = ticks["rgb"].shape[1]
            strip = cv2.resize(
                ticks["rgb"].reshape(-1, side, 3), (FLOW_SIDE, len(ticks) * FLOW_SIDE), interpolation=cv2.INTER_AREA
            )
            rgb = _reframe(strip.reshape(-1, FLOW_SIDE, FLOW_SIDE, 3), frame, mirror)
            inputs["rgb"] = rgb.sub_(rgb.mean((2, 3), keepdim=True)).div_(40)  # so a room's light and tint drop out
        if "flow" in settings.streams:
            flow = _reframe(ticks["flow"], frame, mirror).mul_(np.exp(rng.normal(0, 0.25)) if rng else 1)
            flow[:, 0] *= -1 if mirror else 1
            inputs["flow"] = flow.div_(flow.abs().div_(3).add_(_BRISK))
        if "motion" in settings.streams:
            flow = torch.as_tensor(ticks["flow"].copy()).permute(0, 3, 1, 2).contiguous().float()
            inputs["motion"] = motion_pattern(flow, mirror, rng)
        if "audio" in settings.streams:
            decibels = ticks["audio"].astype(np.float32)
            audio = torch.as_tensor(_recolour(decibels, rng) if rng else decibels)
            inputs["audio"] = _standing_out(audio, torch.tensor(audible(ticks)))[:, None]
        if "speech" in settings.streams:
            speech = ticks["speech"].astype(np.float32)
            inputs["speech"] = torch.as_tensor(_blur(speech, rng) if rng else speech)
        return inputs

    @torch.no_grad()
    def _encode(self, frames: np.ndarray) -> Tensor:
        """Each distinct frame is encoded once."""
        assert self.backbone
        keys = [hash(frame.tobytes()) for frame in frames]
        if len(self._encoded) > _MOST_ENCODED:
            self._encoded.clear()
        if new := {key: frame for key, frame in zip(keys, frames, strict=True) if key not in self._encoded}:
            images = torch.as_tensor(np.stack(list(new.values()))).permute(0, 3, 1, 2) / 255
            features = torch.cat([pooled(self.backbone(some)) for some in images.split(64)])
            self._encoded.update(zip(new, features.half(), strict=True))
        return torch.stack([self._encoded[key] for key in keys]).float()


def encode_history(history: Sequence[str], actions: Actions) -> Tensor:
    """Flags for how many actions there have been, which was the latest, and how often it has come in a row."""
    count, latest = torch.zeros(_COUNT + 1), torch.zeros(len(actions.names), _REPEATS + 1)
    count[min(len(history), _COUNT)] = 1
    if history:
        repeats = len(list(takewhile(history[-1].__eq__, reversed(history))))
        latest[actions.names.index(history[-1]), [0, min(repeats, _REPEATS)]] = 1
    return torch.cat([count, latest.flatten()])


def _present(ticks: Ticks, stream: Stream) -> np.ndarray:
    return audible(ticks) if stream in HEARD else ticks["seen"].copy()


def _framing(rng: np.random.Generator | None) -> np.ndarray:
    """The rows and the columns to take, for a zoom and a shift."""
    if rng is None:
        return np.tile(np.arange(FLOW_SIDE), (2, 1))
    middle, zoom = (FLOW_SIDE - 1) / 2, np.exp(rng.uniform(-0.2, 0.2) + rng.uniform(-0.08, 0.08, (2, 1)))
    places = (np.arange(FLOW_SIDE) - middle) * zoom + middle + rng.uniform(-4, 4, (2, 1))
    return np.asarray(np.rint(places).clip(0, FLOW_SIDE - 1), dtype=np.int64)


def _reframe(pictures: np.ndarray, frame: np.ndarray, mirror: bool) -> Tensor:
    """[time, rows, columns, channels] -> [time, channels, rows, columns], in floats."""
    rows, columns = frame[0], frame[1, :: -1 if mirror else 1]
    taken = pictures.reshape(len(pictures), FLOW_SIDE**2, -1).take(rows[:, None] * FLOW_SIDE + columns, axis=1)
    return torch.as_tensor(taken).permute(0, 3, 1, 2).float().contiguous()


def _standing_out(audio: Tensor, heard: Tensor) -> Tensor:
    """[time, hops, bands] of decibels -> what stands out from the room, in 0..1 whatever the microphone's gain."""
    levels = pad(audio.mean(1).where(heard[:, None], torch.inf), (0, 0, FLOOR_TICKS - 1, 0), value=torch.inf)
    floor = levels.unfold(0, FLOOR_TICKS, 1).amin(2)[:, None] + _MARGIN
    return (audio - floor.maximum(audio.amax((1, 2), keepdim=True) - _RANGE)).clamp(min=0) / _RANGE


def _blur(speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Some of the detector's features are dropped and all are jittered, so that none comes to stand for a speaker."""
    kept = (rng.random(speech.shape[1]) < _KEPT) / _KEPT
    return np.asarray(speech * kept + rng.normal(0, 0.12, speech.shape), dtype=np.float32)


def _recolour(audio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As another voice, microphone and room would: a shift in pitch and a smooth change of tone."""
    places = (np.arange(BANDS) * rng.uniform(0.88, 1.12) + rng.uniform(-1.5, 1.5)).clip(0, BANDS - 1)
    warp = np.maximum(0, 1 - abs(np.arange(BANDS)[:, None] - places)).astype(np.float32)
    tone = np.interp(np.arange(BANDS), np.linspace(0, BANDS - 1, 5), rng.normal(0, 4, 5))
    return np.asarray(audio @ warp + tone, dtype=np.float32)
