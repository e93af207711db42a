"""The grid against the particles: two independent solutions of one problem."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, output_times, whole_number
from fpsolve.errors import ConvergenceError, InputError, collected_warnings
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import aligned
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.output.claims import panels
from fpsolve.output.figures import plot_densities, time_label
from fpsolve.output.result import Presentable, recorded
from fpsolve.particles.coupled import Coupled, Schedule, choose_steps, coupled_runs
from fpsolve.particles.draw import Draw
from fpsolve.particles.dynamics import Dynamics, steps_between
from fpsolve.particles.forces import FUSED_PAIR
from fpsolve.particles.fusion import fusable
from fpsolve.particles.mesh import Mesh
from fpsolve.particles.probes import means, probes_for
from fpsolve.particles.sample import Sample, prepare, refuse_jumps_near, replica_mean, stops_near
from fpsolve.particles.splitting import Splitting
from fpsolve.pde.result import drawn_densities
from fpsolve.pde.solve import solve
from fpsolve.terms.energy import Energy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fpsolve.pde.flow import Flow

FALSE_ALARMS = 0.003  # for a whole call, shared equally among its comparisons
STIFFNESS = 0.2  # λ·dt of the coarse steps
HIGHER_ORDERS = 0.25  # the share of a measured bias that is allowed for its terms beyond the first order
FEW_REPLICAS = 8
# Particles and replicas. Their product brings the noise well below the effect of a diffusion that is off by 5%.
LINEAR, PAIRS, UNKNOWN = (8192, 32), (128, 1024), (96, 64)  # by the cost of a step
FULL_STEPS = 40  # longer flows get fewer replicas


class Comparison(NamedTuple):
    """The mean of one function at one time, by both solvers. `particles` is not corrected for its biases."""

    time: float
    function: str
    grid: Estimate
    particles: Estimate
    step_bias: float
    size_bias: float
    limit: float

    @property
    def errors(self) -> dict[str, float]:
        """The size of each reason why the two means differ. The noise is one standard error."""
        return {
            "sampling noise": float(np.nan_to_num(self.particles.error)),
            "step bias": abs(self.step_bias),
            "finite-N bias": abs(self.size_bias),
            "grid error": float(self.grid.error),
        }

    @property
    def difference(self) -> float:
        """Particles less grid, once the measured biases are taken off."""
        return float(self.particles.value - self.step_bias - self.size_bias - self.grid.value)

    @property
    def agrees(self) -> bool:
        return abs(self.difference) <= self.limit < math.inf


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Presentable):
    """The `comparisons` of a `flow` on the grid with a `sample` of particles."""

    comparisons: tuple[Comparison, ...]
    flow: Flow
    sample: Sample

    @property
    def agrees(self) -> bool:
        return all(row.agrees for row in self.comparisons)

    @property
    def errors(self) -> dict[str, float]:
        """Sampling noise, step bias, finite-N bias and grid error, in root mean square over the comparisons."""
        rows = [row.errors for row in self.comparisons]
        return {name: math.hypot(*(row[name] for row in rows)) / math.sqrt(len(rows)) for name in rows[0]}

    @property
    def dominant(self) -> str:
        """The name of the largest of the `errors`."""
        return max(self.errors, key=self.errors.__getitem__)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw histograms of the particles' x over the grid's density, or over its marginal in x."""
        (grid, densities), times = drawn_densities(self.flow), self.sample.times
        marginals = densities.reshape(len(times), grid.shape[0], -1).sum(axis=2)
        marginals = marginals * grid.cell_volume / grid.spacing[0]
        ax = plot_densities(grid.axes[:1], {time_label(t): marginals[k] for k, t in enumerate(times)}, ax=ax)
        clouds = self.sample.positions[..., 0].reshape(len(times), -1)
        for line, x in zip(ax.lines[-len(times) :], clouds, strict=True):
            bins = int(np.clip(2 * x.size ** (1 / 3), 8, 80))
            counts, edges = np.histogram(x, bins, tuple(np.quantile(x, [0.0005, 0.9995])))
            ax.stairs(counts / (x.size * np.diff(edges)), edges, fill=True, color=line.get_color(), alpha=0.2)
        ax.set_title("grid (lines) and particles (histograms)", fontsize="medium")
        return ax

    def _sketch(self, ax: Axes) -> Axes:
        return self.sample.plot(ax)

    def __repr__(self) -> str:
        table = [["t", "mean of", "grid", "particles", "step bias", "N bias", "difference", "limit", ""]]
        for _, rows in itertools.groupby(self.comparisons, lambda row: row.time):
            row = max(rows, key=lambda row: (not row.agrees, abs(row.difference) / row.limit))
            numbers = (row.grid.value, row.particles.value, row.step_bias, row.size_bias, row.difference)
            texts = [f"{number:7.4f}" for number in (*numbers, row.limit)]
            table.append([f"{row.time:g}", row.function, *texts, "" if row.agrees else "differs"])
        verdict = "agree" if self.agrees else "DISAGREE"
        passed, total, run = sum(row.agrees for row in self.comparisons), len(self.comparisons), self.sample
        return "\n".join(
            [
                f"Grid and particles {verdict}: {passed} of {total} means are within limits.",
                f"{run.replicas} replicas of {run.particles} particles, steps of at most {run.dt:.2g}. "
                "The worst mean at each time:",
                aligned(table),
                f"The {self.dominant} dominates the known errors: "
                + ", ".join(f"{name} {size:.1e}" for name, size in self.errors.items())
                + ".",
            ]
        )


