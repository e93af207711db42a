"""W * m by the cheapest of a dense matrix, a separated kernel and the FFT."""

from collections.abc import Callable

import numpy as np
from scipy.fft import irfftn, next_fast_len, rfftn

from validation.cases import Array

Field = Callable[[Array], Array]
Kernel = Callable[..., Array]

DENSE_NODES = 256  # up to this size a matrix product beats the FFT in one dimension
SEPARATION_TOLERANCE = 1e-13


def on_nodes(kernel: Kernel, axes: list[Array]) -> Field:
    """Return mass -> W * m on any tensor grid."""
    gaps = [axis[:, None] - axis for axis in axes]
    if len(axes) == 1:
        return kernel(gaps[0]).dot
    x, y = gaps
    across, along, centre = kernel(x, 0.0), kernel(0.0, y), kernel(0.0, 0.0)
    if x.shape == y.shape and np.abs(kernel(x, y) * centre - across * along).max() < SEPARATION_TOLERANCE:
        return _separated(across, along / centre)
    matrix = kernel(x[:, None, :, None], y[None, :, None, :]).reshape(len(x) * len(y), -1)
    return lambda mass: matrix.dot(mass.ravel()).reshape(mass.shape)


def on_cells(kernel: Kernel, axes: list[Array], spacings: list[float], periodic: bool) -> Field:
    """Return mass -> W * m on a uniform grid."""
    shape = [len(axis) for axis in axes]
    if len(shape) == 1 and shape[0] <= DENSE_NODES:
        return on_nodes(kernel, axes)
    offsets = [dx * np.arange(0 if periodic else 1 - n, n) for dx, n in zip(spacings, shape, strict=True)]
    table = kernel(*np.ix_(*offsets))
    if periodic:
        spectrum = rfftn(table)
        return lambda mass: irfftn(spectrum * rfftn(mass), shape)
    if len(shape) == 2:
        row, column = shape[0] - 1, shape[1] - 1
        factors = table[:, column], table[row] / table[row, column]
        if np.abs(table - np.outer(*factors)).max() < SEPARATION_TOLERANCE:
            lags = [np.arange(n)[:, None] - np.arange(n) + n - 1 for n in shape]
            return _separated(factors[0][lags[0]], factors[1][lags[1]])
    padded = [next_fast_len(2 * n - 1, real=True) for n in shape]
    spectrum, valid = rfftn(table, padded), tuple(slice(n - 1, 2 * n - 1) for n in shape)
    return lambda mass: irfftn(spectrum * rfftn(mass, padded), padded)[valid]


def _separated(across: Array, along: Array) -> Field:
    transposed = along.T
    return lambda mass: across.dot(mass).dot(transposed)
