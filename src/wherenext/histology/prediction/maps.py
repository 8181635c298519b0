"""Pictures of a whole image: the evidence at each site, and what was taken for tissue."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from wherenext.files.errors import printable
from wherenext.files.pictures import Pixels
from wherenext.histology.diagnosis import Diagnosis
from wherenext.histology.scores import positive_class

LINE, GAP, LEAST_WIDTH = 22, 8, 632
_TINTS = (0, 170, 70), (255, 140, 0), (0, 120, 255)


def heatmap_picture(view: Pixels, size: tuple[int, int], diagnosis: Diagnosis) -> bytes | None:
    """Over a grey `view` of an image of this size. Of two classes, red is always for the one that isn't negative."""
    if (heatmap := diagnosis.heatmap) is None:
        return None
    classes = list(diagnosis.probabilities)
    label = positive_class(classes) if len(classes) == 2 else classes.index(diagnosis.best_guess)
    evidence, zoom = heatmap.in_favour_of(label), np.divide(view.shape[1::-1], size)
    reach = max(2, math.ceil(np.nanmax(abs(evidence), initial=0)))
    values = np.full(view.shape[:2], np.nan, np.float32)
    for corner, value in zip(heatmap.corners.clip(min=0), evidence, strict=True):
        (left, top), (right, bottom) = (corner * zoom).astype(int), np.ceil((corner + heatmap.size) * zoom).astype(int)
        values[top:bottom, left:right] = value
    grey = view.mean(2, keepdims=True)
    tinted = np.where(np.isnan(values)[..., None], grey, _shades(values / reach) * (0.45 + 0.55 * grey / 255))

    lines = [*warnings_of(diagnosis), f"Evidence for {printable(classes[label]):.40}, in log odds."]
    if diagnosis.glimpses and np.isfinite(evidence).sum() > len(diagnosis.glimpses):
        lines[-1] += " Outside the boxes it is a forecast from the overview."
    canvas, top = captioned(Image.fromarray(tinted.astype(np.uint8)), lines, below=LINE + 2 * GAP)
    draw, font, foot = ImageDraw.Draw(canvas), ImageFont.load_default(15), top + len(view) + GAP
    for x, y, width, height, _ in diagnosis.glimpses:
        box = np.array([[x, y], [x + width, y + height]]) * zoom + (0, top)
        draw.rectangle(box.ravel().tolist(), outline="black")
    bar = Image.fromarray(_shades(np.linspace(-1, 1, 200)[None].repeat(LINE - 4, 0)))
    canvas.paste(bar, (100, foot))
    draw.text((100 - GAP, foot), f"against, -{reach}", "black", font, "ra")
    draw.text((300 + GAP, foot), f"+{reach}, for", "black", font)
    return as_png(canvas)


def mask_picture(view: Pixels, diagnosis: Diagnosis) -> bytes | None:
    if (mask := diagnosis.mask) is None:
        return None
    tinted = view.copy()
    for flags, tint in zip((mask.tissue, mask.ink, mask.dust), _TINTS, strict=True):
        shown = np.asarray(Image.fromarray(flags).resize(view.shape[1::-1], Image.Resampling.NEAREST))
        tinted[shown] = 0.55 * view[shown] + 0.45 * np.array(tint)
    legend = "Green is tissue. Orange is ink or fill, and blue is dust. The rest is glass."
    return as_png(captioned(Image.fromarray(tinted), [*warnings_of(diagnosis), legend])[0])


def warnings_of(diagnosis: Diagnosis) -> list[str]:
    """What every picture of this image must say."""
    return [f"Unfamiliar, so no class: {'; '.join(diagnosis.reasons)}."] * diagnosis.unfamiliar + [*diagnosis.cautions]


def captioned(view: Image.Image, lines: Sequence[str], below: int = 0) -> tuple[Image.Image, int]:
    """The view on white, under these lines and over some more room; and the y at which the view starts."""
    width = max(view.width, LEAST_WIDTH)
    wrapped = [part for line in lines for part in textwrap.wrap(line, int(width / 7.6))]
    top = LINE * len(wrapped) + GAP
    canvas = Image.new("RGB", (width, top + view.height + below), "white")
    canvas.paste(view, (0, top))
    for number, line in enumerate(wrapped):
        ImageDraw.Draw(canvas).text((GAP, GAP - 2 + LINE * number), line, "black", ImageFont.load_default(15))
    return canvas, top


def as_png(image: Image.Image) -> bytes:
    image.save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()


def _shades(levels: NDArray[np.floating]) -> Pixels:
    """From blue at -1, through white, to red at 1."""
    return np.asarray(colormaps["RdBu_r"](0.5 + levels / 2, bytes=True)[..., :3])
