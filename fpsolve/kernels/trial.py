"""What a trial run shows: where its integrands lie, and how coarse its grid is for them."""

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import kernel
from fpsolve.kernels.flux import Links, from_previous, jumps
from fpsolve.kernels.vectors import total


@kernel
def reaches(weights: Array, shape: Indices, points: Array, spacing: Array, share: float) -> Array:
    """Return for each row of weights the cell faces (−low, high) on each axis beyond which at most that share lies.

    `points` lists those of one axis after the other.
    """
    result, stride, used = np.empty((len(weights), len(shape), 2)), weights.shape[1], 0
    for axis, n in enumerate(shape):
        stride, marginal = stride // n, np.empty(n)
        for row in range(len(weights)):
            for cell in range(n):
                marginal[cell] = 0.0
                for line in range(cell * stride, weights.shape[1], n * stride):
                    for i in range(line, line + stride):
                        marginal[cell] += weights[row, i]
            limit = share * total(marginal)
            for side, way in enumerate((1, -1)):
                end = cell = side * (n - 1)
                passed = marginal[cell]
                while not passed > limit and 0 <= cell + way < n:
                    cell += way
                    passed += marginal[cell]
                result[row, axis, side] = spacing[axis] / 2 - way * points[used + (cell if passed > limit else end)]
        used += n
    return result


@kernel
def typical_differences(links: Links, phi: Array, rows: Indices, exponents: Array, weights: Array) -> Array:
    """Return two measures of coarseness, in shape (2, entries, axes), as root mean squares under the weights.

    The first is the jump of log m or log m_ref to a neighbour. The second is the root of a bound on the second
    difference of log(hᵖm_ref).
    """
    result, back = np.zeros((2, len(rows), len(links.layout))), np.empty((3, weights.shape[1]))
    for k in range(len(rows)):
        own, power = jumps(links.layout, phi[rows[k]]), max(abs(exponents[k]), 1.0)
        for axis in range(len(links.layout)):
            cells, stride = links.layout[axis, 0], links.layout[axis, 1]
            ahead, drift, rate = own[axis], links.drift[axis], links.rate[axis]
            from_previous(ahead, cells, stride, back[0])
            from_previous(drift, cells, stride, back[1])
            from_previous(rate, cells, stride, back[2])
            for i in range(len(ahead)):
                steepest = max(abs(drift[i]), abs(ahead[i] - drift[i]), abs(back[1, i]), abs(back[0, i] - back[1, i]))
                bend = power * abs(ahead[i] - back[0, i]) + abs(drift[i] - back[1, i])
                result[0, k, axis] += weights[k, i] * steepest**2
                result[1, k, axis] += weights[k, i] * bend * (rate[i] > 0) * (back[2, i] > 0)
            for kind in range(2):
                result[kind, k, axis] = np.sqrt(result[kind, k, axis] / (total(weights[k]) + 1e-300))
    return result
