"""Carrying smooth functions from a grid to other points."""

import math
from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.stencils import interpolate_rows
from fpsolve.space.grid import Grid, open_mesh

AT_ONCE = 2048  # scattered points, whose weights then stay in the cache


def interpolate(grid: Grid, values: Array, axes: Sequence[Array]) -> Array:
    """Interpolate flat values, or rows of them, to the tensor product of `axes`, and flatten again."""
    table = values.T
    for x, centres, h, period in zip(axes, grid.axes, grid.spacing, grid.periods, strict=True):
        rows = np.ascontiguousarray(table.reshape(len(centres), -1).T)
        table = interpolate_rows(rows, (x - centres[0]) / h, period > 0).T
    return np.ascontiguousarray(table).reshape(*values.shape[:-1], -1)


def interpolate_at(grid: Grid, values: Array, points: Sequence[Array]) -> Array:
    """Interpolate flat values to points whose coordinates broadcast against each other."""
    shape, axes = np.broadcast(*points).shape, [np.ravel(x) for x in points]
    if len(points) == 1 or [np.shape(x) for x in points] == [x.shape for x in open_mesh(axes)]:
        return interpolate(grid, values, axes).reshape(shape)
    flat, result = [x.ravel() for x in np.broadcast_arrays(*points)], np.empty(math.prod(shape))
    for first in range(0, len(result), AT_ONCE):
        part = slice(first, first + AT_ONCE)
        weights = [
            interpolate_rows(np.eye(len(centres)), (x[part] - centres[0]) / h, period > 0)
            for x, centres, h, period in zip(flat, grid.axes, grid.spacing, grid.periods, strict=True)
        ]
        table = weights[0] @ values.reshape(grid.shape[0], -1)
        for more in weights[1:]:
            table = np.einsum("pn,pnr->pr", more, table.reshape(*more.shape, -1))
        result[part] = table[:, 0]
    return result.reshape(shape)


def interpolate_within(grid: Grid, values: Array, axes: Sequence[Array]) -> Array:
    """Return `interpolate`, but near the range of the cells around each point: next to a steep front it overshoots."""
    from scipy.ndimage import maximum_filter, minimum_filter

    table, modes = values.reshape(-1, *grid.shape), ["nearest", *("wrap" if L else "nearest" for L in grid.periods)]
    low, high = (extreme(table, (1, *[5] * grid.dimension), mode=modes) for extreme in (minimum_filter, maximum_filter))
    limits = np.array([2 * low - high, 2 * high - low])
    for k, (x, n, h, period) in enumerate(zip(axes, grid.shape, grid.spacing, grid.periods, strict=True)):
        cells = np.floor((x - grid.box[k, 0]) / h).astype(int)
        limits = limits.take(cells % n if period else cells.clip(0, n - 1), axis=k + 2)
    found = interpolate(grid, values, axes)
    return np.asarray(np.clip(found, *limits.reshape(2, *found.shape)))


def refined(grid: Grid, pieces: Sequence[int]) -> Grid:
    """Return the grid with each cell cut into so many pieces on each axis."""
    return Grid(grid.box, [n * k for n, k in zip(grid.shape, pieces, strict=True)], grid.periods)


def ceiling(grid: Grid, logs: Array, pieces: Sequence[int]) -> Array:
    """Return a limit for the interpolant of flat logarithms, or rows of them, on the `refined` grid.

    Next to a steep front in the far tails it can overshoot wildly. The limit is a little above the nearby cells.
    """
    table = logs.reshape(-1, *grid.shape) + 3
    for axis, (n, count) in enumerate(zip(grid.shape, pieces, strict=True), 1):
        around = (np.arange(n) + np.array([[-1], [0], [1]])) % n
        table = table.take(around, axis).max(axis).repeat(count, axis)
    return table.reshape(*logs.shape[:-1], -1)
