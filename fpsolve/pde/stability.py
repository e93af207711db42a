"""The rates of the linearised flow about a steady state, and whether one of them is a growth."""

from dataclasses import replace
from functools import partial

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import ONLY
from fpsolve.accuracy.solution import Pinned, Solution, arranged, warn_if_short
from fpsolve.errors import ConvergenceError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.phase import PhaseProblem
from fpsolve.pde.species_tails import species_tails
from fpsolve.quantities.complex_rates import complex_rates
from fpsolve.quantities.kinetic_spectrum import kinetic_rates
from fpsolve.quantities.species_rates import shared_rates
from fpsolve.quantities.spectrum import CONTINUOUS, Margin, Rates, decay_rates, habitat
from fpsolve.solvers.coupled import SpeciesSolver
from fpsolve.space.grid import hull
from fpsolve.tails.tails import Tails
from fpsolve.terms.potential import Potential

CLEAR_MARGIN = 0.3  # a second variation this far from zero has its sign on any grid
SIGN_RTOL = 1e-4  # enough for the sign of a rate
NO_GROWTH = 1e-9  # a rate that is this little below zero is the round-off of a family's zero
DISCRETE_POWER = 1.1  # a potential that grows with a higher power leaves no continuous spectrum


def slowest_rates(solution: Solution, count: int, pinned: Pinned | None) -> Estimate:
    """Return the rates of least real part. They are complex unless the problem is stated as a gradient flow."""
    equation, problem = solution.equation, solution.equation.species[0]
    if isinstance(problem, PhaseProblem):
        return kinetic_rates(problem, solution, count)
    outcome = _rates(solution, count, pinned)
    warn_if_short([outcome.causes[j] for j in np.flatnonzero(~np.isnan(outcome.value))], solution.rtol, 4)
    value, error, reasons = arranged(outcome, (count,))
    return Estimate(value if equation.kind == "gradient" else value.astype(complex), error, reasons)


def is_stable(solution: Solution) -> bool:
    """Return whether no small change grows. A rate that is zero within its error, as in a family, is no growth."""
    equation, reference = solution.equation, solution.finest.reference
    if equation.has_free_energy:
        if abs(margin := reference.gains.margin) > CLEAR_MARGIN:
            return margin > 0
        slowest = solution.estimate(Margin(), ONLY)
    elif equation.populations is not None:
        slowest = _rates(solution, 1, None)
    elif reference.energy.has_field:
        slowest = complex_rates(replace(solution, rtol=max(solution.rtol, SIGN_RTOL)), 1)
    else:
        return True  # a Markov chain has no growing mode
    if np.isnan(slowest.value[0]):
        raise ConvergenceError(f"the stability cannot be settled: {slowest.causes[0]}; give a box with walls")
    return bool(slowest.value[0].real + slowest.error[0] > -NO_GROWTH)


def _rates(solution: Solution, count: int, pinned: Pinned | None) -> Outcome:
    solver = solution.estimators[0].solver
    if isinstance(solver, SpeciesSolver):
        return _species_rates(solution, solver, count)
    if not solution.equation.is_reversible:
        return complex_rates(solution, count, pinned) if _is_discrete(solution.tails) else _continuous(count)
    outcome = decay_rates(solution, count)
    rates = Rates(count, solution.domain.dimension)
    return pinned.compare(rates, rates.rows, outcome) if pinned else outcome


def _species_rates(solution: Solution, solver: SpeciesSolver, count: int) -> Outcome:
    """Return the rates of all populations together."""
    grid = solution.finest.grid
    outcome = shared_rates(solution, solver, grid.box, count)
    if solution.tails is None:
        return outcome
    profile, boxes = solver.reference_on(grid), [grid.box]
    slowest = np.array([np.nan_to_num(outcome.value.real).max()])
    for k, m in enumerate(profile.stack.measures(profile.masses)):
        tails = species_tails(solution.equation, solver.of(k), None)
        if not _is_discrete(tails):
            return _continuous(count)
        # A slow mode can live in a far well that holds next to no mass.
        frozen = solver.arena.populations.problem(Potential(partial(tails.problem.energy.potential, m)), tails.domain)
        boxes.append(habitat(profile.references[k], frozen, slowest)[2])
    return shared_rates(solution, solver, hull(*boxes), count) if (hull(*boxes) != grid.box).any() else outcome


def _is_discrete(tails: Tails | None) -> bool:
    return tails is None or (tails.confined and bool((tails.b.power - tails.b.doubt > DISCRETE_POWER).all()))


def _continuous(count: int) -> Outcome:
    return Outcome(np.full(count, np.nan, dtype=complex), np.full(count, np.nan), [CONTINUOUS] * count)
