"""Drawn people and made-up sounds, so that everything can be tried with no data."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.signal import lfilter

from wherenext.demos.assembly.clips import FPS, RATE, Clips, Film
from wherenext.demos.frames import SIDE
from wherenext.demos.streams import Samples

_OWNERS = 5


def synthetic_clips(rng: np.random.Generator) -> Clips:
    clips = Clips({}, {}, {})
    for number in range(1, _OWNERS + 1):
        wall = cv2.resize(rng.uniform(150, 220, (12, 12, 1)) + rng.uniform(-20, 20, 3), (SIDE, SIDE)).astype(np.uint8)
        clothes, height, pitch = rng.integers(20, 90, 3).tolist(), rng.uniform(0.9, 1.1), rng.uniform(100, 200)
        moves = "wave", "wave", "jack", "bend"
        clips.films[f"figure{number}"] = [(move, _film(move, wall, clothes, height, rng)) for move in moves]
        clips.speech[f"voice{number}"] = [_syllable(pitch, rng) for _ in range(10)]
        clips.noises[f"fold{number}"] = [_noise(rng) for _ in range(10)]
    return clips


def _film(move: str, wall: Film, clothes: list[int], height: float, rng: np.random.Generator) -> Film:
    frames, middle, period = [], rng.uniform(26, 38), rng.uniform(0.8, 1.2) * (2 if move == "bend" else 1)
    for swing in 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(3 * FPS) / FPS / period):

        def limb(start: np.ndarray, length: float, angle: float) -> np.ndarray:
            return start + height * length * np.array([np.sin(angle), np.cos(angle)])  # type: ignore[no-any-return]

        jump, lean = swing * (move == "jack"), np.pi - 1.3 * swing * (move == "bend")
        hip = np.array([middle, 40 - 7 * jump])
        neck = limb(hip, 17, lean)
        hands = [
            limb(neck, 15, 1.5 + 1.3 * swing if move == "wave" else 0.3 + 2 * jump),
            limb(neck, 15, -0.3 - 2 * jump),
        ]
        feet = [limb(hip, 20, side * (0.12 + 0.45 * jump)) for side in (-1, 1)]
        frames.append(frame := wall.copy())
        for start, end in [(hip, neck), *((neck, hand) for hand in hands), *((hip, foot) for foot in feet)]:
            cv2.line(frame, np.rint(start).astype(int).tolist(), np.rint(end).astype(int).tolist(), clothes, 3)
        cv2.circle(frame, np.rint(limb(neck, 5, lean)).astype(int).tolist(), 4, (150, 110, 90), -1)
    return np.stack(frames)


def _syllable(pitch: float, rng: np.random.Generator) -> Samples:
    """A falling buzz through two resonances, as a vowel is."""
    progress = np.linspace(0, 1, int(RATE * rng.uniform(0.3, 0.6)))
    sound = np.diff(np.floor(np.cumsum(pitch * (1.15 - 0.3 * progress)) / RATE), prepend=0)
    for hertz in (rng.uniform(350, 750), rng.uniform(1000, 2200)):
        sound = lfilter([1], [1, -2 * 0.96 * np.cos(2 * np.pi * hertz / RATE), 0.96**2], sound)
    return np.asarray(sound * np.sin(np.pi * progress), dtype=np.float32)


def _noise(rng: np.random.Generator) -> Samples:
    """A hiss, a rumble or a beep."""
    time = np.arange(int(1.5 * RATE)) / RATE
    hiss = lfilter([1], [1, -rng.uniform(-0.5, 0.95)], rng.standard_normal(len(time)))
    return np.asarray(hiss if rng.random() < 0.6 else np.sin(2 * np.pi * rng.uniform(400, 3000) * time), np.float32)
