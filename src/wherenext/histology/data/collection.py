"""Labelled specimens that have all been opened, checked and put into groups."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from wherenext.files.errors import InputError
from wherenext.histology.data import breakhis
from wherenext.histology.data.bags import BagTissue
from wherenext.histology.data.mask import require_tissue
from wherenext.histology.data.opening import open_tissue
from wherenext.histology.data.sources import list_specimens, with_cases
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import whole, working_size
from wherenext.histology.settings import TissueSettings
from wherenext.study.tracking import Track, untracked

Rows = NDArray[np.intp]
MAX_CLASSES = 200


@dataclass(frozen=True)
class Entry:
    specimen: Specimen
    digest: str
    size: tuple[int, int]
    """Width and height, at the resolution that we work at. For a feature bag, its features and its patches."""
    scanned: bool = False
    """Whether its resolution is known."""

    def absolute(self) -> Entry:
        return replace(self, specimen=self.specimen.absolute())


@dataclass(frozen=True)
class Collection:
    source: Path
    entries: list[Entry]
    group: str
    """`case` or `slide`."""
    left_out: list[InputError]

    def __post_init__(self) -> None:
        if not self.entries and self.left_out:
            raise InputError(f"no image can be used; the first is {self.left_out[0]}", self.source)
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            found = f"only {self.classes[0]}" if len(self.classes) == 1 else len(self.classes)
            raise InputError(f"there must be 2 to {MAX_CLASSES} classes, and there are {found}", self.source)

    @cached_property
    def specimens(self) -> list[Specimen]:
        return [entry.specimen for entry in self.entries]

    @cached_property
    def classes(self) -> list[str]:
        return sorted({specimen.label for specimen in self.specimens})

    @cached_property
    def labels(self) -> Rows:
        return np.searchsorted(self.classes, [specimen.label for specimen in self.specimens])

    @cached_property
    def groups(self) -> Rows:
        """A number for each image. Images of one case or slide share it, and so do copies, wherever they are filed."""
        joined = DisjointSet(range(len(self.entries)))
        keys: list[Callable[[Entry], str]] = [lambda entry: entry.digest, lambda entry: self._slide(entry.specimen)]
        for key in (*keys, lambda entry: entry.specimen.case * (self.group == "case" or not entry.specimen.slide)):
            for rows in self._sharing(key):
                for row in rows:
                    joined.merge(rows[0], row)
        # Numbered by content, so that neither the order of a listing nor a file's name changes a split.
        names = [""] * len(self.entries)
        for members in joined.subsets():
            least = min(self.entries[row].digest for row in members)
            for row in members:
                names[row] = least
        return np.unique(names, return_inverse=True)[1]

    @property
    def of_bags(self) -> bool:
        return self.specimens[0].is_bag

    @property
    def unknown_cases(self) -> int:
        """How many images can't be kept apart from the others of their patient."""
        return sum(not (s.case or (s.slide and self.group == "slide")) for s in self.specimens)

    def at_least(self, side: int) -> Collection:
        """Without the images that are too small for a patch of this side."""
        cause = "at {} x {} pixels, it is smaller than one patch of " + str(side)
        small = {row: entry for row, entry in enumerate(self.entries) if min(entry.size) < side}
        return self.without({row: InputError(cause.format(*e.size), e.specimen.name) for row, e in small.items()})

    def without(self, faults: Mapping[int, InputError]) -> Collection:
        entries = [entry for row, entry in enumerate(self.entries) if row not in faults]
        return replace(self, entries=entries, left_out=[*self.left_out, *faults.values()])

    def identities(self, row: int) -> set[str]:
        """What would show that an image in another collection is this one, or of its group."""
        specimen = self.specimens[row]
        unit = (specimen.case or specimen.slide) if self.group == "case" else (specimen.slide or specimen.case)
        return {self.entries[row].digest, unit} - {""}

    def notices(self) -> list[str]:
        """What the user should know before trusting a figure."""
        notices = []
        if self.left_out:
            notices.append(f"Left out {len(self.left_out):,} that can't be used: {some(map(str, self.left_out))}.")
        if unknown := self.unknown_cases:
            notices.append(
                f"The cases of {unknown:,} images are unknown, so one patient may be on both sides of a split. "
                "That leakage flatters every figure. Give --case-pattern, or a manifest with a case column."
            )
        copies = self._sharing(lambda entry: entry.digest)
        conflicts = [rows for rows in copies if len(set(self.labels[rows])) > 1]
        for sets, kind in (
            (copies, "Duplicate images, kept together"),
            (conflicts, "Duplicates whose labels conflict"),
        ):
            if sets:
                listed = (" = ".join(self._short_name(row) for row in rows[:3]) for rows in sets)
                notices.append(f"{kind} ({len(sets):,}): {some(listed)}.")
        mixed = [rows for rows in self._sharing(lambda e: self._slide(e.specimen)) if len(set(self.labels[rows])) > 1]
        if mixed:
            slides = (self.specimens[rows[0]].slide for rows in mixed)
            notices.append(f"Slides with conflicting labels ({len(mixed):,}): {some(slides)}.")
        return notices

    def _slide(self, specimen: Specimen) -> str:
        return f"{specimen.case}/{specimen.slide}" if specimen.slide in self._reused_slides else specimen.slide

    @cached_property
    def _reused_slides(self) -> set[str]:
        """Ids that several cases have, as where slides are numbered within each patient."""
        cases = Counter(slide for slide, case in {(s.slide, s.case) for s in self.specimens} if slide and case)
        return {slide for slide, count in cases.items() if count > 1}

    def _sharing(self, key: Callable[[Entry], str]) -> list[list[int]]:
        """The sets of two or more rows that have the same key, where they have one."""
        rows = defaultdict(list)
        for row, entry in enumerate(self.entries):
            rows[key(entry)].append(row)
        return [shared for value, shared in rows.items() if value and len(shared) > 1]

    def _short_name(self, row: int) -> str:
        return self.specimens[row].name.removeprefix(f"{self.source}/")


