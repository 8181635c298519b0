"""Visual fields to take as the truth."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.population import BUNDLED
from wherenext.perimetry.io.hints import Hints
from wherenext.perimetry.io.reading import read_tests


def read_cohort(path: str | PathLike[str], grid: Grid | None = None, scale: int | None = None) -> Cohort:
    """The fields of a file or folder, from 0 to 40 dB as a simulation needs them."""
    return read_unclipped(Path(path), grid, scale).clipped()


def read_unclipped(path: Path, grid: Grid | None = None, scale: int | None = None) -> Cohort:
    return Cohort.of(read_tests([path], Hints(grid, scale=scale, details=False)).records, grid, path)


def synthetic_cohort(grid: Grid | None = None) -> Cohort:
    """The bundled cohort. Its eyes are drawn from a statistical model, and belong to nobody."""
    return read_cohort(BUNDLED / "synthetic-cohort.csv", grid)
