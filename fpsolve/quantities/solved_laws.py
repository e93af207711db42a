"""The law at one time of a solution, in a form from which another flow can start."""

import numpy as np

from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run, smooth_part
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import ratio
from fpsolve.kernels.stencils import STENCIL
from fpsolve.model.gridded import UNBOUNDED, Gridded, Terms, total
from fpsolve.space.grid import SIDES, Grid, lengths
from fpsolve.space.interpolation import interpolate
from fpsolve.tails.depth import is_diagonal
from fpsolve.terms.energy import form_of

GAIN = 1e-2  # of rtol: what is asked of a law where that is cheap, so that a flow from it can meet rtol
TIGHTEST = 1e-10  # below this the round-off of log m keeps finer grids from gaining
DEPTH = 30.0  # below its peak, to which log m is tabulated
WIDER, CLEARANCE = 0.1, 0.1  # of the box, on each side: added to the table, and between it and the walls of the runs
CELLS = {1: (256, 4096), 2: (64, 192), 3: (32, 48)}  # of the table, on each axis: at least and at most
USELESS = 0.05  # the mean error of log m beyond which a law is refused
LEAST_ERROR, MOST_ERROR = 1e-14, 5.0  # of log m: round-off, and a doubt beyond which more tells nothing
NARROWEST = 1e3  # a factor of the far form that stands for every larger one, in the heaviest tails that a law can have
HEAVY = "a law with heavy tails reaches beyond any grid, and cannot serve as a start; give the problem walls"


class LogDensities(Quantity):
    """log m + `potential` at the cell centres of a grid. Where m is a share s of its peak, errors count √s times."""

    def __init__(self, rows: Indices, grid: Grid, split: bool) -> None:
        self.rows, self.grid, self.shape, self.split = rows, grid, grid.shape, split

    def read(self, run: Run, entries: Indices) -> Reading:
        logs = run.log_density(self.grid.axes)[self.rows[entries]]
        depths = np.log(run.masses[self.rows[entries]].max(axis=1, keepdims=True) / run.grid.cell_volume) - logs
        if self.split:
            logs = interpolate(run.grid, smooth_part(run.reference, run.phi[self.rows[entries]]), self.grid.axes)
        scale = np.exp(np.clip(depths, 0.0, 10 * DEPTH) / 2)
        return Reading(logs.reshape(-1, *self.shape), scale.reshape(-1, *self.shape))

    def negligible(self, run: Run) -> float:
        return np.inf  # a law is of use even if parts of its tails are unknown


def solved_law(solution: Solution, moment: int) -> Gridded:
    """Return the law at a positive time, or in equilibrium."""
    equation, regularity = solution.equation, solution.estimators[-1].solver.regularity
    moments, d = np.array([moment]), solution.domain.dimension
    potential = (*regularity.form.potentials, *regularity.wall_terms)
    potential = potential if equation.is_autonomous or regularity.wall_terms else ()
    if is_diagonal(regularity.problem):  # then the potentials do not give m its shape
        potential = () if regularity.walls else regularity.wall_terms
    far, factors = _far_form(solution, moment, potential)
    grid = _table_grid(solution, int(solution.rows(moments)[0]))
    free = solution.domain.free
    walls = tuple((k, end) for k in free for end in (0, -1) if not solution.domain.is_free[k, end])
    logs = LogDensities(solution.rows(moments), grid, bool(potential))
    if solution.tails is not None and solution.tails.heavy:
        if factors != (1.0, 1.0):
            raise InputError(HEAVY)
        return Gridded(grid, np.zeros(grid.size), np.full(grid.size, LEAST_ERROR), free, potential, far, factors, walls)
    logs.cover(solution.domain.clip(grid.box + CLEARANCE * lengths(grid.box)[:, None] * SIDES))
    cheap = not regularity.rough if d == 1 else d == 2 and solution.estimators[-1].solver.correctable
    rtol = max((GAIN if cheap else 1.0) * solution.rtol, TIGHTEST)
    (smooth,), (errors,), (cause,) = solution.estimate(logs, moments, rtol=rtol)
    if np.isfinite(smooth).all():
        errors = _envelope(np.fmin(errors + _interpolation_error(smooth), MOST_ERROR))
        law = Gridded(grid, smooth.ravel(), errors.ravel(), free, potential, far, factors, walls)
        if (law.masses * errors).sum() < USELESS:
            return law
    raise ConvergenceError(f"the law is not known well enough to start from: {cause or 'it is too rough for a grid'}")


