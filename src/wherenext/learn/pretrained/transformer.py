"""Vision models of the `transformers` package, with the preprocessing that each was trained with."""

from __future__ import annotations

import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor, nn

from wherenext.files.errors import InputError
from wherenext.learn.pretrained.backbone import IMAGENET, USUAL_SIZE, Backbone, Colour
from wherenext.runs.trainer import seeded

_UNUSED = ("pooler.", "mask_token", "num_batches_tracked")
"""Weights that a file may lack, as they have no part in the features."""


class Transformer(nn.Module):
    """[batch, 3, height, width] -> maps."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        any_size = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if any_size else {}
        if model.config.model_type == "vit_mae":
            model.config.mask_ratio = 0.0

    def forward(self, images: Tensor) -> list[Tensor]:
        config, options = self.model.config, dict[str, Any](self._options)
        patch = getattr(config, "patch_size", None)
        rows, columns = (side // patch for side in images.shape[2:]) if isinstance(patch, int) else (0, 0)
        if config.model_type == "vit_mae":  # it sorts its patches by this noise, even when it masks none
            options["noise"] = torch.arange(rows * columns).expand(len(images), -1)
        if config.model_type.endswith("swin") and min(images.shape[2:]) < min(size := _own_size(config)):
            # Swin shrinks its windows to fit a small image, and keeps them so for every later one.
            raise ValueError(f"Swin takes nothing smaller than {size}")
        output = self.model(pixel_values=images, output_hidden_states=not patch, **options)
        last = output.last_hidden_state
        if last.dim() == 4:
            return list(output.hidden_states[1:]) if output.hidden_states else [last]
        if not 0 < rows * columns < last.shape[1]:
            return [last]
        return [last[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns)), last[:, 0]]


def load_transformer(folder: Path, source: str | Path) -> Backbone:
    from transformers import AutoModel
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        # An unused layer that the file lacks is random, and must not change the fingerprint.
        with seeded(0):
            whole, report = AutoModel.from_pretrained(
                folder,
                use_safetensors=True,
                trust_remote_code=False,
                attn_implementation=None,  # the config's own may name a kernel to download and import
                output_loading_info=True,
            )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"transformers can't load it: {error!s:.200}", source) from error
    model = getattr(whole, "vision_model", whole)
    if model.main_input_name != "pixel_values":
        raise InputError("this model doesn't take images", source)
    prefix = "" if model is whole else "vision_model."
    missing = [key for key in report["missing_keys"] if key.startswith(prefix) and not any(u in key for u in _UNUSED)]
    if missing:
        cause = f"its file lacks {len(missing):,} of the model's weights, such as {min(missing)}, which would be random"
        raise InputError(f"{cause}; were they saved under other names?", source)
    mean, sd, bgr = _colours(folder, source) if any(folder.glob("*processor_config.json")) else (*IMAGENET, False)
    backbone = Backbone(Transformer(model.float()), mean, sd, bgr=bgr, size=_own_size(model.config))
    if (file := folder / "preprocessor_config.json").exists():
        fields = json.loads(file.read_bytes())
        backbone.first_colours = fields.get("image_mean") or IMAGENET[0], fields.get("image_std") or IMAGENET[1]
    return backbone


def _own_size(config: Any) -> tuple[int, int]:
    size = getattr(config, "image_size", None) or USUAL_SIZE
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def _colours(folder: Path, source: str | Path) -> tuple[Colour, Colour, bool]:
    """The mean, SD and channel order that the model's own processor applies, read off its work on plain colours."""
    from transformers import AutoImageProcessor

    plain = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
    try:
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        values = processor(plain, return_tensors="pt")["pixel_values"].double().numpy()
    except (OSError, ValueError, ImportError, KeyError, TypeError):
        return _stated_colours(folder, source)
    black, white, red = values[..., values.shape[-2] // 2, values.shape[-1] // 2].reshape(3, -1)[:, :3]
    bgr = bool(abs(red - black).argmax() == 2)
    mean, sd = (np.round(each[::-1] if bgr else each, 8) for each in (black / (black - white), 1 / (white - black)))
    # Rounding in the processor must not change a fingerprint, so the stated figures stand where they agree.
    stated = _stated_colours(folder, source)
    agree = np.allclose(np.broadcast_arrays(*stated[:2], mean)[:2], (mean, sd), atol=1e-5)
    return (*stated[:2], bgr) if agree else (mean.tolist(), sd.tolist(), bgr)


def _stated_colours(folder: Path, source: str | Path) -> tuple[Colour, Colour, bool]:
    """The same from the processor's settings, for one that can't be imported."""
    settings: dict[str, Any] = {}
    try:
        for file in sorted(folder.glob("*processor_config.json")):
            fields = json.loads(file.read_bytes())
            settings |= fields.get("image_processor", fields)
        normalised = settings.get("do_normalize", True)
        mean, sd = (
            np.broadcast_to(settings.get(key) or usual if normalised else neutral, 3)
            for key, usual, neutral in zip(("image_mean", "image_std"), IMAGENET, (0.0, 1.0), strict=True)
        )
        white = 255 * settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 255
        return (mean / white).tolist(), (sd / white).tolist(), bool(settings.get("do_flip_channel_order"))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError("its processor's config is damaged", source) from error
