"""The runs of a cross-validation: small coupled ones that measure the biases, and a large one with shorter steps."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.normals import stream_from
from fpsolve.particles.coupled import Coupled, Schedule, choose_steps, coupled_runs, even_schedule
from fpsolve.particles.draw import Draw
from fpsolve.particles.dynamics import Dynamics
from fpsolve.particles.forces import FUSED_PAIR
from fpsolve.particles.fusion import fusable
from fpsolve.particles.general import General
from fpsolve.particles.mesh import Mesh
from fpsolve.particles.sample import Sample, refuse_jumps_near, stops_near

STIFFNESS = 0.2  # λ·dt of the coarse steps
LEAST_REPLICAS = 12  # with fewer, Student's quantile grows faster than the cost falls
STEPS_PER_TIME = 4  # that cost as much as the means at one output time
MOST_PARTS = 8  # into which a coarse step is cut for accuracy
MOST_CUTS = 16  # of a given sample's step, in the runs that measure its bias
LONG_RUN = 1000  # steps: a run that has more gets fewer particles too, and is not made longer for accuracy
LEAST_PARTICLES = 2048  # of such a run, so that half of them still take a mesh


class Size(NamedTuple):
    """The particles in each replica, and the replicas of a run of so many steps. A longer run gets fewer."""

    particles: int
    replicas: int
    steps: int = 64

    def for_steps(self, steps: int) -> tuple[int, int]:
        """Return the particles, which are even, and the replicas of a run of so many steps."""
        particles = min(max(self.particles * LONG_RUN // steps, LEAST_PARTICLES), self.particles)
        replicas = min(max(self.replicas * self.steps // steps, LEAST_REPLICAS), self.replicas)
        return particles - particles % 2, replicas


# The large run and the coupled ones, by the cost of a step. Coupling makes a bias precise with few particles.
# A million particles bring the noise well below the effect of a diffusion that is off by 2%.
CHEAP = Size(16384, 64, 128), Size(4096, 16)
MESHED = Size(16384, 64), Size(4096, 16)
PAIRS = Size(512, 128), Size(256, 24)
UNKNOWN = Size(128, 48), Size(96, 16)


@dataclass(frozen=True)
class Study:
    """Coupled `runs` on a `schedule` of coarse steps, the `pilot` that chose those, and the `starts` of a large run."""

    dynamics: Dynamics
    runs: Coupled
    log_masses: Coupled
    schedule: Schedule
    pilot: Array
    starts: list[Array]
    large: Size
    cuts: int  # the fine steps of the coupled runs in one coarse step

    def size(self, parts: int) -> tuple[int, int]:
        """Return the particles and the replicas of the large run, if it cuts each coarse step into so many parts."""
        steps = sum(parts * len(way) + STEPS_PER_TIME for way in self.schedule)
        return self.large.for_steps(steps)

    @property
    def affordable_parts(self) -> range:
        coarse = max(sum(map(len, self.schedule)), 1)
        return range(2, int(np.clip(LONG_RUN // coarse, 2, MOST_PARTS)) + 1)

    def large_run(self, parts: int, rng: Generator) -> tuple[Array, Array, Schedule]:
        """Return positions of shape (times, replicas, particles, d), the logarithms of the masses, and the steps."""
        count, replicas = self.size(parts)
        steps = [[dt / parts for dt in way for _ in range(parts)] for way in self.schedule]
        dynamics, stream = self.dynamics.sized(count, 2 * replicas * sum(map(len, steps))), stream_from(rng)
        positions = np.empty((len(steps), replicas, count, self.pilot.shape[-1]))
        log_masses = np.empty((len(steps), replicas, len(dynamics.species)))
        try:
            for replica, x in enumerate(self.starts[:replicas]):
                cloud = dynamics.start(x[:, :count])
                for time, way in enumerate(self.schedule):
                    for dt in way:
                        cloud = dynamics.advance(cloud, parts, dt / parts, stream)
                    positions[time, replica], log_masses[time, replica] = cloud.x.T, cloud.log_mass
        except ConvergenceError:  # more particles reach steeper places than the coupled runs did
            if parts > MOST_PARTS:
                raise
            return self.large_run(2 * parts, rng)
        return positions, log_masses, steps

    def share(self, steps: Schedule, order: float) -> Array:
        """Return for each time the bias of these steps, over the coarse run's bias less the fine run's.

        Each step adds a bias in proportion to dt^(order + 1).
        """
        theirs, ours = (np.cumsum([np.power(way, order + 1).sum() for way in one]) for one in (steps, self.schedule))
        ours *= 1 - self.cuts**-order
        return np.asarray(np.divide(theirs, ours, out=np.zeros(len(ours)), where=ours > 0))


def study(dynamics: Dynamics, draw: Draw, times: Array, given: Sample | None, rng: Generator) -> Study:
    """Choose coarse steps and make the coupled runs, for a large run to come or for a `given` sample."""
    scout = choose_steps(dynamics, draw(rng, 64), times[-1:], STIFFNESS, rng)[1]
    large, small = _sizes(dynamics, scout[-1].T, given, rng)
    few = np.split(draw(rng, small.particles * small.replicas), small.replicas, axis=1)
    many = [] if given else np.split(draw(rng, large.particles * large.replicas), large.replicas, axis=1)
    # The outermost starts join the pilot, since they are the first to blow up.
    x = np.hstack([draw(rng, min(max(small.particles, 96), 2048)), _outermost(np.hstack([*few, *many]))])
    visited, tolerance = np.hstack([x, scout[-1].T]), STIFFNESS
    stops = stops_near(dynamics, visited, times)
    refuse_jumps_near(dynamics, visited, stops, times[-1])
    while True:
        schedule, pilot = choose_steps(dynamics, x, times, tolerance, rng, stops)
        cuts = 2
        if given is not None:
            # The sample's steps are equal, so these must be. A bias scales down to a shorter step, not up.
            safe = min((min(steps) for steps in schedule if len(steps) > 1), default=times[-1])
            schedule = even_schedule(times, max(safe, given.dt), stops)
            # The bias of a longer step than is safe follows no power, so the fine steps stay as short as ever.
            longest = max(itertools.chain(*schedule), default=0.0)
            cuts = min(round(2 * longest / safe), MOST_CUTS) if longest > safe else 2
        total = 1 + sum(map(len, schedule))
        count, replicas = small.for_steps(total)
        starts = [start[:, :count] for start in few[:replicas]]
        try:
            runs = coupled_runs(dynamics.sized(count, 3 * cuts * replicas * total), starts, schedule, cuts, rng)
            return Study(dynamics, *runs, schedule, pilot, many, large, cuts)
        except ConvergenceError:
            if (tolerance := tolerance / 2) < STIFFNESS / 8:
                raise


def _outermost(x: Array) -> Array:
    return x[:, [*x.argmin(axis=1), *x.argmax(axis=1)]]


def _sizes(dynamics: Dynamics, cloud: Array, given: Sample | None, rng: Generator) -> tuple[Size, Size]:
    """Return the sizes of the large run and of the coupled ones, for particles that end like `cloud`."""
    energies, periods = dynamics.problem.energy.energies_side_by_side(), dynamics.domain.periods[: dynamics.axes]
    costly = [term for one in energies for _, term in one.terms() if not term.has_cheap_force]
    drifts = list(itertools.chain(*dynamics.pair_drifts)) if isinstance(dynamics, General) else []
    large, small = MESHED if costly or isinstance(dynamics, General) else CHEAP
    linear = large._replace(replicas=max(large.replicas // dynamics.axes, LEAST_REPLICAS)), small
    if not (costly or drifts):
        return linear
    if given is not None and given.particles < small.particles:  # 1/N is best measured near the sample's own N
        return large, Size(min(given.particles + given.particles % 2, PAIRS[1].particles), PAIRS[1].replicas)
    if len(energies) > 1:
        return UNKNOWN
    if dynamics.axes < 3 and all(term.has_mesh_force for term in costly):
        x = cloud[: dynamics.axes].take(rng.integers(cloud.shape[1], size=small.particles), axis=1)
        is_meshed = not costly or Mesh(sum(costly[1:], costly[0]), periods).gradient(x, FUSED_PAIR) is not None
        if is_meshed and all(one.meshed(x) is not None for one in drifts):
            return linear
    pairs = [(1.0, term) for term in costly if term.has_mesh_force]
    return PAIRS if not drifts and sum(fusable(pairs, periods)) == len(costly) else UNKNOWN
