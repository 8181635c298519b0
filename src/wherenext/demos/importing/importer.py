"""Recordings of every kind into one dataset. One that fails is reported, and the rest go on."""

from __future__ import annotations

import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wherenext.demos.actions import GREETING
from wherenext.demos.dataset import Dataset, Episode, Index, Observation, Written, write_ticks
from wherenext.demos.importing import bags
from wherenext.demos.importing.media import SOUND_SUFFIXES, VIDEO_SUFFIXES
from wherenext.demos.importing.recording import Recording
from wherenext.demos.importing.settings import ImportSettings, participants_folder
from wherenext.demos.importing.transitions import read_transition
from wherenext.demos.importing.videos import TABLE_SUFFIXES, listed_videos, table_beside
from wherenext.demos.streams import TICK
from wherenext.files import records
from wherenext.files.errors import MISSING, InputError, counted
from wherenext.files.folders import find_files
from wherenext.study.tracking import Track, untracked

_PATCHY = 0.8
_GAP, _BREAK = 1.0, 30.0
"""Seconds. A longer gap in a stream is named, and a longer break in both costs its episode."""
_MEDIA = VIDEO_SUFFIXES | SOUND_SUFFIXES
_SUFFIXES = {*bags.SUFFIXES, *records.SUFFIXES, *_MEDIA, *TABLE_SUFFIXES}
_MOST_NAMED = 20


