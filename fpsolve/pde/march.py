"""Stepping φ = log(m / m_ref) in time on one grid."""

import itertools
from functools import lru_cache, singledispatch
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.field import Field
from fpsolve.kernels.flux import Links, jumps
from fpsolve.kernels.step import Scheme, System, workspace
from fpsolve.kernels.stepper import Plan, Record, advance
from fpsolve.kernels.threads import own_threads
from fpsolve.model.grid import Grid
from fpsolve.output.progress import pulse
from fpsolve.pde.interpolation import lagrange_weights
from fpsolve.pde.landscape import Landscape
from fpsolve.pde.rest import Gains, Rest

ATTEMPTS_PER_CALL = 2_000_000  # times cells; between calls Python can notice Ctrl-C
MAX_ATTEMPTS = 400_000
MANY_TIMES = 40
SHARED_FROM, MOST_THREADS = 5000, 3  # cells; with more threads the longest sequence would still set the time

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
    deferred: bool = False  # whether the scheme is corrected to a high order in space
    patience: int = MAX_ATTEMPTS  # steps that may be tried

    @property
    def evaluations(self) -> int:
        """The evaluations of φ′ in one step."""
        return 1 + self.order * (self.order - 1) // 2


@singledispatch
def links_of(rest: Rest) -> Links:
    """Return the links about a reference density."""
    if rest.balanced:
        return links_on(rest.landscape, rest.potential)
    potential = rest.landscape.fixed + rest.landscape(rest.mass)
    links = links_on(rest.landscape, potential)
    return links._replace(imbalance=jumps(links.layout, potential + rest.log_mass))


def links_on(landscape: Landscape, potential: Array) -> Links:
    """Return the links about the Gibbs state of a potential U/D."""
    grid = landscape.grid
    layout, is_open = _layout(grid.shape, tuple(map(bool, grid.periods)))
    rate = is_open * np.array([[landscape.diffusion / h**2] for h in grid.spacing])
    return Links(layout, rate, jumps(layout, potential), np.zeros(rate.shape))


def system_of(rest: Rest, links: Links, gains: Gains | None, mirrors: tuple[Mirror, ...]) -> System:
    """Return the scheme, with the stiff gains taken implicitly."""
    modes, values = np.empty((0, rest.grid.size)), np.empty(0)
    if gains is not None:
        modes, values = gains.modes[stiff(gains)], gains.values[stiff(gains)]
    return System(links, rest.mass, rest.log_mass, modes, values, _permutations(rest.grid.shape, mirrors))


def stiff(gains: Gains) -> Indices:
    """Return the gains that would hold back explicit steps: strong ones, and those that cancel the diffusion."""
    return np.flatnonzero((gains.values > 1.5) | (gains.values < -0.75))


