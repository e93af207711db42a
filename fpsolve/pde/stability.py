"""The rates of the linearised flow about a steady state, and whether one of them is a growth."""

from dataclasses import replace
from functools import partial

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import ONLY
from fpsolve.accuracy.solution import Pinned, Solution, arranged, warn_if_short
from fpsolve.errors import ConvergenceError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.matrices import matrix_of
from fpsolve.model.phase import PhaseProblem
from fpsolve.model.problem import Problem
from fpsolve.pde.species_tails import measures_of, species_tails
from fpsolve.quantities.complex_rates import complex_rates
from fpsolve.quantities.kinetic_spectrum import kinetic_rates
from fpsolve.quantities.mobility import unseen_modes
from fpsolve.quantities.spectrum import CONTINUOUS, DISCRETE_POWER, Margin, Rates, decay_rates
from fpsolve.tails.tails import Tails
from fpsolve.terms.potential import Potential

NATURAL_WALL = "the diffusion vanishes so fast at a wall that the spectrum may be continuous"
CLEAR_MARGIN = 0.3  # a second variation this far from zero has its sign on any grid
SIGN_RTOL = 1e-4  # enough for the sign of a rate
NO_GROWTH = 1e-9  # a rate that is this little below zero is the round-off of a family's zero


def slowest_rates(solution: Solution, count: int, pinned: Pinned | None) -> Estimate:
    """Return the rates of least real part. They are complex unless the problem is stated as a gradient flow."""
    equation, problem = solution.equation, solution.equation.species[0]
    if isinstance(problem, PhaseProblem):
        return kinetic_rates(problem, solution, count)
    outcome = _rates(solution, count, pinned)
    warn_if_short([outcome.causes[j] for j in np.flatnonzero(~np.isnan(outcome.value))], solution.rtol, 4)
    value, error, reasons = arranged(outcome, (count,))
    return Estimate(value.real if equation.kind == "gradient" else value.astype(complex), error, reasons)


def is_stable(solution: Solution) -> bool:
    """Return whether no small change grows. A rate that is zero within its error, as in a family, is no growth."""
    equation, reference = solution.equation, solution.finest.reference
    if equation.has_free_energy:
        if abs(margin := reference.gains.margin) > CLEAR_MARGIN:
            return margin > 0
        slowest = solution.estimate(Margin(), ONLY)
    elif equation.populations is not None or reference.energy.has_field:
        problems = [problem for problem, _ in _far_fields(solution)]
        slowest = complex_rates(replace(solution, rtol=max(solution.rtol, SIGN_RTOL)), 1, problems)
    else:
        return True  # a Markov chain has no growing mode
    if np.isnan(slowest.value[0]):
        raise ConvergenceError(f"the stability cannot be settled: {slowest.causes[0]}; give a box with walls")
    return bool(slowest.value[0].real + slowest.error[0] > -NO_GROWTH)


def _rates(solution: Solution, count: int, pinned: Pinned | None) -> Outcome:
    if reason := unseen_modes(solution):
        return Outcome(np.full(count, np.nan), np.full(count, np.nan), [reason] * count)
    if solution.equation.is_reversible:
        outcome, rates = decay_rates(solution, count), Rates(count, solution.domain.dimension)
        return pinned.compare(rates, rates.rows, outcome) if pinned else outcome
    far = _far_fields(solution)
    if any(wall.is_natural for wall in solution.estimators[0].solver.regularity.walls):
        return Outcome(np.full(count, np.nan, dtype=complex), np.full(count, np.nan), [NATURAL_WALL] * count)
    problem = solution.equation.species[0]
    if matrix_of(problem) and not problem.mobility and all(f.degree is not None for f in problem.functions):
        return complex_rates(solution, count, [], pinned)  # polynomials hide no far well, and wider boxes test the rest
    if all(tails.confined and (tails.stiffness > DISCRETE_POWER).all() for _, tails in far):
        return complex_rates(solution, count, [problem for problem, _ in far], pinned)
    return Outcome(np.full(count, np.nan, dtype=complex), np.full(count, np.nan), [CONTINUOUS] * count)


def _far_fields(solution: Solution) -> list[tuple[Problem, Tails]]:
    """Return for each species its problem with the others frozen, and its tails. Without a free axis there are none."""
    solver, populations = solution.estimators[0].solver, solution.equation.populations
    if solution.tails is None:
        return []
    if populations is None:
        return [(solution.tails.problem, solution.tails)]
    reference, far = solver.reference_on(solution.finest.grid), []
    for k, m in enumerate(measures_of(reference)):
        tails = species_tails(solution.equation, solver.of(k), None)
        frozen = Potential(partial(tails.problem.energy.potential, m))
        far.append((populations.problem(frozen, tails.domain, k), tails))
    return far
