"""Image files, in whichever colour mode and depth they were saved."""

from __future__ import annotations

import io
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from wherenext.files.errors import MISSING, InputError

Pixels = NDArray[np.uint8]
"""[height, width, 3], or a batch of them."""

MAX_MEGAPIXELS = 80
SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2", ".ppm", ".pgm"})
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")
_DEEP_COLOUR = re.compile(r"(?:(?<=^RGB)|(?<=^RGB[AX])|(?<=^[RGBA]));16([BLN])$")
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def read_picture(source: Path | bytes, name: str | Path | None = None, *, upright: bool = False) -> Image.Image:
    """An 8-bit RGB image. What is transparent becomes white. `upright` obeys a camera's note of how it was held."""
    name = name or str(source if isinstance(source, Path) else "image")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with _open(source) as image:
                if image.width * image.height > MAX_MEGAPIXELS * 10**6:
                    raise Image.DecompressionBombError
                deep = [tile for tile in image.tile if _DEEP_COLOUR.search(_raw_mode(tile))]
                image.load()
                if deep and image.mode in ("RGB", "RGBA"):
                    image.paste(_with_low_bytes(image, source))
                return as_rgb(ImageOps.exif_transpose(image) if upright else image)
    except Image.DecompressionBombError:
        raise InputError(f"the image is over the limit of {MAX_MEGAPIXELS} megapixels", name) from None
    except UnidentifiedImageError:
        raise InputError("this is not a PNG, JPEG, TIFF or other plain image, or is damaged", name) from None
    except InputError as error:
        raise InputError(error.cause, name) from None
    except FileNotFoundError:
        raise InputError(MISSING, name) from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged or cut short ({error})"
        raise InputError(cause[0].lower() + cause[1:], name) from error


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _open(source: Path | bytes) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS)


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _with_low_bytes(high: Image.Image, source: Path | bytes) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it gives the low one."""

    def swapped(tile: Any) -> Any:
        mode = _DEEP_COLOUR.sub(lambda found: f";16{_OTHER_ORDER[found[1]]}", _raw_mode(tile))
        return tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)

    with _open(source) as low:
        low.tile = list(map(swapped, low.tile))
        values = 256 * np.asarray(high, np.uint16)[..., :3] + np.asarray(low)[..., :3]
    colours = Image.fromarray(_eight_bits(values))
    if high.mode == "RGBA":
        colours.putalpha(high.getchannel("A"))
    return colours


def _eight_bits(values: NDArray[np.number]) -> Pixels:
    """Cameras put 10 to 14 bits in a 16-bit file, so white is the top of the least depth that holds the image."""
    if not (np.isfinite(values).all() and values.min() >= 0 and values.max() < 2**16):
        raise InputError("its values are not all from 0 to 65,535; save it with 8 or 16 bits")
    depths = (1, 8, 16) if values.dtype.kind == "f" else (8, 10, 12, 14, 16)
    white = next(2**bits - 1 for bits in depths if values.max() <= 2**bits - 1)
    return np.asarray(np.rint(values * np.float32(255 / white)), dtype=np.uint8)