def march(
    rest: Rest, system: System, phi: Array, times: Array, stepping: Stepping, motion: Field | Scheme | None = None
) -> Record:
    """Step φ to the last of the positive `times`, in place. The record has φ at each, and the ends of all steps.

    Steps end on the times, unless these far outnumber the steps. Then φ is interpolated between steps.
    The `motion` is that of `rest` unless it is given.
    """
    ends = stepping.schedule
    if ends is None and len(times) > MANY_TIMES:
        free = step_through(rest, system, phi.copy(), times[[0, -1]], stepping, motion).step_ends
        if 2 * max(len(free), MANY_TIMES / 2) < len(times):
            ends = cut(free, -(-MANY_TIMES // 2 // len(free)))
    if ends is None or np.array_equal(ends[ends.searchsorted(times)], times):
        return step_through(rest, system, phi, times, stepping, motion)
    record = step_through(rest, system, phi, ends, stepping._replace(schedule=ends), motion)
    return record._replace(snapshots=lagrange_weights(ends, times) @ record.snapshots)


def cut(ends: Array, pieces: int) -> Array:
    """Return the ends of steps that are each cut into equal pieces."""
    return np.ravel(ends[:, None] - np.diff(ends, prepend=0.0)[:, None] * np.arange(pieces - 1, -1, -1) / pieces)


def step_through(
    rest: Rest, system: System, phi: Array, times: Array, stepping: Stepping, motion: Field | Scheme | None
) -> Record:
    """March with a step that ends on each of the times."""
    replay, size = stepping.schedule is not None, len(phi)
    stops = times if stepping.schedule is None else stepping.schedule
    slots = np.full(len(stops), -1)
    slots[stops.searchsorted(times)] = np.arange(len(times))
    plan = Plan(stops, slots, np.array(stepping.exponents), stepping.tolerance, stepping.fading, replay)
    allowed = min(stepping.budget / (size * stepping.evaluations), stepping.patience) + 2 * len(stops)
    chunk = max(min(ATTEMPTS_PER_CALL // (size * stepping.evaluations), int(allowed) + 1), 2)
    record = Record(
        np.array([0.0, np.inf if replay else times[0] / 4, 0.0, 0.0, 0.0]),
        np.empty((len(times), size)),
        phi + rest.log_mass,
        np.empty(chunk),
    )
    field, ends = motion or rest.motion(), []
    work = workspace(system, stepping.order, _threads(rest, field, size))
    for attempts in itertools.count(chunk, chunk):
        ends.append(record.step_ends[: advance(field, system, plan, phi, record, work)].copy())
        if record.clock[2] == len(stops):
            break
        pulse()
        if attempts > allowed:
            raise TooCostly(f"the time steps are too short to get beyond t = {record.clock[0]:.3g}")
    return record._replace(step_ends=np.concatenate(ends))


def _threads(rest: Rest, field: Field | Scheme, size: int) -> int:
    """Return how many threads share the sequences of a step. Users' own code is never run by several."""
    safe = rest.landscape.built_in and (field.stateless if isinstance(field, Scheme) else True)
    return min(own_threads.count, MOST_THREADS) if safe and size >= SHARED_FROM else 1


def symmetries(rest: Rest, phi: Array, links: Links) -> tuple[Mirror, ...]:
    """Return the reflections that leave the start, the potential and the mean field unchanged to round-off.

    Steps are projected onto them. Otherwise round-off would excite an odd mode, which can outlive the rest.
    """
    grid, landscape = rest.grid, rest.landscape
    # Far from the origin the cell centres are themselves rounded.
    offset = max(abs(x[0]) / h for x, h in zip(grid.axes, grid.spacing, strict=True))

    def keeps(order: Indices, values: Array, image: Array) -> bool:
        slack = 4e-15 * (abs(values) + 10 + offset * abs(jumps(links.layout, values)).sum(axis=0))
        return bool((abs(values[order] - image) <= slack + slack[order]).all())

    found, start = [], phi + rest.log_mass
    for count in range(1, grid.dimension + 1):
        for mirror in itertools.combinations(range(grid.dimension), count):
            (order,) = _permutations(grid.shape, (mirror,))
            if not keeps(order, start, start):
                continue
            probe = tilt(grid) * rest.mass
            probe = rest.mass + 0.3 * (probe - probe.sum() * rest.mass)
            here, there = landscape.fixed + landscape(probe), landscape.fixed + landscape(probe[order])
            if abs(here[order] - there).max() <= 1e-12 * (abs(here).max() + 1):
                found += [mirror] * keeps(order, landscape.fixed, landscape.fixed)
    return tuple(found)


def tilt(grid: Grid) -> Array:
    """Return a smooth function of size one that has no symmetry."""
    phases = ((x - x.min()) / (hi - lo) for x, (lo, hi) in zip(grid.points, grid.box.tolist(), strict=True))
    waves = (np.sin(2 * np.pi * s + 0.6 + k) for k, s in enumerate(phases))
    return np.ravel(sum(waves, np.zeros(grid.shape))) / grid.dimension


@lru_cache(32)
def _layout(shape: tuple[int, ...], periodic: tuple[bool, ...]) -> tuple[Indices, Array]:
    """Return the layout of the links, and zero for each link that is a wall."""
    strides = [int(np.prod(shape[k + 1 :])) for k in range(len(shape))]
    is_open = np.ones((len(shape), *shape), dtype=bool)
    for axis, wraps in enumerate(periodic):
        np.moveaxis(is_open[axis], axis, 0)[-1] = wraps
    return np.column_stack([shape, strides, periodic]), is_open.reshape(len(shape), -1)


def _permutations(shape: tuple[int, ...], mirrors: tuple[Mirror, ...]) -> Indices:
    cells = np.arange(int(np.prod(shape)) if mirrors else 0)
    if not mirrors:
        return cells[:, None]
    return np.array([np.flip(cells.reshape(shape), mirror).ravel() for mirror in mirrors])
