"""Derivatives of values on a grid, for diagnostics."""

import math
from functools import cache

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.differences import weighted_differences
from fpsolve.space.grid import Grid

SHORT, LONG = 3, 8  # cells on each side: the error is of order 6, or of order 16


@cache
def difference_weights(order: int, offsets: tuple[int, ...]) -> Array:
    """Return the w for which Σ w f(offsets) is the derivative of that order at zero.

    Each is that derivative of a Lagrange polynomial, whose coefficients are ratios of whole numbers.
    """
    weights = []
    for own in offsets:
        others, product = [k for k in offsets if k != own], [1] + [0] * order
        for root in others:  # multiply by x − root, up to the power `order`
            product = [lower - root * same for lower, same in zip([0, *product], product, strict=False)]
        weights.append(math.factorial(order) * product[order] / math.prod(own - k for k in others))
    return np.array(weights)


def derivative(grid: Grid, values: Array, axis: int, order: int = 1, wrap: bool = True, reach: int = SHORT) -> Array:
    """Differentiate flat values along an axis, with up to `reach` cells on each side.

    Towards its ends stencils shorten and then lean inwards, unless it is periodic and `wrap`.
    """
    n = grid.shape[axis]
    lines = np.ascontiguousarray(values, float).reshape(-1, n, math.prod(grid.shape[axis + 1 :]))
    sums = weighted_differences(lines, *_stencils(n, order, wrap and grid.periods[axis] > 0, reach))
    return sums.ravel() / float(grid.spacing[axis] ** order)


def gradient(grid: Grid, values: Array, wrap: bool = True, reach: int = SHORT) -> Array:
    """Return the gradient of flat values, in shape (axes, cells)."""
    return np.array([derivative(grid, values, axis, 1, wrap, reach) for axis in range(grid.dimension)])


def independent_derivatives(grid: Grid, values: Array, order: int) -> Array:
    """Return ∂ᵒʳᵈᵉʳ of flat values along each axis, in shape (axes, cells), by findiff and so by no code of ours.

    The accuracy is of order 6, or lower on a short axis: one-sided stencils take 1.5 × accuracy + 1 cells.
    """
    from findiff import Diff

    derivatives = []
    for axis, cells in enumerate(grid.shape):
        accuracy = 2 * min(SHORT, (cells - 1) // 3)
        first = Diff(axis, grid.spacing[axis], periodic=grid.periods[axis] > 0, acc=accuracy)
        derivatives.append((first**order)(values.reshape(grid.shape)).ravel())
    return np.array(derivatives)


@cache
def _stencils(n: int, order: int, periodic: bool, reach: int) -> tuple[Indices, Array]:
    """Return for each of n cells the cells of its stencil, and their weights, padded with zeros."""
    own, centred = np.arange(n), difference_weights(order, tuple(range(-reach, reach + 1)))
    first, weights = own - reach, np.tile(centred, (n, 1))
    for i in () if periodic else own[(own < reach) | (own >= n - reach)].tolist():
        side = max(min(i, n - 1 - i), SHORT)
        width = min(2 * side + 1, n)
        first[i] = start = min(max(i - side, 0), n - width)
        weights[i] = 0.0
        weights[i, :width] = difference_weights(order, tuple(range(start - i, start - i + width)))
    return (first[:, None] + np.arange(2 * reach + 1)) % n, weights
