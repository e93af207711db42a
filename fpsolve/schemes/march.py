"""Stepping φ = log(m / m_ref) in time on one grid."""

import itertools
import math
from functools import lru_cache, reduce, singledispatch
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.felt import refuse_if_meaningless
from fpsolve.discrete.mobility import on_links
from fpsolve.discrete.reference import Gains, Reference
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.flux import Links, gibbs_links, jumps
from fpsolve.kernels.motion import Motion, System
from fpsolve.kernels.step import Workspace, workspace
from fpsolve.kernels.stepper import Plan, Record, advance, new_record
from fpsolve.model.mobility import on_axes, varies
from fpsolve.output.progress import pulse
from fpsolve.runtime.threads import allowed_threads
from fpsolve.schemes.crowded import with_crowding
from fpsolve.schemes.discretisation import GUMMEL, Discretisation
from fpsolve.schemes.exact import NeedsSteps, march_exactly
from fpsolve.space.grid import Grid

ATTEMPTS_PER_CALL = 2_000_000  # times cells; between calls Python can notice Ctrl-C
MAX_ATTEMPTS = 400_000
TIGHTEST = 3e-13  # the tolerance of a step below which round-off takes over
STALLED = 100  # attempts that gain no more time than round-off
SHARED_FROM, MOST_THREADS = 5000, 3  # cells; with more threads the longest sequence would still set the time
ROUND_OFF = 4e-15  # the relative difference that rounding leaves between a value and its mirror image
CANCELLED = 10.0  # the size allowed for terms that have cancelled in such a value
TILT_PHASE = 0.6  # any phase will do that makes a wave neither even nor odd
PLAINLY_ASYMMETRIC = 0.01  # in log m at the peak of the start; it only saves the full comparison
PROBE_TILT = 0.3  # of the masses on which the symmetry of the mean field is tried
FIELD_ROUND_OFF = 1e-12  # the mean field is a sum over all cells
NO_MIRRORS = np.empty((0, 1), dtype=np.int64)

Mirror = tuple[int, ...]  # the axes that a symmetry reverses


class TooCostly(ConvergenceError):
    """A run that would take more than its share of work."""


class Stepping(NamedTuple):
    """How to step. A `schedule` of step ends is followed as long as the tolerance allows."""

    tolerance: float
    order: int
    exponents: tuple[float, ...] = (1.0,)
    schedule: Array | None = None
    budget: float = np.inf  # evaluations of φ′ in a cell
    fading: float = 0.7  # the most e-folds of decay that one step takes exactly
    opening: float = 1 / 16  # the first step that is tried, as a share of the first time
    slack: float = 20.0  # by how much a step of the schedule may exceed the tolerance
    space: Discretisation = GUMMEL
    patience: int = MAX_ATTEMPTS  # steps that may be tried
    begin: float = 0.0  # the time of the φ that is given
    sweeps: float = 0.0  # that a flow without a mean field may take, to be solved exactly in time

    @property
    def evaluations(self) -> int:
        """The evaluations of φ′ in one step."""
        return 1 + self.order * (self.order - 1) // 2


@singledispatch
def links_of(reference: Reference) -> Links:
    """Return the links about a reference density."""
    if reference.is_steady:
        return links_on(reference.energy, reference.potential)
    potential = reference.energy.fixed + reference.energy(reference.mass)
    links = links_on(reference.energy, potential)
    return links._replace(imbalance=jumps(links.layout, potential + reference.log_mass))


def links_on(energy: DiscreteEnergy, potential: Array) -> Links:
    """Return the links about the Gibbs state of a potential U/D."""
    grid, boundaries = energy.grid, energy.regularity.domain.boundaries
    shares = [ends.low.link(h, energy.diffusion) for ends, h in zip(boundaries, grid.spacing, strict=True)]
    layout = _layout(grid.shape, tuple(map(bool, shares)))
    links = Links(layout, *gibbs_links(layout, np.array(grid.spacing), energy.diffusion, potential))
    for axis, share in enumerate(shares):
        if share not in (0, 1):
            links.rate[axis].reshape(grid.shape).swapaxes(0, axis)[-1] *= share
    return (
        links._replace(rate=links.rate * on_links(energy.regularity, grid)) if energy.regularity.mobilities else links
    )


def system_of(
    reference: Reference, links: Links, gains: Gains | None, mirrors: tuple[Mirror, ...], space: Discretisation = GUMMEL
) -> System:
    """Return the scheme, with the stiff gains taken implicitly."""
    modes, values = np.empty((0, len(reference.mass))), np.empty(0)
    if gains is not None and (stiff := gains.stiff):
        modes, values = gains.modes[stiff], gains.values[stiff]
        if reference.energy.crowding:  # steps move the mass before the local terms have answered
            values = values / reference.energy.susceptibility(reference.mass).sum()
    correction = space.correction(links.layout, reference.potential)
    return System(
        links,
        reference.mass,
        reference.log_mass,
        modes,
        values,
        _permutations(reference.grid.shape, mirrors),
        correction,
        species=len(reference.mass) // reference.grid.size,
    )


