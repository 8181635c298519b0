"""One interface to every pretrained image encoder."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from wherenext.files.errors import InputError

Colour = Sequence[float]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The mean and SD of each colour that most encoders were trained with."""


class Backbone(nn.Module):
    """RGB in 0..1, [batch, 3, height, width] -> feature maps, each [batch, channels, rows, columns].

    The module may give a map, a list of maps, features of [batch, features] or tokens of [batch, tokens, features].
    """

    mean: Tensor
    sd: Tensor

    def __init__(self, module: nn.Module, mean: Colour = IMAGENET[0], sd: Colour = IMAGENET[1]) -> None:
        super().__init__()
        self.module = module
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("sd", torch.tensor(sd).view(-1, 1, 1), persistent=False)
        self.eval()

    def forward(self, images: Tensor) -> list[Tensor]:
        output = self.module((images - self.mean) / self.sd)
        return [_as_map(part) for part in (output if isinstance(output, list | tuple) else [output])]

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its pretrained statistics, as small batches would spoil them."""
        return super().train(False)

    def freeze(self, share: float) -> None:
        """Stop the first `share` of the weight tensors from learning."""
        weights = list(self.parameters())
        for index, weight in enumerate(weights):
            weight.requires_grad_(index >= round(share * len(weights)))

    def fingerprint(self) -> str:
        """The same for the same weights, whatever they are called and wherever they are kept."""
        digest = hashlib.sha256()
        tensors = [*self.module.state_dict().values(), self.mean, self.sd]
        for tensor in tensors:
            digest.update(tensor.float().contiguous().numpy(force=True).data)
        if len(tensors) == 2:  # a module with no weights has only its description
            digest.update(repr(self.module).encode())
        return digest.hexdigest()[:32]


def pooled(maps: Sequence[Tensor]) -> Tensor:
    """The mean of every map over its positions, side by side: [batch, features]."""
    return torch.cat([part.mean((2, 3)) for part in maps], dim=1)


class Transformer(nn.Module):
    """A vision model of the `transformers` package, giving maps."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        any_size = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if any_size else {}

    def forward(self, images: Tensor) -> list[Tensor]:
        patch = getattr(self.model.config, "patch_size", None)
        output = self.model(pixel_values=images, output_hidden_states=not patch, **self._options)
        last = output.last_hidden_state
        if last.dim() == 4:
            return list(output.hidden_states[1:]) if output.hidden_states else [last]
        rows, columns = (side // patch for side in images.shape[2:]) if isinstance(patch, int) else (0, 0)
        if not 0 < rows * columns < last.shape[1]:
            return [last]
        return [last[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns)), last[:, 0]]


def _as_map(output: object) -> Tensor:
    if not isinstance(output, Tensor) or output.dim() not in (2, 3, 4):
        raise InputError("an encoder must give a tensor of features, tokens or maps, or a list of such tensors")
    if output.dim() == 4:
        return output
    return (output.mean(1) if output.dim() == 3 else output)[:, :, None, None]
