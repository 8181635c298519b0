"""Where specimens are listed: a folder, a CSV manifest or TFRecord files. No image is opened here."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from wherenext.files import records
from wherenext.files.cells import identifier
from wherenext.files.columns import Column, Header, Meaning
from wherenext.files.errors import MISSING, InputError
from wherenext.files.folders import find_files, part_named
from wherenext.files.records import Record, read_records
from wherenext.files.tables import Table, read_table
from wherenext.histology.data import breakhis
from wherenext.histology.data.finding import FilesById, find_specimen_files
from wherenext.histology.data.specimen import Specimen

Skip = Callable[[InputError], None]
"""Told of each thing that can't be used, while the rest go on."""

_TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_MANIFEST = Header(
    path=Meaning("path|file|filename|image", extra="image|file|slide|name|path"),
    label=Meaning("label|class", extra="image|slide|name"),
    case=Meaning("case|patient", extra="id|no|number"),
    slide=Meaning("slide", extra="id|no|number"),
    magnification=Meaning("magnification|zoom", units="x"),
    part=Meaning("part|split"),
    region=Meaning(  # the word is also used for a part of the body, or of the world
        "geojson",
        extra="region|roi|file|path",
        perhaps="(?:region|roi)(?:file|path)?",
        fits=lambda cells: any(cell.casefold().endswith("json") for cell in cells),
    ),
    mpp=Meaning("mpp|scannedmpp"),
)
_UNKNOWN = ("na", "n/a", "#n/a", "nan", "null", "?", "-")


def list_specimens(source: Path, skip: Skip, features: str | None = None) -> list[Specimen]:
    """`features` is the folder in which to find the `slide_id`s of a table that has no paths."""
    if source.is_dir():
        return _from_folder(source, skip, features)
    if not source.exists():
        raise InputError(MISSING, source)
    if source.suffix.casefold() in _TABLES:
        return _from_manifest(source, skip, features)
    if source.suffix.casefold() in records.SUFFIXES:
        return _from_records([source], skip)
    if source.suffix.casefold() in (".xls", ".ods"):
        raise InputError("save this workbook as .xlsx or CSV", source)
    return [Specimen.named(source)]


def with_cases(specimens: Sequence[Specimen], pattern: str | None, *, strict: bool = True) -> list[Specimen]:
    """Take each unknown case from the file's name. If `strict`, a name that the pattern doesn't fit is refused."""
    spellings: dict[str, str] = {}

    def with_case(specimen: Specimen) -> Specimen:
        if specimen.case or not pattern:
            return specimen
        found = re.search(pattern, specimen.path.stem) or re.search(pattern, specimen.path.name)
        case = (found and (found.groupdict().get("case") or found[min(1, found.re.groups)])) or ""
        if strict and not case:
            raise InputError(f"the case pattern {pattern} finds no case in this name", specimen.name)
        return replace(specimen, case=spellings.setdefault(case.casefold(), case))

    return list(map(with_case, specimens))


def _from_folder(folder: Path, skip: Skip, features: str | None) -> list[Specimen]:
    if (manifest := folder / "manifest.csv").is_file():
        return _from_manifest(manifest, skip, features)
    files = find_specimen_files(folder)
    if files and Specimen(files[0]).is_bag and (table := folder / "labels.csv").is_file():
        return _from_manifest(table, skip, features)
    classes = {path: _class_in(path.relative_to(folder)) for path in files}
    if not classes:
        if recorded := list(find_files(folder, records.SUFFIXES)):
            return _from_records(recorded, skip)
        raise InputError("there are no images, slides, feature bags or TFRecords in this folder", folder)
    specimens = [replace(Specimen.named(path), part=_part_in(path.relative_to(folder))) for path in classes]
    if 2 * sum(bool(specimen.subtype) for specimen in specimens) > len(specimens):
        return specimens  # BreakHis's folders say nothing of the class that its names don't
    return [replace(specimen, label=classes[specimen.path]) for specimen in specimens]


def _class_in(path: Path) -> str:
    """The top folder, apart from those that are named for a part or by CLAM."""
    return next((name for name in path.parts[:-1] if not part_named(name) and name not in ("h5_files", "pt_files")), "")


def _part_in(path: Path) -> str:
    return next(filter(None, map(part_named, path.parts[:-1])), "")


