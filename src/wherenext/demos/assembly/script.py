"""Episodes by a task's script.

Every observation is cut into shots in the same way, and has one marked shot that always holds a movement and a sound.
The class decides only which movement, and whether the sound is a word, so no cut, count or level gives it away.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from scipy.signal import lfilter

from wherenext.demos.assembly.clips import FPS, RATE, Clips, Film
from wherenext.demos.assembly.tasks import TASKS, Task
from wherenext.demos.dataset import NO_RESPONSE, Dataset, Episode, Index, Observation, write_ticks
from wherenext.demos.frames import SIDE
from wherenext.demos.streams import TICK, Frame, Samples, Sound, Ticker, Ticks
from wherenext.study.tracking import Track, untracked

SECONDS = 10
_SHOT = 1.6, 2.4
"""Seconds."""
_STILL, _NOISY = 0.4, 0.4
"""The chances that an unmarked shot is a frozen frame, and that it has a sound."""
_WIDE, _SMALLEST = 16 / 9, 0.5
"""A wide frame's shape, and the least of its height that a clip fills."""


@dataclass(frozen=True)
class Cast:
    """One person, one speaker and one fold of noises."""

    films: list[tuple[str, Film]]
    speech: list[Samples]
    noises: list[Samples]

    @classmethod
    def of(cls, clips: Clips, person: str, speaker: str, fold: str) -> Cast:
        return cls(clips.films[person], clips.speech[speaker], clips.noises[fold])

    def observe(
        self, response: str, rng: np.random.Generator, task: Task = TASKS["greeting"]
    ) -> tuple[Film, Samples, float]:
        """Ten seconds of pictures and sound, and when the marked shot starts."""
        cuts = np.cumsum(np.r_[-rng.uniform(0, _SHOT[0]), rng.uniform(*_SHOT, 8)]).clip(0, SECONDS)
        cuts = np.unique(np.rint(cuts * FPS).astype(int))
        marked = rng.choice(np.flatnonzero(np.diff(cuts) >= _SHOT[0] * FPS - 1))
        hiss = lfilter([1], [1, -rng.uniform(0, 0.95)], rng.standard_normal(SECONDS * RATE))
        shots, track = [], hiss / hiss.std() * 10 ** rng.uniform(-3, -2.2)
        for number, (start, end) in enumerate(pairwise(cuts)):
            move, spoken, *_ = task.responses[response if number == marked else NO_RESPONSE]
            if number != marked and rng.random() < _STILL:
                # Stills come from the responses too, so that a clip's light or framing says nothing.
                shots.append(_excerpt([film for _, film in self.films], 1, rng).repeat(end - start, axis=0))
            else:
                films = [film for name, film in self.films if next(filter(name.startswith, task.moves), None) == move]
                shots.append(_excerpt(films, end - start, rng))
            if number == marked or rng.random() < _NOISY:
                sound, begins = self._sound(spoken, rng), start * RATE // FPS
                track[begins : begins + len(sound)] += sound[: len(track) - begins]
        return np.concatenate(shots), track.clip(-1, 1).astype(np.float32), cuts[marked] / FPS

    def _sound(self, spoken: bool, rng: np.random.Generator) -> Samples:
        """A word, or the loudest stretch of a noise that is as long as one, at a random level."""
        sound = self.speech[rng.integers(len(self.speech))][: 2 * RATE]
        if not spoken:
            noise = self.noises[rng.integers(len(self.noises))]
            energy, length = np.cumsum(np.r_[0, np.square(noise, dtype=float)]), min(len(sound), len(noise))
            start = int(np.argmax((energy[length:] - energy[:-length]) * rng.uniform(0.7, 1, len(noise) - length + 1)))
            sound = noise[start : start + length]
        fade = np.minimum(np.arange(len(sound)), np.arange(len(sound))[::-1]).clip(max=160) / 160
        return np.asarray(sound * fade / (sound.std() + 1e-9) * 10 ** rng.uniform(-1.7, -0.9), dtype=np.float32)


def assemble(
    clips: Clips, task: Task, out: Path, episodes: int, seed: int, wide: bool = False, track: Track = untracked
) -> Dataset:
    """People, speakers and noise folds are dealt into groups that never mix, so that each can be held out whole."""
    rng, placing = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    people, speakers, folds = (
        rng.permutation(sorted(owners)).tolist() for owners in (clips.films, clips.speech, clips.noises)
    )
    groups, listed = min(len(people), len(speakers), len(folds)), []
    for number in track(range(episodes), "Assembling"):
        group = number % len(people) % groups
        person = people[number % len(people)]
        speaker, fold = (str(rng.choice(owners[group::groups])) for owners in (speakers, folds))
        cast = Cast.of(clips, person, speaker, fold)
        film, sound, observations = script(cast, task, rng)
        written = write_ticks(out, number + 1, SIDE, ticks_of(widen(film, placing) if wide else film, sound))
        listed.append(
            Episode(
                file=written.file,
                checksum=written.checksum,
                source=f"episode {number + 1}",
                participant=person,
                shares=[f"speaker {speaker}", f"noise {fold}", f"group {group + 1}"],
                observations=observations,
            )
        )
    dataset = Dataset(out, Index(side=SIDE, scripted=True, actions=task.actions, speech=True, episodes=listed))
    dataset.save()
    return dataset


def script(cast: Cast, task: Task, rng: np.random.Generator) -> tuple[Film, Samples, list[Observation]]:
    films, sounds, observations, length = [], [], list[Observation](), round(SECONDS / TICK)
    while not (observations and task.actions.ends(observations[-1].action)):
        response = str(rng.choice(list(task.responses), p=[own.share for own in task.responses.values()]))
        film, sound, onset = cast.observe(response, rng, task)
        films.append(film)
        sounds.append(sound)
        earlier = len(observations)
        observations.append(
            Observation(
                start=earlier * length,
                end=(earlier + 1) * length,
                action=task.action(response, earlier),
                prompts=earlier,
                response=response,
                onset=None if response == NO_RESPONSE else onset,
            )
        )
    return np.concatenate(films), np.concatenate(sounds), observations


def widen(film: Film, rng: np.random.Generator) -> Film:
    """The film at a random size and place in a wide frame, on a mottled wall of its own colour."""
    width, size = round(_WIDE * SIDE), round(SIDE * rng.uniform(_SMALLEST, 1))
    top, left = rng.integers(SIDE - size + 1), rng.integers(width - size + 1)
    wall = cv2.resize(rng.normal(0, 6, (SIDE // 3, width // 3)), (width, SIDE))[..., None] + np.median(film[0], (0, 1))
    wide: Film = wall.clip(0, 255).astype(np.uint8)[None].repeat(len(film), axis=0)
    for frame, pixels in zip(wide, film, strict=True):
        frame[top : top + size, left : left + size] = cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA)
    return wide


def ticks_of(film: Film, sound: Samples) -> Iterator[Ticks]:
    ticker = Ticker(origin=0)
    ticker.add(Sound(0, sound, RATE))
    for number, pixels in enumerate(film, start=1):
        ticker.add(Frame(number / FPS, pixels))
        yield from ticker.ready(until=number / FPS)


def _excerpt(films: list[Film], frames: int, rng: np.random.Generator) -> Film:
    """From a random film and frame, turning back at its ends."""
    film = films[rng.integers(len(films))]
    places = (rng.integers(max(1, len(film) - frames + 1)) + np.arange(frames)) % (2 * len(film))
    return np.asarray(film[np.minimum(places, 2 * len(film) - 1 - places)])
