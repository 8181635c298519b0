"""Training and validation eyes, with no patient in both."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import Field, PositiveInt

from wherenext.files.errors import InputError
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.io.grids import read_grid
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.runs.settings import Settings
from wherenext.study.splits import split_by_group

_SEED = 0
"""The split is the same whatever a run's seed, so that runs can be compared, and warm-started from each other."""


class HoldoutSettings(Settings):
    fixed = Settings.fixed | {"validation_share", "validation_fields"}

    validation_share: float = Field(0.15, gt=0, lt=1)
    """The share of patients held out, when no validation cohort is given."""
    validation_fields: PositiveInt = 600
    """The most fields that one evaluation examines."""


def hold_out(data: Mapping[str, Path], settings: HoldoutSettings) -> tuple[Cohort, Cohort]:
    """`data` names the `cohort` file, and perhaps a `validation` cohort and a `grid`."""
    training = read_cohort(data["cohort"], read_grid(data["grid"]) if "grid" in data else None)
    if "validation" in data:
        validation = read_cohort(data["validation"], training.grid)
        if shared := sorted(set(training.patient) & set(validation.patient)):
            cause = f"{len(shared)} of its patient ids, such as {shared[0]}, are also in {training.name}"
            raise InputError(f"{cause}; validation needs other patients", data["validation"])
    elif len(set(training.patient)) < 2:
        raise InputError("training needs at least two patients, so that one can be held out", data["cohort"])
    else:
        shares = 1 - settings.validation_share, settings.validation_share
        training, validation = (training[rows] for rows in split_by_group(training.patient, shares, _SEED))
    rows = np.random.default_rng(_SEED).permutation(len(validation))[: settings.validation_fields]
    return training, validation[np.sort(rows)]
