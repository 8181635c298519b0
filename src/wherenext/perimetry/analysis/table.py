"""A cohort's indices, with a row for every test."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from wherenext.perimetry.analysis.assessment import Assessment
from wherenext.perimetry.analysis.deviations import Deviations
from wherenext.perimetry.core.record import OURS

_ABOUT = ("id", "eye", "date", "time", "age", "grid", "stimulus", "strategy", "fpr", "fnr", "fl")
_RELIABILITY = ("low_reliability", "reliability_confirmed")
_INDICES = ("md", "md_p", "psd", "psd_p", "vfi", "hemifield", "cautions", "norms", "source")
_POINTWISE = ("td", "tdp", "pd", "pdp")
"""visualFields' names for total and pattern deviation and their probabilities."""


def table_of_indices(tests: Sequence[Assessment], pointwise: bool) -> tuple[list[str], Iterator[list[Any]]]:
    """The header and the rows. Points are numbered as on the grid of each test's norms."""
    width = max((len(test.norms.grid.points) for test in tests if test.norms), default=0) if pointwise else 0
    header = [
        *_ABOUT,
        *_RELIABILITY,
        *_INDICES,
        *(f"{name}{point + 1}" for name in _POINTWISE for point in range(width)),
    ]

    @cache
    def points(found: Deviations) -> list[list[float]]:
        parts = [
            part for name in ("total", "pattern") for part in (found.measures[name].round(2), found.probability(name))
        ]
        padding = (0, 0), (0, 0), (0, width - len(found.norms.grid.points))
        padded = np.pad(found.norms.grid.to_points(parts), padding, constant_values=np.nan)
        rows: list[list[float]] = np.hstack(list(padded)).tolist()
        return rows

    def row(test: Assessment) -> list[Any]:
        own = test.record
        cells: list[Any] = [own.id, own.eye, own.date, own.time, own.age, own.grid.name, own.stimulus, own.strategy]
        cells += own.false_positive, own.false_negative, own.fixation_losses, own.unreliable
        cells += [bool(own.reliable) and not own.unreliable if own.strategy.startswith(OURS) else None]
        cells += test.md and round(test.md, 3), test.md_p, test.psd and round(test.psd, 3), test.psd_p
        cells += test.vfi and round(test.vfi, 1), test.hemifield, " ".join(test.cautions)
        cells += test.norms and test.norms.name, own.source
        if width:
            cells += points(test.deviations)[test.row] if test.deviations else [None] * (len(_POINTWISE) * width)
        return cells

    return header, map(row, tests)
