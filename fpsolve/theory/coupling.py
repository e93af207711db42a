"""Particles coupled to independent copies that feel the grid's mean field, through the same start and noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, output_times, positive_number, whole_number
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math, Table
from fpsolve.model.problem import Problem, gradient_flow
from fpsolve.output.figures import TIME, plot_curves, value_label
from fpsolve.output.result import Presentable, recorded
from fpsolve.particles.draw import Draw
from fpsolve.particles.dynamics import Cloud, Dynamics, equal_steps
from fpsolve.particles.sample import map_on, prepare, replica_mean, replica_seeds
from fpsolve.pde.solve import solve
from fpsolve.space.grid import Measure
from fpsolve.terms.energy import Sum
from fpsolve.terms.pairs import nearest_image

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_STEPS = 20_000  # the mean field is stored at every step
MAX_PARTICLES = 10_000_000
FIELD_RTOL = {1: 1e-5, 2: 1e-4, 3: 1e-3}
TOO_LONG = "the coupling changes twofold when the step is doubled; shorten dt"


@dataclass(frozen=True, eq=False, repr=False)
class Coupling(Presentable):
    """What each replica measured, in shape (times, replicas, len(particles)). Methods drop the replicas."""

    times: Array
    particles: Array
    squares: Array  # Σ|Xᵢ − X̄ᵢ|²/N
    rough_squares: Array  # the same from steps twice as long
    actions: Array  # ∫Σ|∇U[μ] − ∇U[m_t]|²(Xᵢ) dt / 4DN
    centres: Array  # with two more axes: the means of X and of X̄, on each axis that is not periodic

    def error(self) -> Estimate:
        """Return E|Xᵢ − X̄ᵢ|², which is at least W₂²(mᴺ_t, m_t^⊗N)/N."""
        return replica_mean(self.squares)

    def step_error(self) -> Array:
        """Return how far `error` moves if the step is doubled: about three times its bias."""
        return np.asarray(abs((self.squares - self.rough_squares).mean(axis=1)))

    def entropy_bound(self) -> Estimate:
        """Return Girsanov's upper bound on H(mᴺ_t|m_t^⊗N)/N. It grows with t."""
        return replica_mean(self.actions)

    def separation(self) -> Estimate:
        """Return the distance between the means and deviations of the two centres of mass: at most W₂/√N."""

        def distance(centres: Array) -> Array:
            gaps = np.diff([centres.mean(axis=1), centres.std(axis=1, ddof=1)], axis=-2)
            return np.asarray(np.sqrt(np.square(gaps).sum(axis=(0, -2, -1))))

        return jackknife(distance, self.centres)

    def slope(self) -> Estimate:
        """Return the least-squares slope of log sup_t `error` against log N."""
        return self.fitted_slope(self.squares, lambda means: means.max(axis=0))

    def fitted_slope(self, values: Array, chosen: Callable[[Array], Array]) -> Estimate:
        """Return the slope in log N of the logarithm of `chosen`(the means over replicas)."""
        x = np.log(self.particles) - np.log(self.particles).mean()
        if not x.any() or not (chosen(values.mean(axis=1)) > 1e-24).all():
            return Estimate(np.nan, np.nan, "a slope needs two numbers of particles, and errors that are not zero")
        return jackknife(lambda kept: np.log(chosen(kept.mean(axis=1))) @ x / (x @ x), values)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw `error` against time, for each number of particles."""
        errors, label = self.error(), Math("coupling error", r"$\mathrm{E}\,|X_i - \bar{X}_i|^2$")
        curves: dict[str, Estimate] = {value_label("N", n): errors[:, k] for k, n in enumerate(self.particles)}
        return plot_curves(self.times, curves, xlabel=TIME, ylabel=label, log=True, ax=ax)

    _caption = "The mean squared distance of each particle from its mean-field copy, with standard errors."

    def _table(self, quick: bool) -> Table:
        return self.error().tabulated(self.times, [value_label("N", n) for n in self.particles], TIME, "E|Xᵢ − X̄ᵢ|²")

    def __repr__(self) -> str:
        return f"Coupling({self.squares.shape[1]} replicas of N = {self.particles.tolist()}, to t = {self.times[-1]:g})"


def jackknife(statistic: Callable[[Array], Array], values: Array) -> Estimate:
    """Return a statistic of the R replicas on axis 1. Its error is √(R − 1) times its spread as each is left out."""
    count = values.shape[1]
    spread = np.std([statistic(np.delete(values, k, axis=1)) for k in range(count)], axis=0)
    return Estimate(statistic(values), math.sqrt(count - 1) * spread, statistical=True)


@recorded
def couple(
    problem: Problem,
    initial: Any,
    times: ArrayLike,
    particles: int | Sequence[int],
    dt: float,
    replicas: int = 16,
    seed: int = 0,
    executor: Executor | None = None,
) -> Coupling:
    """Run dXᵢ = −∇U[μ](Xᵢ)dt + √(2D)dWᵢ beside dX̄ᵢ = −∇U[m_t](X̄ᵢ)dt + √(2D)dWᵢ, for each number of `particles`.

    The steps are Heun's. Euler's would part the two systems by O(dt), which hides the N^(−1/2) that is sought.
    """
    dynamics, draw = prepare(gradient_flow(problem, "couple"), initial)
    times, dt = output_times(times), positive_number(dt, "dt")
    counts = [whole_number(n, "particles", 1) for n in np.ravel(np.array(particles, dtype=object))]
    replicas = whole_number(replicas, "replicas", 3)
    if not 0 < max(counts, default=0) <= MAX_PARTICLES:
        raise InputError(f"give at least one number of particles, and none above {MAX_PARTICLES:,}")
    if not 0 < times[-1] <= MAX_STEPS * dt:
        raise InputError(f"the last time must be positive and within {MAX_STEPS:,} steps; change it or dt")
    spread, seeds = map_on(executor), replica_seeds(seed, replicas)
    pairs = equal_steps(times, 2 * dt)
    ends = np.cumsum([0.0, *(h / 2 for repeats, h in pairs for _ in range(2 * repeats))])
    flow = solve(problem, initial, ends, FIELD_RTOL.get(dynamics.domain.dimension, 1e-3), p=1)
    if not np.isfinite(flow.density).all():
        raise ConvergenceError("the grid could not settle the mean field at every step; try a smoother start")
    free = Dynamics(Problem(Sum(()), diffusion=problem.diffusion), dynamics.domain)
    system = _System(dynamics, free, [flow.grid.measure(m / m.sum()) for m in flow.density])
    run = partial(_replica, system, draw, pairs, counts)
    found = np.stack(list(spread(run, seeds)), axis=1)
    squares, rough, actions = np.moveaxis(found[..., :3], -1, 0)
    if not rough.mean(axis=1).max() <= 2 * squares.mean(axis=1).max() + 1e-20:
        raise ConvergenceError(TOO_LONG)
    centres = found[..., 3:].reshape(*squares.shape, 2, dynamics.domain.dimension)
    return Coupling(times, np.array(counts), squares, rough, actions, centres[..., np.equal(flow.grid.periods, 0)])


class _State(NamedTuple):
    particles: Cloud
    copies: Cloud


@dataclass(frozen=True)
class _System:
    """The particles' dynamics, the same without forces for the copies, and the mean-field law after every step."""

    dynamics: Dynamics
    free: Dynamics
    laws: Sequence[Measure]

    def start(self, x: Array) -> _State:
        return _State(self.dynamics.start(x), self.driven(0, self.free.start(x)))

    def driven(self, k: int, cloud: Cloud) -> Cloud:
        """Return the cloud with the force −∇U[m] of law k."""
        gradient = self.dynamics.problem.energy.gradient(self.laws[k], *cloud.x)
        return cloud._replace(force=-np.array([np.broadcast_to(part, cloud.x.shape[1:]) for part in gradient]))

    def step(self, state: _State, k: int, dt: float, normal: Array) -> _State:
        """Return the state at the time of law k."""
        return _State(
            _heun(lambda cloud: self.dynamics.step(cloud, dt, normal), state.particles),
            _heun(lambda cloud: self.driven(k, self.free.step(cloud, dt, normal)), state.copies),
        )

    def square(self, state: _State) -> float:
        offsets = map(nearest_image, state.particles.x - state.copies.x, self.dynamics.domain.periods)
        return float(sum(np.square(offset).mean() for offset in offsets))

    def mismatch(self, state: _State, k: int) -> float:
        """Return Σ|∇U[μ] − ∇U[m_t]|²(Xᵢ) / 4DN."""
        gaps = state.particles.force - self.driven(k, state.particles).force
        return float(np.square(gaps).sum(axis=0).mean()) / (4 * self.dynamics.problem.diffusion)