class CrossValidations(Presentable, tuple[CrossValidation, ...]):
    """One cross-validation for each population."""

    @property
    def agrees(self) -> bool:
        return all(one.agrees for one in self)

    def plot(self, axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
        """Draw each population on its own axes."""
        return [one.plot(ax) for one, ax in zip(self, panels(len(self), axes), strict=True)]

    _sketch = None

    def __repr__(self) -> str:
        return "\n\n".join(f"Population {k}. {one!r}" for k, one in enumerate(self))


@overload
def cross_validate(
    problem: Populations, initial: Any, times: ArrayLike, seed: int = ..., sample: Any = ...
) -> CrossValidations: ...
@overload
def cross_validate(
    problem: Problem | KineticProblem, initial: Any, times: ArrayLike, seed: int = ..., sample: Any = ...
) -> CrossValidation: ...
@recorded
def cross_validate(
    problem: Problem | KineticProblem | Populations, initial: Any, times: ArrayLike, seed: int = 0, sample: Any = None
) -> CrossValidation | CrossValidations:
    """Compare the grid with particles: a given `sample`, or a new one.

    The bias of a particle mean is a·dt + b/N to first order. Both terms are measured on `problem`, by
    coupled runs with half the step and half the particles. A mean agrees if, with them taken off,

        |particles − grid| ≤ t · standard errors + (|a·dt| + |b/N|)/4 + grid error,

    where t is Student's quantile with Bonferroni's correction. For a kinetic problem a·dt² replaces a·dt.
    """
    dynamics, draw = prepare(problem, initial)
    times, rng = output_times(times), np.random.default_rng(whole_number(seed, "the seed", 0))
    count = len(problem) if isinstance(problem, Populations) else 1
    given = _given(sample, problem, times, dynamics.domain.dimension // count)
    with collected_warnings():  # the grid's error is part of every limit
        flows: Any = solve(problem, initial, times, rtol=1e-3)
    runs, schedule, pilot = _study(dynamics, draw, times, given[0], rng)
    if not isinstance(problem, Populations):
        return _compare(flows, problem.energy, given[0], dynamics, runs, schedule, pilot, FALSE_ALARMS)
    blocks = zip(flows, problem.energies, given, *(np.split(x, count, axis=-1) for x in (pilot, *runs)), strict=True)
    return CrossValidations(
        _compare(flow, energy, one, dynamics, Coupled(*own), schedule, scout, FALSE_ALARMS / count)
        for flow, energy, one, scout, *own in blocks
    )


def _compare(
    flow: Flow,
    energy: Energy,
    sample: Sample | None,
    dynamics: Dynamics,
    runs: Coupled,
    schedule: Schedule,
    pilot: Array,
    risk: float,
) -> CrossValidation:
    """Compare one law's flow with its particles, with the chance `risk` of a false alarm."""
    times, kinetic, order = flow.times, isinstance(dynamics, Splitting), dynamics.order
    with collected_warnings():
        dimension = pilot.shape[-1]
        probes = probes_for(
            pilot, times, dynamics.domain.periods[:dimension], energy, dimension // 2 if kinetic else dimension
        )
        distinct = list(dict.fromkeys(itertools.chain(*probes)))
        on_grid = flow.expect(distinct)
    # A law with heavy tails may lack a moment.
    exists = dict(zip(distinct, np.isfinite(on_grid.value + on_grid.error).all(axis=0), strict=True))
    probes = [[probe for probe in listed if probe.bounded or exists[probe]] for listed in probes]
    count = runs.fine.shape[2]
    if sample is None:
        longest = max(itertools.chain(*schedule), default=0.0)
        sample = Sample(times, runs.fine, longest / 2, kinetic, any(dynamics.domain.periods))
        step_shares = np.full(len(times), 0.5**order)
    else:  # each step adds a bias in proportion to dt^(order + 1)
        ours = np.cumsum([np.power(steps, order + 1).sum() for steps in schedule])
        ways = steps_between(times, sample.dt, stops_near(dynamics, pilot[-1].T, times))
        theirs = np.cumsum([sum(run.repeats * run.dt ** (order + 1) for run in way) for way in ways])
        step_shares = np.divide(theirs, ours, out=np.zeros(len(times)), where=ours > 0)
    level, rows = risk / sum(map(len, probes)), []
    for k, time in enumerate(times.tolist()):
        fine, coarse, halves = (means(probes[k], x[k]) for x in runs)
        seen = fine if sample.positions is runs.fine else means(probes[k], sample.positions[k])
        step = (coarse - fine) / (1 - 0.5**order) * step_shares[k]
        size = (halves - coarse) * count / sample.particles
        particles = replica_mean(seen)
        if seen is fine:  # the corrections come from the same replicas, so one interval covers all
            noise = _margin(seen - step - size, level)
        elif sample.replicas >= FEW_REPLICAS:
            noise = _margin(seen, level) + _margin(step + size, level)
        else:  # too few to show their own spread, which falls as the root of the number of particles
            scale = math.sqrt(runs.fine[k].size / sample.positions[k].size)
            noise = scale * _margin(fine, level) + _margin(step + size, level)
            particles = Estimate(particles.value, scale * replica_mean(fine).error, statistical=True)
        step_bias, size_bias = step.mean(axis=1), size.mean(axis=1)
        limits = noise + HIGHER_ORDERS * (abs(step_bias) + abs(size_bias))
        for j, probe in enumerate(probes[k]):
            grid = on_grid[k, distinct.index(probe)]
            biases, limit = (float(step_bias[j]), float(size_bias[j])), float(limits[j] + grid.error + 1e-12)
            rows.append(Comparison(time, probe.named("xv" if kinetic else "xyz"), grid, particles[j], *biases, limit))
    return CrossValidation(tuple(rows), flow, sample)


def _given(sample: Any, problem: Any, times: Array, dimension: int) -> list[Sample | None]:
    """Return the user's sample of each law at the times, or None for each."""
    if not isinstance(problem, Populations):
        return [None if sample is None else _at_times(sample, times, dimension)]
    if sample is None:
        return [None] * len(problem)
    if not isinstance(sample, tuple | list) or len(sample) != len(problem):
        raise InputError(f"give the samples of all {len(problem)} populations, as sample() returns them")
    return [_at_times(one, times, dimension) for one in sample]


def _at_times(sample: Sample, times: Array, dimension: int) -> Sample:
    if not isinstance(sample, Sample):
        raise InputError(f"the sample must be a result of sample(), not {sample!r:.60}")
    if sample.positions.shape[3] != dimension:
        raise InputError(f"dimensions disagree: give a sample in {dimension}D, as the problem is")
    matches = np.isclose(times[:, None], sample.times, rtol=1e-12, atol=0)
    if not matches.any(axis=1).all():
        raise InputError(f"the sample lacks t = {times[~matches.any(axis=1)][0]:g}; use times that it has")
    return replace(sample, times=times, positions=sample.positions[matches.argmax(axis=1)])


def _sizes(dynamics: Dynamics, cloud: Array, given: Sample | None, rng: np.random.Generator) -> tuple[int, int]:
    """Return the number of particles, and the most replicas, for a run that ends like `cloud`."""
    energies = dynamics.problem.energy.energies_side_by_side()
    terms = [term for one in energies for _, term in one.terms()]
    costly = [term for term in terms if not term.has_cheap_force]
    if given is not None:  # only the biases are wanted, and coupling makes those precise
        return min(given.particles + given.particles % 2, 256) if costly else 2048, 24
    if not costly:
        return LINEAR
    if len(energies) > 1:
        return UNKNOWN
    if dynamics.axes < 3 and all(term.has_mesh_force for term in costly):
        mesh = Mesh(sum(costly[1:], costly[0]), dynamics.domain.periods[: dynamics.axes])
        x = cloud[: dynamics.axes].take(rng.integers(cloud.shape[1], size=LINEAR[0]), axis=1)
        if mesh.gradient(x, FUSED_PAIR) is not None:
            return LINEAR
    pairs = [(1.0, term) for term in costly if term.has_mesh_force]
    compiled = sum(fusable(pairs, dynamics.domain.periods[: dynamics.axes]))
    return PAIRS if compiled == len(costly) else UNKNOWN


def _study(
    dynamics: Dynamics, draw: Draw, times: Array, given: Sample | None, rng: np.random.Generator
) -> tuple[Coupled, Schedule, Array]:
    """Return coupled runs, their coarse steps, and the positions of the pilot that chose those."""
    scout = choose_steps(dynamics, draw(rng, 64), times[-1:], STIFFNESS, rng)[1]
    count, most = _sizes(dynamics, scout[-1].T, given, rng)
    everyone = draw(rng, most * count)
    # The outermost starts join the pilot, since they are the first to blow up.
    outermost = everyone[:, [*everyone.argmin(axis=1), *everyone.argmax(axis=1)]]
    x, tolerance = np.hstack([draw(rng, min(max(count, 96), 2048)), outermost]), STIFFNESS
    visited = np.hstack([x, scout[-1].T])
    stops = stops_near(dynamics, visited, times)
    refuse_jumps_near(dynamics, visited, stops, times[-1])
    while True:
        schedule, pilot = choose_steps(dynamics, x, times, tolerance, rng, stops)
        if given is not None:
            # The sample's steps are equal, so these must be. A bias scales down to a shorter step, not up.
            safe = min((min(steps) for steps in schedule if len(steps) > 1), default=times[-1])
            ways = steps_between(times, max(safe, given.dt), stops)
            schedule = [[run.dt for run in way for _ in range(run.repeats)] for way in ways]
        total = 1 + sum(map(len, schedule))
        replicas = int(np.clip(most * FULL_STEPS / total, FEW_REPLICAS, most))
        try:
            starts = np.split(everyone, most, axis=1)[:replicas]
            return coupled_runs(dynamics.sized(count, 3 * replicas * total), starts, schedule, rng), schedule, pilot
        except ConvergenceError:
            if (tolerance := tolerance / 2) < STIFFNESS / 8:
                raise


def _margin(values: Array, level: float) -> Array:
    """Return the half-width of Student's interval for each row's mean, which fails with chance `level`."""
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(values.shape[1] - 1, level / 2) * replica_mean(values).error)
