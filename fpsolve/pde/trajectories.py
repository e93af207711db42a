"""Solving a flow with nothing fixed: about its limit if it has one, and otherwise without."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Expired
from fpsolve.accuracy.solution import Solution
from fpsolve.accuracy.two_boxes import TwoBoxes, shown_run
from fpsolve.arrays import Array
from fpsolve.discrete.reference import Unconverged
from fpsolve.errors import ConvergenceError, NoEquilibriumError
from fpsolve.model.equation import Equation
from fpsolve.model.laws import Law
from fpsolve.pde.dynamics import TIMED, flow_solver
from fpsolve.pde.species_tails import species_tails
from fpsolve.quantities.trajectory import Trajectory, flow_solver_of
from fpsolve.runtime.deadline import TIME_UP, OutOfTime, has_passed
from fpsolve.solvers.blow_up import refuse_times_past_collapse
from fpsolve.solvers.coupled import SpeciesSolver
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.inner import inner_flow
from fpsolve.steady.collapse import refuse_certain_collapse
from fpsolve.tails.far_field import UNCONFINED
from fpsolve.tails.tails import Tails
from fpsolve.tails.walls import GATHERS, gathers


def trajectories(
    equation: Equation, laws: Sequence[Law], times: Array, rtol: float, p: Array, plain: bool
) -> list[Trajectory]:
    """Solve each species for the norms of the listed exponents, or for the mean and the spread where there are none."""
    solver, box, tails = flow_solver(equation, laws, times, rtol)
    try:
        paths = _solved(equation, replace(solver, plain=plain), box, tails, times, rtol, p)
        if not has_passed() or all(shown_run(path.solution.estimators[-1]) for path in paths):
            return paths
    except (OutOfTime, ConvergenceError, NoEquilibriumError):
        if not has_passed():
            raise
    expired = (_estimators(Expired(replace(solver, is_steady=False).of(k), box), times) for k in range(len(laws)))
    return [Trajectory(Solution(equation, times, rtol, estimators, tails), TIME_UP) for estimators in expired]


def _solved(
    equation: Equation, solver: FlowSolver, box: Array, tails: Tails | None, times: Array, rtol: float, p: Array
) -> list[Trajectory]:
    solver = (solver.plain and solver.fallback) or solver
    no_limit = TIMED if not equation.is_autonomous else tails.refusal if tails and not solver.is_steady else UNCONFINED
    no_limit = GATHERS if equation.is_autonomous and gathers(solver.regularity.walls) else no_limit
    no_limit = (tails.no_limit if tails and equation.is_autonomous else "") or no_limit

    def solutions(is_steady: bool) -> list[Solution]:
        chosen = replace(solver, is_steady=is_steady)
        if equation.populations is not None:
            return _of_each_species(equation, chosen, box, times, rtol)
        inner = inner_flow(chosen, box, tails, rtol)
        estimator = TwoBoxes(chosen, box, Estimator(*inner)) if inner else Estimator(chosen, box)
        solution = Solution(equation, times, rtol, _estimators(estimator, times), tails)
        return [_with_tails_on_the_way(solution) if is_steady and equation.has_free_energy else solution]

    if equation.has_free_energy:
        refuse_times_past_collapse(solver)
    try:
        if equation.has_free_energy:
            refuse_certain_collapse(solver.regularity)
        if solver.is_steady:
            # Where mass is lost, the norms are seldom wanted, and are solved for when they are.
            return [
                Trajectory(solution).solved_to_rtol(p[(p != 1) & equation.conserves_mass])
                for solution in solutions(True)
            ]
    except (NoEquilibriumError, Unconverged) as error:
        no_limit = TIME_UP if has_passed() else str(error)
    return [Trajectory(solution, no_limit).solved_to_rtol(p[:0]) for solution in solutions(False)]


def _estimators(flow: Estimator, times: Array) -> tuple[Estimator, ...]:
    """Return the estimator of the flow, after one for time zero if that is asked for as well."""
    if not times[0] == 0 < times[-1]:
        return (flow,)
    return Estimator(replace(flow_solver_of(flow), times=np.zeros(1)), flow.box), flow


def _with_tails_on_the_way(solution: Solution) -> Solution:
    """Return the solution with tails that know the law at each time, if the far field may depend on it."""
    times, tails = solution.times, solution.tails
    if tails is None or not tails.may_vary:
        return solution
    Trajectory(solution).bulk(np.arange(len(times)))
    run = solution.finest
    start = np.exp(flow_solver_of(solution.estimators[-1]).begin(run.reference)[1] + run.reference.log_mass)
    masses = [start] * (2 if times[0] == 0 else 1) + [*run.masses, run.reference.mass]
    measures = [run.grid.measure(mass) for mass in masses]
    seen: Tails = type(tails)(tails.problem, tails.domain, run.grid.box, tails.origin, measures, tails.law)
    seen.require_confined()
    return replace(solution, tails=seen)


def _of_each_species(equation: Equation, solver: FlowSolver, box: Array, times: Array, rtol: float) -> list[Solution]:
    """Settle the first population's mean and spread, which fixes the limit. The others start on the same runs."""
    first, solutions = Estimator(solver, box), []
    Trajectory(Solution(equation, solver.times, rtol, (first,), None)).bulk(np.arange(len(solver.times)))
    if first.base is None:
        if solver.is_steady:
            raise NoEquilibriumError("no equilibrium was found in any box within the work limit")
        raise ConvergenceError("no grid within the work limit resolves these populations; ask for earlier times")
    assert isinstance(first.solver, SpeciesSolver)
    for k in range(len(equation.species)):
        own = replace(first.solver, limit_known=True).of(k)
        estimator = Estimator(own, first.box)
        estimator.base = replace(first.base[0], solver=own), first.base[1]
        tails = species_tails(equation, own, own.origin.law) if equation.domain.free else None
        if tails is not None and solver.is_steady:
            tails.require_confined()
        solutions.append(Solution(equation, times, rtol, _estimators(estimator, times), tails))
    return solutions
