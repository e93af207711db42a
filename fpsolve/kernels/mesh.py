"""Lagrange interpolation of degree five between particles and a mesh, in up to three dimensions."""

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place, inlined, kernel, unsigned
from fpsolve.kernels.vectors import add_multiple

NODES = 6


@kernel
def ranges(x: Array) -> tuple[Array, Array]:
    """Return the least coordinate on each axis, and the width of the cloud."""
    low, widths = np.empty(len(x)), np.empty(len(x))
    for k in range(len(x)):
        least = most = x[k, 0]
        for i in range(x.shape[1]):
            least, most = min(least, x[k, i]), max(most, x[k, i])
        low[k], widths[k] = least, most - least
    return low, widths


@kernel
def stencils(x: Array, low: Array, h: float, strides: Indices) -> tuple[Indices, Array]:
    """Return each particle's first node in a flat mesh, and its weights on each axis. Node 2 lies at `low`."""
    first, weights = np.zeros(x.shape[1], np.int64), np.empty((len(x), NODES, x.shape[1]))
    for k in range(len(x)):
        _weigh(x[k], low[k], 1 / h, strides[k], first, weights[k])
    return first, weights


@in_place
def _weigh(x: Array, low: float, scale: float, stride: int, first: Indices, w: Array) -> None:
    for i in range(len(x)):
        place = (x[i] - low) * scale
        cell = np.int32(place)
        first[i] += cell * np.int32(stride)
        w[0, i] = place - cell
    for i in range(len(x)):
        t = w[0, i]
        before, middle, after = (t + 2) * (t + 1), t * (t - 1), (t - 2) * (t - 3)
        a, b, c = middle * after * (1 / 120), before * after * (1 / 12), before * middle * (1 / 120)
        w[0, i], w[1, i], w[2, i] = -a * (t + 1), 5 * a * (t + 2), -b * (t - 1)
        w[3, i], w[4, i], w[5, i] = b * t, -5 * c * (t - 3), c * (t - 2)


@inlined
def _row(d: int, weights: Array, strides: Indices, i: int, p: int, q: int) -> tuple[int, float]:
    """Return the offset and the weight of a particle's row (p, q) of nodes along the last axis."""
    offset, weight = (q * strides[d - 2], weights[d - 2, q, i]) if d > 1 else (0, 1.0)
    return (offset + p * strides[0], weight * weights[0, p, i]) if d > 2 else (offset, weight)


@inlined
def _last(d: int, weights: Array, i: int) -> tuple[float, ...]:
    """Return a particle's weights along the last axis, as values that no store to the mesh can change."""
    k = d - 1
    return weights[k, 0, i], weights[k, 1, i], weights[k, 2, i], weights[k, 3, i], weights[k, 4, i], weights[k, 5, i]


@inlined
def _spread(d: int, first: Indices, weights: Array, strides: Indices, mesh: Array) -> None:
    for i in range(len(first)):
        w = _last(d, weights, i)
        for p in range(NODES if d > 2 else 1):
            for q in range(NODES if d > 1 else 1):
                offset, weight = _row(d, weights, strides, i, p, q)
                node = unsigned(first[i] + offset)
                for r in range(NODES):
                    mesh[node + unsigned(r)] += weight * w[r]


@inlined
def _gather(d: int, first: Indices, weights: Array, strides: Indices, mesh: Array, out: Array) -> None:
    for i in range(len(first)):
        w, value = _last(d, weights, i), 0.0
        for p in range(NODES if d > 2 else 1):
            for q in range(NODES if d > 1 else 1):
                offset, weight = _row(d, weights, strides, i, p, q)
                node, row = unsigned(first[i] + offset), 0.0
                for r in range(NODES):
                    row += mesh[node + unsigned(r)] * w[r]
                value += weight * row
        out[i] = value


# Each branch below fixes the dimension, so that its loops unroll.
@in_place
def spread(first: Indices, weights: Array, strides: Indices, mesh: Array) -> None:
    """Add a unit mass for each particle to a flat mesh."""
    if len(weights) == 1:
        _spread(1, first, weights, strides, mesh)
    elif len(weights) == 2:
        _spread(2, first, weights, strides, mesh)
    else:
        _spread(3, first, weights, strides, mesh)


@in_place
def gather(first: Indices, weights: Array, strides: Indices, mesh: Array, out: Array) -> None:
    """Set `out` to the mesh's values at the particles; this is the transpose of `spread`."""
    if len(weights) == 1:
        _gather(1, first, weights, strides, mesh, out)
    elif len(weights) == 2:
        _gather(2, first, weights, strides, mesh, out)
    else:
        _gather(3, first, weights, strides, mesh, out)


@kernel
def add_line_forces(x: Array, h: float, table: Array, force: Array) -> bool:
    """Add (1/N) Σⱼ K(xᵢ − xⱼ) in 1D, on a mesh too short for an FFT to pay, if the table reaches across the cloud.

    The table holds K at the multiples of h, with K(0) in its middle.
    """
    count, middle, (low, widths) = x.shape[1], len(table) // 2, ranges(x)
    if not widths[0] / h + NODES < middle:
        return False
    nodes, strides = int(widths[0] / h) + NODES + 1, np.ones(1, np.int64)
    (first, weights), mass, field = stencils(x, low, h, strides), np.zeros(nodes), np.zeros(nodes)
    spread(first, weights, strides, mass)
    for j in range(nodes):
        add_multiple(field, mass[j] / count, table[middle - j :])
    pulls = np.empty(count)
    gather(first, weights, strides, field, pulls)
    add_multiple(force[0], 1.0, pulls)
    return True
