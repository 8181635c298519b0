"""A policy as an ONNX file."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from wherenext.control.actor import Actor, input_type
from wherenext.control.observations import leaves
from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.files.extras import require_extra

_OPSET = 18


def export_actor(actor: Actor, masked: bool, path: Path, force: bool) -> None:
    """`Policy.export` describes the inputs and outputs."""
    require_extra("control", "onnx")
    if path.exists() and not force:
        raise InputError("this is there already; choose another name, or pass force=True to replace it", path)
    inputs = {
        name: torch.tensor(np.zeros((1, *(space.shape or ())), input_type(space, actor.real)))
        for name, _, space in leaves(actor.observations)
    }
    if masked:
        inputs["mask"] = torch.ones(1, int(actor.actions.unmasked.sum()), dtype=torch.bool)
    if actor.agent.memory_size:
        inputs["memory"] = torch.zeros(1, actor.agent.memory_size)
    outputs = ["action", "next_memory"] if "memory" in inputs else ["action"]

    content = io.BytesIO()
    # The tracing exporter needs no onnxscript. It warns of each constant that it meets, and of its own age.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Graph(actor, list(inputs)).eval(),
            tuple(inputs.values()),
            content,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=_OPSET,
            dynamo=False,
        )
    write_atomically(path, content.getvalue())


class _Graph(nn.Module):
    """An actor that takes only the inputs that it has a use for."""

    def __init__(self, actor: Actor, names: list[str]) -> None:
        super().__init__()
        self.actor, self._names = actor, names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self._names, tensors, strict=True))
        mask = inputs.pop("mask", torch.ones(1, int(self.actor.actions.unmasked.sum()), dtype=torch.bool))
        memory = inputs.pop("memory", torch.zeros(1, 0))
        action, memory = self.actor(list(inputs.values()), mask, memory)
        return (action, memory) if "memory" in self._names else (action,)
