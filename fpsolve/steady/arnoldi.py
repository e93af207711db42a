"""Arnoldi's method, with every copy of a repeated eigenvalue."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpsolve.arrays import Array

Complex = NDArray[np.complex128]
GLANCE = 3e-3  # the tolerance for seeing roughly where an eigenvalue is
DEPENDENT = 1e-7  # a unit vector that adds less to the span of others is left out


def largest_eigenpairs(
    action: Callable[[Array], Array], size: int, kind: type, count: int, tolerance: float, repeats: bool
) -> tuple[Complex, Complex]:
    """Return the `count` eigenvalues of largest size of a real or complex linear map, and columns of eigenvectors.

    One Krylov space holds one copy of each eigenvalue, and others only by round-off. If there may be `repeats`, the
    invariant subspace found so far is therefore projected out, until what is left has no larger eigenvalue.
    """
    from scipy.linalg import orth
    from scipy.sparse.linalg import LinearOperator, eigs

    rng = np.random.default_rng(0)
    basis: Any = np.empty((size, 0), dtype=kind)

    def beyond(u: Array) -> Any:
        return u - basis @ (u.conj() @ basis).conj() if basis.size else u

    def arnoldi(asked: int, tolerance: float) -> Any:
        operator = LinearOperator((size, size), lambda u: beyond(action(beyond(u))), dtype=kind)
        return eigs(operator, asked, v0=beyond(rng.standard_normal(size).astype(kind)), tol=tolerance)

    def extended(vectors: Complex) -> Any:
        return orth(np.hstack([basis, *([vectors] if kind is complex else [vectors.real, vectors.imag])]), DEPENDENT)

    values, vectors = arnoldi(count, tolerance)
    if not repeats:
        return values, vectors
    basis = extended(vectors)
    while size - basis.shape[1] > count + 2:  # or else the Krylov space was the whole space
        if abs(arnoldi(1, GLANCE)[0][0]) <= (1 + 2 * GLANCE) * abs(values).min():
            break
        basis = extended(arnoldi(count, tolerance)[1])
        values, turn = np.linalg.eig(basis.conj().T @ np.column_stack([action(u) for u in basis.T]))
        kept = np.argsort(-abs(values))[:count]
        values, vectors = values[kept].astype(complex), basis @ turn[:, kept]
    return values, vectors
