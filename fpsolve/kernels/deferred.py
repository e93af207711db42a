"""Deferred correction: the Scharfetter–Gummel scheme with its truncation error taken out, where the flow is smooth.

Along each axis, and to second order in the jumps of μ, the scheme reads

    φ′ = (D/Δx²) (δ²μ + (δφ − z) δμ + ((z/2) coth(z/2) − 1) δ²μ),

with central differences δ and z = δU_ref/D. Its corrected form has differences of order 16, and the last term,
the diffusion that exponential fitting adds, acts on δ¹⁶μ alone. μ = 0 is still exactly steady. The implicit solves
keep the three-point rates of the plain scheme, divided by a tridiagonal M that is near the identity.
"""

import math
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place, inlined, kernel, unsigned
from fpsolve.kernels.flux import LEAST_EXPONENT
from fpsolve.kernels.vectors import bounded_exponentials

REACH = 8  # cells on each side
BLEND = 0.1  # without drift, M = 1 + BLEND δ²
UPWIND_BLEND, UPWIND_SKEW = 0.24, 0.15  # what M gains, on both sides and on one, as the fluxes turn upwind
STILL = 1e-6  # a z² below which the share of upwinding, 0/0 at z = 0, is taken smoothly to zero

_K = np.arange(1, REACH + 1)
_BINOMIALS = np.array([(-1) ** (k + 1) * math.comb(2 * REACH, REACH + k) for k in _K]) / math.comb(2 * REACH, REACH)
FIRST, SECOND, HIGHEST = _BINOMIALS / _K, 2 * _BINOMIALS / _K**2, 2 * _BINOMIALS / REACH


class Correction(NamedTuple):
    """What the corrected scheme needs, with one row for each axis. The plain scheme has no rows.

    Each row lists the cells with its own axis first, so that one long loop serves all lines.
    """

    cells: Indices
    drift: Array  # z
    fitting: Array  # (z/2) coth(z/2) − 1
    parabolic: bool = False  # whether φ goes on as a parabola; a quartic makes long steps unstable at a fast outflow


PLAIN = Correction(np.empty((0, 0), np.int64), np.empty((0, 0)), np.empty((0, 0)))


@kernel
def correction_for(layout: Indices, potential: Array) -> tuple[Indices, Array, Array]:
    """Return the parts of the correction about the Gibbs state of a potential U/D."""
    d, size = len(layout), len(potential)
    cells, drift, fitting = np.empty((d, size), np.int64), np.empty((d, size)), np.empty((d, size))
    for axis in range(d):
        count, stride = layout[axis, 0], layout[axis, 1]
        lines, done = size // count, 0
        for cell in range(count):
            for line in range(cell * stride, size, count * stride):
                for i in range(line, line + stride):
                    cells[axis, done], done = i, done + 1
        padded = np.empty(size + 2 * REACH * lines)
        for i in range(size):
            padded[REACH * lines + i] = potential[cells[axis, i]]
        _pad(padded, size, lines, layout[axis, 2], False)
        _differentiate(padded, lines, drift[axis])
        for i in range(size):
            fitting[axis, i] = _fitted(drift[axis, i]) - 1
    return cells, drift, fitting


