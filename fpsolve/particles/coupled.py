"""Runs that share their noise, so that their differences measure the bias of the step and of finite N."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.normals import fill_normal, stream_from
from fpsolve.particles.dynamics import Dynamics, steps_between

Schedule = list[list[float]]  # the steps on the way to each output time

MAX_STEPS = 50_000
AFTER = 1e-10  # of the whole time: more than the error with which a switch is located
LEAST_STEPS = 10  # up to any output time; with fewer, the bias is not yet in proportion to the step
LEAST_TIMED_STEPS = 37  # a force that changes in time can look the same at both ends of a long step
MOST_CUT = 100  # the factor by which a failed step is shortened, since a blow-up says nothing of the right length


class Coupled(NamedTuple):
    """Positions of shape (times, replicas, particles, d), from the same starts and Brownian paths."""

    fine: Array  # with every step cut into equal parts
    coarse: Array
    halves: Array  # with the coarse steps, as two separate systems of half the particles


def coupled_runs(
    dynamics: Dynamics, starts: list[Array], schedule: Schedule, cuts: int, rng: Generator
) -> tuple[Coupled, Coupled]:
    """Run the three systems from each start, which has shape (d, N) with N even. Fine steps are dt/cuts.

    Return their positions, and the logarithms of their masses, in shape (times, replicas, populations).
    """
    d, count = starts[0].shape
    independent = dynamics.conserves_mass and not dynamics.has_mean_field
    parts = [slice(None)] if independent else [slice(None), slice(count // 2), slice(count // 2, None)]
    runs = Coupled(*np.empty((3, len(schedule), len(starts), count, d)))
    log_masses = Coupled(*np.empty((3, len(schedule), len(starts), len(dynamics.species))))
    stream, normal = stream_from(rng), np.empty((cuts, dynamics.axes, count))
    for replica, x in enumerate(starts):
        fine, clouds = dynamics.start(x), [dynamics.start(x[:, part]) for part in parts]
        for time, steps in enumerate(schedule):
            for dt in steps:
                fill_normal(stream, normal)
                for one in normal:
                    fine = dynamics.step(fine, dt / cuts, one)
                whole = normal.sum(axis=0) / math.sqrt(cuts)
                clouds = [dynamics.step(c, dt, whole[:, part]) for c, part in zip(clouds, parts, strict=True)]
            runs.fine[time, replica], runs.coarse[time, replica] = fine.x.T, clouds[0].x.T
            runs.halves[time, replica] = np.hstack([cloud.x for cloud in clouds[-2:]]).T
            log_masses.fine[time, replica], log_masses.coarse[time, replica] = fine.log_mass, clouds[0].log_mass
            log_masses.halves[time, replica] = sum(cloud.log_mass for cloud in clouds[-2:]) / len(clouds[-2:])
    return runs, log_masses


def even_schedule(times: Array, dt: float, stops: Sequence[float]) -> Schedule:
    """Return the steps that `sample` takes."""
    return [[run.dt for run in way for _ in range(run.repeats)] for way in steps_between(times, dt, stops)]


def choose_steps(
    dynamics: Dynamics, x: Array, times: Array, tolerance: float, rng: Generator, stops: Sequence[float] = ()
) -> tuple[Schedule, Array]:
    """Return steps whose `stiffness` in a pilot run from x is near `tolerance`, and the pilot's positions.

    A step ends just after each of the `stops`, so that the next one feels what has been switched on there.
    The steps are then fixed: steps that reacted to a run's own noise would bias it.
    """
    longest = times[-1] / LEAST_TIMED_STEPS if dynamics.timed else math.inf
    cloud, dt, trials = dynamics.start(x), math.inf, 0
    schedule: Schedule = []
    positions = []
    ends, steps = np.union1d(times, [t for stop in stops if (t := stop + AFTER * times[-1]) < times[-1]]), []
    for end, left in zip(ends.tolist(), np.diff(ends, prepend=0.0).tolist(), strict=True):
        while left > 0:
            dt = min(dt, longest, times[len(schedule)] / LEAST_STEPS)
            if (trials := trials + 1) > MAX_STEPS + 2 * len(ends):
                raise ConvergenceError(
                    f"the particles need more than {MAX_STEPS:,} steps to get to t = {times[-1]:g}; "
                    "compare at earlier times"
                )
            step = left / max(math.ceil(left / dt), 1)
            try:
                moved = dynamics.step(cloud, step, rng.standard_normal(cloud.force.shape))
                excess = dynamics.stiffness(cloud, moved, step) / tolerance
            except ConvergenceError:
                excess = math.inf
            if excess < 2:
                cloud, left = moved, left - step
                steps.append(step)
            dt = step / min(max(excess**0.5, 0.5), MOST_CUT)
        if end in times:
            schedule.append(steps)
            positions.append(cloud.x.T)
            steps = []
    return schedule, np.array(positions)
