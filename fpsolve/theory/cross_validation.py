"""The grid against the particles: two independent solutions of one problem."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, output_times
from fpsolve.errors import AccuracyWarning, ConvergenceError, InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.energies import Moments, Potential, nearest_image
from fpsolve.model.problem import Problem
from fpsolve.output.figures import plot_densities
from fpsolve.particles.coupled import Coupled, Schedule, choose_steps, coupled_runs
from fpsolve.particles.draw import Draw
from fpsolve.particles.dynamics import Dynamics, equal_steps
from fpsolve.particles.sample import Sample, prepare, replica_mean, whole_number
from fpsolve.pde.solve import solve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fpsolve.pde.flow import Flow

FALSE_ALARMS = 0.003  # for a whole call, shared equally among its comparisons
STIFFNESS = 0.2  # λ·dt of the coarse steps
HIGHER_ORDERS = 0.5  # the share of a measured bias that is allowed for its terms beyond the first order
REPLICAS, FEW_REPLICAS = 24, 8
COARSE_STEPS = 2400  # over all replicas; longer flows get fewer replicas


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
    def difference(self) -> float:
        """Particles less grid, once the measured biases are taken off."""
        return float(self.particles.value - self.step_bias - self.size_bias - self.grid.value)

    @property
    def agrees(self) -> bool:
        return abs(self.difference) <= self.limit < math.inf


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The `comparisons` of a `flow` on the grid with a `sample` of particles."""

    comparisons: tuple[Comparison, ...]
    flow: Flow
    sample: Sample

    @property
    def agrees(self) -> bool:
        return all(row.agrees for row in self.comparisons)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw histograms of the particles' x over the grid's density, or over its marginal in x."""
        (grid, densities), times = self.flow._drawn(), self.sample.times
        marginals = densities.reshape(len(times), grid.shape[0], -1).sum(axis=2)
        marginals = marginals * grid.cell_volume / grid.spacing[0]
        ax = plot_densities(grid.axes[:1], {f"t = {t:g}": marginals[k] for k, t in enumerate(times)}, ax=ax)
        clouds = self.sample.positions[..., 0].reshape(len(times), -1)
        for line, x in zip(ax.lines[-len(times) :], clouds, strict=True):
            bins = int(np.clip(2 * x.size ** (1 / 3), 8, 80))
            counts, edges = np.histogram(x, bins, tuple(np.quantile(x, [0.0005, 0.9995])))
            ax.stairs(counts / (x.size * np.diff(edges)), edges, fill=True, color=line.get_color(), alpha=0.2)
        ax.set_title("grid (lines) and particles (histograms)", fontsize="medium")
        return ax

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
            ]
        )


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Return rows of text as an indented table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in rows)


def cross_validate(
    problem: Problem, initial: Any, times: ArrayLike, seed: int = 0, sample: Sample | None = None
) -> CrossValidation:
    """Compare the grid with particles: a given `sample`, or a new one.

    The bias of a particle mean is a·dt + b/N to first order. Both terms are measured on `problem`, by
    coupled runs with half the step and half the particles. A mean agrees if, with them taken off,

        |particles − grid| ≤ t · standard errors + (|a·dt| + |b/N|)/2 + grid error,

    where t is Student's quantile with Bonferroni's correction.
    """
    dynamics, draw = prepare(problem, initial)
    times, rng = output_times(times), np.random.default_rng(whole_number(seed, "the seed", 0))
    if sample is not None:
        sample = _at_times(sample, times, dynamics.domain.dimension)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AccuracyWarning)  # the grid's error is part of every limit
        flow = solve(problem, initial, times, rtol=1e-3)
        runs, schedule, pilot = _study(dynamics, draw, times, sample, rng)
        waves = _waves(pilot, dynamics.domain.periods)
        distinct = list(dict.fromkeys(itertools.chain(*waves)))
        on_grid = flow.expect(distinct)
    count = runs.fine.shape[2]
    if sample is None:
        longest = max(itertools.chain(*schedule), default=0.0)
        sample, step_shares = Sample(times, runs.fine, longest / 2), np.full(len(times), 0.5)
    else:  # each step adds a bias in proportion to dt²
        ours = np.cumsum([np.square(steps).sum() for steps in schedule])
        theirs = np.cumsum([repeats * dt**2 for repeats, dt in equal_steps(times, sample.dt)])
        step_shares = np.divide(theirs, ours, out=np.zeros(len(times)), where=ours > 0)
    level, rows = FALSE_ALARMS / sum(map(len, waves)), []
    for k, time in enumerate(times.tolist()):
        seen, fine, coarse, halves = (_means(waves[k], x[k]) for x in (sample.positions, *runs))
        step, size = 2 * (coarse - fine) * step_shares[k], (halves - coarse) * count / sample.particles
        if sample.replicas >= FEW_REPLICAS:
            noise = _margin(seen, level)
        else:  # too few to show their own spread, which falls as the root of the number of particles
            noise = _margin(fine, level) * math.sqrt(runs.fine[k].size / sample.positions[k].size)
        step_bias, size_bias, particles = step.mean(axis=1), size.mean(axis=1), replica_mean(seen)
        limits = noise + _margin(step + size, level) + HIGHER_ORDERS * (abs(step_bias) + abs(size_bias))
        for j, wave in enumerate(waves[k]):
            grid = on_grid[k, distinct.index(wave)]
            biases, limit = (float(step_bias[j]), float(size_bias[j])), float(limits[j] + grid.error + 1e-12)
            rows.append(Comparison(time, str(wave), grid, particles[j], *biases, limit))
    return CrossValidation(tuple(rows), flow, sample)


def _at_times(sample: Sample, times: Array, dimension: int) -> Sample:
    if not isinstance(sample, Sample):
        raise InputError(f"the sample must be a result of sample(), not {sample!r:.60}")
    if sample.positions.shape[3] != dimension:
        raise InputError(f"dimensions disagree: give a sample in {dimension}D, as the problem is")
    matches = np.isclose(times[:, None], sample.times, rtol=1e-12, atol=0)
    if not matches.any(axis=1).all():
        raise InputError(f"the sample lacks t = {times[~matches.any(axis=1)][0]:g}; use times that it has")
    return replace(sample, times=times, positions=sample.positions[matches.argmax(axis=1)])


def _study(
    dynamics: Dynamics, draw: Draw, times: Array, given: Sample | None, rng: np.random.Generator
) -> tuple[Coupled, Schedule, Array]:
    """Return coupled runs, their coarse steps, and the positions of the pilot that chose those."""
    cheap = all(isinstance(term, Potential | Moments) for _, term in dynamics.problem.energy.terms())
    count = 2048 if cheap else 96  # other energies may cost N² a step
    if given is not None and not cheap:
        count = min(count, given.particles + given.particles % 2)
    everyone = draw(rng, REPLICAS * count)
    # The outermost starts join the pilot, since they are the first to blow up.
    outermost = everyone[:, [*everyone.argmin(axis=1), *everyone.argmax(axis=1)]]
    x, tolerance = np.hstack([draw(rng, max(count, 96)), outermost]), STIFFNESS
    while True:
        schedule, pilot = choose_steps(dynamics, x, times, tolerance, rng)
        if given is not None:
            # The sample's steps are equal, so these must be. A bias scales down to a shorter step, not up.
            safe = min((min(steps) for steps in schedule if len(steps) > 1), default=times[-1])
            schedule = [[dt] * repeats for repeats, dt in equal_steps(times, max(safe, given.dt))]
        replicas = int(np.clip(COARSE_STEPS / (1 + sum(map(len, schedule))), FEW_REPLICAS, REPLICAS))
        try:
            starts = np.split(everyone, REPLICAS, axis=1)[:replicas]
            return coupled_runs(dynamics, starts, schedule, rng), schedule, pilot
        except ConvergenceError:
            if (tolerance := tolerance / 2) < STIFFNESS / 8:
                raise


@dataclass(frozen=True)
class _Wave:
    """cos or sin of k·(x − c). These are smooth and bounded, so any law has their means."""

    kind: str
    k: tuple[float, ...]
    centre: tuple[float, ...]

    def __call__(self, *x: Array) -> Array:
        phase = sum(k * (s - c) for k, s, c in zip(self.k, x, self.centre, strict=True))
        return np.asarray(np.cos(phase) if self.kind == "cos" else np.sin(phase))

    def __str__(self) -> str:
        terms = (f"{k:.3g}({s}{-c:+.3g})" for k, s, c in zip(self.k, "xyz", self.centre, strict=False) if k)
        return f"{self.kind}({' + '.join(terms)})"


def _waves(pilot: Array, periods: tuple[float, ...]) -> list[list[_Wave]]:
    """Return for each time the waves of one and two radians a spread, on each axis and each pair of axes.

    They sample the characteristic function, and so see the place, width, skew and correlation of a law.
    """
    axes = np.eye(len(periods))
    orders = [*axes, *(2 * axes), *(a + b for a, b in itertools.combinations(axes, 2))]
    waves: list[list[_Wave]] = []
    centre, spread = np.full(len(periods), np.inf), np.ones(len(periods))
    for cloud in pilot[::-1]:  # backwards, so that a point start borrows the width of a later time
        middle, width = np.array([_place(x, period) for x, period in zip(cloud.T, periods, strict=True)]).T
        width = np.where(width > 0, width, spread)
        # A law that has hardly moved keeps its waves, which saves work on the grid.
        if (abs(middle - centre) > spread).any() or (abs(np.log2(width / spread)) > 0.7).any():
            centre, spread = middle, width
        units = [
            2 * math.pi / period * max(1, round(period / (2 * math.pi * s))) if period else 1 / s
            for s, period in zip(spread.tolist(), periods, strict=True)
        ]
        vectors = [tuple((order * units).tolist()) for order in orders]
        waves.append([_Wave(kind, k, tuple(centre.tolist())) for k in vectors for kind in ("sin", "cos")])
    return waves[::-1]


def _place(x: Array, period: float) -> tuple[float, float]:
    """Return the middle of the points, and the distance from it that holds 68% of them."""
    if period:
        anchor = np.angle(np.exp(2j * math.pi * x / period).mean()) * period / (2 * math.pi)
        x = anchor + nearest_image(x - anchor, period)
    middle = float(np.median(x))
    return middle, float(np.quantile(abs(x - middle), 0.68))


def _means(waves: list[_Wave], positions: Array) -> Array:
    """Return the mean of each wave in each replica, in shape (waves, replicas)."""
    return np.array([wave(*np.moveaxis(positions, -1, 0)).mean(axis=1) for wave in waves])


def _margin(values: Array, level: float) -> Array:
    """Return the half-width of Student's interval for each row's mean, which fails with chance `level`."""
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(values.shape[1] - 1, level / 2) * replica_mean(values).error)