def _heun(euler: Callable[[Cloud], Cloud], cloud: Cloud) -> Cloud:
    """Take Euler's step, then take it again with the mean of the forces at its two ends."""
    return euler(cloud._replace(force=(cloud.force + euler(cloud).force) / 2))


def _replica(
    system: _System, draw: Draw, pairs: list[tuple[int, float]], counts: list[int], seed: np.random.SeedSequence
) -> Array:
    rng = np.random.default_rng(seed)
    return np.stack([_path(system, draw(rng, count), pairs, rng) for count in counts], axis=1)


@np.errstate(all="ignore")
def _path(system: _System, x: Array, pairs: list[tuple[int, float]], rng: np.random.Generator) -> Array:
    """Return one row for each time. A rough twin takes each pair of steps as one, along the same Brownian path."""
    fine = rough = system.start(x)
    k, action, rate, rows = 0, 0.0, system.mismatch(fine, 0), []
    for repeats, dt in pairs:
        for _ in range(repeats):
            first, second = rng.standard_normal((2, *x.shape))
            fine = system.step(system.step(fine, k + 1, dt / 2, first), k + 2, dt / 2, second)
            rough = system.step(rough, k + 2, dt, (first + second) / math.sqrt(2))
            k, before, rate = k + 2, rate, system.mismatch(fine, k + 2)
            action += dt * (before + rate) / 2
        centres = [*fine.particles.x.mean(axis=1), *fine.copies.x.mean(axis=1)]
        rows.append([system.square(fine), system.square(rough), action, *centres])
    return np.array(rows)
