"""Hamiltonian transport on an (x, v) grid, by fifth-order upwind-biased differences."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import inlined, kernel

GHOSTS = 3


@inlined
def _carried(speed: float, a: float, b: float, c: float, here: float, d: float, e: float, f: float) -> float:
    """Return −speed × Δ ∂μ from seven values in a row: the sixth-order difference, damped by |speed| δ⁶μ/60."""
    centred = 45 * (d - c) - 9 * (e - b) + (f - a)
    sixth = 15 * ((c - here) + (d - here)) - 6 * ((b - here) + (e - here)) + ((a - here) + (f - here))
    return (abs(speed) * sixth - speed * centred) * (1 / 60)


@kernel
def add_transport(mu: Array, speeds: Array, pulls: Array, periodic: bool, out: Array, couplings: Array) -> None:
    """Add −v ∂ₓμ + U′ ∂ᵥμ to `out`, where `speeds` is v/Δx and `pulls` is −U′/Δv.

    Beyond the box μ keeps its last value. The rates of first-order upwinding become the couplings along x, and
    are added to those along v.
    """
    nx, nv = len(pulls), len(speeds)
    table, line = mu.reshape(nx, nv), np.empty(nv + 2 * GHOSTS)
    rows = np.arange(-GHOSTS, nx + GHOSTS)
    for k in range(len(rows)):
        rows[k] = rows[k] % nx if periodic else min(max(rows[k], 0), nx - 1)
    for i in range(nx):
        a, b, c, here = table[rows[i]], table[rows[i + 1]], table[rows[i + 2]], table[i]
        d, e, f = table[rows[i + 4]], table[rows[i + 5]], table[rows[i + 6]]
        first, last, pull = i * nv, (i + 1) * nv, pulls[i]
        rate = out[first:last]
        for j in range(nv):
            line[j + GHOSTS] = here[j]
            rate[j] += _carried(speeds[j], a[j], b[j], c[j], here[j], d[j], e[j], f[j])
        line[:GHOSTS], line[-GHOSTS:] = here[0], here[-1]
        for j in range(nv):
            rate[j] += _carried(pull, line[j], line[j + 1], line[j + 2], here[j], line[j + 4], line[j + 5], line[j + 6])
        for side, way in enumerate((-1.0, 1.0)):
            along_x, along_v = couplings[side, 0, first:last], couplings[side, 1, first:last]
            for j in range(nv):
                along_x[j] = max(way * speeds[j], 0.0)
                along_v[j] += max(way * pull, 0.0)
