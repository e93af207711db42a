"""Adaptive steps of the linearly implicit Euler method, extrapolated to high order."""

from typing import NamedTuple

import numpy as np
from numba.extending import overload

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import driver, kernel
from fpsolve.kernels.field import Field, apply_field, for_any_field
from fpsolve.kernels.flux import Links, excess_mass, slope
from fpsolve.kernels.implicit import Factors, factorise, substitute
from fpsolve.kernels.vectors import (
    add_multiple,
    assign_multiple,
    dot,
    gibbs_weights,
    largest,
    root_mean_square,
)

TAIL_TOLERANCE = 0.3  # the step error allowed in φ where no integrand has weight
REPLAY_SLACK = 2.0  # by how much a step that another grid chose may exceed the tolerance
FADED = 1e-155  # below this φ² underflows, and φ is set to zero


class System(NamedTuple):
    """The scheme on one grid, about a reference density m_ref."""

    links: Links
    mass: Array
    log_mass: Array
    modes: Array  # the part Σ gainₖ modeₖ modeₖᵀ of the mean field is taken implicitly
    gains: Array
    mirrors: Indices  # permutations of the cells that leave the flow unchanged
    smallest: float = FADED  # the size of φ below which steps need not keep its relative accuracy


class Scheme:
    """Base of the dynamics whose φ′ is more than `slope` under a mean field. They run between compiled kernels."""

    def slope(self, t: float, phi: Array, out: Array, couplings: Array, scratch: Array) -> None:
        """Set φ′, and the couplings of a tridiagonal approximation to its Jacobian, as `flux.slope` does."""
        raise NotImplementedError

    def tidy(self, phi: Array) -> None:
        """Restore, in place, what a step keeps only to its tolerance. The total mass is restored afterwards."""


class Plan(NamedTuple):
    """Where steps must end, and how accurate they must be."""

    stops: Array
    slots: Indices  # the snapshot that each stop fills, or −1
    exponents: Array  # errors are weighted by hᵖm_ref for each of these p
    tolerance: float
    order: int
    replay: bool  # whether to try for each stop in one step


class Record(NamedTuple):
    """What a march leaves behind."""

    clock: Array  # the time, the next step size, the next stop, the mass defect so far, and the largest step error
    snapshots: Array
    envelope: Array  # the largest log m that each cell has had
    step_ends: Array


@for_any_field
def advance(field: Field | Scheme, system: System, plan: Plan, phi: Array, record: Record) -> int:
    """Step φ towards the last stop, for at most len(step_ends) attempts. Return the steps taken."""
    size, d, clock = len(phi), len(system.links.layout), record.clock
    work, couplings = np.empty((12, size)), np.empty((2, 2, d, size))
    factors = Factors(np.empty((d, 4, size)), np.empty_like(system.modes))
    lowrank, taken = np.empty((2, len(system.modes), size)), 0
    new, defect, spare = work[0], work[1], work[2]
    for _ in range(len(record.step_ends)):
        t, stop = clock[0], int(clock[2])
        if stop == len(plan.stops):
            break
        # Equal steps to the stop leave no sliver at the end.
        pieces = max(1.0, np.ceil((plan.stops[stop] - t) / clock[1] - 0.05))
        dt = (plan.stops[stop] - t) / pieces
        _step(field, system, plan.order, phi, t, dt, work, couplings, factors, lowrank)
        relative = _step_error(system, plan, new, defect, spare)
        error = max(relative / plan.tolerance, largest(defect) / TAIL_TOLERANCE) + 1e-30
        accepted = error <= (REPLAY_SLACK if clock[1] == np.inf else 1.0) or plan.tolerance == np.inf
        growth = min(5.0, max(0.1, 0.85 * error ** (-1 / plan.order))) if error < np.inf else 0.1
        clock[1] = max(dt * growth, clock[1] if accepted and growth > 1 else 0.0)
        if not accepted:
            continue
        _tidy(field, new)
        clock[3] += abs(_accept(system, new, phi, record.envelope, spare))
        clock[4] = max(clock[4], relative)
        clock[0] = record.step_ends[taken] = t + dt if pieces > 1 else plan.stops[stop]
        taken += 1
        if pieces == 1:
            if plan.slots[stop] >= 0:
                assign_multiple(record.snapshots[plan.slots[stop]], 1.0, phi)
            clock[2] += 1
            if plan.replay:
                clock[1] = np.inf
    return taken


