"""Episodes by a script: reward a response, prompt once if there is none, and then end.

Every observation is cut into shots in the same way, and has one marked shot that always holds a movement and a sound.
The class decides only whether those are a wave and a word, so no cut, count or level gives it away.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from wherenext.demos.assembly.clips import FPS, RATE, Clips, Film
from wherenext.demos.dataset import RESPONSES, Action, Dataset, Episode, Index, Observation, write_ticks
from wherenext.demos.streams import SIDE, TICK, Frame, Samples, Sound, Ticker, Ticks
from wherenext.study.tracking import Track, untracked

SECONDS = 10
_SHOT = 1.6, 2.4
"""Seconds."""
_STILL, _NOISY = 0.4, 0.4
"""The chances that an unmarked shot is a frozen frame, and that it has a sound."""


@dataclass(frozen=True)
class Cast:
    """One person, one speaker and one fold of noises."""

    waves: list[Film]
    other_moves: list[Film]
    speech: list[Samples]
    noises: list[Samples]

    @classmethod
    def of(cls, clips: Clips, person: str, speaker: str, fold: str) -> Cast:
        return cls(clips.waves[person], clips.other_moves[person], clips.speech[speaker], clips.noises[fold])

    def observe(self, response: str, rng: np.random.Generator) -> tuple[Film, Samples, float]:
        """Ten seconds of pictures and sound, and when the marked shot starts."""
        cuts = np.cumsum(np.r_[-rng.uniform(0, _SHOT[0]), rng.uniform(*_SHOT, 8)]).clip(0, SECONDS)
        cuts = np.unique(np.rint(cuts * FPS).astype(int))
        marked = rng.choice(np.flatnonzero(np.diff(cuts) >= _SHOT[0] * FPS - 1))
        hiss = lfilter([1], [1, -rng.uniform(0, 0.95)], rng.standard_normal(SECONDS * RATE))
        shots, track = [], hiss / hiss.std() * 10 ** rng.uniform(-3, -2.2)
        for number, (start, end) in enumerate(pairwise(cuts)):
            responds = response if number == marked else "none"
            if number != marked and rng.random() < _STILL:
                # Stills come from the waves too, so that a clip's light or framing says nothing.
                shots.append(_excerpt(self.waves + self.other_moves, 1, rng).repeat(end - start, axis=0))
            else:
                shots.append(
                    _excerpt(self.waves if responds in ("wave", "both") else self.other_moves, end - start, rng)
                )
            if number == marked or rng.random() < _NOISY:
                sound, begins = self._sound(responds in ("speech", "both"), rng), start * RATE // FPS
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


def assemble(clips: Clips, out: Path, episodes: int, seed: int, track: Track = untracked) -> Dataset:
    """People, speakers and noise folds are dealt into troupes that never mix, so that each can be held out whole."""
    rng = np.random.default_rng(seed)
    people, speakers, folds = (
        rng.permutation(sorted(owners)).tolist() for owners in (clips.waves, clips.speech, clips.noises)
    )
    troupes, listed = min(len(people), len(speakers), len(folds)), []
    for number in track(range(episodes), "Assembling"):
        troupe = number % len(people) % troupes
        person = people[number % len(people)]
        speaker, fold = (str(rng.choice(owners[troupe::troupes])) for owners in (speakers, folds))
        cast = Cast.of(clips, person, speaker, fold)
        film, sound, observations = script(cast, rng)
        written = write_ticks(out, number + 1, SIDE, ticks_of(film, sound))
        listed.append(
            Episode(
                file=written.file,
                checksum=written.checksum,
                source=f"episode {number + 1}",
                participant=person,
                shares=[f"speaker {speaker}", f"noise {fold}", f"troupe {troupe + 1}"],
                observations=observations,
            )
        )
    dataset = Dataset(out, Index(side=SIDE, scripted=True, episodes=listed))
    dataset.save()
    return dataset


def script(cast: Cast, rng: np.random.Generator) -> tuple[Film, Samples, list[Observation]]:
    films, sounds, observations, length = [], [], list[Observation](), round(SECONDS / TICK)
    unanswered: tuple[Action, ...] = ("prompt", "end")
    for prompts, otherwise in enumerate(unanswered):
        response = str(rng.choice(list(RESPONSES), p=list(RESPONSES.values())))
        film, sound, onset = cast.observe(response, rng)
        films.append(film)
        sounds.append(sound)
        span = {"start": prompts * length, "end": (prompts + 1) * length, "prompts": prompts}
        if response != "none":
            observations.append(Observation(**span, action="reward", response=response, onset=onset))
            break
        observations.append(Observation(**span, action=otherwise, response=response))
    return np.concatenate(films), np.concatenate(sounds), observations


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
