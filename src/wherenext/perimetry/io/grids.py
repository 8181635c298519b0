"""A grid as a table of x and y."""

from pathlib import Path

from wherenext.files.errors import InputError
from wherenext.files.tables import read_table
from wherenext.perimetry.core.grid import NAMED_GRIDS, Grid, find_grid, grid_of


def read_grid(path: Path) -> Grid:
    """Read a table of `x` and `y` with a row a point, in the order of its `LocID` if it has one.

    A standard grid's name will do for the path.
    """
    if str(path).upper() in NAMED_GRIDS and not path.is_file():
        return find_grid(str(path))
    table = read_table(path, {"x", "y", "locid"}.__contains__, expected="the columns x and y")
    x, y = (table.numbers(axis, -90, 90, required=True) for axis in "xy")
    if "locid" in table.columns:
        order = table.numbers("locid", required=True).argsort()
        x, y = x[order], y[order]
    try:
        return grid_of(path.stem, list(zip(x, y, strict=True)))
    except InputError as error:
        raise InputError(error.cause, path) from None