def _table_grid(solution: Solution, row: int) -> Grid:
    """Return a grid on the part of the domain where the law is within DEPTH of its peak, and a little more."""
    run = solution.finest
    logs = (run.phi[row] + run.reference.log_mass).reshape(run.grid.shape)
    held, spacing = np.nonzero(logs > logs.max() - DEPTH), np.array(run.grid.spacing)
    box = np.array([[x[k.min()], x[k.max()]] for x, k in zip(run.grid.axes, held, strict=True)])
    box = solution.domain.clip(box + (WIDER * lengths(box) + spacing)[:, None] * SIDES)
    cells = np.clip(2 * np.ceil(lengths(box) / spacing), *CELLS[len(box)])
    if solution.estimators[-1].solver.regularity.rough:  # a kink of the potential leaves a milder one in the table
        cells[:] = CELLS[len(box)][1]
    return Grid(box, cells.astype(int).tolist(), run.grid.periods)


def _interpolation_error(values: Array) -> Array:
    """Return the differences of the interpolant's order over 2^(order − 2), which exceed its next term fourfold."""
    errors = np.full(values.shape, LEAST_ERROR)
    for axis in range(values.ndim):
        ends = [(STENCIL // 2,) * 2 if k == axis else (0, 0) for k in range(values.ndim)]
        errors += np.pad(abs(np.diff(values, STENCIL, axis)), ends, mode="edge") / 2 ** (STENCIL - 2)
    return errors


def _envelope(errors: Array) -> Array:
    """Return a smooth bound on the errors."""
    from scipy.ndimage import gaussian_filter, maximum_filter

    reach = [max(n // 32, 2) for n in errors.shape]
    logs = maximum_filter(np.log(errors), [2 * n + 1 for n in reach], mode="nearest")
    return np.asarray(np.exp(gaussian_filter(logs, [n / 3 for n in reach], mode="nearest", truncate=3.0)))


@np.errstate(all="ignore")
def _far_form(solution: Solution, moment: int, potential: Terms) -> tuple[Terms, tuple[float, float]]:
    """Return a function f, and bounds on the limits of −log m / f, which is b / (w f) in the terms of `Tails`."""
    tails, equation = solution.tails, solution.equation
    if tails is None:
        return (), (0.0, UNBOUNDED)
    steady = solution.times[moment] == np.inf
    if steady and equation.has_free_energy and form_of(tails.problem.energy.terms()).is_linear:
        return potential, (1.0, 1.0)
    if not (tails.exact and tails.confined) or (equation.is_driven and solution.domain.dimension > 1):
        return (), (0.0, UNBOUNDED)
    narrow, wide = (np.ones(1),) * 2 if steady else (w[moment] for w in tails.widths(solution.times))
    parabola = Function(" + ".join(f"{'xyz'[k]}^2" for k in solution.domain.free))
    for far in (potential, ((1.0, parabola),)):
        low, high = ratio(tails.b, tails.rays.growth(lambda *x, far=far: total(far, x)))
        if far and low.min() > 0 and high.max() < np.inf:
            least, most = np.nan_to_num(low.min() / wide.max()), np.fmin(high.max() / narrow.min(), UNBOUNDED)
            return far, (float(min(least, NARROWEST * low.min())), float(most))
    return (), (0.0, UNBOUNDED)
