"""All the equilibria of a problem that a search finds."""

from contextlib import suppress

from fpsolve.accuracy.solution import warn_if_short
from fpsolve.discrete.reference import Reference
from fpsolve.errors import ConvergenceError
from fpsolve.model.equation import Need, equation_of
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.problem import Problem
from fpsolve.output.result import recorded
from fpsolve.pde.dynamics import first_regularity
from fpsolve.pde.equilibrium import Equilibrium, bulk_of, equilibrium
from fpsolve.pde.requests import tolerance
from fpsolve.solvers.search import NearestSolver, free_energy, search, support
from fpsolve.steady.adrift import is_adrift
from fpsolve.steady.clusters import is_same
from fpsolve.steady.near_critical import fork, is_soft

ENERGY_DIGITS = 9  # to which free energies are compared, so that mirror images keep the order in which they were found


@recorded
def equilibria(problem: Problem | KineticProblem, rtol: float = 1e-6) -> list[Equilibrium]:
    """Return every equilibrium found, stable or not, lowest free energy first. One stands for a continuous family."""
    rtol = tolerance(rtol)
    equation = equation_of(problem)
    equation.require([Need.FREE_ENERGY], "the search for equilibria")
    regularity = first_regularity(equation.species[0], equation.domain, None, rtol)[0]
    states: list[Reference] = []
    for found in search(regularity) if regularity.has_field else []:
        for reference in _with_its_fork(found):
            if not any(reference.grid is other.grid and is_same(reference, other) for other in states):
                states.append(reference)
    states = [reference for reference in states if not is_adrift(reference)]
    if not states:
        return [equilibrium(problem, rtol=rtol)]
    results = []
    for reference in sorted(states, key=lambda reference: round(free_energy(reference), ENERGY_DIGITS)):
        results.append(
            Equilibrium(equation, NearestSolver(reference.energy.regularity, reference), support(reference), rtol)
        )
    warn_if_short([cause for result in results for cause in bulk_of(result).causes], rtol, 4)
    return results


def _with_its_fork(reference: Reference) -> list[Reference]:
    """Return a state, or just past a critical point the states that have hardly parted."""
    with suppress(ConvergenceError):
        if reference.gains.neutral and is_soft(reference):
            return fork(reference)
    return [reference]
