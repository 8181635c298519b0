"""Nested state in one safetensors file.

Arrays and tensors are the file's tensors. Everything else is JSON in its metadata, beside a format version
and a checksum. Nothing in a checkpoint can run code.
"""

from __future__ import annotations

import json
import sys
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError, refuse_newer

if TYPE_CHECKING:
    import torch

FORMAT = 1
State = dict[str, Any]
_Arrays = dict[str, NDArray[Any]]


def save_checkpoint(path: Path, state: Mapping[str, Any]) -> None:
    """Write dicts, lists, tuples, plain values, arrays and tensors, nested in any way."""
    arrays: _Arrays = {}
    tree = json.dumps(_flatten(state, "", arrays))
    header = {"format": FORMAT, "checksum": _checksum(tree, arrays), "state": tree}
    # One metadata entry, as safetensors writes several in a random order and equal states should be equal files.
    write_atomically(path, save(arrays, metadata={"wherenext": json.dumps(header)}))


def load_checkpoint(path: Path, *, tensors: bool = True) -> State:
    """What `save_checkpoint` was given, with tensors on the current device. Without `tensors` they come as arrays,
    which spares the seconds that importing torch takes.
    """
    if not path.is_file():
        raise InputError("there is no checkpoint here", path)
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if "wherenext" not in metadata:
                raise InputError("this safetensors file was not written by wherenext", path)
            header = json.loads(metadata["wherenext"])
            refuse_newer(header["format"], FORMAT, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if _checksum(header["state"], arrays) != header["checksum"]:
            raise InputError("the checkpoint is damaged: its checksum doesn't match", path)
        state: State = _restore(json.loads(header["state"]), arrays, tensors)
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, RecursionError) as error:
        raise InputError("the checkpoint is damaged, or is not a wherenext checkpoint", path) from error
    return state


def load_best(network: torch.nn.Module, path: Path) -> None:
    """Put a best checkpoint's weights into a network, or say how they don't fit it."""
    weights = load_checkpoint(path).get("network", {})
    ours, theirs = ({name: list(t.shape) for name, t in side.items()} for side in (network.state_dict(), weights))
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            shapes = f"{theirs.get(name, 'missing')} there and {ours.get(name, 'missing')} here"
            raise InputError(f"these weights are for another network: {name} is {shapes}", path)
    network.load_state_dict(weights)


def _flatten(value: Any, name: str, arrays: _Arrays) -> Any:
    """JSON in which every object is `{tag: content}`, so no key of the caller's can be taken for a tag."""
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return {"tensor": _keep(value.numpy(force=True), name, arrays)}
    match value:
        case np.ndarray():
            return {"array": _keep(value, name, arrays)}
        case np.generic():
            return value.item()
        case Mapping():
            return {"dict": [[key, _flatten(item, f"{name}/{key}", arrays)] for key, item in value.items()]}
        case list() | tuple():
            items = [_flatten(item, f"{name}/{index}", arrays) for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
    return value


def _keep(array: NDArray[Any], name: str, arrays: _Arrays) -> str:
    while name in arrays:  # the keys 0 and "0" are spelt alike
        name += "'"
    arrays[name] = np.require(array, requirements="C")
    return name


def _restore(tree: Any, arrays: _Arrays, tensors: bool) -> Any:
    match tree:
        case {"tensor": name} if tensors:
            import torch

            return torch.as_tensor(arrays[name])
        case {"array": name} | {"tensor": name}:
            return arrays[name]
        case {"dict": items}:
            return {key: _restore(item, arrays, tensors) for key, item in items}
        case {"tuple": items}:
            return tuple(_restore(items, arrays, tensors))
        case list():
            return [_restore(item, arrays, tensors) for item in tree]
    return tree


def _checksum(tree: str, arrays: _Arrays) -> int:
    checksum = zlib.crc32(tree.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return checksum
