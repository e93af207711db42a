"""Lᵖ norms of h = e^φ that keep their relative accuracy when φ is tiny."""

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import inlined, kernel
from fpsolve.kernels.vectors import exponentials, gibbs_weights, total

VANISHED = -1e200  # stands for the logarithm of a mass of zero, so that sums over φ stay numbers
OVERSTEP, NUDGE = 1.2, 1e-3  # of a Newton step, so that it brackets the root; of log s, for a slope


@inlined
def _divergence(log_mass: float, phi: float, p: float) -> float:
    """Return m (hᵖ − 1 − p(h − 1)) / (p(p − 1)), which is positive and about mφ²/2, for every real p.

    It is m times the divided difference of s ↦ e^(sφ) at 0, 1 and p. Of the two ways to take that, the one
    used does not divide by a small number; its Taylor series serves where the terms would cancel.
    """
    pivot = 1.0 if p > 0.5 else 0.0
    mass, density = exponentials(log_mass)[0], exponentials(log_mass + phi)[0]
    base, gap = (density if p > 0.5 else mass), p - pivot + 1e-30
    far = exponentials(log_mass + p * phi)[0] - base
    outer = (base * exponentials(gap * phi)[1] if abs(gap * phi) < 1 else far) * (1 / gap)
    inner = mass * exponentials(phi)[1] if abs(phi) < 1 else density - mass
    a, b = phi, p * phi
    second = a + b
    third = a * a + b * second
    fourth = a * a * a + b * third
    fifth = a * a * a * a + b * fourth
    series = 1 / 2 + second * (1 / 6) + third * (1 / 24) + fourth * (1 / 120) + fifth * (1 / 720)
    small = max(abs(a), abs(b)) < 3e-3
    return mass * phi * phi * series if small else (outer - inner) * (1 / (p - 1 + pivot))


@kernel
def divergences(log_mass: Array, phi: Array, p: float, out: Array) -> float:
    """Set `out` to what each cell adds to |log‖h‖_p| / |p − 1|, in proportion. Return that ratio itself.

    With G the sum of the divergences, and mass one, ∫hᵖ dm = 1 + p(p − 1)G. At p = 1 the ratio is the
    relative entropy.
    """
    for i in range(len(out)):
        out[i] = _divergence(log_mass[i], phi[i], p)
    summed = total(out)
    surplus = p * (p - 1) * summed
    if -0.9 < surplus < 1e100:
        return float(summed * (np.log1p(surplus) / surplus if abs(surplus) > 1e-20 else 1.0))
    return gibbs_weights(log_mass, p, phi, out) / (p * (p - 1))


@kernel
def norm_ratios(log_mass: Array, phi: Array, rows: Indices, exponents: Array) -> Array:
    """Return log‖h‖_p / (p − 1) for each pair of a row of φ and an exponent, or NaN if p ≤ 0 meets a zero."""
    result, spare = np.empty(len(rows)), np.empty(len(log_mass))
    for k, row in enumerate(rows):
        result[k] = divergences(log_mass, phi[row], exponents[k], spare)
        if exponents[k] <= 0 and phi[row].min() < VANISHED / 2:
            result[k] = np.nan
    return result


@kernel
def norm_integrands(log_mass: Array, phi: Array, rows: Indices, exponents: Array) -> Array:
    """Return what each cell adds to log‖h‖_p, in proportion, for each pair of a row of φ and an exponent."""
    result = np.empty((len(rows), len(log_mass)))
    for k, row in enumerate(rows):
        divergences(log_mass, phi[row], exponents[k], result[k])
    return result


@kernel
def sharp_distance(log_mass: Array, phi: Array, side: float, bound: float, guess: float, stride: float) -> float:
    """Return the s > 0 at which |log‖h‖_q| = bound for q = 1 + side × s, or infinity if there is none.

    The gap log|log‖h‖_q| − log(bound) grows with log s. It is bracketed from a guess, in steps of `stride` times
    the gap that double, then closed by the Illinois method.
    """
    if (side * phi).max() <= bound:
        return np.inf
    spare = np.empty(len(phi))
    a = b = gap_a = gap_b = 0.0
    u = np.log(guess)
    for attempt in range(300):
        gap = u + np.log(divergences(log_mass, phi, 1 + side * np.exp(u), spare) / bound)
        if abs(gap) < 2e-15 or not abs(u) < 600:
            break
        if gap_a * gap_b < 0 and gap * gap_b > 0:
            gap_a /= 2
        else:
            a, gap_a = b, gap_b
        b, gap_b = u, gap
        if gap_a * gap_b >= 0:
            u = b - np.sign(gap) * min(abs(gap) * stride * 2.0**attempt, 30.0)
        elif abs(a - b) > 2e-15 * max(abs(b), 1.0):
            u = b - gap_b * (b - a) / (gap_b - gap_a)
        else:
            break
    return float(np.exp(u)) if u < 600 else np.inf


@kernel
def sharp_distances(
    log_mass: Array, phi: Array, rows: Indices, side: float, bounds: Array, guesses: Array, conditions: Array
) -> None:
    """Replace guesses of `sharp_distance`, and of d log s/d log(bound), for pairs of a row of φ and a bound."""
    spare = np.empty(len(log_mass))
    for k, row in enumerate(rows):
        s = guesses[k] = sharp_distance(log_mass, phi[row], side, bounds[k], guesses[k], OVERSTEP * conditions[k])
        if s < np.inf:
            s *= np.exp(NUDGE)
            rise = np.log(s * divergences(log_mass, phi[row], 1 + side * s, spare) / bounds[k])
            conditions[k] = NUDGE / max(rise, 1e-15)
