"""Training, validation and test, with no group in two of them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from wherenext.files.errors import InputError
from wherenext.files.folders import part_named
from wherenext.files.text import read_text
from wherenext.histology.data.breakhis import parse_name
from wherenext.histology.data.collection import Collection, Rows, some
from wherenext.histology.settings import TissueSettings
from wherenext.study.splits import split_by_class

PARTS = ("training", "validation", "test")


@dataclass(frozen=True)
class Split:
    training: Rows
    validation: Rows
    test: Rows
    notices: list[str] = field(default_factory=list)

    @property
    def parts(self) -> dict[str, Rows]:
        return {part: getattr(self, part) for part in PARTS}


def hold_out(collection: Collection, settings: TissueSettings, fold_file: Path | None = None) -> Split:
    """The split that a fold file or the source itself gives, or else a random one."""
    if chosen := given_split(collection, settings, fold_file):
        return chosen
    shares = [1 - settings.validation_share - settings.test_share, settings.validation_share, settings.test_share]
    parts = _divide(collection, np.arange(len(collection.entries)), list(filter(None, shares)), settings.seed)
    return Split(parts[0], parts[1], parts[2] if settings.test_share else parts[0][:0])


def cross_validation(collection: Collection, folds: int, settings: TissueSettings, seed: int) -> Iterator[Split]:
    """Each image is tested once."""
    rows = np.arange(len(collection.entries))
    for test in _divide(collection, rows, [1] * folds, seed):
        yield Split(*_choose_validation(collection, np.setdiff1d(rows, test), settings, seed), test)


def given_split(collection: Collection, settings: TissueSettings, fold_file: Path | None) -> Split | None:
    """The user's test set is kept whole. An image that would leak into it, or into validation, is not trained on."""
    parts = np.array(_from_fold_file(collection, fold_file) if fold_file else [s.part for s in collection.specimens])
    if not fold_file and set(parts) <= {"", "training"}:
        return None
    notices = []
    if unplaced := int((parts == "").sum()):
        notices.append(f"Left out {unplaced:,} images that the given split puts in no part.")
    kept = np.ones(len(parts), dtype=bool)
    for guarded, others in (("test", PARTS[:2]), ("validation", PARTS[:1])):
        shared = np.isin(collection.groups, collection.groups[kept & (parts == guarded)])
        if (leaks := kept & shared & np.isin(parts, others)).any():
            notices.append(f"Left out {leaks.sum():,} images that share a {collection.group} with the {guarded} set.")
            kept &= ~leaks
    training, validation, test = (np.flatnonzero(kept & (parts == part)) for part in PARTS)
    if not len(training):
        raise InputError("the given split leaves nothing to train on", fold_file or collection.source)
    if not len(validation):
        training, validation = _choose_validation(collection, training, settings, settings.seed)
    return Split(training, validation, test, notices)


def gaps(collection: Collection, splits: Sequence[Split]) -> list[str]:
    """The notices of these splits, and one for each part that lacks a class."""
    notices = [notice for split in splits for notice in split.notices]
    for part in PARTS:
        held = [set(collection.labels[split.parts[part]]) for split in splits if len(split.parts[part])]
        lacking = []
        for label, name in enumerate(collection.classes):
            if missing := sum(label not in labels for labels in held):
                groups = len(set(collection.groups[collection.labels == label]))
                where = f", in {missing} of {len(held)} folds" * (len(splits) > 1)
                lacking.append(f"{name} ({groups} {collection.group}{'s' * (groups > 1)} in all{where})")
        if lacking:
            notices.append(f"The {part} set has no {some(lacking, 10)}.")
    return list(dict.fromkeys(notices))


def _choose_validation(collection: Collection, rows: Rows, settings: TissueSettings, seed: int) -> tuple[Rows, Rows]:
    training, validation = _divide(collection, rows, [1 - settings.validation_share, settings.validation_share], seed)
    return training, validation


def _divide(collection: Collection, rows: Rows, shares: Sequence[float], seed: int) -> list[Rows]:
    if (count := len(set(collection.groups[rows]))) < len(shares):
        cause = f"a split into {len(shares)} parts needs as many {collection.group}s, and has only {count}"
        raise InputError(cause, collection.source)
    return [rows[part] for part in split_by_class(collection.groups[rows], collection.labels[rows], shares, seed)]


def _from_fold_file(collection: Collection, path: Path) -> list[str]:
    """BreakHis's fold files have a line for each image: `name|magnification|fold|train or test`."""

    def key(file: str) -> str:
        return name.image if (name := parse_name(file)) else PurePosixPath(file).stem.casefold()

    listed: dict[str, str] = {}
    for number, line in enumerate(read_text(path, max_megabytes=50).split("\n"), start=1):
        cells = [cell.strip(' "') for cell in re.split(r"[|,;\t]", line.strip(" |,;\t"))]
        part = part_named(cells[-1]) if len(cells) > 1 else None
        if part and listed.setdefault(key(cells[0]), part) != part:
            raise InputError(f"{cells[0]} is in two parts; a file holds one fold", path, f"line {number}")
        if not part and listed and any(cells) and not line.startswith("#"):
            raise InputError("expected name|magnification|fold|train or test", path, f"line {number}")
    parts = [listed.get(key(specimen.path.name), "") for specimen in collection.specimens]
    if not any(parts):
        raise InputError(
            f"no line of name|magnification|fold|train or test names an image of {collection.source}", path
        )
    return parts
