"""One step of the linearly implicit Euler method, extrapolated to high order."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import compile_as, driver, in_place
from fpsolve.kernels.deferred import REACH
from fpsolve.kernels.implicit import Factors, factorise, substitute
from fpsolve.kernels.motion import Motion, Room, System, flux_slope, for_any_motion, rate
from fpsolve.kernels.vectors import add_multiple, assign_multiple, dot, largest, weighted_dot
from fpsolve.runtime.threads import side_by_side

CACHED = 1024  # cells that are summed at a time
NUDGE = 1e-6  # of U/D along a mode, for a difference quotient; J need not be exact
SURE_SHARE = 0.8  # of the Rayleigh quotient, that is taken as the rate of decay however many modes are left


class Workspace(NamedTuple):
    """The arrays that steps work in. The last four have one part for each thread."""

    new: Array  # φ at the end of the step
    defect: Array  # its difference from the next lower order
    first: Array  # φ′ at the start
    changes: Array  # of φ, by each sequence of substeps
    couplings: Array
    pushes: Array  # the change of φ′ by each implicit mode
    probes: Array  # the share of each implicit mode in a change of φ
    rooms: Array  # see `_room`
    scratch: Array
    chains: Array
    updates: Array


def workspace(system: System, order: int, threads: int = 1) -> Workspace:
    (d, size), modes = system.links.rate.shape, len(system.modes)
    corrected = len(system.correction.cells) > 0
    padding = 2 * REACH * size // min(system.links.layout[:, 0].tolist())
    return Workspace(
        new=np.empty(size),
        defect=np.empty(size),
        first=np.empty(size),
        changes=np.empty((order, size)),
        couplings=np.empty((4 if corrected else 2, d, size)),
        pushes=np.empty((modes, size)),
        probes=np.empty((modes, size)),
        rooms=np.empty((threads, 4, size)),
        scratch=np.empty((threads, 4, size + padding) if corrected else (threads, 2, size)),
        chains=np.empty((threads, d, 4, size)),
        updates=np.empty((threads, modes, size)),
    )


@driver
def _room(work: Workspace, thread: int) -> Room:
    rows = work.rooms[thread]
    return Room(rows[0], rows[1], rows[2], rows[3], work.scratch[thread])


@driver
def step(motion: Motion, system: System, phi: Array, t: float, dt: float, fading: float, work: Workspace) -> None:
    """Set `work.new` to φ(t + dt), and `work.defect` to its difference from the next lower order.

    For k = 1 … order, take k substeps δ = (I − hJ)⁻¹ h φ′ of size h = dt/k, and extrapolate to h = 0.
    J need not be exact for the order to hold. The substeps are taken for e^(λt) φ, where λ is most of the rate at
    which φ decays, so that an exponential decay needs few steps. λ dt is at most `fading`, which is below one.
    """
    room = _room(work, 0)
    rate(motion, system, t, phi, work.first, work.couplings, room)
    for k in range(len(work.pushes)):  # the derivative of φ′ as the shift moves along a mode
        size = NUDGE / largest(system.modes[k])
        assign_multiple(room.point, 1.0, room.shift)
        add_multiple(room.point, size, system.modes[k])
        flux_slope(system, phi, room.point, room.slope, work.couplings[:0], room.scratch)
        add_multiple(room.slope, -1.0, work.first)
        assign_multiple(work.pushes[k], 1 / size, room.slope)
        _probe(system, k, room.excess, work.probes[k])
    _all_sequences(motion, system, phi, t, dt, _decay(system, phi, work.first, fading / dt), work)
    _extrapolate(phi, work.changes, work.new, work.defect)


def _sequences(
    motion: Motion, system: System, phi: Array, t: float, dt: float, decay: float, work: Workspace, thread: int = 0
) -> None:
    """Take those sequences of substeps that fall to a thread. They are dealt out to and fro, the longest first."""
    layout, order, threads, room = system.links.layout, len(work.changes), len(work.rooms), _room(work, thread)
    factors = Factors(work.chains[thread], work.updates[thread], work.couplings[2:], room.excess)
    point, delta = room.point, room.slope
    for k in range(1, order + 1):
        if (order - k) % (2 * threads) not in (thread, 2 * threads - 1 - thread):
            continue
        h, change = dt / k, work.changes[k - 1]
        longer, fade = h / (1 - h * decay), np.expm1(-h * decay)  # I − h(J + λ) is a multiple of I − longer × J
        factorise(layout, work.couplings, work.pushes, work.probes, longer, factors)
        _begin(phi, work.first, point, delta, change)
        for done in range(k):
            if done:
                rate(motion, system, t + done * h, point, delta, work.couplings[:0], room)
            if decay:
                add_multiple(delta, decay, point)
            substitute(layout, factors, work.probes, delta)
            _move(phi, longer * (1 + fade), delta, fade, point, change)


_any_sequences = for_any_motion(_sequences)


def _all_sequences(
    motion: Motion, system: System, phi: Array, t: float, dt: float, decay: float, work: Workspace
) -> None:
    side_by_side(lambda thread: _any_sequences(motion, system, phi, t, dt, decay, work, thread), len(work.rooms))


compile_as(_all_sequences, _sequences)  # compiled code has one thread


@in_place
def _probe(system: System, k: int, excess: Array, probe: Array) -> None:
    """Set the probe with which a change δφ shifts U/D by modeₖ (probe · δφ)."""
    mode = system.modes[k]
    mean = dot(mode, system.mass) + dot(mode, excess)
    for i in range(len(probe)):
        probe[i] = system.gains[k] * (system.mass[i] + excess[i]) * (mode[i] - mean)


@in_place
def _decay(system: System, phi: Array, slope: Array, most: float) -> float:
    """Return λ: most of the Rayleigh quotient −∫φφ′ dm_ref / ∫φ² dm_ref, and all of it if one mode is left."""
    overlap = -weighted_dot(system.mass, phi, slope)
    quotient = overlap / weighted_dot(system.mass, phi, phi)
    purity = quotient * overlap / weighted_dot(system.mass, slope, slope)  # the squared cosine between φ and φ′
    share = SURE_SHARE + (1 - SURE_SHARE) * purity**4
    return min(quotient * share, most) if quotient > 0 and purity < 2 else 0.0


@in_place
def _begin(phi: Array, slope: Array, point: Array, delta: Array, change: Array) -> None:
    for i in range(len(phi)):
        point[i], delta[i], change[i] = phi[i], slope[i], 0.0


@in_place
def _move(phi: Array, factor: float, delta: Array, fade: float, point: Array, change: Array) -> None:
    """Take a substep. Summing the changes apart from φ keeps their last digits, which extrapolation magnifies."""
    for i in range(len(phi)):
        change[i] += factor * delta[i] + fade * point[i]
        point[i] = phi[i] + change[i]


@in_place
def _extrapolate(phi: Array, changes: Array, new_phi: Array, defects: Array) -> None:
    order = len(changes)
    for first in range(0, len(phi), CACHED):
        part = slice(first, first + CACHED)
        new, defect = new_phi[part], defects[part]
        for k in range(1, order + 1):
            # The Lagrange weight of h = dt/k at 0. Without k = 1 it would be (k − 1)/k of this.
            weight, change = 1.0, changes[k - 1][part]
            for j in range(1, order + 1):
                weight *= k / (k - j) if j != k else 1.0
            for i in range(len(new)):
                new[i] = (new[i] if k > 1 else 0.0) + weight * change[i]
                defect[i] = (defect[i] if k > 1 else 0.0) + weight / k * change[i]
        add_multiple(new, 1.0, phi[part])
