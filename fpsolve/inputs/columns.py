"""What the columns of a table stand for. Where the user has not chosen them, a doubtful order is refused."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.inputs.spreadsheet import Sheet
from fpsolve.model.data import LEAST_ROWS
from fpsolve.model.headings import place_of, require_axes_in_order


def x_and_values(sheet: Sheet, chosen: bool) -> Array:
    """Return the table of a function. Unless the columns were `chosen`, x is the one headed x, or else the first."""
    data, x = sheet.numbers, place_of("x", sheet.headings)
    if data.shape[1] != 2:
        raise InputError(f"the table has {data.shape[1]} columns; choose x and the value with columns = [...]")
    data = data[:, ::-1] if x == 1 else data
    steps = np.diff(data, axis=0)
    in_order = [(step > 0).all() or (step < 0).all() for step in steps.T]
    if not chosen and x is None and in_order[1] and not in_order[0]:
        raise InputError("no column is headed x, and only the second is in order; give x first in columns = [...]")
    runs = np.split(data[:, 0], 1 + np.flatnonzero(steps[:, 0] < 0))
    if len(runs) > 1 and min(map(len, runs)) >= LEAST_ROWS and runs[1][-1] > runs[0][0]:
        raise InputError(f"x starts again after {runs[0][-1]:g}, as in a second table; keep one, or sort the rows by x")
    return data


def points(sheet: Sheet) -> Array:
    """Return the table of samples, whose columns are the axes in their order."""
    require_axes_in_order(sheet.headings, sheet.numbers.shape[1], "list the axes in their order with columns = [...]")
    return sheet.numbers


def inputs_and_labels(sheet: Sheet) -> tuple[Array, Array]:
    """Return the training set of a network, whose labels are in the last column."""
    if any(place_of(name, sheet.headings) == 0 for name in ("y", "label", "target")):
        raise InputError("the labels seem to be the first column; list them last in columns = [...]")
    return sheet.numbers[:, :-1], sheet.numbers[:, -1]
