"""Rates of change, from differences in time of solved states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.kernels.norms import norm_ratios
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.derivatives import difference_weights, independent_derivatives

POINTS = 5  # times in one difference
STRIDE = 1e-3  # between them, as a share of the time in which the flow changes


class Stencils(NamedTuple):
    """The flow at a few close times around each time: their `rows`, and the weights of a fine and a crude rule."""

    solution: Solution
    rows: Indices
    weights: Array  # in shape (times, 2, POINTS)


def stencils(path: Trajectory) -> Stencils:
    """Return centred differences, and at time zero differences that look ahead."""
    times, run = path.solution.times, path.solution.finest
    rows = path.solution.rows(np.arange(len(times)))
    entropies = norm_ratios(run.reference.log_mass, run.phi, rows, np.ones(len(times)))
    # An entropy that has fallen to e^(−k) changes about k times faster than 1/t.
    spans = times / (1 - np.log(np.clip(entropies, 1e-300, 1.0)))
    first = min(run.grid.spacing) ** 2 / run.reference.energy.diffusion
    strides = STRIDE * np.where(times > 0, spans, first)[:, None]
    ahead, centred = tuple(range(1, POINTS + 1)), tuple(range(-(POINTS // 2), POINTS // 2 + 1))
    rules = {
        ahead: [difference_weights(1, ahead), np.append(difference_weights(1, ahead[:-1]), 0.0)],
        centred: [difference_weights(1, centred), np.pad(difference_weights(1, centred[1:-1]), 1)],
    }
    offsets = [centred if t else ahead for t in times]
    stops, where = np.unique((times[:, None] + strides * offsets).ravel(), return_inverse=True)
    weights = np.array([rules[one] for one in offsets]) / strides[:, None]
    return Stencils(path.at(stops).solution, where.reshape(-1, POINTS), weights)


class Slopes(Quantity):
    """The time derivative of a quantity by two rules. `inner` has POINTS consecutive entries for each of ours."""

    shape = (2,)

    def __init__(self, inner: Quantity, weights: Array) -> None:
        self.inner, self.weights, self.rows = inner, weights, inner.rows[POINTS // 2 :: POINTS]
        self.logarithmic = inner.logarithmic
        self._noise = np.zeros(1)  # of the last reading

    def read(self, run: Run, entries: Indices) -> Reading:
        reading = self.inner.read(run, (POINTS * entries[:, None] + np.arange(POINTS)).ravel())
        states, weights = reading.values.reshape(-1, 1, POINTS), self.weights[entries]
        values = (weights * (states - states[..., :1])).sum(axis=2)
        # What round-off did before the first of these times is common to all, and cancels.
        self._noise = abs(weights).sum(axis=2) * (
            4e-15 * abs(reading.scale.reshape(-1, POINTS)).max(axis=1, keepdims=True) / max(run.departure, 1e-15)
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


class Residuals(Quantity):
    """‖∂ₜφ − D(Δμ + ∇log m·∇μ)‖ / ‖∂ₜφ‖ in L²(m), where μ = log m + U[m]/D. That is the equation, divided by m."""

    def __init__(self, around: Stencils) -> None:
        self.around, self.rows = around, around.rows[:, POINTS // 2]

    def read(self, run: Run, entries: Indices) -> Reading:
        values = np.array([self._measure(run, k) for k in entries])
        return Reading(values, np.ones(len(values)))

    def floor(self, run: Run, reading: Reading) -> Array:
        return np.full(len(reading.values), run.noise / STRIDE / max(run.departure, run.noise))

    @np.errstate(all="ignore")
    def _measure(self, run: Run, entry: int) -> float:
        grid, row = run.grid, self.rows[entry]
        speed = self.around.weights[entry, 0] @ (run.phi[self.around.rows[entry]] - run.phi[row])
        mu = run.phi[row] + run.field_change(row)
        log_m = run.phi[row] + run.reference.log_mass
        drift = (independent_derivatives(grid, log_m, 1) * independent_derivatives(grid, mu, 1)).sum(axis=0)
        laplacian = independent_derivatives(grid, mu, 2).sum(axis=0)
        misfit, unit = speed - run.reference.energy.diffusion * (laplacian + drift), abs(speed).max()
        return float(np.sqrt(run.masses[row] @ (misfit / unit) ** 2 / (run.masses[row] @ (speed / unit) ** 2)))
