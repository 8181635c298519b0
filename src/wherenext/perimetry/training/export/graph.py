"""Writing a strategy's step as one self-contained ONNX file."""

from __future__ import annotations

import json
import math
from importlib.metadata import version
from pathlib import Path

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.files.extras import require_extra
from wherenext.perimetry.core.grid import Grid
from wherenext.perimetry.core.options import ExamOptions
from wherenext.perimetry.core.psychometric import find_likelihood
from wherenext.perimetry.core.reliability import Status
from wherenext.perimetry.core.strategy import CAP
from wherenext.perimetry.strategies.registry import find_strategy, grid_for
from wherenext.perimetry.strategies.wholefield.batch import WholeField
from wherenext.perimetry.strategies.wholefield.model import Model
from wherenext.perimetry.strategies.wholefield.presets import PRESETS
from wherenext.perimetry.training.export.step import step
from wherenext.study.disclaimer import DISCLAIMER

FORMAT = 1


def export_step(path: Path, strategy: str, assume: str, grid: Grid | None, options: ExamOptions) -> None:
    """Write the step of an `Exam` with these arguments to `path`."""
    likelihood, ours, limits = find_likelihood(assume), find_strategy(strategy), options.whole_range()
    if not isinstance(ours, WholeField) or ours.preset.quota:
        exportable = f"{', '.join(PRESETS)}, their :learned forms, or a run of the belief or policy method"
        raise InputError(f"{strategy} can't be exported; use {exportable}")
    grid = grid_for(ours, grid, strategy)
    checks, budget = options.checks_on(grid), options.budget_on(grid)
    require_extra("clinic", "ndonnx")
    from wherenext.perimetry.training.export.tracing import Tracing, built

    xp = Tracing()
    inputs = {
        "answer": xp.argument(shape=(1,), dtype=xp.int64),
        "seed": xp.argument(shape=(1,), dtype=xp.int64),
        "age": xp.argument(shape=(1,), dtype=xp.float32),
        "left_eye": xp.argument(shape=(1,), dtype=xp.bool),
        "previous": xp.argument(shape=(len(grid.points),), dtype=xp.float32),
        "response_ms": xp.argument(shape=(1,), dtype=xp.float32),
    }
    # A graph works through its whole log at every step. By twice a preset's patience, no flash gains its cost.
    longest = min(CAP, max(2 * int(ours.preset.suited_to(likelihood, grid).patience), 3 * grid.size))
    constants = Model(xp, ours.trained, ours.preset, grid, likelihood, limits, budget, longest)
    model = built(*step(constants, grid, checks, options.most_flashes, inputs), defaults={"response_ms": [math.nan]})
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
        "cap": str(options.most_flashes),
        "fixation_checks": str(options.fixation_checks),
        "minutes": json.dumps(options.minutes),
        "pace": str(options.pace),
        "status": json.dumps(list(Status)),
        "notice": DISCLAIMER,
    }
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    write_atomically(path, model.SerializeToString())
