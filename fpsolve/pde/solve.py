"""The entry point for flows."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.accuracy.fit import stepping_for
from fpsolve.accuracy.solution import Pinned, warn_if_short
from fpsolve.arrays import Array, output_times, positive_number
from fpsolve.discrete.run import Run
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.model.equation import Need, equation_of
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.matrices import MATRIX, matrix_of
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.output.progress import progress
from fpsolve.output.result import recorded
from fpsolve.pde.dynamics import flow_solver
from fpsolve.pde.flow import Flow
from fpsolve.pde.flows import Flows
from fpsolve.pde.requests import as_exponents, cell_counts, laws_of, refuse_fixed_grids, tolerance
from fpsolve.pde.result import pin, solution_of, solved_equation
from fpsolve.pde.trajectories import trajectories
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.runtime.deadline import TIME_UP, limited
from fpsolve.schemes.euler import march_euler
from fpsolve.solvers.flow import FlowSolver
from fpsolve.space.grid import Grid

METHODS = ("adaptive", "gummel", "euler")
EULER_STEPS = 200  # when no dt is given
MAX_STEPS = 10_000_000
WHOLE = 1 - 1e-12  # so that round-off adds no step where dt divides an interval
TARGETS = 3  # limits about which a run on fixed cells or steps is tried


@overload
def solve(
    problem: Populations,
    initial: Any,
    times: ArrayLike,
    rtol: float = ...,
    p: ArrayLike = ...,
    *,
    method: str = ...,
    max_seconds: float | None = ...,
) -> Flows: ...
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
    max_seconds: float | None = ...,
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
    max_seconds: float | None = None,
) -> Flow | Flows:
    """Solve the flow from the law `initial`, and return it at `times`. `Populations` give one flow each.

    `rtol` is the relative error aimed at in log‖h‖_p for the listed `p`. Where those norms are infinite or do not
    exist, it applies to the mean and the spread, relative to the spread.

    `method="gummel"` keeps to the plain Scharfetter–Gummel fluxes, which conserve mass, with Richardson extrapolation
    over automatic grids. The default corrects them to a high order where the flow is smooth, which is faster.

    `cells` fixes one grid, `dt` fixes the steps, and `method="euler"` takes backward Euler steps. Values then
    come from that one run, and their errors from a comparison with the default solution.

    When `max_seconds` are up, it warns and returns what it has reached: wider bars, or NaN. Each later question to
    the flow gets the same time again.
    """
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"the method must be one of {METHODS}, not {method!r:.60}")
    laws = laws_of(problem, initial)
    equation, rtol, times, p = equation_of(problem, laws), tolerance(rtol), output_times(times), as_exponents(p)
    if method == "gummel" and equation.friction is not None:
        raise InputError("the transport of a kinetic flow has no Scharfetter–Gummel flux; leave the method out")
    if method in ("gummel", "euler") and matrix_of(equation.species[0]):
        raise InputError(f"{MATRIX} has no Scharfetter–Gummel flux; leave the method out")
    fixed = cells is not None or dt is not None or method == "euler"
    if fixed:
        refuse_fixed_grids(equation)
    paths = cache(partial(trajectories, equation, laws, times, rtol, p, method == "gummel"))
    flows = [Flow(equation, law, times, p, partial(_item, paths, k)) for k, law in enumerate(laws)]
    with limited(None if max_seconds is None else positive_number(max_seconds, "max_seconds"), stacklevel=4):
        if fixed:
            _pin(flows[0], rtol, cells, method, dt)
        else:
            warn_if_short([cause for path in paths() for cause in path.causes if cause != TIME_UP], rtol, stacklevel=5)
    return Flows(flows) if isinstance(problem, Populations) else flows[0]


def _item(paths: Callable[[], list[Trajectory]], k: int) -> Trajectory:
    return paths()[k]


def _pin(flow: Flow, rtol: float, cells: Any, method: str, dt: float | None) -> None:
    """Give a flow the runs on the caller's own cells or steps."""
    equation, domain, times = solved_equation(flow), solved_equation(flow).domain, flow.times
    if method == "euler":
        equation.require([Need.REVERSIBILITY], 'the method "euler"')
        dt = (times[-1] / EULER_STEPS or None) if dt is None else dt
    ends = None if dt is None else _step_ends(times, positive_number(dt, "dt"))
    counts = None if cells is None else cell_counts(cells, domain)
    free = solution_of(flow).finest.grid
    grid = Grid(free.box if counts is None else domain.completed(free.box), counts or free.shape, domain.periods)
    solver = flow_solver(equation, [flow.initial], times, rtol)[0]
    pin(flow, Pinned(_pinned_runs(solver, grid, times, rtol, flow.p, ends, method)))


def _step_ends(times: Array, dt: float) -> Array:
    """Return the ends of equal steps of at most dt between one output time and the next."""
    if times[-1] > MAX_STEPS * dt:
        raise InputError(f"dt = {dt:g} needs more than {MAX_STEPS:,} steps; lengthen it")
    stops = np.union1d(0.0, times)
    counts = np.ceil(np.diff(stops) / dt * WHOLE).astype(int)
    pieces = (np.linspace(a, b, n + 1)[1:] for a, b, n in zip(stops, stops[1:], counts, strict=False))
    return np.concatenate([np.empty(0), *pieces])


def _pinned_runs(
    solver: FlowSolver, grid: Grid, times: Array, rtol: float, p: Array, ends: Array | None, method: str
) -> list[Run]:
    stepping = stepping_for(rtol, p, grid.dimension)._replace(budget=np.inf)
    solver = (solver.fallback or solver).targeted(grid)
    for _ in range(TARGETS):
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
