"""Finite differences whose stencil may differ from cell to cell."""

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import kernel


@kernel
def weighted_differences(lines: Array, cells: Indices, weights: Array) -> Array:
    """Return Σₖ weights[i, k] (f[cells[i, k]] − f[i]) along the middle axis of `lines`.

    Differences from the centre keep the round-off of the weights away from a large constant.
    """
    result = np.zeros(lines.shape)
    for block in range(len(lines)):
        for i in range(len(cells)):
            for k in range(cells.shape[1]):
                other, weight = cells[i, k], weights[i, k]
                for j in range(lines.shape[2] if weight else 0):
                    result[block, i, j] += weight * (lines[block, other, j] - lines[block, i, j])
    return result
