"""How much mass is left, how fast it leaves through each wall, and the loss rate of the quasi-stationary law."""

from functools import lru_cache, partial

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import ONLY, Quantity, Reading
from fpsolve.accuracy.solution import Solution, arranged, warn_if_short
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.run import Run
from fpsolve.discrete.sinks import sinks_on
from fpsolve.discrete.start import Start
from fpsolve.measures.estimate import Estimate
from fpsolve.model.exits import NEAR, beside
from fpsolve.model.laws import Dirac
from fpsolve.quantities.table import Estimating
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.solvers.leaking import LeakyRun
from fpsolve.solvers.occupation import Occupation
from fpsolve.steady.quasi import QuasiStationary

EARLY = 1e-2  # of ∫m/t: the most that an outflow which has yet to arrive is measured against
SETTLING = 3.0  # a rise d log / d log t up to which an outflow has arrived
KNOWN_RUNS = 16  # whose scales are kept
LEAST = 1e-290  # a value that is smaller is losing its digits
AT_THE_START = "the start vanishes at the wall, and the grids do not give its slope there"


def leaky(run: Run) -> LeakyRun:
    assert isinstance(run, LeakyRun)
    return run


class Survivals(Quantity):
    """∫m, with its relative accuracy."""

    logarithmic = True

    def __init__(self, rows: Indices) -> None:
        self.rows = rows

    def read(self, run: Run, entries: Indices) -> Reading:
        values = leaky(run).survival[self.rows[entries]]
        return Reading(values, values + LEAST)

    def floor(self, run: Run, reading: Reading) -> Array:
        return np.asarray(super().floor(run, reading) * (1 + abs(np.log(reading.scale))) + LEAST)


class Outflows(Survivals):
    """The rate of loss through each wall. Errors count against the largest outflow there from then on.

    One that has yet to arrive is like exp(−c/t), and rises by c/t. It counts against what it is about to become.
    """

    def __init__(self, rows: Indices, dimension: int) -> None:
        self.rows, self.shape = rows, (dimension, 2)
        self._scales = lru_cache(KNOWN_RUNS)(self._scales_of)

    def read(self, run: Run, entries: Indices) -> Reading:
        return Reading(leaky(run).outflow[self.rows[entries]], self._scales(leaky(run))[self.rows[entries]])

    def integrands(self, run: Run, entries: Indices) -> Array:
        return with_walls(run, run.masses[self.rows[entries]])

    def _scales_of(self, run: LeakyRun) -> Array:
        scales, most = run.outflow + LEAST, EARLY * run.survival / run.solver.times
        scales, absorbs = np.maximum.accumulate(scales[::-1])[::-1], np.zeros(self.shape, dtype=bool)
        for side in run.reference.energy.regularity.domain.absorbing:
            absorbs[side] = True
        if len(rows := np.flatnonzero((scales[:, absorbs] < most[:, None]).any(axis=1))):
            rises = np.fmin(run.rises(rows) - SETTLING, -np.log(LEAST)).clip(0)
            with np.errstate(over="ignore"):
                lifted = np.minimum((run.outflow[rows] + LEAST) * np.exp(rises), most[rows, None, None])
            scales[rows] = np.maximum(scales[rows], np.maximum.accumulate(lifted[::-1])[::-1])
        return np.where(absorbs, scales, 1.0)


class Absorptions(Outflows):
    """∫ outflow dt. Errors count against that, or against t times the scale of the outflow."""

    def read(self, run: Run, entries: Indices) -> Reading:
        own, rows = leaky(run), self.rows[entries]
        values = own.integrals[0][rows]
        return Reading(
            values, np.maximum(values, np.fmin(own.solver.times[:, None, None] * self._scales(own), 1)[rows])
        )


class Lifetimes(Survivals):
    """∫ survival dt up to each time."""

    def read(self, run: Run, entries: Indices) -> Reading:
        values = leaky(run).integrals[1][self.rows[entries]]
        return Reading(values, values)


class MeanExitTime(Quantity):
    """The whole time that the mass spends in the cells."""

    rows, logarithmic = ONLY, True

    def read(self, run: Run, entries: Indices) -> Reading:
        assert isinstance(run, Occupation)
        return Reading(np.array([run.total]), np.array([run.total]))

    def integrands(self, run: Run, entries: Indices) -> Array:
        return with_walls(run, run.masses)

    def floor(self, run: Run, reading: Reading) -> Array:
        assert isinstance(run, Occupation)
        return (run.noise + run.round_off) * reading.scale


class LossRate(Quantity):
    """λ = Σ(κ − r)m. Errors count against Σ|κ − r|m, which is λ unless there are births."""

    rows, logarithmic = ONLY, True

    def read(self, run: Run, entries: Indices) -> Reading:
        state = run.reference
        assert isinstance(state, QuasiStationary)
        return Reading(np.array([state.loss_rate]), np.array([abs(state.losses) @ state.mass + LEAST]))

    def integrands(self, run: Run, entries: Indices) -> Array:
        return with_walls(run, run.masses)

    def floor(self, run: Run, reading: Reading) -> Array:
        return super().floor(run, reading) + LEAST


