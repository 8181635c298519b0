"""Visual fields to take as the truth."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wherenext.files.errors import InputError
from wherenext.perimetry.arrays import MAX_DB, Floats
from wherenext.perimetry.formats.columns import Hints
from wherenext.perimetry.formats.reading import read_as_measured
from wherenext.perimetry.grid import GRID_24_2, Grid
from wherenext.perimetry.population import BUNDLED
from wherenext.perimetry.record import Record


@dataclass(frozen=True)
class Cohort:
    """Whole fields on one grid."""

    name: str
    grid: Grid
    fields: Floats
    """dB, in right-eye form, [fields, locations]."""
    patient: NDArray[np.str_]
    age: Floats
    """Years, or NaN, [fields]."""
    synthetic: bool = False

    @staticmethod
    def joined(parts: Sequence[Cohort]) -> Cohort:
        fields, patient, age = map(np.concatenate, zip(*((p.fields, p.patient, p.age) for p in parts), strict=True))
        return replace(parts[0], fields=fields, patient=patient, age=age)

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Cohort:
        return replace(self, fields=self.fields[rows], patient=self.patient[rows], age=self.age[rows])

    def __str__(self) -> str:
        fields, patients = len(self), len(set(self.patient))
        kind = "synthetic " if self.synthetic else ""
        return f"{self.name}: {fields:,} {kind}field{'s' * (fields > 1)} of {patients:,} patient{'s' * (patients > 1)}"


def read_cohort(path: str | PathLike[str], grid: Grid | None = None) -> Cohort:
    """The fields of a file or folder, from 0 to 40 dB as a simulation needs them."""
    cohort = read_unclipped(Path(path), grid)
    return replace(cohort, fields=cohort.fields.clip(0, MAX_DB))


def read_unclipped(path: Path, grid: Grid | None = None) -> Cohort:
    """The whole fields on this grid, or by default on the one that most of them have."""
    everything = read_as_measured([path], Hints(grid, details=False))
    grid = grid or _commonest(everything)
    records = [fitted for record in everything if (fitted := record.on(grid))]
    if not records:
        raise InputError(f"the fields are on the {everything[0].grid.name} grid, not the {grid.name}", path)
    if elsewhere := len(everything) - len(records):
        warnings.warn(
            f"{path}: left out {elsewhere:,} of the fields, which are not on the {grid.name} grid", stacklevel=1
        )

    fields = np.array([record.db for record in records])[:, grid.tested]
    whole = ~np.isnan(fields).any(axis=1)
    if not whole.any():
        raise InputError(f"{records[0].gaps} of the field's points have no value", records[0].source)
    if not whole.all():
        example = records[whole.argmin()].source
        warnings.warn(f"left out {(~whole).sum():,} of the fields, which have gaps, such as {example}", stacklevel=1)
    patient, age = (
        np.array([r.patient.casefold() for r in records]),
        np.array([r.age for r in records], dtype=np.float64),
    )
    synthetic = "synthetic" in {record.kind.casefold() for record in records}
    return Cohort(path.name or path.resolve().name, grid, fields, patient, age, synthetic)[np.flatnonzero(whole)]


def synthetic_cohort(grid: Grid | None = None) -> Cohort:
    """The bundled cohort. Its eyes are drawn from a statistical model, and belong to nobody."""
    return read_cohort(BUNDLED / "synthetic-cohort.csv", grid)


def _commonest(records: list[Record]) -> Grid:
    counts: Counter[Grid] = Counter()
    for grid, count in Counter(record.grid for record in records).items():
        counts[grid if grid.picks(GRID_24_2) is None else GRID_24_2] += count
    return counts.most_common(1)[0][0]
