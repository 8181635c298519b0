"""Which images a run has, and in which part: `specimens.json` for a resume, and `split.csv` for people."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError, refuse_newer
from wherenext.files.moved import candidate_paths
from wherenext.files.tables import write_table
from wherenext.files.text import read_whole
from wherenext.histology.data.collection import Collection, Entry, examine_specimen
from wherenext.histology.data.splits import PARTS, Split
from wherenext.histology.settings import TissueSettings
from wherenext.runs.folder import DataFile, Run

FORMAT = 2
FILE = "specimens.json"


class _Ledger(BaseModel):
    format: int
    source: Path
    group: str
    entries: list[Entry]
    parts: dict[str, list[int]]
    inherited: list[str]
    """What the run that this one started from had learned from."""


def write_ledger(run: Run, collection: Collection, split: Split, inherited: set[str]) -> None:
    entries = [entry.absolute() for entry in collection.entries]
    parts = {part: rows.tolist() for part, rows in split.parts.items()}
    ledger = _Ledger(
        format=FORMAT,
        source=collection.source,
        group=collection.group,
        entries=entries,
        parts=parts,
        inherited=sorted(inherited),
    )
    _write(run, ledger)


def locate_images(run: Run, settings: TissueSettings) -> None:
    """Check that every image is unchanged, and write down the new places of any that have moved."""
    ledger = _read(run.path / FILE)

    def check(entry: Entry, region: Path | None, path: Path) -> Entry:
        found = replace(entry, specimen=replace(entry.specimen, path=path, region=region))
        specimen = (found if ledger.format > 1 else _from_format_1(found, run)).specimen
        if examine_specimen(specimen, settings).digest != entry.digest:
            raise InputError("the image has changed since the run was trained on it", specimen.name)
        return found

    def locate(entry: Entry, region: Path | None = None) -> Entry:
        return run.find(entry.specimen.path, partial(check, entry, region))

    entries = [
        run.find(entry.specimen.region, partial(locate, entry)) if entry.specimen.region else locate(entry)
        for entry in ledger.entries
    ]
    if entries != ledger.entries:
        _write(run, ledger.model_copy(update={"entries": entries}))


def read_ledger(run: Run) -> tuple[Collection, Split]:
    ledger = _read(run.path / FILE)
    training, validation, test = (np.array(ledger.parts.get(part, []), dtype=np.intp) for part in PARTS)
    entries = ledger.entries if ledger.format > 1 else [_from_format_1(entry, run) for entry in ledger.entries]
    return Collection(ledger.source, entries, ledger.group, []), Split(training, validation, test)


def learned_from(run: Run) -> set[str]:
    """The digests, and the cases or slides, of all that has shaped a run's weights."""
    if not (run.path / FILE).exists():
        return set()
    ledger = _read(run.path / FILE)
    collection = Collection(ledger.source, ledger.entries, ledger.group, [])
    own = (collection.identities(row) for part in PARTS[:2] for row in ledger.parts.get(part, []))
    return set(ledger.inherited).union(*own)


def knows_its_cases(run: Run) -> bool:
    """Whether a new image's case can be checked against all that the run has learned from."""
    return (run.path / FILE).exists() and all(entry.specimen.case for entry in _read(run.path / FILE).entries)


def _from_format_1(entry: Entry, run: Run) -> Entry:
    """Such a run read a TIFF as it was stored, unless it took it for a slide, whose digest is that of its file."""
    stored = entry.specimen.path
    if stored.suffix.casefold() not in (".tif", ".tiff") or not (path := next(candidate_paths(stored, run.path), None)):
        return entry
    small = path.stat().st_size <= 8 * math.prod(entry.size) + 2**20  # which spares hashing a slide
    was_picture = small and DataFile.of(path).sha256 != entry.digest
    return replace(entry, specimen=replace(entry.specimen, path=path, unscaled=was_picture))


def _write(run: Run, ledger: _Ledger) -> None:
    write_atomically(run.path / FILE, ledger.model_dump_json() + "\n")
    listed = ((ledger.entries[row].specimen, part) for part, rows in ledger.parts.items() for row in rows)
    rows = [(s.name, s.label, s.case, s.slide, part) for s, part in listed]
    write_table(run.path / "split.csv", ["path", "label", "case", "slide", "part"], rows)


def _read(path: Path) -> _Ledger:
    try:
        ledger = _Ledger.model_validate_json(read_whole(path, max_megabytes=1000))
    except ValidationError as error:
        raise InputError("the list of the run's images is damaged, or is from a newer wherenext", path) from error
    refuse_newer(ledger.format, FORMAT, path)
    return ledger
