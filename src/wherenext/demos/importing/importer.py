"""Recordings of every kind into one dataset. One that fails is reported, and the rest go on."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from wherenext.demos.dataset import Dataset, Episode, Index, Observation, Written, write_ticks
from wherenext.demos.importing import bags
from wherenext.demos.importing.media import VIDEO_SUFFIXES
from wherenext.demos.importing.recording import Recording
from wherenext.demos.importing.settings import ImportSettings
from wherenext.demos.importing.transitions import read_transition
from wherenext.demos.importing.videos import listed_videos
from wherenext.files import records
from wherenext.files.errors import MISSING, InputError
from wherenext.files.folders import find_files
from wherenext.study.tracking import Track, untracked

_PATCHY = 0.8
_TABLES = (".csv", ".tsv", ".xlsx")
_SUFFIXES = {*bags.SUFFIXES, *records.SUFFIXES, *VIDEO_SUFFIXES, *_TABLES}


class Importer:
    def __init__(self, out: Path, settings: ImportSettings) -> None:
        self.failures: list[InputError] = []
        self._out, self._settings, self._files = out, settings, 0
        self._episodes: list[Episode] = []
        self._second_halves: set[int] = set()

    def run(self, paths: Sequence[Path], track: Track = untracked) -> Dataset:
        found = list(dict.fromkeys(file for path in paths for file in self._find(path)))
        kinds = {path: ".bag" if path.is_dir() else path.suffix.casefold() for path in found}
        jobs = [partial(self._add, own) for own in self._videos(kinds)] + [
            partial(self._add_bags, own) for own in self._bags(kinds)
        ]
        jobs += [partial(self._add_records, path) for path, kind in kinds.items() if kind in records.SUFFIXES]
        for job in track(jobs, "Importing"):
            with self._noting_failure():
                job()
        # A transition that starts after a prompt is usually also the second half of another.
        repeats = [e for e in self._episodes if e.observations[0].prompts and e.checksum in self._second_halves]
        for episode in repeats:
            (self._out / "ticks" / episode.file).unlink()
        if not (episodes := [episode for episode in self._episodes if episode not in repeats]):
            if (self._out / "ticks").is_dir():
                (self._out / "ticks").rmdir()
            for failure in self.failures[1:]:
                warnings.warn(f"skipped {failure}", stacklevel=1)
            raise (
                self.failures[0]
                if self.failures
                else InputError("there are no bags, TFRecords or videos here", paths[0])
            )
        dataset = Dataset(self._out, Index(side=self._settings.side, scripted=False, episodes=episodes))
        dataset.save()
        return dataset

    def _find(self, path: Path) -> Iterator[Path]:
        """Files, but a ROS 2 bag's folder in place of what is in it."""
        if path.is_dir():
            for file in find_files(path, _SUFFIXES):
                yield (
                    file.parent
                    if file.suffix in (".mcap", ".db3") and (file.parent / "metadata.yaml").exists()
                    else file
                )
        elif path.suffix.casefold() in _SUFFIXES and path.exists():
            yield path
            if path.suffix.casefold() in VIDEO_SUFFIXES:
                yield from list(filter(Path.exists, map(path.with_suffix, _TABLES)))[:1]
        else:
            self.failures.append(InputError("not a bag, TFRecord, video or table" if path.exists() else MISSING, path))

    def _videos(self, kinds: dict[Path, str]) -> list[Recording]:
        listed: list[Recording | InputError] = []
        for table in (path for path, kind in kinds.items() if kind in _TABLES):
            with self._noting_failure():
                listed += listed_videos(table, self._settings)
        recordings = [own for own in listed if isinstance(own, Recording)]
        self.failures += [own for own in listed if isinstance(own, InputError)]
        named = {Path(recording.name).resolve() for recording in recordings}
        unlisted = (path for path, kind in kinds.items() if kind in VIDEO_SUFFIXES and path.resolve() not in named)
        self.failures += [InputError("no usable CSV file gives its actions", path) for path in unlisted]
        return recordings

    def _bags(self, kinds: dict[Path, str]) -> list[list[bags.Bag]]:
        surveyed = []
        for path in (path for path, kind in kinds.items() if kind in bags.SUFFIXES):
            with self._noting_failure():
                surveyed.append(bags.survey_bag(path, self._settings))
        return bags.join_bags(surveyed)

    def _add_bags(self, parts: list[bags.Bag]) -> None:
        self._add(bags.bag_recording(parts, self._settings))

    def _add(self, recording: Recording) -> None:
        episodes, side = recording.episodes(self._settings.voice), self._settings.side
        try:
            written = write_ticks(self._out, self._next_file(), side, recording.ticks(side))
        except InputError as error:
            raise InputError(error.cause, error.path or recording.name, error.place) from error
        if not any(written.coverage.values()):
            (self._out / "ticks" / written.file).unlink()
            raise InputError("it has neither pictures nor sound between its actions", recording.name)
        for stream, share in zip(("pictures", "sound"), written.coverage.values(), strict=True):
            if 0 < share < _PATCHY:
                warnings.warn(f"{recording.name}: only {share:.0%} of it has {stream}", stacklevel=1)
        for observations in episodes:
            self._list(written, recording.name, recording.participant, observations)

    def _add_records(self, path: Path) -> None:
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
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.failures.append(error)
