"""Lagrange interpolation of degree five between particles and a mesh, in up to three dimensions."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import inlined, kernel, reduction
from fpsolve.kernels.vectors import add_multiple

NODES = 6


@inlined
def _stencil(x: Array, axis: int, i: int) -> tuple[int, tuple[float, ...]]:
    """Return the first node and the weights of particle i. A missing axis, below 0, has one node."""
    if axis < 0:
        return 0, (1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    cell = int(x[axis, i])
    t = x[axis, i] - cell
    low, middle, high = (t + 2) * (t + 1), t * (t - 1), (t - 2) * (t - 3)
    a, b, c = middle * high * (1 / 120), low * high * (1 / 12), low * middle * (1 / 120)
    return cell, (-a * (t + 1), 5 * a * (t + 2), -b * (t - 1), b * t, -5 * c * (t - 3), c * (t - 2))


@kernel
def spread(x: Array, mesh: Array) -> None:
    """Add a unit mass for each particle to a 3D mesh. Positions are in cells, counted from node 2."""
    d = len(x)
    for i in range(x.shape[1]):
        (a, u), (b, v), (c, w) = _stencil(x, d - 3, i), _stencil(x, d - 2, i), _stencil(x, d - 1, i)
        for p in range(NODES if d > 2 else 1):
            for q in range(NODES if d > 1 else 1):
                for r in range(NODES):
                    mesh[np.uint64(a + p), np.uint64(b + q), np.uint64(c + r)] += u[p] * v[q] * w[r]


@reduction
def gather(x: Array, mesh: Array, out: Array) -> None:
    """Set `out` to the mesh's values at the particles; this is the transpose of `spread`."""
    d = len(x)
    for i in range(x.shape[1]):
        (a, u), (b, v), (c, w) = _stencil(x, d - 3, i), _stencil(x, d - 2, i), _stencil(x, d - 1, i)
        value = 0.0
        for p in range(NODES if d > 2 else 1):
            for q in range(NODES if d > 1 else 1):
                for r in range(NODES):
                    value += mesh[np.uint64(a + p), np.uint64(b + q), np.uint64(c + r)] * u[p] * v[q] * w[r]
        out[i] = value


@kernel
def add_line_forces(x: Array, h: float, table: Array, force: Array) -> bool:
    """Add (1/N) Σⱼ K(xᵢ − xⱼ) in 1D, on a mesh too short for an FFT to pay, if the table reaches across the cloud.

    The table holds K at the multiples of h, with K(0) in its middle.
    """
    count, middle, low, high = x.shape[1], len(table) // 2, x[0, 0], x[0, 0]
    for i in range(count):
        low, high = min(low, x[0, i]), max(high, x[0, i])
    if not (high - low) / h + NODES < middle:
        return False
    nodes, cells = int((high - low) / h) + NODES + 1, np.empty((2, count))
    for i in range(count):
        cells[0, i] = (x[0, i] - low) * (1 / h)
    mass, field = np.zeros((1, 1, nodes)), np.zeros((1, 1, nodes))
    spread(cells[:1], mass)
    for j in range(nodes):
        share = mass[0, 0, j]
        for i in range(nodes):
            field[0, 0, i] += share * table[np.uint64(middle + i - j)]
    gather(cells[:1], field, cells[1])
    add_multiple(force[0], 1 / count, cells[1])
    return True
