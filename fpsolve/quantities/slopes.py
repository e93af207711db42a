"""Rates of change, from differences in time of solved states."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.kernels.norms import norm_ratios
from fpsolve.measures.estimate import Estimate
from fpsolve.model.stops import SHARP, stops_for
from fpsolve.quantities.functionals import Gaps
from fpsolve.quantities.information import information_table
from fpsolve.quantities.integrability import start_information
from fpsolve.quantities.observables import FreeEnergies, Norms
from fpsolve.quantities.table import Estimating, Table, open_table
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.derivatives import difference_weights

POINTS = 5  # times in one difference
STRIDE = 1e-3  # between them, as a share of the time in which the flow changes
CLEARANCE = 50  # strides, at the least, from a switch to a later time
ROUND_OFF = 4e-15  # of one reading, relative to its scale
NO_PAST = "differences in time do not reach back to a start that is rough or meets a wall"

# The times of a difference, in strides, and which of them its crude rule keeps.
CENTRED = (-2, -1, 0, 1, 2), slice(1, -1)
AHEAD = (1, 2, 3, 4, 5), slice(0, -1)
BEHIND = (-4, -3, -2, -1, 0), slice(1, None)


class Stencils(NamedTuple):
    """The flow at a few close times around each time: their `rows`, and the weights of a fine and a crude rule."""

    solution: Solution
    rows: Indices
    weights: Array  # in shape (times, 2, POINTS)
    own: int  # the place of a positive time itself among its rows


def stencils(path: Trajectory) -> Stencils:
    """Return centred differences. They look ahead at time zero, and behind if the coefficients may switch."""
    solution, run = path.solution, path.solution.finest
    times, rows = solution.times, solution.rows(np.arange(len(solution.times)))
    entropies = norm_ratios(run.reference.log_mass, run.phi, rows, np.ones(len(times)))
    # An entropy that has fallen to e^(−k) changes about k times faster than 1/t.
    spans = times / (1 - np.log(np.clip(entropies, 1e-300, 1.0)))
    first = min(run.grid.spacing) ** 2 / run.reference.energy.diffusion
    strides, later = STRIDE * np.where(times > 0, spans, first), CENTRED
    if not solution.equation.is_autonomous:
        strides, later = np.minimum(strides, _since_a_switch(solution) / CLEARANCE), BEHIND
    weights, offsets = np.zeros((len(times), 2, POINTS)), np.zeros((len(times), POINTS))
    for k, t in enumerate(times):
        steps, crude = later if t else AHEAD
        offsets[k], weights[k, 0] = steps, difference_weights(1, steps)
        weights[k, 1, crude] = difference_weights(1, steps[crude])
    close, where = np.unique((times[:, None] + strides[:, None] * offsets).ravel(), return_inverse=True)
    weights /= strides[:, None, None]
    return Stencils(path.at(close).solution, where.reshape(-1, POINTS), weights, later[0].index(0))


def _since_a_switch(solution: Solution) -> Array:
    """Return how long the coefficients have been smooth before each time, and at time zero how long the flow lasts."""
    times = solution.times
    stops = np.append(0.0, stops_for(solution.equation.species[0], solution.finest.grid.box, times))
    before = stops[np.maximum(stops.searchsorted(times - SHARP * times[-1]) - 1, 0)]
    return np.where(times > 0, times - before, times[-1] or np.inf)


class Slopes(Quantity):
    """The time derivative of a quantity by two rules. `inner` has POINTS consecutive entries for each of ours."""

    shape = (2,)

    def __init__(self, inner: Quantity, weights: Array) -> None:
        self.inner, self.weights, self.rows = inner, weights, inner.rows[POINTS // 2 :: POINTS]
        self.name, self.needs, self.logarithmic = "rate_of", inner.needs, inner.logarithmic
        self._noise = np.zeros(1)  # of the last reading

    def read(self, run: Run, entries: Indices) -> Reading:
        reading = self.inner.read(run, (POINTS * entries[:, None] + np.arange(POINTS)).ravel())
        states, weights = reading.values.reshape(-1, 1, POINTS), self.weights[entries]
        values = (weights * (states - states[..., :1])).sum(axis=2)
        # What round-off did before the first of these times is common to all, and cancels.
        self._noise = abs(weights).sum(axis=2) * (
            ROUND_OFF
            * abs(reading.scale.reshape(-1, POINTS)).max(axis=1, keepdims=True)
            / max(run.departure, ROUND_OFF / 4)
        )
        return Reading(values, abs(values))

    def floor(self, run: Run, reading: Reading) -> Array:
        return self.inner.floor(run, reading) + self._noise

    def integrands(self, run: Run, entries: Indices) -> Array:
        return self.inner.integrands(run, POINTS * entries + POINTS // 2)

    def axes(self, run: Run) -> Sequence[Array]:
        return self.inner.axes(run)

    def exponents(self, entries: Indices) -> Array:
        return self.inner.exponents(POINTS * entries)


def free_energy_rate(path: Trajectory, _: Estimating) -> Estimate:
    table = open_table(path, lambda potential, squares: potential + potential**2 / squares, limit=False)
    return table.filled(time_slopes(path, table, FreeEnergies if path.no_limit else Gaps))


def log_norm_rate(path: Trajectory, _: Estimating, p: Array) -> Estimate:
    return _ratio_rate(path, p, p - 1)


def entropy_rate(path: Trajectory, _: Estimating) -> Estimate:
    return _ratio_rate(path, np.ones(1), np.ones(1))


def _ratio_rate(path: Trajectory, p: Array, factors: Array) -> Estimate:
    """Return the factors times d/dt of log‖h‖_p/(p − 1), which at p = 1 is the entropy."""
    table = information_table(path, p, -factors)
    exponents = p[table.columns]
    reach = path.reach(table.moments, exponents)
    rates = time_slopes(path, table, lambda rows: Norms(rows, exponents.repeat(POINTS)), reach)
    return table.filled(rates, factors[table.columns])


def has_no_past(path: Trajectory) -> bool:
    """Return whether the flow changes too abruptly at its start for differences in time."""
    rough = path.solver.origin.seen.rough or path.solver.regularity.rough or path.solution.domain.has_walls
    return bool(rough or start_information(path.solver, 1.0) != 0)


def time_slopes(
    path: Trajectory, table: Table, kind: Callable[[Indices], Quantity], reach: Array | None = None
) -> Outcome:
    """Return the time derivatives in the open entries, after closing those at a start that has none."""
    if (at_start := path.solution.times[table.moments] == 0).any() and has_no_past(path):
        table.close(at_start, NO_PAST)
    around = path.kept(stencils)
    slopes = Slopes(kind(around.rows[table.moments].ravel()), around.weights[table.moments])
    slopes.reach = reach
    value, error, causes = around.solution.estimate(slopes, table.moments, table.open)
    return Outcome(value[:, 0], error[:, 0] + abs(value[:, 0] - value[:, 1]), causes)
