"""The convolution W * m on a grid, from a table of W at the offsets between cells."""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.field import ADD, SCALE, SLIDE, TURN, turned
from fpsolve.kernels.spans import row_basis
from fpsolve.space.grid import Grid

# Multiplications per cell up to which direct sums can beat the FFT. Beyond one dimension BLAS does them.
LINE_BUDGET, MATRIX_BUDGET = 700, 1300
# What the FFT costs in those multiplications, by validation/space/convolution_speed.py: for each cell of the padded
# grid, and for each call, which also takes the steps out of the compiled loop.
FFT_CELL, FFT_CALL = 100, 1e6
LOW_RANK_FROM = 60  # cells on an axis
HIGHEST_RANK = 150  # with more, two thin factors on each axis would cost half of MATRIX_BUDGET
HARTLEY_PRODUCTS = 6  # Hartley transforms cost as much as this many Kronecker products
MOST_PRODUCTS = 13  # with more, a hundred multiplications for each would pass MATRIX_BUDGET
ROUND_OFF = 4e-15

Stage = tuple[int, Array]  # a kind, and its block
END: Stage = (ADD, np.ones((1, 1)))
Convolution = list[Stage] | Callable[[Array], Array]  # stages for the compiled loop, or a function of flat masses


def offsets(grid: Grid) -> Grid:
    """Return the grid of differences between cells. Its middle cell is at zero exactly."""
    box = np.array([((0.5 - n) * h, (n - 0.5) * h) for n, h in zip(grid.shape, grid.spacing, strict=True)])
    return Grid(box, [2 * n - 1 for n in grid.shape], (0.0,) * grid.dimension)


def _circulant(table: Array, periods: tuple[float, ...]) -> Array:
    """Give each offset on a periodic axis the value at its nearest image, so that rotations keep the energy.

    The blur of a rough kernel is folded back at the ends of its table, which are therefore not periodic.
    """
    for axis in (k for k, period in enumerate(periods) if period):
        n = (table.shape[axis] + 1) // 2
        lags = np.arange(1 - n, n)
        table = table.take(n - 1 + lags - n * np.rint(lags / n).astype(int), axis)
    return table


def convolution(table: Array, periods: tuple[float, ...]) -> Convolution:
    """Return the cheapest way to find Σⱼ W(i − j) mⱼ. W need not be even."""
    stages = as_stages(table, periods)
    return by_fft(table, periods) if stages is None else stages


def between_species(way: Convolution, shares: Array, factors: Array) -> Convolution:
    """Return the map that gives species k the field factorsₖ · W * Σⱼ sharesⱼ mⱼ. Species lie one after the other."""
    if callable(way):
        return lambda mass: np.outer(factors, way(shares @ mass.reshape(len(shares), -1))).ravel()
    stages: list[Stage] = []
    for kind, block in way:
        if not stages or stages[-1][0] == ADD:
            stages.append((TURN, shares[:, None]))
        stages.append((kind, factors[None] if kind == ADD else block))
    return stages


