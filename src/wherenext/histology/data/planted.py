"""A task with a known answer: one small region decides the class, and only a close look can read it.

The region is a dark disc, which an overview shows. Its grain is dots or fibres, of equal mean and contrast, with a
period of six pixels, which an overview averages away.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import InputError
from wherenext.files.pictures import Pixels
from wherenext.files.tables import write_table
from wherenext.histology.data.opening import open_tissue
from wherenext.histology.data.sources import list_specimens
from wherenext.histology.data.tissue import Picture, whole
from wherenext.histology.settings import TissueSettings
from wherenext.study.tracking import Track

CLASSES = ("dots", "fibres")
_RADIUS, _PERIOD = 24, 6
_GLASS, _EOSIN, _HAEMATOXYLIN = np.array([[238, 230, 238], [222, 140, 185], [105, 60, 150]])


def plant(tissue: Pixels, kind: int, rng: np.random.Generator) -> tuple[Pixels, tuple[int, int]]:
    """The tissue with a region of this class somewhere in it, and the x and y of its centre."""
    top, left = (int(rng.integers(side - 2 * _RADIUS)) for side in tissue.shape[:2])
    offsets = np.mgrid[-_RADIUS:_RADIUS, -_RADIUS:_RADIUS] + 0.5
    waves = np.cos(2 * np.pi * (offsets / _PERIOD + rng.random((2, 1, 1))))
    grain = np.sqrt(2) * waves[rng.integers(2)] if kind else 2 * waves.prod(0)
    cover = np.clip((_RADIUS - np.hypot(*offsets)) / 6, 0, 0.85)[..., None]

    planted = tissue.copy()
    region = planted[top : top + 2 * _RADIUS, left : left + 2 * _RADIUS]
    region[:] = np.rint((1 - cover) * region + cover * (_HAEMATOXYLIN + 25 * grain[..., None]))
    return planted, (left + _RADIUS, top + _RADIUS)


def synthetic_tissue(rng: np.random.Generator, size: tuple[int, int] = (384, 384)) -> Pixels:
    """Pink stroma with gaps and scattered nuclei."""

    def field(blur: float) -> np.ndarray:
        noise = gaussian_filter(rng.standard_normal(size[::-1], np.float32), blur)
        return np.asarray(noise / noise.std())[..., None]

    stroma = np.clip(0.6 + 0.25 * field(rng.uniform(5, 12)) + 0.12 * field(1), 0, 1)
    nuclei = np.clip(2 * (field(2) - rng.uniform(1.5, 2.1)), 0, 0.8)
    colours = (1 - nuclei) * (_GLASS + stroma * (_EOSIN - _GLASS)) + nuclei * _HAEMATOXYLIN
    return np.asarray(np.clip(colours + rng.normal(0, 5, 3), 0, 255), dtype=np.uint8)


def synthetic_cases(count: int, seed: int) -> Iterator[tuple[Pixels, str]]:
    rng = np.random.default_rng([seed, 1])
    return ((synthetic_tissue(rng), f"case-{index // 2 + 1}") for index in range(count))


def real_cases(source: Path, track: Track) -> Iterator[tuple[Pixels, str]]:
    """Each image of a collection with its case. Those that can't be used get a warning."""

    def skip(error: InputError) -> None:
        warnings.warn(f"skipped {error}", stacklevel=1)

    for specimen in track(list_specimens(source, skip), "Planting"):
        try:
            with open_tissue(specimen, TissueSettings.layered()) as tissue:
                if not isinstance(tissue, Picture) or min(tissue.size) <= 2 * _RADIUS:
                    raise InputError(f"a region needs a plain image, over {2 * _RADIUS} pixels each way")
                pixels = tissue.read(whole(tissue.size))
        except InputError as error:
            skip(error)
        else:
            yield pixels, specimen.case


def write_planted(tissues: Iterable[tuple[Pixels, str]], folder: Path, seed: int) -> Path:
    """Plant a region in each image, given with its case. Writes the images, and last their manifest."""
    rng, rows = np.random.default_rng(seed), []
    kinds: list[int] = []
    for number, (tissue, case) in enumerate(tissues, start=1):
        kinds = kinds or rng.permutation(len(CLASSES)).tolist()
        planted, centre = plant(tissue, kind := kinds.pop(), rng)
        content, name = io.BytesIO(), f"{CLASSES[kind]}/{number:05}.png"
        Image.fromarray(planted).save(content, "PNG", compress_level=1)
        write_atomically(folder / name, content.getvalue())
        rows.append((name, CLASSES[kind], case, *centre))
    write_table(manifest := folder / "manifest.csv", ["path", "label", "case", "x", "y"], rows)
    return manifest
