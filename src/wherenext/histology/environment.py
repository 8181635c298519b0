"""`wherenext/Glimpse-v0`: choose where to look, then name the class."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from PIL import Image

from wherenext.files.errors import InputError
from wherenext.files.folders import part_named
from wherenext.files.pictures import Pixels
from wherenext.files.suggest import look_up
from wherenext.histology.data import planted
from wherenext.histology.data.collection import read_collection
from wherenext.histology.data.opening import open_tissue
from wherenext.histology.data.splits import hold_out
from wherenext.histology.data.tissue import Glimpse, Picture, Tissue, square
from wherenext.histology.settings import TissueSettings

Observation = Mapping[str, Any]
_CELL = 10
"""The overview's pixels along one side of a site."""


class GlimpseEnv(gymnasium.Env[Observation, np.int64]):
    """The agent is shown pixels, so it needs no encoder of ours.

    An action below `grid`² looks at that site, counting along rows, and costs `price`. One of the rest names a class,
    ends the episode, and earns 1 if it is right. A look beyond `glimpses` ends it with nothing.

    With no `source`, each image is new synthetic tissue with a planted region. With one, images come from this `part`
    of the split that `histology train` makes from the same `settings`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012 (Gymnasium's own type)

    def __init__(
        self,
        source: str | os.PathLike[str] | None = None,
        part: str = "training",
        grid: int = 6,
        glimpse: int = 64,
        glimpses: int = 4,
        price: float = 0.02,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if not (1 <= grid <= 64 and 1 <= glimpse <= 1024 and glimpses >= 0):
            raise InputError("grid must be from 1 to 64, glimpse from 1 to 1024, and glimpses at least 0")
        self._settings = TissueSettings.layered(("settings", settings))
        self._grid, self._glimpse, self._glimpses, self._price = grid, glimpse, glimpses, price
        self.render_mode, self.classes, self._specimens = render_mode, list(planted.CLASSES), []
        if source is not None:
            collection = read_collection(Path(source), self._settings).at_least(glimpse)
            rows = look_up("part", part_named(part) or part, hold_out(collection, self._settings).parts)
            if not len(rows):
                raise InputError(f"the split has no {part} images", source)
            self.classes, self._specimens = collection.classes, [collection.specimens[row] for row in rows]
        self.action_space = spaces.Discrete(grid**2 + len(self.classes))
        self.observation_space = spaces.Dict(
            overview=spaces.Box(0, 255, (_CELL * grid, _CELL * grid, 3), np.uint8),
            glimpse=spaces.Box(0, 255, (glimpse, glimpse, 3), np.uint8),
            seen=spaces.MultiBinary(grid**2),
        )
        self._opened = ExitStack()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        self._tissue, self._label = self._draw()
        self._overview = self._tissue.read(Glimpse(0, 0, *self._tissue.size, (_CELL * self._grid,) * 2))
        self._seen, self._looks = np.zeros(self._grid**2, np.int8), 0
        self._latest = np.zeros((self._glimpse, self._glimpse, 3), np.uint8)
        return self._observe(), {}

    def step(self, action: np.int64) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise InputError(f"{action!r} is not an action of {self.action_space}")
        named = int(action) - len(self._seen)
        if named >= 0 or self._looks == self._glimpses:
            return self._observe(), float(named == self._label), True, False, {"label": self._label}
        sides = square(self._tissue, self._glimpse)
        x, y = (
            min(max(round((place + 0.5) * length / self._grid - side / 2), 0), length - side)
            for place, length, side in zip(divmod(int(action), self._grid)[::-1], self._tissue.size, sides, strict=True)
        )
        self._latest = self._tissue.read(Glimpse(x, y, *sides, (self._glimpse, self._glimpse)))
        self._seen[action], self._looks = 1, self._looks + 1
        return self._observe(), -self._price, False, False, {}

    def render(self) -> Any:
        """The overview, dimmed where nothing has been seen, beside the latest glimpse."""
        if self.render_mode is None:
            return None
        light = np.kron(0.6 + 0.4 * self._seen.reshape(self._grid, -1), np.ones((_CELL, _CELL)))[..., None]
        views: list[Pixels] = [(self._overview * light).astype(np.uint8), self._latest]
        return np.hstack(
            [np.asarray(Image.fromarray(view).resize((240, 240), Image.Resampling.NEAREST)) for view in views]
        )

    def close(self) -> None:
        self._opened.close()

    def _draw(self) -> tuple[Tissue, int]:
        rng = self.np_random
        if not self._specimens:
            label, side = int(rng.integers(len(self.classes))), max(self._grid * self._glimpse, 64)
            pixels, _ = planted.plant(planted.synthetic_tissue(rng, (side, side)), label, rng)
            return Picture(Image.fromarray(pixels)), label
        specimen = self._specimens[rng.integers(len(self._specimens))]
        tissue = self._opened.enter_context(open_tissue(specimen, self._settings))
        return tissue, self.classes.index(specimen.label)

    def _observe(self) -> Observation:
        return {"overview": self._overview.copy(), "glimpse": self._latest.copy(), "seen": self._seen.copy()}
