"""Eigenvalues of a symmetric matrix whose rows and columns differ hugely in size."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import kernel


def graded_eigh(matrix: Array) -> tuple[Array, Array]:
    """Return ascending eigenvalues and their vectors, by Jacobi rotations until |aᵢⱼ| ≤ ε √|aᵢᵢ aⱼⱼ|.

    For a matrix D X D with D diagonal, the relative error of each eigenvalue depends on X alone.
    """
    a, vectors = matrix.copy(), np.eye(len(matrix))
    _rotate(a, vectors)
    order = a.diagonal().argsort()
    return a.diagonal()[order], vectors[order].T


@kernel
def _rotate(a: Array, vectors: Array) -> None:
    n = len(a)
    for _ in range(40):
        rotated = False
        for i in range(n):
            for j in range(i + 1, n):
                if abs(a[i, j]) <= 1e-16 * np.sqrt(abs(a[i, i])) * np.sqrt(abs(a[j, j])):
                    continue
                rotated, half = True, (a[j, j] - a[i, i]) / 2
                tangent = a[i, j] / (half + np.copysign(np.hypot(half, a[i, j]), half))
                c = 1 / np.hypot(1.0, tangent)
                s, first, second = c * tangent, a[i, i] - tangent * a[i, j], a[j, j] + tangent * a[i, j]
                for k in range(n):
                    a[i, k], a[j, k] = c * a[i, k] - s * a[j, k], s * a[i, k] + c * a[j, k]
                    u, v = vectors[i, k], vectors[j, k]
                    vectors[i, k], vectors[j, k] = c * u - s * v, s * u + c * v
                a[i, i], a[j, j], a[i, j], a[j, i] = first, second, 0.0, 0.0
                for k in range(n):
                    a[k, i], a[k, j] = a[i, k], a[j, k]
        if not rotated:
            break
