"""Derivatives for diagnostics, with findiff's weights, which share nothing with the solver's stencil."""

from functools import cache

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.model.grid import Grid

REACH = 3  # cells on each side: the error is of sixth order


@cache
def difference_weights(order: int, offsets: tuple[int, ...]) -> Array:
    """Return the w for which Σ w f(offsets) is the derivative of that order at zero."""
    from findiff import coefficients

    return np.array(coefficients(order, offsets=list(offsets))["coefficients"], dtype=float)


def derivative(grid: Grid, values: Array, axis: int, order: int = 1, wrap: bool = True) -> Array:
    """Differentiate flat values along an axis. Stencils lean inwards at its ends, unless it is periodic and `wrap`."""
    n = grid.shape[axis]
    cells, weights = _stencils(n, order, wrap and grid.periods[axis] > 0)
    lines = values.reshape(-1, n, int(np.prod(grid.shape[axis + 1 :])))
    # Differences from the centre keep the round-off of the weights away from a large constant.
    terms = (w[:, None] * (lines[:, column] - lines) for column, w in zip(cells.T, weights.T, strict=True))
    return np.ravel(sum(terms, np.zeros(lines.shape))) / float(grid.spacing[axis] ** order)


def gradient(grid: Grid, values: Array, wrap: bool = True) -> Array:
    """Return the gradient of flat values, in shape (axes, cells)."""
    return np.array([derivative(grid, values, axis, wrap=wrap) for axis in range(grid.dimension)])


@cache
def _stencils(n: int, order: int, periodic: bool) -> tuple[Indices, Array]:
    """Return for each of n cells the cells of its stencil, and their weights."""
    width, own = 2 * REACH + 1 if periodic else min(2 * REACH + 1, n), np.arange(n)
    first = own - REACH if periodic else np.clip(own - REACH, 0, n - width)
    leans, which = np.unique(first - own, return_inverse=True)
    weights = np.array([difference_weights(order, tuple(range(k, k + width))) for k in leans.tolist()])
    return (first[:, None] + np.arange(width)) % n, weights[which]
