"""ndonnx as the engine's namespace, and its trace as a compact ONNX model."""

from __future__ import annotations

from typing import Any

import ndonnx
import numpy as np
import onnx
import spox.opset.ai.onnx.v21 as op
from onnx.numpy_helper import from_array
from onnx.version_converter import convert_version

from wherenext.perimetry.core.arrays import Array

OPSET = 18
"""The first with the bitwise operators that the random draws need."""


class Tracing:
    """ndonnx, with plain operators in place of three of its functions.

    ndonnx's versions add `If` nodes for empty arrays and NaN, which the engine never has. Those take up to a quarter
    of a second each to trace, and not every device's runtime has `If`.
    """

    def __getattr__(self, name: str) -> Any:
        return getattr(ndonnx, name)

    def matmul(self, left: Array, right: Array) -> Array:
        return ndonnx.asarray(op.matmul(left.unwrap_spox(), right.unwrap_spox()))

    def max(self, array: Array, axis: int | tuple[int, ...], keepdims: bool = False) -> Array:
        return ndonnx.asarray(op.reduce_max(array.unwrap_spox(), op.const(np.atleast_1d(axis)), keepdims=keepdims))

    def any(self, array: Array, axis: int) -> Array:
        return self.max(ndonnx.astype(array, ndonnx.float32), axis) > 0


def built(inputs: dict[str, Array], outputs: dict[str, Array], defaults: dict[str, list[float]]) -> onnx.ModelProto:
    """The model, with each distinct constant stored once. An input that has a default need not be given."""
    model = convert_version(ndonnx.build(inputs, outputs), OPSET)
    graph, names, same = model.graph, dict[bytes, str](), {}
    for node in [node for node in graph.node if node.op_type == "Constant"]:
        (name,), (value,) = node.output, node.attribute
        same[name] = names.setdefault(value.t.SerializeToString(), name)
        if same[name] == name:
            graph.initializer.append(value.t)
            graph.initializer[-1].name = name
    nodes = [node for node in graph.node if node.op_type != "Constant"]
    for node in nodes:
        node.input[:] = [same.get(name, name) for name in node.input]
        for attribute in [attribute for attribute in node.attribute if attribute.name == "saturate"]:
            node.attribute.remove(attribute)  # it came with opset 19, and onnx's converter before 1.24 leaves it in
    for part in ("node", "value_info"):
        graph.ClearField(part)
    graph.node.extend(nodes)
    graph.initializer.extend(from_array(np.array(value, np.float32), name) for name, value in defaults.items())
    model.ClearField("metadata_props")
    return model
