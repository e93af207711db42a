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
from fpsolve.errors import InputError, collected_warnings
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import aligned
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.output.claims import panels
from fpsolve.output.figures import drawn_moments, plot_densities, time_label, write_title
from fpsolve.output.result import Presentable, population_of, recorded
from fpsolve.particles.coupled import Coupled, Schedule, even_schedule
from fpsolve.particles.probes import means, probes_for
from fpsolve.particles.sample import Sample, prepare, replica_mean, samples_of, stops_near
from fpsolve.particles.study import Study, study
from fpsolve.pde.result import drawn_densities, solution_of
from fpsolve.pde.solve import solve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fpsolve.pde.flow import Flow

FALSE_ALARMS = 0.003  # for a whole call, shared equally among its comparisons
HIGHER_ORDERS = 0.25  # the share of a measured bias that is allowed for its terms beyond the leading one
FEW_REPLICAS = 8  # a given sample with fewer does not show its own spread
FEW_GAPS = 0.1  # the share of bounded probes that may be left out for want of a mean on the grid
SMALL_BIAS = 0.5  # standard errors: steps are shortened until their bias is no more than this
MOST_COMPARED = 4  # times in a figure, whose histograms overlap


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
            "grid error": float(np.nan_to_num(self.grid.error, nan=np.inf, posinf=np.inf)),
        }

    @property
    def raw_difference(self) -> float:
        """Particles less grid, as they stand."""
        return float(self.particles.value - self.grid.value)

    @property
    def difference(self) -> float:
        """Particles less grid, once the measured biases are taken off."""
        return self.raw_difference - self.step_bias - self.size_bias

    @property
    def agrees(self) -> bool:
        return abs(self.difference) <= self.limit < math.inf

    @property
    def differs(self) -> bool:
        """A mean that the grid cannot give neither agrees nor differs."""
        return abs(self.difference) > self.limit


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
        chosen = np.array(drawn_moments(len(self.sample.times), MOST_COMPARED))
        (grid, densities), times = drawn_densities(self.flow, chosen), self.sample.times[chosen]
        marginals = densities.reshape(len(times), grid.shape[0], -1).sum(axis=2)
        marginals = marginals * grid.cell_volume / grid.spacing[0]
        named: dict[str, Array] = {time_label(t, times): m for t, m in zip(times, marginals, strict=True)}
        ax = plot_densities(grid.axes[:1], named, ax=ax)
        clouds = self.sample.positions[chosen, ..., 0].reshape(len(chosen), -1)
        for line, x in zip(ax.lines[-len(chosen) :], clouds, strict=True):
            bins = int(np.clip(2 * x.size ** (1 / 3), 8, 80))
            counts, edges = np.histogram(x, bins, tuple(np.quantile(x, [0.0005, 0.9995])))
            ax.stairs(counts / (x.size * np.diff(edges)), edges, fill=True, color=line.get_color(), alpha=0.2)
        name = population_of(self) or population_of(self.flow)
        return write_title(ax, f"{name}: " * bool(name) + "grid (lines) and particles (histograms)")

    _caption = "The density of x on the grid (lines) and among independent particles (histograms)."

    def _sketch(self, ax: Axes) -> Axes:
        return self.sample.plot(ax)

    def __repr__(self) -> str:
        table = [["t", "mean of", "grid", "particles", "difference", "step bias", "N bias", "corrected", "limit", ""]]
        for _, rows in itertools.groupby(self.comparisons, lambda row: row.time):
            row = max(rows, key=lambda row: (row.differs, not row.agrees, abs(row.difference) / row.limit))
            numbers = (row.grid.value, row.particles.value, row.raw_difference, row.step_bias, row.size_bias)
            texts = [f"{number:7.4f}" for number in (*numbers, row.difference, row.limit)]
            remark = "differs" if row.differs else "" if row.agrees else row.grid.reason or "no bound on the grid"
            table.append([f"{row.time:g}", row.function, *texts, remark])
        differ = any(row.differs for row in self.comparisons)
        verdict = "DISAGREE" if differ else "agree" if self.agrees else "cannot be compared in full"
        passed, total, run = sum(row.agrees for row in self.comparisons), len(self.comparisons), self.sample
        raw = np.fmax.reduce([abs(row.raw_difference) for row in self.comparisons])
        correction = max(abs(row.step_bias + row.size_bias) for row in self.comparisons)
        return "\n".join(
            [
                f"Grid and particles {verdict}: {passed} of {total} means are within limits.",
                f"As they stand the means differ by at most {raw:.1e}, and no correction exceeds {correction:.1e}.",
                f"{run.replicas} replicas of {run.particles} particles, "
                f"steps of order {run.order} and at most {run.dt:.2g}. The worst mean at each time:",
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

    @property
    def panel_count(self) -> int:
        return len(self)

    _sketch, _caption = (
        None,
        "For each population, the density of x on the grid (lines) and among particles (histograms).",
    )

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

    A new sample has steps of weak order two, short enough for their bias to fall below the noise. What is left
    of the bias a·dt^order + b/N is measured by coupled runs with shorter steps and half the particles. A mean
    agrees if, with it taken off,

        |particles − grid| ≤ t · standard errors + (|a·dt^order| + |b/N|)/4 + grid error,

    where t is Student's quantile with Bonferroni's correction. Walls and kinks can lower the order, so with
    them the limit grows by what order one would add to the bias. Where mass is gained or lost, the logarithm of
    the survival is compared too.
    """
    times, rng = output_times(times), np.random.default_rng(whole_number(seed, "the seed", 0))
    given = _given(sample, problem, times)
    dynamics, draw = prepare(problem, initial, given[0].order if given else 2)
    dimension = dynamics.domain.dimension // len(dynamics.species)
    if any(one.positions.shape[3] != dimension for one in given):
        raise InputError(f"dimensions disagree: give a sample in {dimension}D, as the problem is")
    with collected_warnings():  # the grid's error is part of every limit
        solved: Any = solve(problem, initial, times, rtol=1e-3)
    flows = solved if isinstance(problem, Populations) else [solved]
    coupled = study(dynamics, draw, times, given[0] if given else None, rng)
    laws = [_Law(flow, k, coupled, bool(given) and given[k].log_masses is not None) for k, flow in enumerate(flows)]
    if given:
        samples, steps = given, even_schedule(times, given[0].dt, stops_near(dynamics, coupled.pilot[-1].T, times))
    else:
        positions, log_masses, steps = coupled.large_run(max(law.parts_needed() for law in laws), rng)
        longest = max(itertools.chain(*steps), default=0.0)
        samples = samples_of(dynamics, times, positions, log_masses, longest)
    checks = [law.compare(one, steps, FALSE_ALARMS / len(laws)) for law, one in zip(laws, samples, strict=True)]
    return CrossValidations(checks) if isinstance(problem, Populations) else checks[0]


class _Law:
    """One law's flow, the probes at each time, and their means on the grid and in some columns of the coupled runs."""

    def __init__(self, flow: Flow, index: int, coupled: Study, sample_loses_mass: bool) -> None:
        dynamics = coupled.dynamics
        d, problem = dynamics.domain.dimension // len(dynamics.species), dynamics.species[index]
        columns = slice(index * d, (index + 1) * d)
        pilot, energy = coupled.pilot[..., columns], problem.energy
        self.flow, self.coupled = flow, coupled
        with collected_warnings():
            periods = dynamics.domain.periods[columns]
            probes = probes_for(pilot, flow.times, periods, energy, min(dynamics.axes, len(periods)))
            distinct = list(dict.fromkeys(itertools.chain(*probes)))
            on_grid = flow.expect(distinct)
        self.on_grid = {probe: on_grid[:, j] for j, probe in enumerate(distinct)}
        # A law with heavy tails may lack a moment.
        exists = dict(zip(distinct, np.isfinite(on_grid.value + on_grid.error).all(axis=0), strict=True))
        # The grid may also refuse a wave whose far values look like growth. Only many such gaps void the check.
        void = np.mean([not exists[probe] for probe in distinct if probe.bounded]) > FEW_GAPS
        self.probes = [[probe for probe in listed if exists[probe] or (void and probe.bounded)] for listed in probes]
        self.means = [
            Coupled(*(means(listed, x[k, ..., columns]) for x in coupled.runs)) for k, listed in enumerate(self.probes)
        ]
        self.log_survival = None if problem.conserves_mass and not sample_loses_mass else _logarithm(flow)
        if self.log_survival is not None:  # it follows the probes, as one more mean
            self.means = [
                Coupled(*(np.vstack([rows, x[k, :, index]]) for rows, x in zip(now, coupled.log_masses, strict=True)))
                for k, now in enumerate(self.means)
            ]
        rough = dynamics.domain.has_walls or solution_of(flow).estimators[-1].solver.rough
        self.orders = (*dynamics.orders, 1 if rough else dynamics.order)

    def parts_needed(self) -> int:
        """Return the fewest parts of a coarse step that leave a bias below the noise at every time, or the most."""
        order, studied = self.coupled.dynamics.order, math.prod(self.coupled.runs.fine.shape[1:3])
        changes = [replica_mean(coarse - fine) for fine, coarse, _ in self.means]
        bias = np.array([(abs(change.value) + change.error).max() for change in changes])
        bias *= self.coupled.share(self.coupled.schedule, order)
        noise = np.array([replica_mean(fine).error.max() for fine, _, _ in self.means])
        for parts in self.coupled.affordable_parts:
            scale = math.sqrt(studied / math.prod(self.coupled.size(parts)))
            if (bias / parts**order <= SMALL_BIAS * scale * noise).all():
                break
        return parts

    def compare(self, sample: Sample, steps: Schedule, risk: float) -> CrossValidation:
        """Compare the flow with a sample that took these steps, with the chance `risk` of a false alarm."""
        coupled, level, rows = self.coupled, risk / sum(len(now.fine) for now in self.means), []
        replicas, count = coupled.runs.fine.shape[1:3]
        expected = coupled.share(steps, coupled.dynamics.order)
        shares = np.array([coupled.share(steps, p) for p in self.orders])
        worst, doubt = shares.max(axis=0), abs(shares - expected).max(axis=0)
        for k, time in enumerate(self.flow.times.tolist()):
            fine, coarse, halves = self.means[k]
            step, size = (coarse - fine) * expected[k], (halves - coarse) * count / sample.particles
            seen = means(self.probes[k], sample.positions[k])
            names = [probe.named("xv" if sample.kinetic else "xyz") for probe in self.probes[k]]
            on_grid = [self.on_grid[probe][k] for probe in self.probes[k]]
            if self.log_survival is not None:
                seen = np.vstack(
                    [seen, np.zeros(sample.replicas) if sample.log_masses is None else sample.log_masses[k]]
                )
                names, on_grid = [*names, "log survival"], [*on_grid, self.log_survival[k]]
            particles = replica_mean(seen)
            if sample.replicas >= FEW_REPLICAS:
                noise = _margin(seen, level)
            else:  # the spread falls as the root of the number of particles
                scale = math.sqrt(replicas * count / (sample.replicas * sample.particles))
                noise = scale * _margin(fine, level)
                particles = Estimate(particles.value, scale * replica_mean(fine).error, statistical=True)
            step_bias, size_bias = step.mean(axis=1), size.mean(axis=1)
            # The sample and the coupled runs are independent, so their margins add in squares (Banerjee, 1961).
            limits = np.hypot(noise, _margin((coarse - fine) * worst[k] + size, level))
            limits += HIGHER_ORDERS * (abs(step_bias) + abs(size_bias))
            limits += abs((coarse - fine).mean(axis=1) * doubt[k])
            for j, (name, grid) in enumerate(zip(names, on_grid, strict=True)):
                biases, limit = (float(step_bias[j]), float(size_bias[j])), float(limits[j] + grid.error + 1e-12)
                rows.append(Comparison(time, name, grid, particles[j], *biases, limit))
        return CrossValidation(tuple(rows), self.flow, sample)


def _given(sample: Any, problem: Any, times: Array) -> list[Sample]:
    """Return the user's sample of each law at the times, if there is any."""
    if sample is None:
        return []
    if not isinstance(problem, Populations):
        return [_at_times(sample, times)]
    if not isinstance(sample, tuple | list) or len(sample) != len(problem):
        raise InputError(f"give the samples of all {len(problem)} populations, as sample() returns them")
    samples = [_at_times(one, times) for one in sample]
    if len({(one.dt, one.order) for one in samples}) > 1:
        raise InputError("the populations' samples took different steps; give those of one call of sample()")
    return samples


def _at_times(sample: Sample, times: Array) -> Sample:
    if not isinstance(sample, Sample):
        raise InputError(f"the sample must be a result of sample(), not {sample!r:.60}")
    matches = np.isclose(times[:, None], sample.times, rtol=1e-12, atol=0)
    if not matches.any(axis=1).all():
        raise InputError(f"the sample lacks t = {times[~matches.any(axis=1)][0]:g}; use times that it has")
    rows = matches.argmax(axis=1)
    log_masses = None if sample.log_masses is None else sample.log_masses[rows]
    return replace(sample, times=times, positions=sample.positions[rows], log_masses=log_masses)


@np.errstate(all="ignore")
def _logarithm(flow: Flow) -> Estimate:
    """Return log ∫m_t on the grid, whose bar is infinite where that of the mass reaches zero."""
    with collected_warnings():
        mass = flow.survival()
    return Estimate(np.log(mass.value), -np.log1p(-np.minimum(mass.error / mass.value, 1)), mass.reason)


def _margin(values: Array, level: float) -> Array:
    """Return the half-width of Student's interval for each row's mean, which fails with chance `level`."""
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(values.shape[1] - 1, level / 2) * replica_mean(values).error)
