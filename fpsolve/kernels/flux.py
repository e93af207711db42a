"""The Scharfetter–Gummel scheme for φ = log(m / m_ref), on flat arrays of any dimension.

Along each axis, link i joins cell i to the next cell. The last link of a line wraps around to its first
cell, and a wall is such a link with rate zero.
"""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import inlined, kernel
from fpsolve.kernels.vectors import add_multiple, assign_multiple, exponentials, total

STEEPEST = 300.0  # exponents are held below this, so that no product of them overflows


class Links(NamedTuple):
    """The links of a grid: one row per axis. A jump is the value at the next cell minus that here."""

    layout: Indices  # for each axis: cells, stride in the flat array, and 1 if periodic
    rate: Array  # D / Δx²
    drift: Array  # the jump of U[m_ref] / D
    imbalance: Array  # the jump of log m_ref + U[m_ref] / D, which is zero at an equilibrium


@kernel
def from_next(values: Array, cells: int, stride: int, out: Array) -> None:
    """Give each cell the value of the next cell along an axis, cyclically."""
    assign_multiple(out[:-stride], 1.0, values[stride:])
    last = (cells - 1) * stride
    for line in range(0, len(out), cells * stride):
        for i in range(line, line + stride):
            out[i + last] = values[i]


@kernel
def from_previous(values: Array, cells: int, stride: int, out: Array) -> None:
    """Give each cell the value of the previous cell along an axis, cyclically."""
    assign_multiple(out[stride:], 1.0, values[:-stride])
    last = (cells - 1) * stride
    for line in range(0, len(out), cells * stride):
        for i in range(line, line + stride):
            out[i] = values[i + last]


@kernel
def jumps(layout: Indices, values: Array) -> Array:
    """Return the jump of `values` along each link. It is zero at a wall."""
    result = np.empty((len(layout), len(values)))
    for axis in range(len(layout)):
        cells, stride, jump = layout[axis, 0], layout[axis, 1], result[axis]
        from_next(values, cells, stride, jump)
        add_multiple(jump, -1.0, values)
        if not layout[axis, 2]:
            for line in range((cells - 1) * stride, len(values), cells * stride):
                for i in range(line, line + stride):
                    jump[i] = 0.0
    return result


@inlined
def link_terms(z: float, a: float) -> tuple[float, float, float, float]:
    """Return B(z)(eᵃ − 1), B(−z)(e⁻ᵃ − 1), B(z)eᵃ and B(−z)e⁻ᵃ, where B(z) = z / (eᶻ − 1).

    The work is done facing uphill, where B(|z|) = B(−|z|) e^(−|z|) needs no subtraction.
    """
    climb, rise = abs(z) + 1e-300, (a if z >= 0 else -a)
    # Lowering both exponents alike changes only terms of relative size exp(−STEEPEST).
    excess = max(min(climb, rise) - STEEPEST, 0.0)
    rise -= excess
    decay, decay_m1 = exponentials(excess - climb)
    grow, grow_m1 = exponentials(min(abs(rise), 2 * STEEPEST))
    shared = 1 / (decay_m1 * grow)
    downhill, shrink = -climb * grow * shared, decay_m1 * shared
    uphill, shrink_m1 = downhill * decay, -grow_m1 * shrink
    if rise < 0:
        grow, grow_m1, shrink, shrink_m1 = shrink, shrink_m1, grow, grow_m1
    if z >= 0:
        return uphill * grow_m1, downhill * shrink_m1, uphill * grow, downhill * shrink
    return downhill * shrink_m1, uphill * grow_m1, downhill * shrink, uphill * grow


@kernel
def slope(links: Links, phi: Array, shift: Array, out: Array, couplings: Array, scratch: Array) -> None:
    """Set φ′ᵢ = Σⱼ (D/Δx²) B(zᵢⱼ) expm1(μⱼ − μᵢ), with μ = φ + shift and shift = (U − U_ref) / D.

    couplings[0] and couplings[1] get ∂φ′ᵢ/∂φⱼ for the next and the previous cell j, at frozen shift.
    """
    jump_phi, jump_shift, behind = scratch[0], scratch[1], scratch[2]
    for i in range(len(out)):
        out[i] = 0.0
    for axis in range(len(links.layout)):
        cells, stride = links.layout[axis, 0], links.layout[axis, 1]
        rate, drift, imbalance = links.rate[axis], links.drift[axis], links.imbalance[axis]
        from_next(phi, cells, stride, jump_phi)
        from_next(shift, cells, stride, jump_shift)
        for i in range(len(out)):
            jump_shift[i] -= shift[i]
            jump_phi[i] = (jump_phi[i] - phi[i]) + jump_shift[i] + imbalance[i]
        upper = couplings[0, axis]
        for i in range(len(out)):
            here, there, ahead, back = link_terms(drift[i] + jump_shift[i], jump_phi[i])
            out[i] += rate[i] * here
            jump_phi[i], upper[i], jump_shift[i] = rate[i] * there, rate[i] * ahead, rate[i] * back
        from_previous(jump_shift, cells, stride, couplings[1, axis])
        from_previous(jump_phi, cells, stride, behind)
        for i in range(len(out)):
            out[i] += behind[i]


@kernel
def excess_mass(mass: Array, log_mass: Array, phi: Array, out: Array) -> float:
    """Set m − m_ref, with m ∝ m_ref e^φ of mass one, to full relative accuracy. Return Σ m_ref e^φ − 1."""
    for i in range(len(out)):
        large = phi[i] > 30
        power, power_m1 = exponentials(phi[i] + log_mass[i] if large else phi[i])
        out[i] = power - mass[i] if large else mass[i] * power_m1
    surplus = total(out)
    for i in range(len(out)):
        out[i] = (out[i] - surplus * mass[i]) * (1 / (1 + surplus))
    return surplus


@kernel
def typical_differences(links: Links, phi: Array, rows: Indices, exponents: Array, weights: Array) -> Array:
    """Return two measures of coarseness, in shape (2, entries, axes), as root mean squares under the weights.

    The first is the jump of log m or log m_ref to a neighbour. The second is the root of a bound on the second
    difference of log(hᵖm_ref).
    """
    result, back = np.zeros((2, len(rows), len(links.layout))), np.empty((3, weights.shape[1]))
    for k in range(len(rows)):
        own, power = jumps(links.layout, phi[rows[k]]), max(abs(exponents[k]), 1.0)
        for axis in range(len(links.layout)):
            cells, stride = links.layout[axis, 0], links.layout[axis, 1]
            ahead, drift, rate = own[axis], links.drift[axis], links.rate[axis]
            from_previous(ahead, cells, stride, back[0])
            from_previous(drift, cells, stride, back[1])
            from_previous(rate, cells, stride, back[2])
            for i in range(len(ahead)):
                steepest = max(abs(drift[i]), abs(ahead[i] - drift[i]), abs(back[1, i]), abs(back[0, i] - back[1, i]))
                bend = power * abs(ahead[i] - back[0, i]) + abs(drift[i] - back[1, i])
                result[0, k, axis] += weights[k, i] * steepest**2
                result[1, k, axis] += weights[k, i] * bend * (rate[i] > 0) * (back[2, i] > 0)
        result[:, k] /= total(weights[k]) + 1e-300
    return np.sqrt(result)
