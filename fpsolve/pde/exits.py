"""The mean time until the mass is absorbed or killed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.quantity import ONLY
from fpsolve.accuracy.solution import Solution, arranged, warn_if_short
from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError, InputError, NoEquilibriumError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.equation import Equation, equation_of
from fpsolve.model.laws import Law
from fpsolve.model.problem import Problem
from fpsolve.pde.dynamics import flow_solver, steady_solver
from fpsolve.pde.requests import laws_of, tolerance
from fpsolve.quantities.losses import Lifetimes, MeanExitTime, Survivals
from fpsolve.solvers.occupation import OccupationSolver
from fpsolve.space.grid import Grid, hull, lengths
from fpsolve.steady.quasi import loss_rate_of
from fpsolve.tails.first_box import first_box
from fpsolve.tails.leaking import LeakyTails

GLANCE = 1e-2  # of L²/D, for a first box: the time over which the start is taken to spread
CELLS = {1: 400, 2: 40, 3: 14}  # on each axis, for a look at the growth or at a loss rate
SAFETY, TAIL_SHARE = 10.0, 0.1  # the time that survivors have left, in units of 1/λ; and its share of rtol
LATER = 4.0 ** np.arange(8)  # multiples of a horizon, at which a problem that depends on time is frozen
HORIZONS = 4
FADING = 1e-9  # of the first loss rate: a later one this small may be on its way to zero
LATEST = (1e8, 1e16, 1e40)  # more such multiples, which show a loss that fades however slowly
BIRTHS = "an exit time needs a growth that is nowhere positive; with births, ask the flow for its survival"
NEVER = "some of the mass is never lost, or too late for a mean"
UNKNOWN = "the mass may wander off, so the mean may be infinite; add walls, or ask the flow for its survival"
LINGERING = "the survivors may linger, so the mean may be infinite; ask the flow for its survival"


def exit_time(problem: Problem, initial: Any, rtol: float = 1e-6) -> Estimate:
    """Return the mean time until absorption or killing from the law `initial`: ∫ survival dt, which can be infinite."""
    if not isinstance(problem, Problem):
        raise InputError(f"for an exit time the problem must be a Problem(energy), not {problem!r:.60}")
    laws = laws_of(problem, initial)
    equation, rtol = equation_of(problem, laws), tolerance(rtol)
    if equation.conserves_mass:
        return Estimate(np.inf, 0.0, "the problem has no absorbing wall and no killing")
    domain = equation.domain
    reach = lengths(domain.clip(laws[0].extent(domain, 1.0).box)).max() or 1.0
    times = np.array([GLANCE * reach**2 / problem.diffusion])
    solver, box, tails = flow_solver(equation, laws, times, rtol)
    _refuse_births(problem, Grid(box, [CELLS[len(box)]] * len(box), domain.periods))
    if problem.timed or solver.regularity.has_field:
        return _from_the_flow(equation, laws, box, rtol)
    if tails is not None:
        assert isinstance(tails, LeakyTails)
        if (soon := tails.is_lost_soon()) is not True:
            return Estimate(np.nan, np.nan, UNKNOWN) if soon is None else Estimate(np.inf, 0.0, NEVER)
        box = hull(box, first_box(problem, domain, None, None, rtol).box)
    steady = OccupationSolver(solver.regularity, start=solver.start, times=times, is_steady=False, scheme=solver.scheme)
    solution = Solution(equation, times, rtol, (Estimator(steady.covering(box), box),), None)
    return _reported(solution.estimate(MeanExitTime(), ONLY), rtol)


def _refuse_births(problem: Problem, grid: Grid, t: float = 0.0) -> None:
    if problem.growth and (problem.growth.at(t)(*grid.points) > 0).any():
        raise InputError(BIRTHS)


def _reported(outcome: Outcome, rtol: float) -> Estimate:
    warn_if_short([] if np.isnan(outcome.value[0]) else outcome.causes, rtol, 4)
    return Estimate(*arranged(outcome, (1,)))[0]


def _from_the_flow(equation: Equation, laws: Sequence[Law], box: Array, rtol: float) -> Estimate:
    """Integrate the survival up to a horizon, beyond which the slowest loss rate to come bounds what is left."""
    problem, folds = equation.species[0], np.log(SAFETY**2 / (TAIL_SHARE * rtol))
    grid = Grid(box, [CELLS[len(box)]] * len(box), equation.domain.periods)

    def rate_at(t: float, if_unknown: float = 0.0) -> float:
        try:
            solver, wide = steady_solver(equation_of(problem.at(t), laws), laws, rtol, False)
            return loss_rate_of(solver.reference_on(Grid(wide, grid.shape, grid.periods)))
        except (NoEquilibriumError, ConvergenceError, InputError):
            return if_unknown

    if not (first := max(map(rate_at, [0.0, 1.0] if problem.timed else [0.0]))) > 0:
        return Estimate(np.nan, np.nan, LINGERING)
    horizon = folds / first
    for _ in range(HORIZONS):
        for t in np.linspace(0, horizon, CELLS[2]).tolist():
            _refuse_births(problem, grid, t)
        rate = first
        if problem.timed:
            with np.errstate(all="ignore"):  # a coefficient that grows may overflow so late
                latest = [rate_at(horizon * multiple, np.inf) for multiple in LATEST]
            rate = float(np.fmin.reduce([*map(rate_at, (horizon * LATER).tolist()), *latest]))
        if not rate > FADING * first:
            break
        times = np.array([horizon])
        solver, wide, tails = flow_solver(equation, laws, times, rtol)
        solution = Solution(equation, times, rtol, (Estimator(replace(solver, is_steady=False), wide),), tails)
        outcome = solution.estimate(Lifetimes(ONLY), ONLY, rtol=(1 - TAIL_SHARE) * rtol)
        if np.isnan(outcome.value[0]):
            return _reported(outcome, rtol)
        left = SAFETY * float(Survivals(ONLY).read(solution.finest, ONLY).values[0]) / rate
        if left <= TAIL_SHARE * rtol * outcome.value[0]:
            return _reported(outcome._replace(error=outcome.error + left), rtol)
        horizon *= LATER[1]
    return Estimate(np.nan, np.nan, LINGERING)