def march(
    reference: Reference,
    system: System,
    phi: Array,
    times: Array,
    stepping: Stepping,
    motion: Motion | None = None,
) -> Record:
    """Step φ to the last of the positive `times`, in place. The record has φ at each, and the ends of all steps.

    The `motion` is that of `reference` unless it is given. With `sweeps` the march is exact, or raises `NeedsSteps`.
    """
    if stepping.sweeps:
        if motion is not None or reference.energy.has_field:
            raise NeedsSteps
        return march_exactly(system, phi, times, stepping.tolerance, stepping.sweeps)
    replay, size = stepping.schedule is not None, len(phi)
    stops = times if stepping.schedule is None else stepping.schedule[stepping.schedule > stepping.begin]
    plan = Plan(
        stops, times, np.array(stepping.exponents), stepping.tolerance, stepping.fading, stepping.slack * replay
    )
    allowed = min(stepping.budget / (size * stepping.evaluations), stepping.patience) + 2 * len(stops)
    chunk = max(min(ATTEMPTS_PER_CALL // (size * stepping.evaluations), int(allowed) + 1), 2)
    first_step = np.inf if replay else times[0] * stepping.opening
    may_lag = reference.energy.has_field and not stepping.space.high_order
    record = new_record(
        stepping.begin, first_step, phi + reference.log_mass, len(times), chunk, system.species, may_lag
    )
    motion, ends, surpluses, moves = with_crowding(motion or reference.motion(), reference, system), [], [], []
    work, now = workspace_for(reference, motion, system, stepping), 0.0
    refuse_if_meaningless(reference, phi, now)
    if stepping.begin:  # what came before counts as one step
        ends, surpluses = [np.array([stepping.begin])], [np.zeros((1, system.species))]
    for attempts in itertools.count(chunk, chunk):
        taken = advance(motion, system, plan, phi, record, work)
        ends.append(record.step_ends[:taken].copy())
        surpluses.append(record.surpluses[:taken].copy())
        moves.append(record.moves[:taken].copy())
        if record.clock["stop"] == len(stops):
            break
        pulse()
        before, now = now, float(record.clock["time"])
        if attempts > allowed or (chunk > STALLED and 0 <= now - before < ROUND_OFF * STALLED * now):
            refuse_if_meaningless(reference, phi, now)
            raise TooCostly(f"the time steps are too short to get beyond t = {record.clock['time']:.3g}")
    return record._replace(
        step_ends=np.concatenate(ends), surpluses=np.concatenate(surpluses), moves=np.concatenate(moves)
    )


def workspace_for(reference: Reference, motion: Motion, system: System, stepping: Stepping) -> Workspace:
    """Return room for the threads that share the sequences of a step. Users' own code is never run by several."""
    safe = reference.energy.built_in and (isinstance(motion, tuple) or callable(motion))  # any other may keep a state
    shared = safe and not getattr(motion, "keeps_state", False) and len(system.mass) >= SHARED_FROM
    return workspace(system, stepping.order, min(allowed_threads(), MOST_THREADS) if shared else 1)


def symmetries(reference: Reference, phi: Array, links: Links) -> tuple[Mirror, ...]:
    """Return the reflections that leave the start, the potential and the mean field unchanged to round-off.

    Steps are projected onto them. Otherwise round-off would excite an odd mode, which can outlive the rest.
    """
    grid, energy = reference.grid, reference.energy
    # Far from the origin the cell centres are themselves rounded.
    offset = max(abs(x[0]) / h for x, h in zip(grid.axes, grid.spacing, strict=True))

    def keeps(order: Indices, values: Array, image: Array) -> bool:
        slack = ROUND_OFF * (abs(values) + CANCELLED + offset * abs(jumps(links.layout, values)).sum(axis=0))
        return bool((abs(values[order] - image) <= slack + slack[order]).all())

    found, start = [], phi + reference.log_mass
    peak, problem = start.argmax(), energy.regularity.problem
    mobilities = np.log(on_axes(problem, *grid.points)).reshape(grid.dimension, -1) if varies(problem) else ()
    for count in range(1, grid.dimension + 1):
        for mirror in itertools.combinations(range(grid.dimension), count):
            (order,) = _permutations(grid.shape, (mirror,))
            if abs(start[peak] - start[order[peak]]) > PLAINLY_ASYMMETRIC or not keeps(order, start, start):
                continue
            if not all(keeps(order, A, A) for A in mobilities):
                continue
            probe = tilt(grid) * reference.mass
            probe = reference.mass + PROBE_TILT * (probe - probe.sum() * reference.mass)
            here, there = energy.fixed + energy(probe), energy.fixed + energy(probe[order])
            if abs(here[order] - there).max() <= FIELD_ROUND_OFF * (abs(here).max() + 1):
                found += [mirror] * keeps(order, energy.fixed, energy.fixed)
    return tuple(found)


def tilt(grid: Grid) -> Array:
    """Return a smooth function of size one that has no symmetry."""
    waves = [
        np.sin(np.arange(n) * (2 * np.pi / n) + (TILT_PHASE + k)) / grid.dimension for k, n in enumerate(grid.shape)
    ]
    return np.ravel(reduce(np.add.outer, waves))


@lru_cache(256)
def _layout(shape: tuple[int, ...], joined: tuple[bool, ...]) -> Indices:
    return np.array([(n, math.prod(shape[k + 1 :]), joined[k]) for k, n in enumerate(shape)])


def _permutations(shape: tuple[int, ...], mirrors: tuple[Mirror, ...]) -> Indices:
    if not mirrors:
        return NO_MIRRORS
    cells = np.arange(math.prod(shape)).reshape(shape)
    flips = (tuple(slice(None, None, -1 if k in mirror else 1) for k in range(len(shape))) for mirror in mirrors)
    return np.array([cells[flip].ravel() for flip in flips])
