"""The entry point for flows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.accuracy.fit import stepping_for
from fpsolve.accuracy.solution import Pinned, warn_if_short
from fpsolve.arrays import Array, output_times, positive_number
from fpsolve.discrete.run import Run
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import as_law
from fpsolve.model.phase import PhaseProblem
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem, is_driven
from fpsolve.output.progress import progress
from fpsolve.output.result import recorded
from fpsolve.pde.flow import Flow, as_exponents
from fpsolve.pde.requests import cell_counts, grid_domain, tolerance
from fpsolve.pde.trajectory import Trajectory, first_solver, trace
from fpsolve.schemes.euler import march_euler
from fpsolve.solvers.flow import FlowSolver
from fpsolve.space.grid import Grid

METHODS = ("adaptive", "gummel", "euler")
EULER_STEPS = 200  # when no dt is given
MAX_STEPS = 10_000_000


@overload
def solve(
    problem: Populations, initial: Any, times: ArrayLike, rtol: float = ..., p: ArrayLike = ..., *, method: str = ...
) -> tuple[Flow, ...]: ...
@overload
def solve(
    problem: Problem | KineticProblem,
    initial: Any,
    times: ArrayLike,
    rtol: float = ...,
    p: ArrayLike = ...,
    cells: Any = ...,
    method: str = ...,
    dt: float | None = ...,
) -> Flow: ...
@recorded
@progress("solve")
def solve(
    problem: Problem | KineticProblem | Populations,
    initial: Any,
    times: ArrayLike,
    rtol: float = 1e-6,
    p: ArrayLike = (2,),
    cells: Any = None,
    method: str = "adaptive",
    dt: float | None = None,
) -> Flow | tuple[Flow, ...]:
    """Solve the flow from the law `initial`, and return it at `times`. `Populations` give one flow each.

    `rtol` is the relative error of log‖h‖_p for the listed `p`. Where those norms are infinite or do not
    exist, it applies to the mean and the spread, relative to the spread.

    `method="gummel"` keeps to the plain Scharfetter–Gummel fluxes, which conserve mass, with Richardson extrapolation
    over automatic grids. The default corrects them to a high order where the flow is smooth, which is faster.

    `cells` fixes one grid, `dt` fixes the steps, and `method="euler"` takes backward Euler steps. Values then
    come from that one run, and their errors from a comparison with the default solution.
    """
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"the method must be one of {METHODS}, not {method!r:.60}")
    if isinstance(problem, Populations):
        from fpsolve.pde.populations import solve_populations

        fixed = cells is not None or dt is not None or method == "euler"
        return solve_populations(problem, initial, times, rtol, p, fixed)
    law = as_law(initial)
    if isinstance(problem, KineticProblem):
        problem = PhaseProblem(problem, law)
        if method == "euler":
            raise InputError("backward Euler steps are for overdamped flows; leave the method out")
        if method == "gummel":
            raise InputError("the transport of a kinetic flow has no Scharfetter–Gummel flux; leave the method out")
    domain, rtol, times, p = grid_domain(problem, law), tolerance(rtol), output_times(times), as_exponents(p)
    if is_driven(problem) and method == "euler":
        raise InputError("backward Euler steps are for gradient flows that are constant in time; leave the method out")
    if dt is None and method == "euler":
        dt = times[-1] / EULER_STEPS or None
    ends = None if dt is None else _step_ends(times, positive_number(dt, "dt"))
    counts = None if cells is None else cell_counts(cells, domain)
    kind, tracer, first = _parts_for(problem, method)
    flow = kind(problem, law, times, p, partial(tracer, problem, domain, law, times, rtol, p), None)
    if counts is None and ends is None:
        warn_if_short(flow._path.causes, rtol, 5)
        return flow
    if counts is None or problem.box is None:
        grid = Grid(flow.grid.box, counts or flow.grid.shape, domain.periods)
    else:
        grid = Grid(domain.box, counts, domain.periods)
    solver = first(problem, domain, law, times, rtol)[0]
    flow._pinned = Pinned(_pinned_runs(solver, grid, times, rtol, p, ends, method))
    return flow


def _parts_for(
    problem: Problem, method: str
) -> tuple[type[Flow], Callable[..., Trajectory], Callable[..., tuple[Any, ...]]]:
    """Return the kind of result, and the functions that trace the flow and find its first solver.

    Only a gradient flow is ever corrected, so a driven one has the plain fluxes whatever the method.
    """
    if isinstance(problem, PhaseProblem):
        from fpsolve.pde.kinetic_flow import KineticFlow

        return KineticFlow, trace, first_solver
    if is_driven(problem):
        from fpsolve.pde.driven import DrivenFlow, first_driven, trace_driven

        return DrivenFlow, trace_driven, first_driven
    return Flow, partial(trace, plain=method == "gummel"), first_solver


def _step_ends(times: Array, dt: float) -> Array:
    """Return the ends of equal steps of at most dt between one output time and the next."""
    if times[-1] > MAX_STEPS * dt:
        raise InputError(f"dt = {dt:g} needs more than {MAX_STEPS:,} steps; lengthen it")
    stops = np.union1d(0.0, times)
    counts = np.ceil(np.diff(stops) / dt * (1 - 1e-12)).astype(int)
    pieces = (np.linspace(a, b, n + 1)[1:] for a, b, n in zip(stops, stops[1:], counts, strict=False))
    return np.concatenate([np.empty(0), *pieces])


def _pinned_runs(
    solver: FlowSolver, grid: Grid, times: Array, rtol: float, p: Array, ends: Array | None, method: str
) -> list[Run]:
    stepping = stepping_for(rtol, p, grid.dimension)._replace(budget=np.inf)
    solver = solver.targeted(grid)
    for _ in range(3):
        if not times[-1] or ends is None:
            run = solver.run(grid, stepping)
        elif method == "euler":
            reference = solver.reference_on(grid)
            run = march_euler(reference, *solver.begin(reference), times, ends)
        else:
            run = solver.run(grid, stepping._replace(tolerance=np.inf, schedule=ends))
        if not np.isfinite(run.phi).all():
            raise ConvergenceError("the fixed steps are unstable; shorten dt, or leave it out")
        if (better := solver.retargeted([run])) is None:
            break
        solver = better
    if not times[0] == 0 < times[-1]:
        return [run]
    return [replace(solver, times=np.zeros(1)).run(grid, stepping), run]
