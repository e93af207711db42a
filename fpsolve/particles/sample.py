"""Independent replicas of the particle system, and the averages over them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, output_times, positive_number, whole_number
from fpsolve.errors import InputError
from fpsolve.formula.functions import FunctionLike, as_functions
from fpsolve.kernels.normals import stream_from
from fpsolve.measures.estimate import Estimate
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import as_law
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.model.stops import stops_for, views_for
from fpsolve.output.figures import MOST_DRAWN, drawn_moments, plot_densities, time_label, write_title
from fpsolve.output.progress import progress
from fpsolve.output.result import Presentable, population_of, recorded
from fpsolve.particles.draw import Draw, drawer
from fpsolve.particles.dynamics import Dynamics, Steps, steps_between
from fpsolve.particles.general import dynamics_of
from fpsolve.particles.jumps import require_continuous
from fpsolve.particles.populations import side_by_side
from fpsolve.particles.splitting import Splitting
from fpsolve.runtime.executors import as_executor, sendable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEWEST_BINS, MOST_BINS = 8, 100  # on each axis of a histogram
PLOTTED = (0.002, 0.998)  # the quantiles at its ends: a few far particles must not set the scale

MAX_COORDINATES = 200_000_000  # times x replicas x particles x d, at 8 bytes each
MAX_STEPS = 10**9
MOST_VISITED = 100_000  # coordinates of a sample that show where it went
SCOUTS = 64  # draws from the start, which show where to look for switches and jumps


@dataclass(frozen=True, eq=False, repr=False)
class Sample(Presentable):
    """Particle `positions` of shape (times, replicas, particles, d), from steps of at most `dt` and of a weak `order`.

    In a `kinetic` sample the last axis lists x, then v. Where mass is gained or lost, the particles stand for the law
    m/∫m, and `log_masses` holds each replica's log ∫m, in shape (times, replicas).
    """

    times: Array
    positions: Array
    dt: float
    kinetic: bool = False
    periodic: bool = False  # whether any axis is
    order: int = 1
    log_masses: Array | None = None

    @property
    def replicas(self) -> int:
        return int(self.positions.shape[1])

    @property
    def particles(self) -> int:
        return int(self.positions.shape[2])

    def expect(self, f: FunctionLike | Sequence[FunctionLike]) -> Estimate:
        """Return the mean of f at each time, with one standard error; a list gives shape (times, len(f)).

        The particles of one run are correlated, so the error comes from the spread between replicas.
        """
        x = np.moveaxis(self.positions, -1, 0)
        functions, listed = as_functions(f)
        if any(g.kinetic for g in functions) and not (self.kinetic and len(x) == 2):
            raise InputError("a formula's v is the velocity of a kinetic problem in one dimension; use a callable")
        estimate = replica_mean(np.stack([g.finite(*x).mean(axis=2) for g in functions], axis=-1))
        return estimate if listed else estimate[:, 0]

    def survival(self) -> Estimate:
        """Return the mass ∫m_t at each time, with one standard error. Growth can raise it above one."""
        if self.log_masses is None:
            return Estimate(np.ones(len(self.times)), np.zeros(len(self.times)), statistical=True)
        largest = self.log_masses.max(axis=1)  # squares of the masses themselves may leave the range of floats
        scaled = replica_mean(np.exp(self.log_masses - largest[:, None]))
        with np.errstate(over="ignore", invalid="ignore"):
            unit = np.exp(largest)
            return Estimate(unit * scaled.value, unit * scaled.error, scaled.reason, statistical=True)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw a histogram for some of the times: of x in 1D, and of (x, y) beyond."""
        clouds = self.positions[..., :2].reshape(len(self.times), self.replicas * self.particles, -1)
        count, d = clouds.shape[1:]
        chosen = drawn_moments(len(self.times), MOST_DRAWN[d > 1])
        times, clouds = self.times[chosen], clouds[chosen]
        bins = int(np.clip(2 * count ** (1 / (d + 2)), FEWEST_BINS, MOST_BINS))
        ends = np.quantile(clouds, PLOTTED, axis=1)
        edges = [np.histogram_bin_edges(ends[..., axis], bins) for axis in range(d)]
        volume = math.prod(e[1] - e[0] for e in edges)
        densities: dict[str, Array] = {
            time_label(t, times): np.histogramdd(cloud, edges)[0] / (count * volume)
            for t, cloud in zip(times, clouds, strict=True)
        }
        names = "xv" if self.kinetic and self.positions.shape[3] == 2 else "xy"
        ax = plot_densities([(e[1:] + e[:-1]) / 2 for e in edges], densities, ax=ax, names=names)
        return write_title(ax, population_of(self))

    _caption = "Histograms of the particles at some of the times, with all replicas pooled."

    def __repr__(self) -> str:
        return (
            f"Sample({self.replicas} replicas of {self.particles} particles in {self.positions.shape[3]}D, "
            f"{len(self.times)} times up to {self.times[-1]:g}, dt={self.dt:.3g})"
        )


