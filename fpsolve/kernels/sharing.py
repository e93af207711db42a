"""Sharing values among nearby cells by a Gaussian."""

import math

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import kernel


@kernel
def share(places: Array, weights: Array, values: Array, width: float, reach: int, cells: Indices, out: Array) -> None:
    """Add each weighted row of `values` to the rows cells[k] of `out`, in shares ∝ exp(−(k − place)²/2 width²).

    With k = middle + j and s = place − middle, a share is exp(−j²/2 width²) times the j-th power of exp(s/width²).
    """
    bell, shares = np.empty(reach + 1), np.empty(2 * reach + 1)
    for j in range(reach + 1):
        bell[j] = math.exp(-0.5 * (j / width) ** 2)
    for i in range(len(places)):
        middle = int(places[i] + 0.5)
        ratio = math.exp((places[i] - middle) / width**2)
        up, down, total, inverse = 1.0, 1.0, -1.0, 1 / ratio  # the middle is counted twice
        for j in range(reach + 1):
            shares[reach + j], shares[reach - j] = bell[j] * up, bell[j] * down
            total, up, down = total + bell[j] * (up + down), up * ratio, down * inverse
        factor = weights[i] / total
        for j in range(2 * reach + 1):
            cell, part = cells[middle - reach + j], factor * shares[j]
            for column in range(values.shape[1]):
                out[cell, column] += part * values[i, column]
