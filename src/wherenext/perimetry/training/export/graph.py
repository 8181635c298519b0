"""Writing a strategy's step as one self-contained ONNX file."""

from __future__ import annotations

import json
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.files.extras import require_extra
from wherenext.perimetry.core.fixation import FixationChecks
from wherenext.perimetry.core.options import ExamOptions
from wherenext.perimetry.core.psychometric import FrequencyOfSeeing, find_likelihood
from wherenext.perimetry.core.scale import MAX_DB
from wherenext.perimetry.core.strategy import CAP
from wherenext.perimetry.strategies.registry import find_strategy
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.model import Model
from wherenext.perimetry.strategies.wholefield.presets import PRESETS
from wherenext.perimetry.training.export.step import step
from wherenext.study.disclaimer import DISCLAIMER

FORMAT = 1


def export_step(
    path: Path,
    strategy: str | PathLike[str] = "standard",
    *,
    assume: str | FrequencyOfSeeing = "clinic",
    db_range: tuple[float, float] = (0, MAX_DB),
    fixation_checks: int = 0,
) -> None:
    """Write the step of an `Exam` with these arguments to `path`."""
    likelihood, ours = find_likelihood(assume), find_strategy(strategy)
    limits = ExamOptions.of(db_range=db_range).whole_range()
    if not isinstance(ours, WholeField):
        exportable = f"{', '.join(PRESETS)}, their :learned forms, or a run of the belief or policy method"
        raise InputError(f"{strategy} can't be exported; use {exportable}")
    grid, checks = ours.grid, FixationChecks(fixation_checks, ours.grid, limits, CAP)
    require_extra("clinic", "ndonnx")
    from wherenext.perimetry.training.export.tracing import Tracing, built

    xp = Tracing()
    inputs = {
        "answer": xp.argument(shape=(1,), dtype=xp.int64),
        "seed": xp.argument(shape=(1,), dtype=xp.int64),
        "age": xp.argument(shape=(1,), dtype=xp.float32),
        "left_eye": xp.argument(shape=(1,), dtype=xp.bool),
        "previous": xp.argument(shape=(len(grid.points),), dtype=xp.float32),
    }
    model = built(*step(Model(xp, ours.trained, ours.preset, likelihood, *limits), grid, checks, inputs))
    metadata = {
        "format": str(FORMAT),
        "release": version("wherenext"),
        "strategy": Path(strategy).absolute().name,  # only the last part of a folder, so that no path is shipped
        "weights_sha256": str(ours.sha256),
        "assume": str(likelihood),
        "grid": grid.name,
        "points": json.dumps(grid.points),
        "blind_spot": json.dumps(grid.blind_spot),
        "db_range": json.dumps(limits),
        "cap": str(CAP),
        "fixation_checks": str(fixation_checks),
        "notice": DISCLAIMER,
    }
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    write_atomically(path, model.SerializeToString())
