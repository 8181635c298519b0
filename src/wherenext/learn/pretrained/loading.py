"""Finding an encoder's weights. Only safetensors are read, and no code that comes with a model is run."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from wherenext.files.errors import InputError
from wherenext.files.text import read_whole
from wherenext.learn.pretrained.backbone import IMAGENET, Backbone
from wherenext.learn.pretrained.resnet import ResNet
from wherenext.learn.pretrained.transformer import load_transformer
from wherenext.study.device import computing_on, current_device

RESNET_18 = "timm/resnet18.a1_in1k"
_FILES = ["config.json", "*processor_config.json", "model*.safetensors", "model.safetensors.index.json"]


def load_backbone(source: str | Path | nn.Module) -> Backbone:
    """From a module, a folder, or a name on the Hugging Face hub, which is asked only for what isn't yet cached."""
    if isinstance(source, nn.Module):
        return source if isinstance(source, Backbone) else Backbone(source)
    folder = Path(source) if Path(source).is_dir() else _download(str(source))
    config = _read_json(folder / "config.json")
    if not any(folder.glob("model*.safetensors")):
        raise InputError("there is no model.safetensors here, and other kinds of weights can run code", source)
    with computing_on("cpu"):  # so that the weights, and the features cached under them, are the same on any device
        backbone = load_transformer(folder, source) if "model_type" in config else _resnet(folder, config, source)
    return backbone.to(current_device())


def lasting_name(source: str) -> str:
    """A name for the same encoder that holds in any working folder."""
    return str(Path(source).resolve()) if Path(source).is_dir() else source


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = [try_to_load_from_cache(name, file) for file in ("config.json", "model.safetensors")]
        if all(isinstance(path, str) for path in cached):
            folder = Path(str(cached[0])).parent
            if "model_type" not in _read_json(folder / "config.json") or any(folder.glob("*processor_config.json")):
                return folder
        return Path(snapshot_download(name, allow_patterns=_FILES))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        cause = f"not a folder, and the Hugging Face hub didn't give a model of this name ({type(error).__name__})"
        raise InputError(cause, name) from error


def _resnet(folder: Path, config: dict[str, Any], source: str | Path) -> Backbone:
    try:
        network = ResNet(load_file(folder / "model.safetensors")).float()
    except (SafetensorError, OSError) as error:
        raise InputError("model.safetensors is damaged", source) from error
    except (KeyError, ValueError, RuntimeError) as error:
        cause = "neither a plain ResNet nor a transformers model; build it in Python and pass the module"
        raise InputError(cause, source) from error
    colours = config.get("pretrained_cfg", {})
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return Backbone(network, colours.get("mean", IMAGENET[0]), colours.get("std", IMAGENET[1]))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(read_whole(path, max_megabytes=10))
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError("this is not a model's JSON config", path)
    return fields
