"""Writing a strategy's step as one self-contained ONNX file."""

from __future__ import annotations

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.files.extras import require
from wherenext.perimetry.arguments import whole_range
from wherenext.perimetry.arrays import MAX_DB
from wherenext.perimetry.batch import CAP
from wherenext.perimetry.catalogue import find_strategy
from wherenext.perimetry.chance import exam_keys
from wherenext.perimetry.embedding.step import Inputs, Outputs, Step
from wherenext.perimetry.learned.examiner import Learned
from wherenext.perimetry.learned.presets import PRESETS
from wherenext.perimetry.observer import Observer, find_observer
from wherenext.perimetry.strategy import Briefing
from wherenext.study.pages import DISCLAIMER

if TYPE_CHECKING:
    from onnx import ModelProto

FORMAT = 1
OPSET = 18
"""The first with the bitwise operators that the random draws need."""


def export_step(
    path: Path,
    strategy: str | PathLike[str] = "standard",
    *,
    assume: str | Observer = "clinic",
    db_range: tuple[float, float] = (0, MAX_DB),
) -> None:
    """Write the step of `Exam(strategy, assume=assume, db_range=db_range)` to `path`."""
    observer, limits, learned = find_observer(assume), whole_range(db_range), find_strategy(strategy)
    if not isinstance(learned, Learned):
        ours = f"{', '.join(PRESETS)}, their :learned forms, or a run of the belief or policy method"
        raise InputError(f"{strategy} can't be exported; use {ours}")
    step = Step(learned, Briefing(exam_keys(0, [0]), np.array([np.nan]), observer, None, *limits))
    for module in ("onnx", "onnxscript"):
        require(module, "clinic")
    metadata = {
        "format": str(FORMAT),
        "strategy": Path(strategy).absolute().name,  # only the last part of a folder, so that no path is shipped
        "assume": str(observer),
        "grid": learned.grid.name,
        "points": json.dumps(learned.grid.points),
        "blind_spot": json.dumps(learned.grid.blind_spot),
        "db_range": json.dumps(limits),
        "cap": str(CAP),
        "notice": DISCLAIMER,
    }
    model = _graph(step)
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    write_atomically(path, model.SerializeToString())


def _graph(step: Step) -> ModelProto:
    with _quiet():
        program = torch.onnx.export(
            step.eval(),
            tuple(step.first_inputs()),
            input_names=Inputs._fields,
            output_names=Outputs._fields,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: ModelProto = program.model_proto
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    # The exporter notes each node's stack trace, with the paths of this installation.
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter prints, logs and warns about things that the user can do nothing about."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