def _from_manifest(path: Path, skip: Skip, features: str | None) -> list[Specimen]:
    table = read_table(path, _MANIFEST.knows, "the columns path, label and case, or case_id, slide_id and label")
    found = _MANIFEST.match(table)
    has_ids = "slide" in found and "path" not in found
    key = found["slide"].name if has_ids else found.get("path", Column("path")).name
    cells = {"path": table.text(key)}
    by_id = FilesById(Path(features or path.parent), cells["path"]) if has_ids else None
    cells |= {name: _cells(table, found.get(name)) for name in ("label", "case", "slide", "magnification", "part")}
    regions = table.parsed(found["region"].name, _known) if "region" in found else [""] * len(table)
    mpps = table.parsed(found["mpp"].name, _mpp) if "mpp" in found else [None] * len(table)
    specimens = []
    for row in range(len(table)):
        file, label, case, slide, magnification, part = (column[row] for column in cells.values())
        if not file:
            raise table.error("no value", row, key)
        if part and not part_named(part):
            raise table.error(f"{part!r} is not train, validation or test", row, "part")
        if magnification and _magnification(magnification) is None:
            raise table.error(f"{magnification!r} is not a magnification such as 40 or 40X", row, "magnification")
        located = by_id.find(file) if by_id else _locate(file, path.parent)
        if not located:
            skip(InputError("no bag or slide has this slide_id; is --features their folder?", file))
            continue
        named = Specimen.named(located)
        specimens.append(
            Specimen(
                named.path,
                label,
                case or named.case,
                slide or named.slide,
                _magnification(magnification) or named.magnification,
                "" if any(cells["label"]) else named.subtype,
                part_named(part) or "",
                region=_locate(regions[row], path.parent) if regions[row] else None,
                mpp=mpps[row],
            )
        )
    return specimens


def _cells(table: Table, column: Column | None) -> list[str]:
    """Spellings that differ only in letter case are one value."""
    if not column:
        return [""] * len(table)
    cells = table.parsed(column.name, lambda cell: identifier(_known(cell)))
    commonest = {cell.casefold(): cell for cell, _ in reversed(Counter(cells).most_common())}
    return [commonest[cell.casefold()] for cell in cells]


def _known(cell: str) -> str:
    return "" if cell.casefold() in _UNKNOWN else cell


def _locate(file: str, folder: Path) -> Path:
    """A path is relative to the manifest, and may have been written on Windows."""
    spellings = folder / file, folder / file.replace("\\", "/")
    try:
        return spellings[0] if spellings[0].exists() else spellings[1]
    except OSError:  # too long to be a name; opening it will say so
        return spellings[1]


def _mpp(cell: str) -> float | None:
    if not _known(cell):
        return None
    if not (re.fullmatch(r"\d*[.,]?\d+", cell) and 0.01 <= (mpp := float(cell.replace(",", "."))) <= 100):
        raise ValueError(f"{cell!r:.30} is not a number of microns per pixel, from 0.01 to 100")
    return mpp


def _magnification(text: str) -> int | None:
    match = re.fullmatch(r"x?\s*(\d{1,5})(?:[.,]0+)?\s*x?", text, re.IGNORECASE)
    return int(match[1]) if match else None


def _from_records(files: list[Path], skip: Skip) -> list[Specimen]:
    specimens = [specimen for file in files for specimen in _each_record(file, skip)]
    ids = Counter((specimen.path, specimen.slide) for specimen in specimens)
    if sum(count == 1 for count in ids.values()) > 0.9 * len(specimens) > 1:
        # An id that hardly any two records of a file share numbers the images, and says nothing of their cases.
        return [replace(specimen, case="", slide="") for specimen in specimens]
    return specimens


def _each_record(file: Path, skip: Skip) -> Iterator[Specimen]:
    try:
        for record in read_records(file):
            try:
                yield _from_record(record)
            except InputError as error:
                skip(error)
    except InputError as error:
        skip(error)


def _from_record(record: Record) -> Specimen:
    identity, zoom, label = (_text(record.values(name)[0]) for name in ("id", "zoom", "label"))
    if label not in map(str, range(len(breakhis.SUBTYPES))):
        raise record.error(f"its label, {label:.20}, is not from 0 to 7")
    name = breakhis.parse_name(identity)
    slide, case = (name.slide, name.case) if name else breakhis.slide_and_case(identity)
    subtype = list(breakhis.SUBTYPES)[int(label)]
    return Specimen(record.path, "", case, slide, _magnification(zoom), subtype, offset=record.offset)


def _text(value: bytes | float) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return str(int(value) if math.isfinite(value) and value == int(value) else value)
