"""Nodes, quadrature weights and differentiation matrices on one axis, for the reference solver."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import circulant
from scipy.special import eval_legendre, roots_jacobi

from validation.cases import Array

REACH = 8  # neighbours on each side of a difference stencil, which has order 2 * REACH


@dataclass(frozen=True)
class Axis:
    """`first` and `second` differentiate under the boundary condition; `slope` assumes none."""

    nodes: Array
    weights: Array
    first: Array
    second: Array
    slope: Array


def polynomial_derivative(nodes: Array) -> Array:
    """Return the matrix that differentiates the polynomial through `nodes`, in barycentric form."""
    gaps = nodes[:, None] - nodes + np.eye(len(nodes))
    products = gaps.prod(axis=1)
    off_diagonal = products[:, None] / products / gaps
    matrix: Array = off_diagonal - np.diag(off_diagonal.sum(axis=1))
    return matrix


def fourier_matrices(n: int, spacing: float) -> list[Array]:
    """Return the first and second derivative of the trigonometric interpolant."""
    wavenumbers = 2j * np.pi * np.fft.fftfreq(n, spacing)
    return [circulant(np.fft.ifft(wavenumbers**power).real) for power in (1, 2)]


def mirror_matrices(n: int, spacing: float, reach: int) -> list[Array]:
    """Return central differences for the first and second derivative, mirrored half a cell past the ends."""
    offsets, rows = np.arange(-reach, reach + 1), np.arange(n)[:, None]
    local = polynomial_derivative(offsets * spacing)
    unfolded = (rows + offsets) % (2 * n)
    entries = (rows * n + np.minimum(unfolded, 2 * n - 1 - unfolded)).ravel()
    stencils = local[reach], local[reach].dot(local)
    return [np.bincount(entries, np.tile(stencil, n), n * n).reshape(n, n) for stencil in stencils]


def periodic_axis(low: float, high: float, n: int) -> Axis:
    """Fourier collocation."""
    nodes, spacing = np.linspace(low, high, n, endpoint=False, retstep=True)
    first, second = fourier_matrices(n, float(spacing))
    return Axis(nodes, np.full(n, spacing), first, second, first)


def reflecting_axis(low: float, high: float, n: int) -> Axis:
    """Legendre-Gauss-Lobatto collocation, with the second derivative in weak form.

    The weak form imposes zero slope at the walls by itself, so a start need not satisfy that.
    """
    unit = np.concatenate([[-1], roots_jacobi(n - 2, 1, 1)[0], [1]])
    half = (high - low) / 2
    weights = 2 * half / (n * (n - 1) * eval_legendre(n - 1, unit) ** 2)
    first = polynomial_derivative(2 * unit) * 2 / half  # on [-2, 2] the products of gaps stay near one
    second = -(first.T * weights) @ first / weights[:, None]
    return Axis(low + half * (unit + 1), weights, first, second, first)


def free_axis(low: float, high: float, n: int) -> Axis:
    """High-order differences. They are local, so the false walls disturb only the far tails."""
    spacing, width = (high - low) / n, 2 * REACH + 1
    local, slope = polynomial_derivative(spacing * np.arange(width, dtype=float)), np.zeros((n, n))
    for row in range(n):
        left = min(max(row - REACH, 0), n - width)
        slope[row, left : left + width] = local[row - left]
    first, second = mirror_matrices(n, spacing, REACH)
    return Axis(low + spacing * (np.arange(n) + 0.5), np.full(n, spacing), first, second, slope)
