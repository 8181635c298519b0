"""Small labelled images: `.npz`, the official MNIST and CIFAR binary files, class folders, or scikit-learn's digits.

Arrays are grey or RGB, with channels first or last, in any range. MNIST's files may be packed with gzip. CIFAR's Python
version is a pickle, and is refused. Class folders may lie under `train` and `test`, and their images are cropped and
shrunk to a square of `side`, unless all have one smaller size.
"""

from __future__ import annotations

import gzip
import hashlib
import math
import os
import struct
import warnings
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from wherenext.files.errors import MISSING, InputError
from wherenext.files.folders import part_named, read_class_folders
from wherenext.files.pictures import SUFFIXES, Pixels, read_picture

DIGITS = "digits"
MAX_GIGABYTES, MAX_CLASSES, LEAST_IMAGES = 4, 1000, 20
_NPZ_NAMES = (("x_train", "y_train"), ("train_images", "train_labels"), ("x", "y"), ("images", "labels"))
_CIFAR_PIXELS = 3 * 32 * 32
_Part = tuple[Pixels, NDArray[Any]]


@dataclass(frozen=True)
class Images:
    pixels: Pixels
    """[images, height, width, 1 or 3]."""
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Images:
        return Images(self.pixels[rows], self.labels[rows])


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: list[str]
    training: Images
    test: Images
    """It is empty if the source has no test set. A label that training lacks is -1."""
    value_range: tuple[float, float] = (0, 255)
    """The source's values that became 0 and 255."""

    def hold_out(self) -> tuple[Images, Images]:
        """Training and validation. The latter is the last 10,000 images, or the last fifth of fewer than 50,000."""
        cut = len(self.training) - min(10_000, len(self.training) // 5)
        return self.training[:cut], self.training[cut:]

    def digest(self) -> str:
        digest = hashlib.sha256()
        for images in (self.training, self.test):
            digest.update(np.ascontiguousarray(images.pixels).data)
            digest.update(np.ascontiguousarray(images.labels).data)
        return digest.hexdigest()


def read_dataset(source: str | os.PathLike[str], side: int = 32) -> Dataset:
    """Images in class folders are cropped and shrunk to a square of `side`, unless all have one smaller size."""
    path = Path(source)
    if str(source) == DIGITS and not path.exists():
        from sklearn.datasets import load_digits

        digits = load_digits()
        parts = [(np.rint(digits.images * 255 / 16).astype(np.uint8)[..., None], digits.target)]
    elif not path.exists():
        raise InputError(MISSING, path)
    elif path.is_file() and path.suffix.casefold() == ".npz":
        parts, value_range = _from_npz(path)
        return replace(_checked(path, parts), value_range=value_range)
    elif path.is_file():
        raise InputError("expected a .npz file, or the folder of unpacked MNIST, CIFAR or class folders", path)
    else:
        parts = _from_mnist(path) or _from_cifar(path) or _from_folders(path, side)
    return _checked(path, parts)


def _checked(path: Path, parts: list[_Part]) -> Dataset:
    for pixels, labels in parts:
        if len(pixels) != len(labels):
            raise InputError(f"there are {len(pixels):,} images but {len(labels):,} labels", path)
        if pixels.shape[1:] != parts[0][0].shape[1:]:
            raise InputError("the test images are not the size of the training images", path)
    classes = np.unique(parts[0][1]).tolist()
    if len(parts[0][1]) < LEAST_IMAGES or not 2 <= len(classes) <= MAX_CLASSES:
        needed = f"at least {LEAST_IMAGES} training images of 2 to {MAX_CLASSES:,} classes"
        raise InputError(f"{needed} are needed, not {len(parts[0][1]):,} of {len(classes):,}", path)
    index = {name: number for number, name in enumerate(classes)}
    training, *test = (Images(x, np.array([index.get(name, -1) for name in y.tolist()], np.int64)) for x, y in parts)
    if test and (unknown := int((test[0].labels < 0).sum())):
        warnings.warn(f"{path}: {unknown:,} test images are of no training class, and count as wrong", stacklevel=1)
    return Dataset(path.resolve().stem, list(map(str, classes)), training, test[0] if test else training[:0])


def _from_npz(path: Path) -> tuple[list[_Part], tuple[float, float]]:
    try:
        with zipfile.ZipFile(path) as archive:
            _limit(sum(member.file_size for member in archive.infolist()), path)
        with np.load(path, allow_pickle=False) as file:
            keys = {key.casefold(): key for key in file.files}
            pairs = [pair for pair in _NPZ_NAMES if set(pair) <= keys.keys()][:1]
            if not pairs:
                raise InputError(
                    f"expected x_train and y_train, and found {', '.join(file.files[:8]) or 'nothing'}", path
                )
            pairs += [
                pair for pair in (("x_test", "y_test"), ("test_images", "test_labels")) if set(pair) <= keys.keys()
            ]
            arrays = [(file[keys[x]], file[keys[y]]) for x, y in pairs[:2]]
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, NotImplementedError) as error:
        raise InputError(f"not a .npz file of plain arrays, or damaged: {error!s:.100}", path) from error
    if any(x.dtype.kind not in "buif" or not np.isfinite(x).all() for x, _ in arrays):
        raise InputError("the images are not all finite numbers", path)
    low, high = float(arrays[0][0].min(initial=0)), float(arrays[0][0].max(initial=0))
    if arrays[0][0].dtype == np.uint8 or (low == 0 and 2 < high <= 255):
        high = 255
    return [(_as_pixels(x, low, high, path), _as_labels(y, path)) for x, y in arrays], (low, high)


