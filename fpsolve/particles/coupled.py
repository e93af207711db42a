"""Runs that share their noise, so that their differences measure the bias of the step and of finite N."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.normals import fill_normal, stream_from
from fpsolve.model.energies import Potential, nearest_image
from fpsolve.particles.dynamics import Cloud, Dynamics

Schedule = list[list[float]]  # the steps on the way to each output time

MAX_STEPS = 50_000


class Coupled(NamedTuple):
    """Positions of shape (times, replicas, particles, d), from the same starts and Brownian paths."""

    fine: Array  # with every step halved
    coarse: Array
    halves: Array  # with the coarse steps, as two separate systems of half the particles


def coupled_runs(dynamics: Dynamics, starts: list[Array], schedule: Schedule, rng: Generator) -> Coupled:
    """Run the three systems from each start, which has shape (d, N) with N even."""
    d, count = starts[0].shape
    independent = all(isinstance(term, Potential) for _, term in dynamics.problem.energy.terms())
    parts = [slice(None)] if independent else [slice(None), slice(count // 2), slice(count // 2, None)]
    runs = Coupled(*np.empty((3, len(schedule), len(starts), count, d)))
    stream, normal = stream_from(rng), np.empty((2, d, count))
    for replica, x in enumerate(starts):
        fine, clouds = dynamics.start(x), [dynamics.start(x[:, part]) for part in parts]
        for time, steps in enumerate(schedule):
            for dt in steps:
                fill_normal(stream, normal)
                first, second = normal
                fine = dynamics.step(dynamics.step(fine, dt / 2, first), dt / 2, second)
                both = (first + second) / math.sqrt(2)
                clouds = [dynamics.step(c, dt, both[:, part]) for c, part in zip(clouds, parts, strict=True)]
            runs.fine[time, replica], runs.coarse[time, replica] = fine.x.T, clouds[0].x.T
            runs.halves[time, replica] = np.hstack([cloud.x for cloud in clouds[-2:]]).T
    return runs


def choose_steps(
    dynamics: Dynamics, x: Array, times: Array, tolerance: float, rng: Generator
) -> tuple[Schedule, Array]:
    """Return steps whose `_stiffness` in a pilot run from x is near `tolerance`, and the pilot's positions.

    The steps are then fixed: steps that reacted to a run's own noise would bias it.
    """
    domain = dynamics.domain
    # On a bounded axis the noise of one step must stay well inside the box.
    lengths = [hi - lo for k, (lo, hi) in enumerate(domain.box.tolist()) if k not in domain.free]
    longest = tolerance * min(lengths, default=math.inf) ** 2 / (16 * dynamics.problem.diffusion)
    cloud, dt, trials = dynamics.start(x), math.inf, 0
    schedule: Schedule = []
    positions = []
    for gap in np.diff(times, prepend=0.0).tolist():
        steps, left = [], gap
        while left > 0:
            dt = min(dt, longest)
            if (trials := trials + 1) > MAX_STEPS + 2 * len(times):
                raise ConvergenceError(
                    f"the particles need more than {MAX_STEPS:,} steps to get to t = {times[-1]:g}; "
                    "compare at earlier times"
                )
            step = left / max(math.ceil(left / dt), 1)
            try:
                moved = dynamics.step(cloud, step, rng.standard_normal(x.shape))
                excess = _stiffness(dynamics, cloud, moved, step) / tolerance
            except ConvergenceError:
                excess = math.inf
            if excess < 2:
                cloud, left = moved, left - step
                steps.append(step)
            dt = step / min(max(excess**0.5, 0.5), 100)
        schedule.append(steps)
        positions.append(cloud.x.T)
    return schedule, np.array(positions)


@np.errstate(all="ignore")
def _stiffness(dynamics: Dynamics, old: Cloud, new: Cloud, dt: float) -> float:
    """Return how long a step was, without units. It is λ·dt for a linear force b = −λx in equilibrium.

    It is the largest of dt·|Δb|/|ΔX| and dt·|b|/spread in root mean square, and a tenth of the former for
    the worst particle, which has only to be stable.
    """
    moves = [nearest_image(s, period) for s, period in zip(new.x - old.x, dynamics.domain.periods, strict=True)]
    distance = np.maximum(np.square(moves).sum(axis=0), 2 * dynamics.problem.diffusion * dt)
    change = np.square(new.force - old.force).sum(axis=0)
    spread = np.maximum(old.x.var(axis=1), 2 * dynamics.problem.diffusion * dt)
    drift = np.square(old.force).mean(axis=1) / spread
    rates = [change.sum() / distance.sum(), drift.max(), (change / distance).max() / 100]
    return dt * math.sqrt(np.nan_to_num(rates, nan=np.inf).max())