def read_collection(source: Path, settings: TissueSettings, track: Track = untracked) -> Collection:
    left_out: list[InputError] = []
    listed = with_cases(list_specimens(source, left_out.append, settings.features), settings.case_pattern)
    if settings.case_pattern and len({specimen.case for specimen in listed}) == len(listed):
        warnings.warn("the case pattern gives every image a case of its own; is no patient here twice?", stacklevel=1)
    specimens = label_for_task(listed, settings.task, source)
    if len({specimen.is_bag for specimen in specimens}) > 1:
        raise InputError("there are both images and feature bags here; list one kind in a manifest", source)
    if not any(specimen.label for specimen in specimens) and not left_out:
        cause = "there are no labels; use BreakHis's names, a folder for each class, or a manifest with a label column"
        raise InputError(cause, source)
    if settings.magnification:
        known = ", ".join(map(str, sorted({s.magnification for s in specimens if s.magnification}))) or "none stated"
        if not (specimens := [s for s in specimens if s.magnification == settings.magnification]):
            raise InputError(f"no image is at {settings.magnification}X; their magnifications: {known}", source)

    entries = []
    for specimen in track(specimens, "Checking images"):
        try:
            if not specimen.label:
                raise InputError("it has no label", specimen.name)
            entries.append(examine_specimen(specimen, settings))
        except InputError as error:
            left_out.append(error)
    collection, plain = Collection(source, entries, settings.group, left_out), [e for e in entries if not e.scanned]
    if 0 < len(plain) < len(entries) and "mpp" not in settings.model_fields_set:
        cause = f"{len(plain):,} of the images state no resolution and the rest do, so their scales may differ"
        advice = "give theirs as --mpp, or in a manifest's mpp column"
        raise InputError(f"{cause}; {advice} (the first is {plain[0].specimen.name})", source)
    return collection


def examine_specimen(specimen: Specimen, settings: TissueSettings) -> Entry:
    with open_tissue(specimen, settings, bags=specimen.is_bag) as tissue:
        if isinstance(tissue, BagTissue):
            patches, width = tissue.bag.features.shape
            return Entry(specimen, tissue.digest(), (width, patches))
        require_tissue(tissue.read(whole(tissue.size, 256)), settings.keep_ink)
        return Entry(specimen, tissue.digest(), working_size(tissue), bool(tissue.mpp))


def label_for_task(specimens: Sequence[Specimen], task: str | None, source: Path) -> list[Specimen]:
    """BreakHis's subtypes, from names or from labels, become the task's classes. Other labels stay as they are."""

    def label(specimen: Specimen) -> str:
        subtype = breakhis.subtype_of(specimen.label) if specimen.label else specimen.subtype
        if not subtype or (specimen.label and not (task and all_subtypes)):
            return specimen.label
        return breakhis.SUBTYPES[subtype] if task == "subtype" else breakhis.behaviour(subtype)

    given = {specimen.label for specimen in specimens} - {""}
    all_subtypes = all(map(breakhis.subtype_of, given))
    if task == "binary" and len(given) > 2 and not all_subtypes:
        raise InputError(f"a binary task needs two classes or BreakHis's subtypes, not {some(sorted(given))}", source)
    if task == "subtype" and given and all(specimen.subtype for specimen in specimens):
        specimens = [replace(specimen, label="") for specimen in specimens]
    return [replace(specimen, label=label(specimen)) for specimen in specimens]


def some(things: Iterable[str], most: int = 5) -> str:
    listed = list(things)
    return "; ".join(listed[:most]) + (f"; and {len(listed) - most:,} more" if len(listed) > most else "")
