"""A look inside a trained network."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor, nn

from wherenext.files.atomic import write_atomically
from wherenext.runs.activations import record_activations
from wherenext.study.charts import chart
from wherenext.study.pages import Page

_MOST_TILES = 64


def write_inspection(title: str, network: nn.Module, sample: tuple[Tensor, ...], path: Path) -> dict[str, Path]:
    """Write a page, and beside it every weight and activation in two `.npz` files."""
    weights = {name: weight.detach() for name, weight in network.named_parameters()}
    activations = {f"input{index or ''}": tensor for index, tensor in enumerate(sample)}
    activations |= record_activations(network, sample)

    page = Page(title)
    page.text(f"The best checkpoint has {sum(weight.numel() for weight in weights.values()):,} weights.")
    convolutions = {name: layer for name, layer in network.named_modules() if isinstance(layer, nn.Conv2d)}
    if convolutions:
        page.heading("Filters and feature maps")
        page.text(
            f"Red is above zero and blue below. Maps are of the sample's last input. At most {_MOST_TILES} are drawn."
        )
        if sample[0].dim() > 3:  # pictures that come with other values are flattened
            page.figure(_tiles(sample[0][-1].flatten(0, -3), "Input, by channel"), "The input")
    for name, layer in convolutions.items():
        filters = layer.weight.detach()
        page.figure(
            _tiles(filters.flatten(0, 1), f"{name}: filters, by output then input channel"), f"Filters of {name}"
        )
        if name in activations:  # a network may skip a branch
            page.figure(_tiles(activations[name][-1], f"{name}: feature maps"), f"Feature maps of {name}")

    files = {"report": path}
    for group, tensors in {"weights": weights, "activations": activations}.items():
        page.heading(group.capitalize())
        page.table(["name", "shape", "mean", "SD", "least", "most", "zeros"], [_row(*item) for item in tensors.items()])
        files[group] = path.with_name(f"{path.stem}-{group}.npz")
        _write_arrays(files[group], tensors)
    page.write(path)
    return files


def _row(name: str, tensor: Tensor) -> list[str]:
    values = tensor.numpy(force=True).astype(np.float64)
    figures = (values.mean(), values.std(), values.min(), values.max())
    return [
        name,
        " x ".join(map(str, values.shape)),
        *(f"{figure:.3g}" for figure in figures),
        f"{np.mean(values == 0):.0%}",
    ]


def _tiles(images: Tensor, title: str) -> Figure:
    """[count, height, width] as one mosaic, on one colour scale."""
    tiles = np.pad(images[:_MOST_TILES].float().numpy(force=True), ((0, 0), (0, 1), (0, 1)), constant_values=np.nan)
    count, height, width = tiles.shape
    columns = min(count, 16 if width < 16 else 8)
    rows = math.ceil(count / columns)
    tiles = np.pad(tiles, ((0, rows * columns - count), (0, 0), (0, 0)), constant_values=np.nan)
    mosaic = tiles.reshape(rows, columns, height, width).swapaxes(1, 2).reshape(rows * height, -1)[:-1, :-1]

    inches = min(8, 2.4 * columns)
    figure, (panel,) = chart(inches, 0.5 + inches * mosaic.shape[0] / mosaic.shape[1])
    reach = float(np.nanmax(abs(mosaic))) or 1
    panel.imshow(mosaic, cmap="RdBu_r", vmin=-reach, vmax=reach, interpolation="nearest")
    panel.set(xticks=[], yticks=[], facecolor="#8893a1")
    panel.set_title(title, fontsize=10, loc="left")
    panel.spines[:].set(visible=True, color="#8893a1")
    return figure


def _write_arrays(path: Path, tensors: Mapping[str, Tensor]) -> None:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **{name: tensor.numpy(force=True) for name, tensor in tensors.items()})
    write_atomically(path, content.getvalue())
