"""One interface to every pretrained image encoder."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from wherenext.files.errors import InputError

Colour = Sequence[float]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The mean and SD of each colour that most encoders were trained with."""
USUAL_SIZE = 224, 224


class Backbone(nn.Module):
    """RGB in 0..1, [batch, 3, height, width] -> feature maps, each [batch, channels, rows, columns].

    The module may give a map, a list of maps, features of [batch, features] or tokens of [batch, tokens, features].
    It is given (colour - mean) / sd, in BGR order if `bgr`. An image that it can't take as it is, is resized to `size`.
    """

    mean: Tensor
    sd: Tensor
    first_colours: tuple[Colour, Colour] = IMAGENET
    """The mean and SD that wherenext 0.1 gave this encoder, whatever its processor asked for."""

    def __init__(
        self,
        module: nn.Module,
        mean: Colour = IMAGENET[0],
        sd: Colour = IMAGENET[1],
        *,
        bgr: bool = False,
        size: tuple[int, int] = USUAL_SIZE,
    ) -> None:
        super().__init__()
        self.module, self._bgr, self._size = module, bgr, size
        self._refused: set[torch.Size] = set()
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("sd", torch.tensor(sd).view(-1, 1, 1), persistent=False)
        self.eval()

    def forward(self, images: Tensor) -> list[Tensor]:
        images = (images - self.mean) / self.sd
        output = self._encode(images.flip(1) if self._bgr else images)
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
        digest.update(b"BGR" * self._bgr)
        return digest.hexdigest()[:32]

    def suit(self, fingerprint: str | None) -> None:
        """Go back to `first_colours` if a stored run with this fingerprint was trained with those."""
        if fingerprint and fingerprint != self.fingerprint():
            first = Backbone(self.module, *self.first_colours).to(self.mean.device)
            if first.fingerprint() == fingerprint:
                self.mean, self.sd, self._bgr = first.mean, first.sd, False

    def _encode(self, images: Tensor) -> object:
        """No attribute says which sizes a module takes, so each is tried once."""
        if (shape := images.shape[2:]) not in self._refused:
            try:
                return self.module(images)
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, ValueError, AssertionError, IndexError):
                self._refused.add(shape)
        return self.module(interpolate(images, self._size, mode="bilinear", antialias=True))


def pooled(maps: Sequence[Tensor]) -> Tensor:
    """The mean of every map over its positions, side by side: [batch, features]."""
    return torch.cat([part.mean((2, 3)) for part in maps], dim=1)


def _as_map(output: object) -> Tensor:
    if not isinstance(output, Tensor) or output.dim() not in (2, 3, 4):
        raise InputError("an encoder must give a tensor of features, tokens or maps, or a list of such tensors")
    if output.dim() == 4:
        return output
    return (output.mean(1) if output.dim() == 3 else output)[:, :, None, None]
