"""The convolution W * m on a grid, from a table of W at the offsets between cells."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.grid import Grid

# Multiplications per cell up to which direct sums beat the FFT. Beyond one dimension BLAS does them.
LINE_BUDGET, MATRIX_BUDGET = 700, 1600


def offsets(grid: Grid) -> Grid:
    """Return the grid of differences between cells. Its middle cell is at zero exactly."""
    reach = np.array([(n - 0.5) * h for n, h in zip(grid.shape, grid.spacing, strict=True)])
    return Grid(np.outer(reach, (-1, 1)), [2 * n - 1 for n in grid.shape], (0.0,) * grid.dimension)


def as_products(table: Array) -> Array | None:
    """Write the convolution as a sum of Kronecker products of Toeplitz matrices, if few enough will do.

    Each term is the cross of the remainder through its largest entry, which is exact for a product.
    """
    cells = [(n + 1) // 2 for n in table.shape]
    limit, rest, size = MATRIX_BUDGET // sum(cells), table, abs(table).max()
    if table.ndim == 1:
        return table[None] if cells[0] <= LINE_BUDGET else None
    terms: list[Array] = []
    while len(terms) <= limit:
        pivot: Any = np.unravel_index(abs(rest).argmax(), rest.shape)
        if abs(rest[pivot]) <= 4e-15 * size:
            return np.reshape(terms, (len(terms), sum(n * n for n in cells)))
        lines = [rest[(*pivot[:k], slice(None), *pivot[k + 1 :])] for k in range(rest.ndim)]
        lines[1:] = [line / rest[pivot] for line in lines[1:]]
        rest = rest - reduce(np.multiply.outer, lines)
        terms.append(np.concatenate([_toeplitz(line) for line in lines]))
    return None


def by_fft(table: Array, periods: tuple[float, ...]) -> Callable[[Array], Array]:
    """Return the convolution of flat masses by FFT. Axes that are not periodic are padded, so none wraps."""
    from scipy import fft

    cells = [(n + 1) // 2 for n in table.shape]
    sizes = [n if L else fft.next_fast_len(2 * n - 1, True) for n, L in zip(cells, periods, strict=True)]
    circular = np.zeros(sizes)
    circular[np.ix_(*(np.arange(1 - n, n) % size for n, size in zip(cells, sizes, strict=True)))] = table
    transform = fft.rfftn(circular).real.copy()

    def convolve(mass: Array) -> Array:
        # One axis at a time, so that no line of padding is transformed, either way.
        spectrum = fft.rfft(mass.reshape(cells), sizes[-1])
        for axis in reversed(range(len(cells) - 1)):
            spectrum = fft.fft(spectrum, sizes[axis], axis, overwrite_x=True)
        spectrum *= transform
        for axis, n in enumerate(cells[:-1]):
            spectrum = fft.ifft(spectrum, axis=axis, overwrite_x=True)[(slice(None),) * axis + (slice(n),)]
        return np.reshape(fft.irfft(spectrum, sizes[-1])[..., : cells[-1]], math.prod(cells))

    return convolve


def _toeplitz(line: Array) -> Array:
    """Return the flattened matrix whose entry (j, i) is the value at the offset i − j."""
    n, line = (len(line) + 1) // 2, np.ascontiguousarray(line)
    return np.ndarray((n, n), line.dtype, line, (n - 1) * 8, (-8, 8)).ravel()
