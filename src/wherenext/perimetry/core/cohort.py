"""Many whole fields, as arrays."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wherenext.files.errors import InputError
from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import Grid, common_grid
from wherenext.perimetry.core.record import STANDARD_STIMULUS, Record
from wherenext.perimetry.core.scale import MAX_DB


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
    left_out: int = 0
    """How many of the tests that were given are not here."""
    stimulus: str = STANDARD_STIMULUS

    @classmethod
    def of(cls, tests: Sequence[Record], grid: Grid | None = None, path: Path | None = None) -> Cohort:
        """The whole fields on this grid, or by default on the one that most of them have."""
        if not tests:
            raise InputError("there are no fields", path)
        grid = grid or Counter(common_grid(record.grid) for record in tests).most_common(1)[0][0]
        name = (path.name or path.resolve().name) if path else "the fields given"
        records = [fitted for record in tests if (fitted := record.on(grid))]
        if not records:
            raise InputError(f"the fields are on the {tests[0].grid.name} grid, not the {grid.name}", path)
        stimulus = Counter(record.stimulus for record in records).most_common(1)[0][0]
        records = [record for record in records if record.stimulus == stimulus]
        if elsewhere := len(tests) - len(records):
            warnings.warn(
                f"{name}: left out {elsewhere:,} of the fields, which are not {stimulus} on the {grid.name} grid",
                stacklevel=1,
            )
        if wider := sum(record.grid.size > grid.size and record.grid.picks(grid) is not None for record in tests):
            warnings.warn(f"{name}: {wider:,} of the fields give only their {grid.name} points", stacklevel=1)

        if unfinished := [record for record in records if not record.complete]:
            if not (records := [record for record in records if record.complete]):
                raise InputError("this exam is unfinished or was cut short", unfinished[0].source)
            cut = f"{len(unfinished):,} exams that are unfinished or were cut short, such as {unfinished[0].source}"
            warnings.warn(f"left out {cut}", stacklevel=1)
        fields = np.array([record.threshold for record in records])[:, grid.tested]
        whole = ~np.isnan(fields).any(axis=1)
        if not whole.any():
            raise InputError(f"{records[0].gaps} of the field's points have no value", records[0].source)
        if not whole.all():
            gaps = f"{(~whole).sum():,} of the fields, which have gaps, such as {records[whole.argmin()].source}"
            warnings.warn(f"left out {gaps}", stacklevel=1)
        patient = np.array([record.id.casefold() or f"field {row}" for row, record in enumerate(records)])
        age = np.array([record.age for record in records], dtype=np.float64)
        synthetic = "synthetic" in {record.kind.casefold() for record in records}
        left_out = len(tests) - int(whole.sum())
        return cls(name, grid, fields, patient, age, synthetic, left_out, stimulus)[np.flatnonzero(whole)]

    @staticmethod
    def joined(parts: Sequence[Cohort]) -> Cohort:
        fields, patient, age = map(np.concatenate, zip(*((p.fields, p.patient, p.age) for p in parts), strict=True))
        return replace(parts[0], fields=fields, patient=patient, age=age)

    def clipped(self) -> Cohort:
        """From 0 to 40 dB, as a simulation needs them."""
        return replace(self, fields=self.fields.clip(0, MAX_DB))

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Cohort:
        return replace(self, fields=self.fields[rows], patient=self.patient[rows], age=self.age[rows])

    def __str__(self) -> str:
        fields, patients = len(self), len(set(self.patient))
        kind = "synthetic " if self.synthetic else ""
        return f"{self.name}: {fields:,} {kind}field{'s' * (fields > 1)} of {patients:,} patient{'s' * (patients > 1)}"
