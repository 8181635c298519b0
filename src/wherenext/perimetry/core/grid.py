"""Where the stimuli fall."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from wherenext.files.errors import InputError
from wherenext.files.suggest import look_up
from wherenext.perimetry.core.arrays import Floats, Ints

MOST_POINTS = 500


@dataclass(frozen=True)
class Grid:
    """A test pattern in right-eye form: degrees from fixation, with x to the right and y up.

    A *point* is any entry of the pattern. A *location* is a point outside the blind spot. Strategies test
    locations; users' arrays hold points.
    """

    name: str
    points: tuple[tuple[float, float], ...]
    blind_spot: tuple[int, ...] = ()
    """Indices of the points that are never tested."""

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "points", tuple((float(x), float(y)) for x, y in self.points))
        except (TypeError, ValueError):
            raise InputError("a grid's points must be pairs of x and y") from None
        object.__setattr__(self, "blind_spot", tuple(self.blind_spot))
        if not 1 < len(self.points) <= MOST_POINTS:
            raise InputError(f"a grid has 2 to {MOST_POINTS} points, not {len(self.points):,}")
        if len(set(self.points)) < len(self.points) or not np.isfinite(self.points).all():
            raise InputError("a grid's points must be finite and distinct")
        if not set(self.blind_spot) < set(range(len(self.points))):
            raise InputError("a grid's blind spot must be the indices of some of its points, and not of all")

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Kept, as every field that is read has its grid looked up."""
        return hash(self.points)

    def __repr__(self) -> str:
        return f"Grid({self.name!r}, {len(self.points)} points)"

    @cached_property
    def tested(self) -> Ints:
        """The point that each location is, [locations]."""
        return np.delete(np.arange(len(self.points)), self.blind_spot)

    @cached_property
    def xy(self) -> Floats:
        """Degrees, [locations, 2]."""
        return np.array(self.points)[self.tested]

    @property
    def size(self) -> int:
        """The number of locations."""
        return len(self.tested)

    @cached_property
    def distance(self) -> Floats:
        """Distances in units of the grid's own spacing, [locations, locations]."""
        return self._degrees / self.spacing

    @cached_property
    def spacing(self) -> float:
        """The usual number of degrees from a location to its nearest neighbour."""
        return float(np.median(np.sort(self._degrees)[:, 1])) if self.size > 1 else 1.0

    @cached_property
    def _degrees(self) -> Floats:
        degrees: Floats = np.linalg.norm(self.xy[:, None] - self.xy, axis=-1)
        return degrees

    def matches(self, other: Grid) -> bool:
        """Whether the two differ in name at most."""
        return (self.points, self.blind_spot) == (other.points, other.blind_spot)

    def picks(self, other: Grid) -> Ints | None:
        """Which of our points each of the other's is, or -1 in a blind spot that we lack. `None` if we lack more."""
        return _picks(self, other)

    def nearest(self, xy: ArrayLike) -> Ints:
        """The location closest to each of `xy`, [n, 2] -> [n]."""
        closest: Ints = np.linalg.norm(np.asarray(xy)[:, None] - self.xy, axis=-1).argmin(axis=1)
        return closest

    def to_points(self, values: ArrayLike) -> Floats:
        """[..., locations] -> [..., points], with NaN in the blind spot."""
        points = np.full((*np.shape(values)[:-1], len(self.points)), np.nan)
        points[..., self.tested] = values
        return points


@lru_cache(maxsize=256)
def _picks(grid: Grid, other: Grid) -> Ints | None:
    index = {point: number for number, point in enumerate(grid.points)}
    picks = np.array([index.get(point, -1) for point in other.points])
    return picks if picks[other.tested].min() >= 0 else None


def _rows(step: int, spans: Sequence[tuple[int, int]]) -> tuple[tuple[float, float], ...]:
    """Points in reading order, from the leftmost and rightmost x of each upper row, top first."""
    spans = [*spans, *reversed(spans)]
    top = step * (len(spans) - 1) / 2
    return tuple((x, top - step * row) for row, (left, right) in enumerate(spans) for x in range(left, right + 1, step))


GRID_24_2 = Grid("24-2", _rows(6, [(-9, 9), (-15, 15), (-21, 21), (-27, 21)]), blind_spot=(25, 34))
GRID_10_2 = Grid("10-2", _rows(2, [(-1, 1), (-5, 5), (-7, 7), (-7, 7), (-9, 9)]))
GRID_30_2 = Grid("30-2", _rows(6, [(-9, 9), (-15, 15), (-21, 21), (-27, 27), (-27, 27)]), blind_spot=(35, 45))
STANDARD_GRIDS = (GRID_24_2, GRID_10_2, GRID_30_2)
"""Those that a file's count of points is enough to tell. Makers list the points of the others in several orders."""


def _in_reading_order(points: Iterable[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    return tuple(sorted(points, key=lambda point: (-point[1], point[0])))


_C_POINTS = ((5, 7), (-1, 5), (1, 5), (7, 5), (-5, 1), (-7, -1), (-7, -5), (-1, -5), (5, -7), (1, -9))
GRID_24_2C = Grid("24-2C", _in_reading_order(GRID_24_2.points + _C_POINTS), blind_spot=(29, 40))
_G_EVERY_QUADRANT = ((8, 26), (4, 20), (12, 20), (20, 20), (4, 14), (12, 12), (20, 12), (8, 8), (4, 4), (2, 2), (8, 2))
_G_BOTH_HALVES = ((26, 8), (22, 4), (-26, 4), (-20, 4), (-14, 4))
GRID_G = Grid(
    "G",
    _in_reading_order(
        [(side * x, half * y) for x, y in _G_EVERY_QUADRANT for side in (1, -1) for half in (1, -1)]
        + [(x, half * y) for x, y in _G_BOTH_HALVES for half in (1, -1)]
        + [(0, 0), (-2, 8), (2, 8), (-3, -9), (3, -9)]
    ),
)
NAMED_GRIDS = {grid.name: grid for grid in (*STANDARD_GRIDS, GRID_24_2C, GRID_G)} | {"G1": GRID_G}
HUMPHREY_GRIDS = (*STANDARD_GRIDS, GRID_24_2C)


def common_grid(grid: Grid) -> Grid:
    """The 24-2 if the grid holds it, as tests on such grids are compared there, and otherwise the grid itself."""
    return grid if grid.picks(GRID_24_2) is None else GRID_24_2


def find_grid(grid: Grid | str) -> Grid:
    """The grid of that name, or the one given."""
    if not isinstance(grid, Grid | str):
        raise InputError(f"grid must be a Grid, or one of {', '.join(NAMED_GRIDS)}, not {grid!r:.60}")
    return grid if isinstance(grid, Grid) else look_up("grid", grid.strip().upper(), NAMED_GRIDS)


def grid_of(name: str, points: Sequence[tuple[float, float]]) -> Grid:
    """The named grid with these points, or a new one that leaves out those in the usual blind spot."""
    grid = Grid(
        name, tuple(points), tuple(n for n, (x, y) in enumerate(points) if abs(x - 15) <= 2 and abs(y + 1) <= 4)
    )
    return next((known for known in NAMED_GRIDS.values() if known.matches(grid)), grid)