@overload
def sample(
    problem: Populations,
    initial: Any,
    times: ArrayLike,
    particles: int,
    dt: float,
    replicas: int = ...,
    seed: int = ...,
    executor: Executor | None = ...,
    order: int = ...,
) -> tuple[Sample, ...]: ...
@overload
def sample(
    problem: Problem | KineticProblem,
    initial: Any,
    times: ArrayLike,
    particles: int,
    dt: float,
    replicas: int = ...,
    seed: int = ...,
    executor: Executor | None = ...,
    order: int = ...,
) -> Sample: ...
@recorded
def sample(
    problem: Problem | KineticProblem | Populations,
    initial: Any,
    times: ArrayLike,
    particles: int,
    dt: float,
    replicas: int = 16,
    seed: int = 0,
    executor: Executor | None = None,
    order: int = 1,
) -> Sample | tuple[Sample, ...]:
    """Run independent replicas of the particle system by Euler–Maruyama, or with `order=2` by Heun's method.

    A kinetic problem always takes the steps of BAOAB, which have weak order two. Noise that depends on position has
    steps of order one only, as have a few other problems; the result's `order` says which were taken.
    Steps are shortened to land on each of `times`, and on each switch in time. Every replica has its own stream of
    random numbers, so the result is the same under any `executor`.
    `Populations` give one sample each, of `particles` each.
    """
    dynamics, draw = prepare(problem, initial, order)
    times, dt = output_times(times), positive_number(dt, "dt")
    particles, replicas = whole_number(particles, "particles", 1), whole_number(replicas, "replicas", 1)
    shape = (len(times), replicas, particles, dynamics.domain.dimension)
    if math.prod(shape) > MAX_COORDINATES:
        raise InputError(f"positions of shape {shape} are too large for memory; use fewer times, replicas or particles")
    if times[-1] > MAX_STEPS * dt:
        raise InputError(f"dt = {dt:g} needs more than {MAX_STEPS:,} steps; lengthen it")
    spread, seeds = map_on(executor), replica_seeds(seed, replicas)
    scouts = draw(np.random.default_rng(0), SCOUTS)
    stops = stops_near(dynamics, scouts, times)
    steps = steps_between(times, dt, stops)
    dynamics = dynamics.sized(particles, replicas * sum(run.repeats for runs in steps for run in runs))
    run = partial(_replica, dynamics, draw, steps, particles)
    positions, log_masses = np.empty(shape), np.empty((*shape[:2], len(dynamics.species)))
    with progress("sample", replicas) as advance:
        for index, path in enumerate(spread(run, seeds)):
            positions[:, index], log_masses[:, index] = path
            advance()
    visited = np.hstack([scouts, positions.reshape(-1, shape[3])[:: 1 + positions.size // MOST_VISITED].T])
    refuse_jumps_near(dynamics, visited, stops, times[-1])
    samples = samples_of(dynamics, times, positions, log_masses, dt)
    return tuple(samples) if isinstance(problem, Populations) else samples[0]


def samples_of(dynamics: Dynamics, times: Array, positions: Array, log_masses: Array, dt: float) -> list[Sample]:
    """Return the sample of each population, from arrays whose last axes run through all of them."""
    facts = dt, isinstance(dynamics, Splitting), any(dynamics.domain.periods), dynamics.order
    blocks = np.split(positions, len(dynamics.species), axis=-1)
    return [
        Sample(times, block, *facts, None if one.conserves_mass else log_masses[..., k])
        for k, (one, block) in enumerate(zip(dynamics.species, blocks, strict=True))
    ]


def prepare(problem: Problem | KineticProblem | Populations, initial: Any, order: int = 1) -> tuple[Dynamics, Draw]:
    """Return a problem's dynamics, of that weak order if it has such, and the function that draws its start."""
    if whole_number(order, "the order", 1) > 2:
        raise InputError(f"there are no steps of order {order}; give 1 for Euler–Maruyama or 2 for Heun's method")
    if isinstance(problem, Populations):
        joint, space, draw = side_by_side(problem, initial)
        for member in problem.members:
            require_continuous(member, space.walls[: space.dimension // len(problem)])
        return dynamics_of(joint, space, problem.members, order), draw
    law = as_law(initial)
    if not isinstance(problem, Problem | KineticProblem):
        raise InputError(f"the problem must be a Problem(energy) or a KineticProblem(energy), not {problem!r:.60}")
    domain = problem.domain(law)
    dynamics: Dynamics
    if isinstance(problem, KineticProblem):
        dynamics = Splitting(problem.spatial, domain, friction=problem.friction)
    else:
        dynamics = dynamics_of(problem, domain, (), order)
    require_continuous(dynamics.problem, domain.walls[: dynamics.axes])
    return dynamics, drawer(law, domain)


def stops_near(dynamics: Dynamics, cloud: Array, times: Array) -> list[float]:
    """Return the times on which steps must end, for particles around a cloud of shape (d, n)."""
    stops = set[float]()
    for problem, axes in _by_species(dynamics):
        if problem.timed:
            x, walls = cloud[axes], dynamics.domain.walls[axes]
            spread = math.sqrt(2 * problem.diffusion * times[-1])  # of a start at one point
            box = np.column_stack([x.min(axis=1) - spread, x.max(axis=1) + spread])
            stops.update(stops_for(problem, np.clip(box, walls[:, :1], walls[:, 1:]), times).tolist())
    return sorted(stops)


def refuse_jumps_near(dynamics: Dynamics, cloud: Array, stops: list[float], end: float) -> None:
    """Refuse an energy of any population that jumps around a cloud of shape (d, n), at some time up to `end`."""
    for problem, axes in _by_species(dynamics):
        views = views_for(np.array(stops), end).tolist() if problem.timed else [0.0]
        require_continuous(problem, dynamics.domain.walls[axes], cloud[axes], views)


def _by_species(dynamics: Dynamics) -> list[tuple[Problem, slice]]:
    d = dynamics.axes // len(dynamics.species)
    return [(problem, slice(k * d, (k + 1) * d)) for k, problem in enumerate(dynamics.species)]


def map_on(executor: Executor | None) -> Callable[..., Iterator[Any]]:
    """Return the `map` of an executor or a Dask client, or without one the built-in."""
    if executor is None:
        return map
    pool = as_executor(executor, "map")
    return lambda task, arguments: pool.map(sendable(task, pool), arguments)


def replica_seeds(seed: int, replicas: int) -> list[np.random.SeedSequence]:
    """Return an independent stream for each replica."""
    return np.random.SeedSequence(whole_number(seed, "the seed", 0)).spawn(replicas)


def replica_mean(values: Array) -> Estimate:
    """Return the mean over axis 1, which holds R replicas, with its standard error s/√R."""
    count = values.shape[1]
    if count == 1:
        return Estimate(values[:, 0], np.nan, "one replica has no standard error", statistical=True)
    return Estimate(values.mean(axis=1), values.std(axis=1, ddof=1) / math.sqrt(count), statistical=True)


def _replica(
    dynamics: Dynamics, draw: Draw, steps: list[list[Steps]], count: int, seed: np.random.SeedSequence
) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    cloud, path, log_masses = dynamics.start(draw(rng, count)), [], []
    stream = stream_from(rng)
    for runs in steps:
        for start, repeats, dt in runs:
            cloud = dynamics.advance(cloud._replace(t=start), repeats, dt, stream)
        path.append(cloud.x.T)
        log_masses.append(np.atleast_1d(cloud.log_mass))
    return np.array(path), np.array(log_masses)
