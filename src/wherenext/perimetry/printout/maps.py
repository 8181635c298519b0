"""A field drawn as the patient sees it, in black on white, so that it survives any printer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from wherenext.perimetry.core.arrays import Floats
from wherenext.perimetry.core.grid import Grid

_SQUARE = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) / 2
_FILLED = {
    0.05: (".....", ".#.#.", ".....", ".#.#.", "....."),
    0.02: ("#.#.#", ".#.#.", "#.#.#", ".#.#.", "#.#.#"),
    0.01: ("#####", "#.#.#", "#####", "#.#.#", "#####"),
    0.005: ("#####",) * 5,
}
"""The symbols darken as the probability falls, and differ in pattern too."""
_BLACK_DB, _WHITE_DB = 0, 36
_OVER_AN_AXIS = {"facecolor": "white", "edgecolor": "none", "pad": 0.3}
_DIGIT_WIDTH, _DIGIT_HEIGHT, _LABEL_GAP = 0.64, 1.1, 0.4
"""As shares of the font's size."""


class Map:
    """Axes that show one eye's field in degrees. A left eye is turned back out of right-eye form."""

    def __init__(self, panel: Axes, title: str, grid: Grid, eye: str) -> None:
        self._panel, self._grid = panel, grid
        self._xy = np.array(grid.points) * [-1 if eye == "OS" else 1, 1]
        self._reach = float(abs(self._xy).max()) + grid.spacing / 2
        height = float(abs(self._xy[:, 1]).max()) + 0.75 * grid.spacing
        panel.set(xlim=(-self._reach, self._reach), ylim=(-height, height), aspect="equal")
        panel.set_title(title, fontsize=9, fontweight="bold", pad=3)
        panel.axis("off")
        panel.plot([-self._reach, self._reach, np.nan, 0, 0], [0, 0, np.nan, -height, height], "k", linewidth=0.5)
        panel.apply_aspect()
        inches = panel.get_position().width * panel.figure.bbox.width / panel.figure.dpi
        self._points_per_degree = 72 * inches / (2 * self._reach)
        self._gaps = abs(self._xy[:, None] - self._xy) + np.diag([np.inf] * len(self._xy))[..., None]

    def numbers(self, labels: Sequence[str]) -> None:
        """A label for each point, and a triangle at the blind spot."""
        # Each is as large as it can be without meeting a neighbour's, either beside it or above it.
        widths = _DIGIT_WIDTH * np.array([len(label) for label in labels]) + _LABEL_GAP
        room = np.maximum(2 * self._gaps[..., 0] / (widths[:, None] + widths), self._gaps[..., 1] / _DIGIT_HEIGHT).min(
            axis=1
        )
        sizes = (self._points_per_degree * room.clip(max=0.4 * self._grid.spacing)).clip(max=9.5)
        for (x, y), label, size in zip(self._xy, labels, sizes, strict=True):
            if label:
                self._panel.text(
                    x,
                    y,
                    label,
                    ha="center",
                    va="center_baseline",
                    fontsize=size,
                    bbox=None if x and y else _OVER_AN_AXIS,
                )
        if self._grid.blind_spot and not labels[lowest := self._grid.blind_spot[-1]]:
            self._panel.plot(*self._xy[lowest], "k^", markersize=4, markerfacecolor="none", markeredgewidth=0.6)

    def shade(self, points: Sequence[int], grey: str) -> None:
        """A square behind each of these points."""
        squares = [self._xy[point] + 0.96 * self._gaps[point].max(axis=-1).min() * _SQUARE for point in points]
        self._panel.add_collection(PolyCollection(squares, facecolors=grey, zorder=0), autolim=False)

    def greyscale(self, db: Floats, pixels: int = 120) -> None:
        """`db` is [points]. Shades blend between neighbours, but not across the horizontal meridian."""
        db, spacing = db.copy(), np.sort(np.linalg.norm(self._gaps, axis=-1))[:, min(1, len(db) - 2)]
        spot = [point for point in self._grid.blind_spot if np.isnan(db[point])]
        db[spot[-1:]] = _BLACK_DB
        known = ~np.isnan(db)
        x, y = np.meshgrid(*[np.linspace(-self._reach, self._reach, pixels)] * 2)
        across, down = x[..., None] - self._xy[:, 0], y[..., None] - self._xy[:, 1]
        weight = np.exp(-(across**2 + down**2) / (0.4 * spacing**2)) * known * (y[..., None] * self._xy[:, 1] >= 0)
        shade = weight @ np.nan_to_num(db) / weight.sum(axis=-1).clip(min=1e-300)
        # A point with no value is left blank.
        reach, gaps = np.maximum(abs(across), abs(down)), ~known
        gaps[list(self._grid.blind_spot)] = False
        even = np.ptp(np.linalg.norm(self._gaps, axis=-1).min(axis=1)) < 0.1
        tested = (reach.min(axis=-1) <= self._grid.spacing * (0.5 if even else 0.8)) & ~gaps[reach.argmin(axis=-1)]
        extent = (-self._reach, self._reach, -self._reach, self._reach)
        limits = self._panel.get_ylim()
        self._panel.imshow(
            np.where(tested, shade, np.nan), "gray", vmin=_BLACK_DB, vmax=_WHITE_DB, origin="lower", extent=extent
        )
        self._panel.set_ylim(limits)

    def symbols(self, probability: Floats) -> None:
        """`probability` is [locations]."""
        draw_symbols(
            self._panel,
            self._xy[self._grid.tested],
            probability,
            min(0.7 * self._grid.spacing, 0.9 * self._gaps.max(axis=-1).min()),
        )


def draw_symbols(panel: Axes, xy: Floats, probability: Floats, side: float) -> None:
    """A dot where the probability is 1."""
    squares = [
        centre + side / 5 * (_SQUARE + np.array([column - 2, 2 - row]))
        for centre, p in zip(xy, probability, strict=True)
        for row, cells in enumerate(_FILLED.get(p, ()))
        for column, cell in enumerate(cells)
        if cell == "#"
    ]
    panel.add_collection(PolyCollection(squares, facecolors="k", edgecolors="k", linewidths=0.15), autolim=False)
    panel.plot(*xy[probability == 1].T, "k.", markersize=1.5)