def as_stages(table: Array, periods: tuple[float, ...]) -> list[Stage] | None:
    """Return the cheapest way to convolve by small matrices, or None if the FFT is cheaper still."""
    table, cells = _circulant(table, periods), [(n + 1) // 2 for n in table.shape]
    if table.ndim == 1:
        return [(SLIDE, table[None]), END] if cells[0] <= LINE_BUDGET else None
    floor = ROUND_OFF * abs(table).max()
    even = all(abs(table - np.flip(table, axis)).max() <= floor for axis in range(table.ndim))
    most = HARTLEY_PRODUCTS - 1 if even and max(cells) < 2 * LOW_RANK_FROM else MOST_PRODUCTS
    ways = [by_kronecker(table, most)]
    if even and min(cells) < MATRIX_BUDGET / HARTLEY_PRODUCTS and (ways[0] is None or any(periods)):
        ways.append(by_hartley(table, periods))
    costs = [np.inf if way is None else _cost(way) for way in ways]
    by_transform = FFT_CELL * 2 ** periods.count(0) + FFT_CALL / math.prod(cells)
    return ways[int(np.argmin(costs))] if min(costs) <= min(by_transform, MATRIX_BUDGET) else None


def by_kronecker(table: Array, most: int) -> list[Stage] | None:
    """Write the convolution as a sum of Kronecker products of Toeplitz matrices, if so many will do.

    Each term is the cross of the remainder through its largest entry, which is exact for a product.
    """
    floor = ROUND_OFF * abs(table).max()
    terms: list[list[Array]] = []
    while len(terms) <= most:
        pivot: Any = np.unravel_index(abs(table).argmax(), table.shape)
        if abs(table[pivot]) <= floor:
            return [stage for lines in terms for stage in _product(lines)]
        lines = [table[(*pivot[:k], slice(None), *pivot[k + 1 :])].copy() for k in range(table.ndim)]
        lines[1:] = [line / table[pivot] for line in lines[1:]]
        table = table - reduce(np.multiply.outer, lines)
        terms.append(lines)
    return None


def _product(lines: list[Array]) -> list[Stage]:
    """Return a Kronecker product of Toeplitz matrices, each as two thin factors if that is cheaper.

    The rank of a smooth kernel does not grow with the grid, so its cost for each cell stays the same.
    """
    matrices = [_toeplitz(line) for line in lines]
    whole = [(TURN, matrix) for matrix in matrices]
    if max(map(len, matrices)) < LOW_RANK_FROM:
        return [*whole, END]
    bases = [_range_of(matrix) for matrix in matrices]
    thin = [(TURN, basis) for basis in bases] + [(TURN, turned(B, A)) for A, B in zip(matrices, bases, strict=True)]
    return [*min(whole, thin, key=_cost), END]


def _toeplitz(line: Array) -> Array:
    """Return the matrix whose entry (j, i) is the value at the offset i − j."""
    n = (len(line) + 1) // 2
    return np.ndarray((n, n), line.dtype, line, (n - 1) * line.itemsize, (-line.itemsize, line.itemsize)).copy()


def _range_of(matrix: Array) -> Array:
    """Return an orthonormal basis for the columns of a square matrix."""
    n = len(matrix)
    most = min(n, HIGHEST_RANK)
    basis = row_basis(matrix.T.copy(), ROUND_OFF, most)
    return basis.T.copy() if len(basis) < most else np.eye(n)


def by_hartley(table: Array, periods: tuple[float, ...]) -> list[Stage]:
    """Write a kernel that is even on each axis as W(i − j) = Σₖ ŵₖ cas(ki) cas(kj), with cas = cos + sin.

    An axis that is not periodic is doubled, so that none wraps. Waves that W lacks are left out.
    """
    spectrum, bases = table, []
    for length, period in zip(table.shape, periods, strict=True):
        n = (length + 1) // 2
        waves = _hartley(n if period else 2 * n - 2)
        lags = np.arange(len(waves))
        spectrum = np.tensordot(spectrum[n - 1 + np.minimum(lags, len(lags) - lags)], waves / len(lags), (0, 0))
        bases.append(waves[:n])
    present = abs(spectrum) > ROUND_OFF / 4 * abs(table).max()
    kept = [present.any(axis=tuple(set(range(table.ndim)) - {axis})) for axis in range(table.ndim)]
    forth, back = zip(*(((TURN, B[:, k]), (TURN, B[:, k].T)) for B, k in zip(bases, kept, strict=True)), strict=True)
    return [*forth, (SCALE, spectrum[np.ix_(*kept)].reshape(1, -1)), *back, END] if present.any() else []


@lru_cache(32)
def _hartley(size: int) -> Array:
    phases = 2 * np.pi / size * np.arange(size)
    return np.asarray((np.cos(phases) + np.sin(phases))[np.outer(np.arange(size), np.arange(size)) % size])


def _cost(stages: list[Stage]) -> float:
    """Return the multiplications for each cell."""
    cost, size = 0.0, 1.0
    for kind, block in stages:
        if kind == TURN:
            cost, size = cost + size * block.shape[1], size * block.shape[1] / block.shape[0]
    return cost


def by_fft(table: Array, periods: tuple[float, ...]) -> Callable[[Array], Array]:
    """Return the convolution of flat masses by FFT. Axes that are not periodic are padded, so none wraps."""
    from scipy import fft

    table, cells = _circulant(table, periods), [(n + 1) // 2 for n in table.shape]
    sizes = [n if L else fft.next_fast_len(2 * n - 1, True) for n, L in zip(cells, periods, strict=True)]
    circular = np.zeros(sizes)
    circular[np.ix_(*(np.arange(1 - n, n) % size for n, size in zip(cells, sizes, strict=True)))] = table
    transform = fft.rfftn(circular)
    if np.array_equal(table, np.flip(table)):  # an even kernel has a real transform, which is quicker to apply
        transform = transform.real.copy()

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