@in_place
def corrected_slope(
    layout: Indices,
    rates: Array,
    terms: Correction,
    phi: Array,
    shift: Array,
    out: Array,
    couplings: Array,
    pads: Array,
) -> None:
    """Set φ′, and the couplings unless they are empty, as `flux.slope` does. Two more rows get M."""
    size, long_phi, long_mu, speed, change = len(out), pads[0], pads[1], pads[2, : len(out)], pads[3, : len(out)]
    for axis in range(len(layout)):
        cells, drift, fitting, rate = terms.cells[axis], terms.drift[axis], terms.fitting[axis], rates[axis, 0]
        lines, periodic = size // layout[axis, 0], layout[axis, 2]
        s, inner_phi, inner_mu = unsigned(lines), long_phi[REACH * lines :], long_mu[REACH * lines :]
        for i in range(size):
            cell = unsigned(cells[i] if axis else i)
            inner_phi[i], inner_mu[i] = phi[cell], phi[cell] + shift[cell]
        _pad(long_phi, size, lines, periodic, terms.parabolic)
        _pad(long_mu, size, lines, periodic, terms.parabolic)
        _differentiate(long_phi, lines, speed)
        for i in range(unsigned(size)):
            middle, first, second, highest = i + unsigned(REACH) * s, 0.0, 0.0, 0.0
            for k in range(REACH):
                ahead, behind = long_mu[middle + unsigned(k + 1) * s], long_mu[middle - unsigned(k + 1) * s]
                bend = (ahead + behind) - 2 * long_mu[middle]
                first, second = first + FIRST[k] * (ahead - behind), second + SECOND[k] * bend
                highest += HIGHEST[k] * bend
            change[i] = rate * (second + (speed[i] - drift[i]) * first + fitting[i] * highest)
            speed[i] += first - drift[i]
        for i in range(size):
            cell = unsigned(cells[i] if axis else i)
            out[cell] = change[i] + (out[cell] if axis else 0.0)
        if len(couplings):
            _couple(cells, speed, rate, 0 if periodic else lines, couplings, axis, change)


@in_place
def _couple(cells: Indices, speed: Array, rate: float, rim: int, couplings: Array, axis: int, even: Array) -> None:
    """Set the Scharfetter–Gummel rates B(∓v), for the drift v that carries small changes of φ, and the entries of M.

    Divided by M, three-point differences respond to short waves about as the long ones do. If they responded less,
    long steps would be unstable. The `rim` cells at each end have no neighbour beyond, and keep only the drift.
    """
    upper, lower = couplings[0, axis], couplings[1, axis]
    blend_upper, blend_lower = couplings[2, axis], couplings[3, axis]
    for i in range(len(cells)):
        even[i] = _fitted(speed[i])
    for i in range(len(cells)):
        cell = unsigned(cells[i])
        upwind = (even[i] - 1) * speed[i] / (speed[i] ** 2 + STILL)  # from −½ to ½
        upper[cell], lower[cell] = rate * (even[i] + speed[i] / 2), rate * (even[i] - speed[i] / 2)
        blend = BLEND + UPWIND_BLEND * abs(upwind)
        blend_upper[cell], blend_lower[cell] = blend + UPWIND_SKEW * upwind, blend - UPWIND_SKEW * upwind
    for i in range(rim):
        first, last = cells[i], cells[-1 - i]
        upper[first], lower[last] = rate * speed[i], -rate * speed[-1 - i]
        lower[first] = blend_upper[first] = blend_lower[first] = 0.0
        upper[last] = blend_upper[last] = blend_lower[last] = 0.0


@inlined
def _fitted(z: float) -> float:
    """Return (z/2) coth(z/2), which is the mean of B(z) and B(−z)."""
    size = abs(z) + 1e-300
    return -size / bounded_exponentials(max(-size, LEAST_EXPONENT))[1] - size / 2


@in_place
def _differentiate(padded: Array, lines: int, out: Array) -> None:
    s = unsigned(lines)
    for i in range(unsigned(len(out))):
        middle, first = i + unsigned(REACH) * s, 0.0
        for k in range(REACH):
            first += FIRST[k] * (padded[middle + unsigned(k + 1) * s] - padded[middle - unsigned(k + 1) * s])
        out[i] = first


@in_place
def _pad(padded: Array, size: int, lines: int, periodic: int, parabolic: bool) -> None:
    """Continue each line beyond both ends: round its period, or as the parabola or quartic through its last cells."""
    for k in range(REACH):
        for row, inward in (((REACH - 1 - k) * lines, lines), (size + (REACH + k) * lines, -lines)):
            if periodic:
                source = row + (size if inward > 0 else -size)
                for j in range(lines):
                    padded[unsigned(row + j)] = padded[unsigned(source + j)]
                continue
            for j in range(row, row + lines):
                a, b, c = (
                    padded[unsigned(j + inward)],
                    padded[unsigned(j + 2 * inward)],
                    padded[unsigned(j + 3 * inward)],
                )
                d, e = padded[unsigned(j + 4 * inward)], padded[unsigned(j + 5 * inward)]
                padded[unsigned(j)] = 3 * (a - b) + c if parabolic else 5 * (a - d) + (10 * (c - b) + e)