@driver
def _step(
    field: Field | Scheme,
    system: System,
    order: int,
    phi: Array,
    t: float,
    dt: float,
    work: Array,
    couplings: Array,
    factors: Factors,
    lowrank: Array,
) -> None:
    """Put φ(t + dt) in work[0], and its difference from the next lower order in work[1].

    For k = 1 … order, take k substeps δ = (I − hJ)⁻¹ h φ′ of size h = dt/k, and extrapolate to h = 0.
    J need not be exact for the order to hold.
    """
    new, defect, first, change, delta = work[0], work[1], work[2], work[3], work[4]
    point, excess, shift, scratch = work[5], work[6], work[7], work[8:]
    layout, pushes, probes = system.links.layout, lowrank[0], lowrank[1]
    _rate(field, system, t, phi, first, couplings[0], work)
    _begin(system, excess, probes, new, defect)
    for k in range(len(pushes)):  # the derivative of φ′ as the shift moves along a mode
        size = 1e-6 / largest(system.modes[k])
        assign_multiple(point, 1.0, shift)
        add_multiple(point, size, system.modes[k])
        slope(system.links, phi, point, delta, couplings[1], scratch)
        add_multiple(delta, -1.0, first)
        assign_multiple(pushes[k], 1 / size, delta)
    for k in range(1, order + 1):
        factorise(layout, couplings[0], pushes, probes, dt / k, factors)
        assign_multiple(change, dt / k, first)
        substitute(layout, factors, probes, change)
        for done in range(1, k):
            _add(phi, change, point)
            _rate(field, system, t + done * dt / k, point, delta, couplings[1], work)
            substitute(layout, factors, probes, delta)
            add_multiple(change, dt / k, delta)
        # The Lagrange weight of h = dt/k at 0. Without k = 1 it would be (k − 1)/k of this.
        weight = 1.0
        for j in range(1, order + 1):
            weight *= k / (k - j) if j != k else 1.0
        add_multiple(new, weight, change)
        add_multiple(defect, weight / k, change)
    add_multiple(new, 1.0, phi)


def _rate(
    field: Field | Scheme, system: System, t: float, phi: Array, out: Array, couplings: Array, work: Array
) -> None:
    """Set φ′ and its couplings."""
    if isinstance(field, Scheme):
        field.slope(t, phi, out, couplings, work[8:])
    else:
        _gradient_rate(field, system, t, phi, out, couplings, work)  # type: ignore[no-untyped-call]


def _gradient_rate(field, system, t, phi, out, couplings, work):  # type: ignore[no-untyped-def]
    excess, shift = work[6], work[7]
    excess_mass(system.mass, system.log_mass, phi, excess)
    apply_field(field, excess, shift)
    slope(system.links, phi, shift, out, couplings, work[8:])


def _tidy(field: Field | Scheme, phi: Array) -> None:
    if isinstance(field, Scheme):
        field.tidy(phi)


# Compiled code only ever meets a plain mean field.
overload(_rate, strict=False)(lambda field, system, t, phi, out, couplings, work: _gradient_rate)
overload(_tidy, strict=False)(lambda field, phi: lambda field, phi: None)


@kernel
def _add(a: Array, b: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = a[i] + b[i]


@kernel
def _begin(system: System, excess: Array, probes: Array, new: Array, defect: Array) -> None:
    """Clear the sums, and set probeₖ so that a change δφ shifts U/D by Σ modeₖ (probeₖ · δφ)."""
    for i in range(len(new)):
        new[i] = defect[i] = 0.0
    for k in range(len(probes)):
        mode = system.modes[k]
        mean = dot(mode, system.mass) + dot(mode, excess)
        for i in range(len(new)):
            probes[k, i] = system.gains[k] * (system.mass[i] + excess[i]) * (mode[i] - mean)


@kernel
def _step_error(system: System, plan: Plan, phi: Array, defect: Array, weights: Array) -> float:
    """Return the relative error of a step.

    It is the root mean square of the defect under hᵖm_ref, relative to that of φ while φ is small: the
    norms then keep their relative accuracy as they decay.
    """
    error = 0.0
    if not largest(defect) < np.inf:
        return np.inf
    for p in plan.exponents:
        gibbs_weights(system.log_mass, p, phi, weights)
        size, wrong = root_mean_square(weights, phi), root_mean_square(weights, defect)
        error = max(error, wrong / max(min(size, 1.0 if p == 1 else np.sqrt(size)), system.smallest))
    return error


@kernel
def _accept(system: System, new: Array, phi: Array, envelope: Array, spare: Array) -> float:
    """Make `new` the state, with its symmetries and with mass one. Return the mass defect removed."""
    for mirror in system.mirrors:
        for i in range(len(new)):
            spare[i] = (new[i] + new[mirror[i]]) / 2
        assign_multiple(new, 1.0, spare)
    surplus = excess_mass(system.mass, system.log_mass, new, spare)
    level, kept = np.log1p(surplus), 0.0 if largest(new) < FADED else 1.0
    for i in range(len(new)):
        phi[i] = kept * (new[i] - level)
        envelope[i] = max(envelope[i], phi[i] + system.log_mass[i])
    return surplus
