"""Differences and interpolation along the rows of a table of equally spaced samples."""

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.kernels.compiler import inlined, kernel
from fpsolve.kernels.vectors import total

STENCIL = 10  # points in one interpolating polynomial
SMOOTH_RATIO = 22.0  # halving the stride divides a smooth function's sixth difference by 64


@inlined
def _at(f: Array, i: int) -> float:
    """Return f[i] without the test for a negative index, which would cost more than the arithmetic."""
    return f[np.uint64(i)]  # type: ignore[no-any-return]


@inlined
def _sixth(f: Array, i: int, s: int) -> float:
    """Return |Δ⁶f| at stride s, less what round-off could have made of it."""
    even = _at(f, i - 3 * s) + _at(f, i + 3 * s) + 15 * (_at(f, i - s) + _at(f, i + s))
    odd = 6 * (_at(f, i - 2 * s) + _at(f, i + 2 * s)) + 20 * _at(f, i)
    return abs(even - odd) - 1e-14 * abs(odd)


@inlined
def _largest_sixth(lines: Array, stride: int, margin: int) -> float:
    size = 0.0
    for row in range(len(lines)):
        f = lines[row]
        for i in range(margin, len(f) - margin, (stride + 3) // 4):
            sixth = _sixth(f, i, stride)
            if sixth > size:
                size = sixth
    return size


@kernel
def irregular(lines: Array, noise: float) -> Mask:
    """Mark the columns where some row has a sixth difference that does not shrink with the stride."""
    marks = np.zeros(lines.shape[1], np.bool_)
    for row in range(len(lines)):
        f = lines[row]
        for i in range(9, len(f) - 9):
            fine = _sixth(f, i, 1)
            if fine > noise:
                coarse = 0.0
                for j in range(i - 3, i + 4):
                    coarse = max(coarse, _sixth(f, j, 2))
                marks[i] |= SMOOTH_RATIO * fine > coarse
    return marks


@kernel
def resolving_stride(lines: Array, negligible: float) -> int:
    """Return the longest stride 2ᵏ down from which the largest sixth difference keeps shrinking as it should."""
    stride = 2
    while 8 * stride < lines.shape[1]:
        # Compare on the same stretch: towards the ends a function may grow fast.
        size = _largest_sixth(lines, stride, 3 * stride)
        if negligible < size and size < SMOOTH_RATIO * _largest_sixth(lines, stride // 2, 3 * stride):
            return stride // 2
        stride *= 2
    return lines.shape[1]  # type: ignore[no-any-return]


@kernel
def interpolate_rows(rows: Array, places: Array, periodic: bool) -> Array:
    """Return the local Lagrange interpolant of each row at fractional indices, in shape (places, rows).

    More than a cell beyond an end it continues as a straight line.
    """
    n = rows.shape[1]
    width = min(STENCIL, n)
    result, weights = np.zeros((len(places), len(rows))), np.empty(width)
    barycentric = np.ones(width)
    for j in range(1, width):
        barycentric[j] = -barycentric[j - 1] * (width - j) / j
    for k, place in enumerate(places):
        first = int(np.floor(place)) + 1 - width // 2
        if not periodic:
            first = min(max(first, 0), n - width)
        for j in range(width):
            weights[j] = barycentric[j] / (place - (first + j) + 1e-100)
        if not periodic and not -1 <= place <= n:
            end, inner = (0, 1) if place < 0 else (width - 1, width - 2)
            for j in range(width):
                weights[j] = 0.0
            weights[inner] = -abs(place - (first + end))
            weights[end] = 1 - weights[inner]
        scale = 1 / total(weights)
        for j in range(width):
            column = (first + j) % n
            for row in range(len(rows)):
                result[k, row] += scale * weights[j] * rows[row, column]
    return result
