"""A basis for a matrix of low rank. The bits of LAPACK's would depend on the number of its threads."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import kernel
from fpsolve.kernels.vectors import add_multiple, dot


@kernel
def row_basis(matrix: Array, tolerance: float, most: int) -> Array:
    """Return orthonormal rows Q with |a − aQᵀQ| ≤ tolerance × max |a| for each row a, or else `most` rows.

    This is Gram–Schmidt with pivoting: each q is the longest remainder, and then r ← r − (r · q) q for all of them.
    """
    remainders, basis = matrix.copy(), np.empty((most, matrix.shape[1]))
    squares = np.array([dot(row, row) for row in remainders])
    enough = tolerance**2 * squares.max()
    for rank in range(most):
        if squares.max() <= enough:
            return basis[:rank]
        q = remainders[squares.argmax()].copy()
        for earlier in basis[:rank]:  # cancellation has left a short remainder far from orthogonal to these
            add_multiple(q, -dot(earlier, q), earlier)
        q /= np.sqrt(dot(q, q))
        for k in range(len(q)):
            basis[rank, k] = q[k]
        for k in range(len(remainders)):
            add_multiple(remainders[k], -dot(remainders[k], q), q)
            squares[k] = dot(remainders[k], remainders[k])
    return basis
