"""One step of the linearly implicit Euler method, extrapolated to high order."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import compile_as, driver, in_place, spliced
from fpsolve.kernels.deferred import PLAIN, REACH, Correction, corrected_slope
from fpsolve.kernels.field import Field, apply_field, for_any_field
from fpsolve.kernels.flux import Links, excess_mass, slope
from fpsolve.kernels.implicit import Factors, factorise, substitute
from fpsolve.kernels.vectors import add_multiple, assign_multiple, dot, largest, weighted_dot
from fpsolve.runtime.threads import side_by_side

CACHED = 1024  # cells that are summed at a time
FADED = 1e-155  # below this φ² underflows, and φ is set to zero


class System(NamedTuple):
    """The scheme on one grid, about a reference density m_ref."""

    links: Links
    mass: Array
    log_mass: Array
    modes: Array  # the part Σ gainₖ modeₖ modeₖᵀ of the mean field is taken implicitly
    gains: Array
    mirrors: Indices  # permutations of the cells that leave the flow unchanged
    correction: Correction = PLAIN
    smallest: float = FADED  # the size of φ below which steps need not keep its relative accuracy


class Scheme:
    """Base of the dynamics whose φ′ is more than `slope` under a mean field. They run between compiled kernels."""

    stateless = False  # whether `slope` may run on several threads at once

    def slope(self, t: float, phi: Array, out: Array, couplings: Array, scratch: Array) -> None:
        """Set φ′, and the couplings of a tridiagonal approximation to its Jacobian, as `flux.slope` does."""
        raise NotImplementedError

    def tidy(self, phi: Array) -> None:
        """Restore, in place, what a step keeps only to its tolerance. The total mass is restored afterwards."""


class Workspace(NamedTuple):
    """The arrays that steps work in. The last four have one part for each thread."""

    rows: Array  # the new φ, its defect, φ′ at the start, and the change that each sequence of substeps makes
    couplings: Array
    lowrank: Array  # pushes and probes of the implicit modes
    own: Array  # a point, φ′ there, m − m_ref, and the shift of U/D
    scratch: Array
    chains: Array
    updates: Array


def workspace(system: System, order: int, threads: int = 1) -> Workspace:
    (d, size), modes = system.links.rate.shape, len(system.modes)
    corrected = len(system.correction.cells) > 0
    padding = 2 * REACH * size // min(system.links.layout[:, 0].tolist())
    return Workspace(
        np.empty((3 + order, size)),
        np.empty((4 if corrected else 2, d, size)),
        np.empty((2, modes, size)),
        np.empty((threads, 4, size)),
        np.empty((threads, 4, size + padding) if corrected else (threads, 2, size)),
        np.empty((threads, d, 4, size)),
        np.empty((threads, modes, size)),
    )


@driver
def step(
    field: Field | Scheme, system: System, phi: Array, t: float, dt: float, fading: float, work: Workspace
) -> None:
    """Put φ(t + dt) in the first row, and its difference from the next lower order in the second.

    For k = 1 … order, take k substeps δ = (I − hJ)⁻¹ h φ′ of size h = dt/k, and extrapolate to h = 0.
    J need not be exact for the order to hold. The substeps are taken for e^(λt) φ, where λ is most of the rate at
    which φ decays, so that an exponential decay needs few steps. λ dt is at most `fading`, which is below one.
    """
    first, own, pushes, probes = work.rows[2], work.own[0], work.lowrank[0], work.lowrank[1]
    _rate(field, system, t, phi, first, work.couplings, own, work.scratch[0])
    for k in range(len(pushes)):  # the derivative of φ′ as the shift moves along a mode
        size = 1e-6 / largest(system.modes[k])
        assign_multiple(own[0], 1.0, own[3])
        add_multiple(own[0], size, system.modes[k])
        _slope(system, phi, own[0], own[1], work.couplings[:0], work.scratch[0])
        add_multiple(own[1], -1.0, first)
        assign_multiple(pushes[k], 1 / size, own[1])
        _probe(system, k, own[2], probes[k])
    _all_sequences(field, system, phi, t, dt, _decay(system, phi, first, fading / dt), work)
    _extrapolate(phi, work.rows)


def _sequences(
    field: Field | Scheme,
    system: System,
    phi: Array,
    t: float,
    dt: float,
    decay: float,
    work: Workspace,
    thread: int = 0,
) -> None:
    """Take those sequences of substeps that fall to a thread. They are dealt out to and fro, the longest first."""
    layout, order, threads, own = system.links.layout, len(work.rows) - 3, len(work.own), work.own[thread]
    factors = Factors(work.chains[thread], work.updates[thread], work.couplings[2:], own[2])
    point, delta, pushes, probes = own[0], own[1], work.lowrank[0], work.lowrank[1]
    for k in range(1, order + 1):
        if (order - k) % (2 * threads) not in (thread, 2 * threads - 1 - thread):
            continue
        h, change = dt / k, work.rows[2 + k]
        longer, fade = h / (1 - h * decay), np.expm1(-h * decay)  # I − h(J + λ) is a multiple of I − longer × J
        factorise(layout, work.couplings, pushes, probes, longer, factors)
        _begin(phi, work.rows[2], point, delta, change)
        for done in range(k):
            if done:
                _rate(field, system, t + done * h, point, delta, work.couplings[:0], own, work.scratch[thread])
            if decay:
                add_multiple(delta, decay, point)
            substitute(layout, factors, probes, delta)
            _move(phi, longer * (1 + fade), delta, fade, point, change)


_any_sequences = for_any_field(_sequences)


def _all_sequences(
    field: Field | Scheme, system: System, phi: Array, t: float, dt: float, decay: float, work: Workspace
) -> None:
    side_by_side(lambda thread: _any_sequences(field, system, phi, t, dt, decay, work, thread), len(work.own))


def _rate(
    field: Field | Scheme,
    system: System,
    t: float,
    phi: Array,
    out: Array,
    couplings: Array,
    own: Array,
    scratch: Array,
) -> None:
    """Set φ′, and its couplings unless they are empty."""
    if isinstance(field, Scheme):
        field.slope(t, phi, out, couplings, scratch)
    else:
        _gradient_rate(field, system, t, phi, out, couplings, own, scratch)  # type: ignore[no-untyped-call]


def _gradient_rate(field, system, t, phi, out, couplings, own, scratch):  # type: ignore[no-untyped-def]
    excess, shift = own[2], own[3]
    excess_mass(system.mass, system.log_mass, phi, excess)
    apply_field(field, excess, shift)
    _slope(system, phi, shift, out, couplings, scratch)


# Compiled code only ever meets a plain mean field, and one thread.
compile_as(_rate, _gradient_rate)
compile_as(_all_sequences, _sequences)


@spliced
def _slope(system: System, phi: Array, shift: Array, out: Array, couplings: Array, scratch: Array) -> None:
    if len(system.correction.cells):
        corrected_slope(system.links.layout, system.links.rate, system.correction, phi, shift, out, couplings, scratch)
    else:
        slope(system.links, phi, shift, out, couplings, scratch)


@in_place
def _probe(system: System, k: int, excess: Array, probe: Array) -> None:
    """Set the probe with which a change δφ shifts U/D by modeₖ (probe · δφ)."""
    mode = system.modes[k]
    mean = dot(mode, system.mass) + dot(mode, excess)
    for i in range(len(probe)):
        probe[i] = system.gains[k] * (system.mass[i] + excess[i]) * (mode[i] - mean)


@in_place
def _decay(system: System, phi: Array, rate: Array, most: float) -> float:
    """Return λ: most of the Rayleigh quotient −∫φφ′ dm_ref / ∫φ² dm_ref, and all of it if one mode is left."""
    overlap = -weighted_dot(system.mass, phi, rate)
    quotient = overlap / weighted_dot(system.mass, phi, phi)
    purity = quotient * overlap / weighted_dot(system.mass, rate, rate)  # the squared cosine between φ and φ′
    return min(quotient * (0.8 + 0.2 * purity**4), most) if quotient > 0 and purity < 2 else 0.0


@in_place
def _begin(phi: Array, rate: Array, point: Array, delta: Array, change: Array) -> None:
    for i in range(len(phi)):
        point[i], delta[i], change[i] = phi[i], rate[i], 0.0


@in_place
def _move(phi: Array, factor: float, delta: Array, fade: float, point: Array, change: Array) -> None:
    """Take a substep. Summing the changes apart from φ keeps their last digits, which extrapolation magnifies."""
    for i in range(len(phi)):
        change[i] += factor * delta[i] + fade * point[i]
        point[i] = phi[i] + change[i]


@in_place
def _extrapolate(phi: Array, rows: Array) -> None:
    order = len(rows) - 3
    for first in range(0, len(phi), CACHED):
        part = slice(first, first + CACHED)
        new, defect = rows[0][part], rows[1][part]
        for k in range(1, order + 1):
            # The Lagrange weight of h = dt/k at 0. Without k = 1 it would be (k − 1)/k of this.
            weight, change = 1.0, rows[2 + k][part]
            for j in range(1, order + 1):
                weight *= k / (k - j) if j != k else 1.0
            for i in range(len(new)):
                new[i] = (new[i] if k > 1 else 0.0) + weight * change[i]
                defect[i] = (defect[i] if k > 1 else 0.0) + weight / k * change[i]
        add_multiple(new, 1.0, phi[part])
