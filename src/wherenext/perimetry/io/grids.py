"""A grid as a table of x and y."""

from pathlib import Path

from wherenext.files.columns import Column, Header, Meaning
from wherenext.files.errors import InputError
from wherenext.files.hints import reading_tables
from wherenext.files.tables import read_table
from wherenext.perimetry.core.grid import NAMED_GRIDS, Grid, find_grid, grid_of

AXES = {axis: Meaning(axis, "coords?|coordinates?|position|pos", "deg|degrees") for axis in "xy"}
_GRID = Header(**AXES, order=Meaning("locid"))


def read_grid(path: Path) -> Grid:
    """Read a table of `x` and `y` with a row a point, in the order of its `LocID` if it has one.

    A standard grid's name will do for the path.
    """
    if str(path).upper() in NAMED_GRIDS and not path.is_file():
        return find_grid(str(path))
    with reading_tables(columns={}):  # those are the fields' columns
        table = read_table(path, _GRID.knows, expected="the columns x and y")
        found = {axis: Column(axis) for axis in "xy"} | _GRID.match(table)
    x, y = (table.numbers(found[axis].name, -90, 90, required=True) for axis in "xy")
    if "order" in found:
        order = table.numbers(found["order"].name, required=True).argsort()
        x, y = x[order], y[order]
    try:
        return grid_of(f"{len(x)}-point" if path.stem.endswith(".grid") else path.stem, list(zip(x, y, strict=True)))
    except InputError as error:
        raise InputError(error.cause, path) from None
