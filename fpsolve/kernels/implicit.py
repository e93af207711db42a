"""Solving (I − hJ)x = r, with one tridiagonal factor of J per axis and a few modes of the mean field."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import kernel
from fpsolve.kernels.vectors import add_multiple, assign_multiple, dot


class Factors(NamedTuple):
    """The factors of I − hJ for one h."""

    chains: Array  # for each axis: inverse pivots, lower and upper multipliers, and the periodic correction
    updates: Array  # one Sherman–Morrison column for each mode


@kernel
def factorise(layout: Indices, couplings: Array, pushes: Array, probes: Array, h: float, out: Factors) -> None:
    """Factorise Π (I − hLₐ) − h Σ pushₖ probeₖᵀ, where (Lₐx)ᵢ = upperᵢ(xᵢ₊₁ − xᵢ) + lowerᵢ(xᵢ₋₁ − xᵢ)."""
    for axis in range(len(layout)):
        _factorise_axis(layout[axis], couplings[0, axis], couplings[1, axis], h, out.chains[axis])
    for k in range(len(pushes)):
        column = out.updates[k]
        assign_multiple(column, h, pushes[k])
        substitute(layout, out, probes[:0], column)
        for earlier in range(k):
            add_multiple(column, dot(probes[earlier], column), out.updates[earlier])
        assign_multiple(column, 1 / (1 - dot(probes[k], column)), column)


@kernel
def substitute(layout: Indices, factors: Factors, probes: Array, x: Array) -> None:
    """Overwrite the right-hand side with the solution."""
    for axis in range(len(layout)):
        chain = factors.chains[axis]
        _sweep(layout[axis, 1], chain, x)
        if layout[axis, 2]:
            _close_loops(layout[axis, 0], layout[axis, 1], chain[3], x)
    for k in range(len(probes)):
        add_multiple(x, dot(probes[k], x), factors.updates[k])


@kernel
def _factorise_axis(layout: Indices, upper: Array, lower: Array, h: float, chain: Array) -> None:
    cells, stride, size = layout[0], layout[1], len(upper)
    pivots, below, above, loop = chain[0], chain[1], chain[2], chain[3]
    last = (cells - 1) * stride
    assign_multiple(below, h, lower)
    assign_multiple(above, h, upper)
    # Each line is cut open at the link that wraps around; a rank-one correction closes it again.
    for line in range(0, size, cells * stride):
        for i in range(line, line + stride):
            below[i] = above[i + last] = 0.0
    # Rows sum to one, so tracking the row sums avoids every subtraction and tiny rates survive.
    # All lines advance together, so that their divisions overlap.
    row_sums, step = loop, np.uint64(stride)
    for cell in range(cells):
        for line in range(cell * stride, size, cells * stride):
            for i in range(np.uint64(line), np.uint64(line + stride)):
                row_sum = 1 + below[i] * row_sums[i - step] if cell else 1.0
                pivots[i] = 1 / (row_sum + above[i])
                row_sums[i] = row_sum * pivots[i]
    for i in range(size):
        below[i] *= pivots[i]
        above[i] *= pivots[i]
    if not layout[2]:
        return
    assign_multiple(loop, 0.0, pivots)
    for line in range(0, size, cells * stride):
        for i in range(line, line + stride):
            loop[i], loop[i + last] = h * lower[i], -h * upper[i + last]
    _sweep(stride, chain, loop)
    for line in range(0, size, cells * stride):
        for i in range(line, line + stride):
            divisor = 1 + loop[i] - loop[i + last]
            for j in range(i, i + last + 1, stride):
                loop[j] /= divisor


@kernel
def _sweep(stride: int, chain: Array, x: Array) -> None:
    """Run the two recurrences of the open lines. Their multipliers are zero from one line to the next."""
    pivots, below, above, size = chain[0], chain[1], chain[2], len(x)
    if stride == 1:
        carried = 0.0
        for i in range(size):
            carried = x[i] = x[i] * pivots[i] + below[i] * carried
        for i in range(size - 1, -1, -1):
            j = np.uint64(i)
            carried = x[j] = x[j] + above[j] * carried
        return
    step = np.uint64(stride)
    for i in range(size):
        x[i] *= pivots[i]
    for row in range(stride, size, stride):
        for i in range(np.uint64(row), np.uint64(row + stride)):
            x[i] += below[i] * x[i - step]
    for row in range(size - 2 * stride, -1, -stride):
        for i in range(np.uint64(row), np.uint64(row + stride)):
            x[i] += above[i] * x[i + step]


@kernel
def _close_loops(cells: int, stride: int, loop: Array, x: Array) -> None:
    last = (cells - 1) * stride
    for line in range(0, len(x), cells * stride):
        for i in range(line, line + stride):
            gap = x[i] - x[i + last]
            for j in range(np.uint64(i), np.uint64(i + last + 1), np.uint64(stride)):
                x[j] -= gap * loop[j]
