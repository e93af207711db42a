"""The complex decay rates of populations about a fixed point, from the full matrix of the linearised flow."""

from dataclasses import replace

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.quantity import Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array
from fpsolve.discrete.run import Run
from fpsolve.errors import InputError
from fpsolve.kernels.motion import Room, rate
from fpsolve.quantities.complex_rates import ComplexRates, limits
from fpsolve.schemes.march import system_of
from fpsolve.solvers.coupled import SpeciesSolver
from fpsolve.space.grid import Grid
from fpsolve.steady.nash import SpeciesReference
from fpsolve.steady.resolvent import APART, Complex, Disc

UNKNOWNS, MOST_POPULATIONS = 1200, 8
TINY = 1e-14  # the scheme keeps the relative accuracy of so small a change, which linearises it


def all_modes(profile: SpeciesReference) -> tuple[Complex, Array]:
    """Return the rates by real part, without the zeros of the masses, and where each mode of δm/√m lives."""
    size, count, motion = len(profile.w), profile.stack.count, profile.motion()
    system, room = (
        system_of(profile, profile.links(), None, ()),
        Room._make([*np.empty((4, size)), np.empty((2, size))]),
    )
    columns, couplings = np.empty((size, size)), np.empty((0, 1, size))
    for change, column in zip(TINY * np.eye(size), columns, strict=True):
        rate(motion, system, 0.0, change, column, couplings, room)
    root = np.exp(profile.log_masses.clip(-600) / 2)
    matrix = -columns.T / TINY * root[:, None] / root
    masses = np.repeat(np.eye(count), size // count, axis=1) * root
    rates, vectors = np.linalg.eig(matrix + 3 * matrix.diagonal().max() * masses.T @ masses)  # lifts those zeros
    order = np.argsort(rates.real)
    return rates[order].astype(complex), (abs(vectors.T[order]) ** 2).reshape(size, count, -1).sum(axis=1)


class SharedRates(ComplexRates):
    """The rates of all populations together that lie nearest to some targets."""

    def __init__(self, targets: Complex, solver: SpeciesSolver) -> None:
        super().__init__(targets, Disc(0.0, targets), 1)
        self.solver, self.most_cells = solver, UNKNOWNS / len(solver.arena.regularities)

    def _candidates(self, run: Run) -> tuple[Complex, Array]:
        return all_modes(self.solver.covering(run.grid.box).reference_on(run.grid))

    def floor(self, run: Run, reading: Reading) -> Array:
        return super().floor(run, reading) + 1e-11 * reading.scale


def shared_rates(solution: Solution, solver: SpeciesSolver, box: Array, count: int) -> Outcome:
    """Return the slowest rates by real part. `box` holds every well in which a slow mode can live."""
    populations, grid = len(solver.arena.regularities), solution.finest.grid
    if grid.dimension > 1 or populations > MOST_POPULATIONS:
        raise InputError(f"rates need one dimension and at most {MOST_POPULATIONS} populations; follow means by solve")
    solver, cells = solver.covering(box), min(np.ptp(box) / grid.spacing[0], UNKNOWNS / populations)
    rates = all_modes(solver.reference_on(Grid(box, [round(cells)], grid.periods)))[0]
    if 3 * count > len(rates):
        raise InputError(f"the grid resolves about {len(rates) // 3} rates; ask for fewer")
    last = rates.real[count - 1]
    quantity = SharedRates(rates[rates.real <= last + APART * abs(last) + 1e-9], solver)
    if (box != grid.box).any():
        solution = replace(solution, estimators=(Estimator(solver, box),))
        quantity.reach = np.tile(box, (len(quantity.rows), 1, 1))
    parts, errors, causes = limits(solution, quantity)
    value = parts @ np.array([1, 1j])
    order = np.argsort(np.where(np.isnan(value), quantity.targets, value).round(9))[:count]
    return Outcome(value[order], np.hypot(*errors.T)[order], [causes[k] for k in order])