def _as_pixels(values: NDArray[Any], low: float, high: float, path: Path) -> Pixels:
    """Values that aren't 8-bit are stretched to that, by the training images' range."""
    if values.ndim == 3:
        values = values[..., None]
    elif values.ndim == 4 and values.shape[3] not in (1, 3) and values.shape[1] in (1, 3):
        values = values.transpose(0, 2, 3, 1)
    if values.ndim != 4 or values.shape[3] not in (1, 3) or 0 in values.shape[1:]:
        raise InputError(
            f"expected images of shape (count, height, width) or with 1 or 3 channels, not {values.shape}", path
        )
    if values.dtype != np.uint8 or (low, high) != (0, 255):
        values = np.rint((values - np.float32(low)) * np.float32(255 / ((high - low) or 1))).clip(0, 255)
    return np.asarray(values, dtype=np.uint8)


def _as_labels(values: NDArray[Any], path: Path) -> NDArray[Any]:
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "buif" and (values.sum(1) == 1).all():
        values = values.argmax(1)
    if values.shape[1:] not in ((), (1,)) or not values.ndim or (values.dtype.kind == "f" and (values % 1 != 0).any()):
        raise InputError("expected one class for each image: a whole number, a name, or a one-hot row", path)
    return values.ravel().astype({"f": np.int64, "S": str}.get(values.dtype.kind, values.dtype))


def _from_mnist(folder: Path) -> list[_Part]:
    def find(part: str, kind: str) -> Path | None:
        return next((p for p in sorted(folder.glob(f"*{part}-{kind}[-.]idx?-ubyte*")) if p.is_file()), None)

    parts = []
    for part in ("train", "t10k"):
        images, labels = find(part, "images"), find(part, "labels")
        if images and labels:
            parts.append((_read_idx(images, 3)[..., None], _read_idx(labels, 1)))
        elif images or labels:
            raise InputError(f"the {part} {'labels' if images else 'images'} are missing", folder)
        elif not parts:
            break
    return parts


def _read_idx(path: Path, dimensions: int) -> Pixels:
    """Two zero bytes, a type (8 is unsigned bytes), the number of dimensions, and each one's size, big-endian."""
    try:
        with path.open("rb") as raw, gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw as file:
            magic, *shape = struct.unpack(f">{dimensions + 1}I", file.read(4 * dimensions + 4))
            if magic != 0x800 + dimensions:
                raise InputError("this is not one of MNIST's idx files", path)
            return np.frombuffer(file.read(_limit(math.prod(shape), path)), np.uint8).reshape(shape)
    except InputError:
        raise
    except (struct.error, ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError("the file is damaged or cut short", path) from error


def _from_cifar(folder: Path) -> list[_Part]:
    """A row is a label, then the red, green and blue planes. CIFAR-100 has a coarse label before its fine one."""
    for training, test, label_bytes in (("data_batch_*.bin", "test_batch.bin", 1), ("train.bin", "test.bin", 2)):
        for root in (folder, *sorted(folder.glob("cifar-*"))):
            parts = [sorted(root.glob(pattern)) for pattern in (training, test)]
            if parts[0]:
                return [_read_cifar(files, label_bytes) for files in parts if files]
    if any(folder.glob("**/data_batch_1")) or ((folder / "meta").is_file() and (folder / "train").is_file()):
        raise InputError("this is CIFAR's Python version, a pickle, which can run code; use the binary version", folder)
    return []


def _read_cifar(files: list[Path], label_bytes: int) -> _Part:
    _limit(sum(file.stat().st_size for file in files), files[0].parent)
    for file in files:
        if file.stat().st_size % (label_bytes + _CIFAR_PIXELS):
            raise InputError("the file is cut short, or is not one of CIFAR's", file)
    rows = np.concatenate([np.fromfile(file, np.uint8) for file in files]).reshape(-1, label_bytes + _CIFAR_PIXELS)
    return rows[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), rows[:, label_bytes - 1]


def _from_folders(folder: Path, side: int) -> list[_Part]:
    files = {path: label for path, label in read_class_folders(folder, SUFFIXES).items() if label}
    if not files:
        raise InputError("there are no MNIST or CIFAR files here, and no folder of images for each class", folder)
    _limit(len(files) * side * side * 3, folder)
    images, sizes, faults = {}, set(), []
    # Shuffled by name, so that the last fifth, which is validation, has every class.
    for path in sorted(files, key=lambda path: hashlib.sha256(os.fsencode(path.relative_to(folder))).digest()):
        try:
            sizes.add((image := read_picture(path, upright=True)).size)
        except InputError as error:
            faults.append(error)
        else:
            images[path] = image if max(image.size) <= side else ImageOps.fit(image, (side, side), Image.Resampling.BOX)
    if not images:
        raise faults[0]
    if faults:
        warnings.warn(f"left out {len(faults):,} images that can't be read, such as {faults[0]}", stacklevel=1)
    size = sizes.pop() if len(sizes) == 1 and max(map(max, sizes)) <= side else (side, side)
    pixels = np.stack([np.asarray(ImageOps.fit(image, size)) for image in images.values()])
    pixels = pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels
    labels = np.array([files[path] for path in images])
    test = np.array(["test" in map(part_named, path.relative_to(folder).parts[:-1]) for path in images])
    return [(pixels[~test], labels[~test]), (pixels[test], labels[test])]


def _limit(size: int, path: Path) -> int:
    if size > MAX_GIGABYTES * 2**30:
        raise InputError(f"the images are over the limit of {MAX_GIGABYTES} GB", path)
    return size