def with_walls(run: Run, masses: Array) -> Array:
    """Return rows of masses with as much again where it is lost, however rarely that is."""
    sinks = sinks_on(run.reference.energy.regularity, run.grid)
    weights = abs(sinks.growth()) * masses
    weights /= weights.sum(axis=1, keepdims=True) + 1e-320
    if run.reference.energy.regularity.domain.free and run.grid.dimension > 1:
        for wall in np.unique(sinks.walls):
            cells = sinks.cells[sinks.walls == wall, 0]
            weights[:, cells] += masses[:, cells] / (masses[:, cells].sum(axis=1, keepdims=True) + 1e-320)
    return np.asarray(masses + weights)


def survival(path: Trajectory, estimate: Estimating) -> Estimate:
    solution = path.solution
    if solution.equation.conserves_mass:
        return Estimate(np.ones(len(solution.times)), 0.0)
    return _after_zero(solution, estimate, Survivals(solution.rows(np.arange(len(solution.times)))), np.ones(()))


def outflow(path: Trajectory, estimate: Estimating) -> Estimate:
    return _through_walls(path.solution, estimate, Outflows, _first_outflow(path.solver.origin))


def absorbed(path: Trajectory, estimate: Estimating) -> Estimate:
    return _through_walls(path.solution, estimate, Absorptions, np.zeros((path.solution.domain.dimension, 2)))


def loss_rate(solution: Solution, estimate: Estimating) -> Estimate:
    if solution.equation.conserves_mass:
        return Estimate(0.0, 0.0)
    outcome = estimate(LossRate(), ONLY)
    warn_if_short([] if np.isnan(outcome.value[0]) else outcome.causes, solution.rtol, 4)
    return Estimate(*arranged(outcome, (1,)))[0]


def _through_walls(solution: Solution, estimate: Estimating, kind: type[Outflows], first: Array) -> Estimate:
    count, d = len(solution.times), solution.domain.dimension
    if not solution.domain.absorbing:
        return Estimate(np.zeros((count, d, 2)), 0.0)
    quantity = kind(solution.rows(np.arange(count)), d)
    found = _after_zero(solution, partial(_early_apart, solution, estimate), quantity, first)
    closed = np.array([[not end.absorbs for end in ends] for ends in solution.domain.boundaries])
    value, error = np.where(closed, 0.0, found.value), np.where(closed, 0.0, found.error)
    return Estimate(value, error, np.where(closed, "", found.reasons))


def _early_apart(
    solution: Solution, estimate: Estimating, quantity: Quantity, moments: Indices, wanted: Mask
) -> Outcome:
    """Estimate the entries that are far below their scale apart, since their logarithms would need fine grids."""
    early = np.zeros(len(wanted), dtype=bool)
    if wanted.any():
        values, scales = quantity.read(solution.finest, moments[wanted])
        early[wanted] = (values < EARLY * scales).all(axis=(1, 2))
    value, error, causes = estimate(quantity, moments, wanted & ~early)
    if early.any():
        quantity.logarithmic = False
        more = estimate(quantity, moments, early)
        value[early], error[early] = more.value[early], more.error[early]
        causes = np.where(early, more.causes, causes).tolist()
    return Outcome(value, error, causes)


def _after_zero(solution: Solution, estimate: Estimating, quantity: Quantity, first: Array) -> Estimate:
    """Return a quantity at the positive times, and its `first` value at time zero."""
    later = solution.times > 0
    value, error, causes = estimate(quantity, np.arange(len(later)), later)
    known = ~np.isnan(value).reshape(len(later), -1).any(axis=1)
    warn_if_short([causes[k] for k in np.flatnonzero(known)], solution.rtol)
    named = np.where(later, np.array(causes, dtype=object), AT_THE_START).reshape(-1, *[1] * first.ndim)
    value[~later], error[~later] = first, np.where(np.isnan(first), np.nan, 0.0)
    return Estimate(np.maximum(value, 0.0), error, np.where(np.isnan(value), named, ""))


@np.errstate(all="ignore")
def _first_outflow(start: Start) -> Array:
    """Return the outflow at time zero: none if the start keeps off a wall, and infinite if it does not vanish there."""
    domain, d = start.domain, start.domain.dimension
    first = np.zeros((d, 2))
    for axis, end in () if isinstance(start.law, Dirac) else domain.absorbing:
        near, far = start.law.log_density(domain, *beside(domain, (axis, end), start.extent.box)).max(axis=1)
        order = (far - near) / np.log(NEAR[1] / NEAR[0])
        first[axis, end] = 0.0 if far == -np.inf or order > 1.1 else np.inf if order < 0.9 else np.nan
    return first
