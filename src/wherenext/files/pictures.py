"""Image files, in whichever colour mode and depth they were saved, and folders of them."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from wherenext.files.errors import InputError

Pixels = NDArray[np.uint8]
"""[height, width, 3], or a batch of them."""

MAX_MEGAPIXELS = 80
SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2", ".ppm", ".pgm"})
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")


def read_picture(source: Path | bytes, name: str | Path | None = None, *, upright: bool = False) -> Image.Image:
    """An 8-bit RGB image. What is transparent becomes white. `upright` obeys a camera's note of how it was held."""
    name = name or str(source if isinstance(source, Path) else "image")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS) as image:
                if image.width * image.height > MAX_MEGAPIXELS * 10**6:
                    raise Image.DecompressionBombError
                image.load()
                return as_rgb(ImageOps.exif_transpose(image) if upright else image)
    except Image.DecompressionBombError:
        raise InputError(f"the image is over the limit of {MAX_MEGAPIXELS} megapixels", name) from None
    except UnidentifiedImageError:
        raise InputError("this is not a PNG, JPEG, TIFF or other plain image, or is damaged", name) from None
    except InputError as error:
        raise InputError(error.cause, name) from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged or cut short ({error})"
        raise InputError(cause[0].lower() + cause[1:], name) from error


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _eight_bits(values: NDArray[np.number]) -> Pixels:
    """Cameras put 10 to 14 bits in a 16-bit file, so white is the top of the least depth that holds the image."""
    if not (np.isfinite(values).all() and values.min() >= 0 and values.max() < 2**16):
        raise InputError("its values are not all from 0 to 65,535; save it with 8 or 16 bits")
    depths = (1, 8, 16) if values.dtype.kind == "f" else (8, 10, 12, 14, 16)
    white = next(2**bits - 1 for bits in depths if values.max() <= 2**bits - 1)
    return np.asarray(np.rint(values * np.float32(255 / white)), dtype=np.uint8)


def find_files(folder: Path, suffixes: Collection[str] = SUFFIXES) -> Iterator[Path]:
    """Every such file at any depth, in order of name. Hidden files, and the litter of archives, are passed over."""
    visited = set()
    for root, folders, files in os.walk(folder, followlinks=True):
        visited.add(Path(root).resolve())
        shown = (name for name in folders if not name.startswith((".", "__MACOSX")))
        folders[:] = sorted(name for name in shown if Path(root, name).resolve() not in visited)
        for name in sorted(files):
            if not name.startswith(".") and Path(name).suffix.casefold() in suffixes:
                yield Path(root, name)


def read_class_folders(folder: Path, suffixes: Collection[str] = SUFFIXES) -> dict[Path, str]:
    """Each file's class, which is the name of the top folder that it lies in.

    Folders called `train`, `val` or `test` are not classes, so the class is then the folder below.
    """
    classes = {}
    for path in find_files(folder, suffixes):
        above = [name for name in path.relative_to(folder).parts[:-1] if not part_named(name)]
        classes[path] = above[0] if above else ""
    return classes


def part_named(name: str) -> str | None:
    """Which part of a split this word means, if any."""
    spellings = {"train": "training", "val": "validation", "valid": "validation", "testing": "test"}
    word = spellings.get(name.casefold(), name.casefold())
    return word if word in spellings.values() else None