class Importer:
    def __init__(self, out: Path, settings: ImportSettings) -> None:
        self.failures: list[InputError] = []
        self._out, self._settings, self._files = out, settings, 0
        self._episodes: list[Episode] = []
        self._second_halves: set[int] = set()
        self._others: list[Path] = []

    def run(self, paths: Sequence[Path], track: Track = untracked) -> Dataset:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            episodes = self._import(paths, track)
        notices = list(dict.fromkeys(str(own.message) for own in caught))
        for notice in notices:
            warnings.warn(notice, stacklevel=1)
        if not episodes:
            if (self._out / "ticks").is_dir():
                (self._out / "ticks").rmdir()
            for failure in self.failures[1:]:
                warnings.warn(f"skipped {failure}", stacklevel=1)
            raise next(iter(self.failures), InputError("there are no bags, TFRecords or videos here", paths[0]))
        index = Index(
            side=self._settings.side,
            scripted=False,
            actions=self._settings.action_set,
            region=self._settings.region,
            labels=self._settings.labels,
            speech=not any(episode.source.casefold().endswith(records.SUFFIXES) for episode in episodes),
            notices=[*notices, *(f"skipped {failure}" for failure in self.failures)],
            episodes=episodes,
        )
        dataset = Dataset(self._out, index)
        dataset.save()
        return dataset

    def _import(self, paths: Sequence[Path], track: Track) -> list[Episode]:
        found = {file.resolve(): file for path in paths for file in self._find(path)}.values()
        kinds = {path: ".bag" if path.is_dir() else path.suffix.casefold() for path in found}
        jobs = [(own.name, partial(self._add, own)) for own in self._videos(kinds)]
        jobs += [(str(own[0].path), partial(self._add_bags, own)) for own in self._bags(kinds)]
        jobs += [(str(own), partial(self._add_records, own)) for own, kind in kinds.items() if kind in records.SUFFIXES]
        for name, job in track(jobs, "Importing"):
            with self._noting_failure(name):
                job()
        if self._others:
            named = ", ".join(map(str, self._others[:_MOST_NAMED])) + " ..." * (len(self._others) > _MOST_NAMED)
            warnings.warn(f"passed over {counted(len(self._others), 'file')} of other kinds: {named}", stacklevel=1)
        self._doubt_namesakes()
        # A transition that starts after a prompt is usually also the second half of another.
        repeats = [e for e in self._episodes if e.observations[0].prompts and e.checksum in self._second_halves]
        for episode in repeats:
            (self._out / "ticks" / episode.file).unlink()
        return [episode for episode in self._episodes if episode not in repeats]

    def _doubt_namesakes(self) -> None:
        """With `ann/day1` and `bob/day1`, a day would be the participant, and each person on both sides of a split."""
        folders = defaultdict(set)
        for episode in self._episodes:
            folder = participants_folder(Path(episode.source.split(" + ")[0]))
            if not self._settings.participant and folder.name.casefold() == episode.participant:
                folders[episode.participant].add(folder)
        for name, (first, *others) in ((name, sorted(own)) for name, own in folders.items()):
            if others:
                remedy = "if they are two people, put each recording directly in its person's folder"
                warnings.warn(f"{first} and {others[0]} are both taken for {name!r:.40}; {remedy}", stacklevel=1)

    def _find(self, path: Path) -> Iterator[Path]:
        """Files, but a ROS 2 bag's folder in place of what is in it."""
        if path.is_dir():
            for file in find_files(path):
                if file.name == bags.METADATA and bags.files_of(file.parent):
                    yield file.parent
                elif file.suffix.casefold() not in _SUFFIXES:
                    self._others.append(file)
                elif file.name.removesuffix(".zstd") not in bags.files_of(file.parent):
                    yield file
        elif path.suffix.casefold() in _SUFFIXES and path.exists():
            yield path
            if path.suffix.casefold() in _MEDIA and (table := table_beside(path)):
                yield table
        else:
            self.failures.append(InputError("not a bag, TFRecord, video or table" if path.exists() else MISSING, path))

    def _videos(self, kinds: dict[Path, str]) -> list[Recording]:
        listed: list[Recording | InputError] = []
        for table in (path for path, kind in kinds.items() if kind in TABLE_SUFFIXES):
            with self._noting_failure(table):
                listed += listed_videos(table, self._settings)
        recordings = [own for own in listed if isinstance(own, Recording)]
        self.failures += [own for own in listed if isinstance(own, InputError)]
        named = {Path(recording.name).resolve() for recording in recordings}
        unlisted = (path for path, kind in kinds.items() if kind in _MEDIA and path.resolve() not in named)
        cause = "no usable CSV file gives its actions (one with no video column serves a single file of its name)"
        self.failures += [InputError(cause, path) for path in unlisted]
        return recordings

    def _bags(self, kinds: dict[Path, str]) -> list[list[bags.Bag]]:
        surveyed = []
        for path in (path for path, kind in kinds.items() if kind in bags.SUFFIXES):
            with self._noting_failure(path):
                surveyed.append(bags.survey_bag(path, self._settings))
        return bags.join_bags(surveyed, self._settings)

    def _add_bags(self, parts: list[bags.Bag]) -> None:
        self._add(bags.bag_recording(parts, self._settings))

    def _add(self, recording: Recording) -> None:
        """An episode that can't be used is named, and costs none of the others."""
        found = list(recording.episodes())
        self.failures += [own for own in found if isinstance(own, InputError)]
        if not (episodes := [own for own in found if not isinstance(own, InputError)]):
            return
        ticks = recording.ticks(self._settings.voice, max(observations[-1].end for observations, _ in episodes))
        written, before = write_ticks(self._out, self._next_file(), self._settings.side, ticks), len(self._episodes)
        either = np.logical_or(*written.present.T)
        for observations, last in episodes:
            if observations[-1].end > len(written.present):
                self.failures.append(recording.too_late(last))
            elif blank := next((own for own in observations if not either[own.start : own.end].any()), None):
                cause = f"this episode has neither pictures nor sound before its {blank.action}"
                self.failures.append(InputError(cause, recording.name, last.place))
            elif (lost := _longest_gap(either[observations[0].start : observations[-1].end])) > _BREAK:
                cause = f"this episode has neither pictures nor sound for {lost:,.0f} s on end; did the clock jump?"
                self.failures.append(InputError(cause, recording.name, last.place))
            else:
                self._list(written, recording.name, recording.participant, observations)
        if len(self._episodes) == before:
            (self._out / "ticks" / written.file).unlink()
            return
        for stream, present in zip(("pictures", "sound"), written.present.T, strict=True):
            if present.any() and ((gap := _longest_gap(present)) > _GAP or present.mean() < _PATCHY):
                cause = f"only {present.mean():.0%} of it has {stream}, and the longest gap is {gap:,.1f} s"
                warnings.warn(f"{recording.name}: {cause}", stacklevel=1)

    def _add_records(self, path: Path) -> None:
        if not set(GREETING.names) <= set(self._settings.action_set.names):
            raise InputError("the published records need prompt, reward and end among the actions", path)
        record = None
        for record in records.read_records(path):
            observations, ticks = zip(*read_transition(record, self._settings), strict=True)
            self._second_halves.update(zlib.crc32(own.tobytes()) for own in ticks[1:])
            written = write_ticks(self._out, self._next_file(), self._settings.side, ticks)
            self._list(written, str(path), self._settings.participant_of(path), list(observations))
        if record is None:
            raise InputError("the file is empty", path)

    def _list(self, written: Written, source: str, participant: str, observations: list[Observation]) -> None:
        self._episodes.append(
            Episode(
                file=written.file,
                checksum=written.checksum,
                source=source,
                participant=participant.casefold(),
                observations=observations,
            )
        )

    def _next_file(self) -> int:
        self._files += 1
        return self._files

    @contextmanager
    def _noting_failure(self, name: str | Path) -> Iterator[None]:
        """Any fault in one file is that file's alone. A full disk or memory is everyone's."""
        try:
            yield
        except InputError as error:
            self.failures.append(InputError(error.cause, error.path or name, error.place))
        except Exception as error:  # decoders raise errors of every kind
            if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.filename != str(name)):
                raise
            self.failures.append(InputError(f"it can't be read ({type(error).__name__}: {error!s:.120})", name))


def _longest_gap(present: NDArray[np.bool_]) -> float:
    """In seconds."""
    return TICK * float(np.diff(np.flatnonzero(np.r_[True, present, True])).max() - 1)
