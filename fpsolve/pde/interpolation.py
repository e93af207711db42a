"""Carrying smooth functions from a grid to other points."""

from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.stencils import interpolate_rows
from fpsolve.model.grid import Grid


def interpolate(grid: Grid, values: Array, axes: Sequence[Array]) -> Array:
    """Interpolate flat values, or rows of them, to the tensor product of `axes`, and flatten again."""
    table = values.T
    for x, centres, h, period in zip(axes, grid.axes, grid.spacing, grid.periods, strict=True):
        rows = np.ascontiguousarray(table.reshape(len(centres), -1).T)
        table = interpolate_rows(rows, (x - centres[0]) / h, period > 0).T
    return np.ascontiguousarray(table).reshape(*values.shape[:-1], -1)
