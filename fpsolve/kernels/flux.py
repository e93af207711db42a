"""The Scharfetter–Gummel scheme for φ = log(m / m_ref), on flat arrays of any dimension.

Along each axis, link i joins cell i to the next cell. The last link of a line wraps around to its first
cell, and a wall is such a link with rate zero.
"""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place, inlined, kernel, unsigned
from fpsolve.kernels.vectors import add_multiple, assign_multiple, bounded_exponentials, exponentials, total

STEEPEST = 300.0  # exponents are held below this, so that no product of them overflows
LEAST_EXPONENT = -700.0  # that `bounded_exponentials` takes
LARGE = 30.0  # a φ beyond which m is found from its logarithm, since m_ref may have underflowed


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
        _close_walls(layout[axis], jump)
    return result


@kernel
def gibbs_links(layout: Indices, spacing: Array, diffusion: float, potential: Array) -> tuple[Array, Array, Array]:
    """Return the rates, drifts and imbalances of the links about the Gibbs state of a potential U/D."""
    rate = np.empty((len(layout), len(potential)))
    for axis in range(len(layout)):
        for i in range(len(potential)):
            rate[axis, i] = diffusion / spacing[axis] ** 2
        _close_walls(layout[axis], rate[axis])
    return rate, jumps(layout, potential), np.zeros(rate.shape)


@in_place
def _close_walls(layout: Indices, values: Array) -> None:
    cells, stride = layout[0], layout[1]
    for line in range((cells - 1) * stride, 0 if layout[2] else len(values), cells * stride):
        for i in range(line, line + stride):
            values[i] = 0.0


@inlined
def _exchange(
    rate: float, drift: float, imbalance: float, jump_phi: float, jump_shift: float
) -> tuple[float, float, float, float]:
    """Return the rate times B(z)(eᵃ − 1), B(−z)(e⁻ᵃ − 1), B(z)eᵃ and B(−z)e⁻ᵃ, for the jumps z of U/D and a of μ.

    B(z) = z / (eᶻ − 1) is found facing uphill, where B(|z|) = B(−|z|) e^(−|z|) needs no subtraction.
    """
    z, a = drift + jump_shift, jump_phi + jump_shift + imbalance
    height, rise = abs(z) + 1e-300, (a if z >= 0 else -a)
    # Lowering both exponents alike changes only terms of relative size exp(−STEEPEST).
    excess = max(min(height, rise) - STEEPEST, 0.0)
    decay, decay_m1 = bounded_exponentials(max(excess - height, LEAST_EXPONENT))
    grow, grow_m1 = bounded_exponentials(min(abs(a) - excess, 2 * STEEPEST))
    base = -rate * (height / (decay_m1 * grow))  # rate × B(−|z|) e^(−|a|)
    ahead, back = (base * grow, base) if a >= 0 else (base, base * grow)
    ahead, back = (ahead * decay, back) if z >= 0 else (ahead, back * decay)
    signed = grow_m1 if a >= 0 else -grow_m1
    return ahead * signed, -back * signed, ahead * (grow if a >= 0 else 1.0), back * (1.0 if a >= 0 else grow)


@in_place
def slope(links: Links, phi: Array, shift: Array, out: Array, couplings: Array, scratch: Array) -> None:
    """Set φ′ᵢ = Σⱼ (D/Δx²) B(zᵢⱼ) expm1(μⱼ − μᵢ), with μ = φ + shift and shift = (U − U_ref) / D.

    Unless `couplings` is empty, its two rows get ∂φ′ᵢ/∂φⱼ for the next and the previous cell j, at frozen shift.
    """
    if len(couplings):
        _sum_links(links, phi, shift, out, couplings, scratch, True)
    else:
        _sum_links(links, phi, shift, out, couplings, scratch, False)


@inlined
def _sum_links(
    links: Links, phi: Array, shift: Array, out: Array, couplings: Array, scratch: Array, coupled: bool
) -> None:
    size, here, there = len(out), scratch[0], scratch[1]
    for axis in range(len(links.layout)):
        cells, stride, periodic = links.layout[axis, 0], links.layout[axis, 1], links.layout[axis, 2]
        rate, drift, imbalance = links.rate[axis], links.drift[axis], links.imbalance[axis]
        # One long loop vectorises. It joins each line to the following one, so the ends are set right afterwards.
        for i in range(unsigned(size - stride)):
            j = i + unsigned(stride)
            terms = _exchange(rate[i], drift[i], imbalance[i], phi[j] - phi[i], shift[j] - shift[i])
            here[i], there[j] = terms[:2]
            if coupled:
                couplings[0, axis, i], couplings[1, axis, j] = terms[2:]
        for line in range(0, size, cells * stride):
            for j in range(unsigned(line), unsigned(line + stride)):
                i, terms = j + unsigned((cells - 1) * stride), (0.0, 0.0, 0.0, 0.0)
                if periodic:
                    terms = _exchange(rate[i], drift[i], imbalance[i], phi[j] - phi[i], shift[j] - shift[i])
                here[i], there[j] = terms[:2]
                if coupled:
                    couplings[0, axis, i], couplings[1, axis, j] = terms[2:]
        for i in range(size):
            out[i] = (out[i] if axis else 0.0) + (here[i] + there[i])


@in_place
def excess_mass(mass: Array, log_mass: Array, phi: Array, out: Array) -> float:
    """Set m − m_ref, with m ∝ m_ref e^φ of mass one, to full relative accuracy. Return Σ m_ref e^φ − 1."""
    for i in range(len(out)):
        large = phi[i] > LARGE
        power, power_m1 = exponentials(phi[i] + log_mass[i] if large else phi[i])
        out[i] = power - mass[i] if large else mass[i] * power_m1
    surplus = total(out)
    for i in range(len(out)):
        out[i] = (out[i] - surplus * mass[i]) * (1 / (1 + surplus))
    return surplus
