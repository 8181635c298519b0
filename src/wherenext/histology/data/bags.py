"""Feature bags, as CLAM (Lu et al., 2021) and TRIDENT (Zhang et al., 2025) write them: a slide's patches, encoded."""

from __future__ import annotations

import hashlib
import io
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import MISSING, InputError
from wherenext.files.pictures import Pixels
from wherenext.histology.data.tissue import Glimpse, Tissue

MAX_VALUES = 10**9
Corners = NDArray[np.int64]
"""[patches, 2]: the x and y of each one's top left, in the slide's full-resolution pixels."""


@dataclass(frozen=True)
class Bag:
    features: Tensor
    """[patches, width]."""
    coords: Corners | None
    side: int
    """Of a patch, in the same pixels as `coords`."""
    encoder: str = ""
    """Its name, if the file gives one."""

    @property
    def places(self) -> Tensor:
        """The row and column of each patch. With no coordinates, none is beside another."""
        if self.coords is None:
            return 3 * torch.arange(len(self.features))[:, None].expand(-1, 2)
        return torch.as_tensor((self.coords - self.coords.min(0))[:, ::-1] // _spacing(self.coords, self.side))

    def digest(self) -> str:
        """The same for a slide's `.h5` and its `.pt`."""
        return hashlib.sha256(self.features.contiguous().numpy(force=True).data).hexdigest()


class BagTissue:
    """A bag where a `Tissue` is expected. It looks like its slide, or without that like a plan of its patches."""

    scale, aspect, mpp = 1.0, 1.0, None

    def __init__(self, bag: Bag, slide: Tissue | None = None) -> None:
        self.bag, self._slide, self.origin = bag, slide, slide.origin if slide else (0, 0)
        self._corners = np.zeros((1, 2), np.int64) if bag.coords is None else bag.coords
        width, height = (self._corners.max(0) + bag.side).clip(min=1).tolist()
        self.size = slide.size if slide else (width, height)
        if (self._corners >= self.size).any():
            raise InputError("its patches lie outside the slide of the same name")

    def read(self, glimpse: Glimpse) -> Pixels:
        if self._slide:
            return self._slide.read(glimpse)
        plan, zoom = np.full((*glimpse.size[::-1], 3), 255, np.uint8), np.divide(glimpse.size, glimpse[2:4])
        starts, ends = (((self._corners + step - glimpse[:2]) * zoom).clip(min=0) for step in (0, self.bag.side))
        for (left, top), (right, bottom) in zip(starts.astype(int), np.ceil(ends).astype(int), strict=True):
            plan[top:bottom, left:right] = 200
        return plan

    def digest(self) -> str:
        return self.bag.digest()


def read_bag(path: Path) -> Bag:
    """A `.pt` holds no coordinates, so they are taken from the `.h5` of the same name where CLAM keeps it, if any."""
    if not path.is_file():
        raise InputError(MISSING, path)
    if path.suffix.casefold() == ".pt":
        found = _read_pt(path)
        others = (
            path.parent.parent / folder / f"{path.stem}.h5" for folder in (path.parent.name, "h5_files", "patches")
        )
        if "coords" not in found and (other := next(filter(Path.is_file, others), None)):
            found |= _read_h5(other, "coords")
    else:
        found = _read_h5(path, "features", "coords")
    if "features" not in found:
        raise InputError(
            "it has no features" + ", only coordinates; encode its patches first" * ("coords" in found), path
        )
    features, coords = _unbatched(found["features"]), _unbatched(found["coords"]) if "coords" in found else None
    if features.ndim != 2 or not features.size or features.dtype.kind not in "fiu":
        raise InputError(f"its features must be numbers of shape (patches, width), and are {features.shape}", path)
    if not np.isfinite(features).all():
        raise InputError("some of its features are not finite", path)
    if coords is not None:
        if coords.shape != (len(features), 2) or coords.dtype.kind not in "fiu" or not (abs(coords) < 2**30).all():
            raise InputError(f"its coords must be an x and a y for each of its {len(features):,} patches", path)
        coords = coords.astype(np.int64)
    side = found.get("side") or (1 if coords is None else _spacing(coords, 256))
    return Bag(torch.as_tensor(features.astype(np.float32)), coords, side, found.get("encoder", ""))


def has_features(path: Path) -> bool:
    """False only for an HDF5 file that holds coordinates alone, as both tools write beside their bags."""
    try:
        with h5py.File(path, "r") as file:
            return "features" in file or "coords" not in file
    except OSError:
        return True


def write_bag(bag: Bag, h5: Path, pt: Path, size: tuple[int, int]) -> None:
    """Both of CLAM's files, with the attributes that CLAM and TRIDENT read. `size` is the slide's."""
    features = bag.features.float().cpu()
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.create_dataset("features", data=features.numpy()).attrs.update(name=h5.stem, encoder=bag.encoder)
        file.create_dataset("coords", data=bag.coords).attrs.update(
            name=h5.stem,
            patch_level=0,
            patch_size=bag.side,
            patch_size_level0=bag.side,
            level0_width=size[0],
            level0_height=size[1],
        )
    write_atomically(h5, content.getvalue())
    torch.save(features, content := io.BytesIO())
    write_atomically(pt, content.getvalue())


def _read_h5(path: Path, *names: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    try:
        with h5py.File(path, "r") as file:
            for name in (name for name in names if file.get(name, getlink=True) is not None):
                if (
                    not isinstance(file.get(name, getlink=True), h5py.HardLink)
                    or file[name].external
                    or file[name].is_virtual
                ):
                    raise InputError(f"its {name} are kept in another file, which is not read", path)
                if file[name].size > MAX_VALUES:
                    raise InputError(f"its {name} are over the limit of {MAX_VALUES:,} values", path)
                found[name] = np.asarray(file[name])
            if "coords" in found:
                stated = file["coords"].attrs
                at_its_level = stated.get("patch_size", 0) * np.ravel(stated.get("downsample", 1))[0]
                found["side"] = max(0, round(float(stated.get("patch_size_level0", at_its_level))))
            if "features" in found:
                found["encoder"] = str(file["features"].attrs.get("encoder", ""))
    except InputError:
        raise
    except (OSError, AttributeError, TypeError, ValueError, KeyError, OverflowError) as error:
        raise InputError("this is not an HDF5 file of features, or is damaged", path) from error
    return found


def _read_pt(path: Path) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = torch.load(path, map_location="cpu", weights_only=True)
        named = stored if isinstance(stored, dict) else {"features": stored}
        kinds = {"features": torch.float32, "coords": torch.int64}
        return {name: named[name].to(kind).numpy(force=True) for name, kind in kinds.items() if name in named}
    except (
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        OSError,
        AttributeError,
        TypeError,
        LookupError,
        ValueError,
    ) as error:
        raise InputError("it is damaged, or holds more than tensors, which could run code", path) from error


def _unbatched(values: NDArray[Any]) -> NDArray[Any]:
    return values[0] if values.shape[:-2] == (1,) else values


def _spacing(coords: Corners, otherwise: int) -> int:
    """The usual step from a patch to the nearest other, which is less than a patch's side where they overlap."""
    distinct = np.unique(coords, axis=0)
    if len(distinct) < 2:
        return otherwise
    return max(1, int(np.quantile(KDTree(distinct).query(distinct[:2000], [2], p=np.inf)[0], 0.25, method="lower")))
