"""Decay rates about an equilibrium, and its stability, in the limit of fine grids and large boxes."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.model.crowding import dilute
from fpsolve.model.mobility import on_axes
from fpsolve.model.problem import Problem
from fpsolve.solvers.search import NearestSolver
from fpsolve.space.grid import SIDES, Grid, hull
from fpsolve.steady.modes import CONVERGED, Modes, curvatures, slowest_modes
from fpsolve.tails.far_field import scaled_potential

CONTINUOUS = "the tails are so shallow that the spectrum may be continuous here"
CROWDED = "some rates lie too close together for the grids to tell them apart"
DISCRETE_POWER = 1.1  # a potential that grows with a higher power leaves no continuous spectrum
SCAN_CELLS = {1: 1001, 2: 101, 3: 31}
ROUGH_CELLS = {1: 4000, 2: 96, 3: 32}  # on each axis, for a first look at the rates
WORK = {1: 1e6, 2: 5e5, 3: 3e6}  # cells times modes on one grid
SHELLS = 12  # doublings of the box that are searched for places where a mode can live
GLANCE = 1e-6  # the largest error of the iteration on one grid
APART = 0.03  # a relative gap that the error of a grid does not close
ITERATION_SHARE = 1e-4  # of rtol, that the iteration on one grid may leave
OVERHEAD = 5  # the work on a grid beyond that for the modes wanted, counted in modes
CANCELLED = 0.01  # a rate or a margin below this share of its value without the field is measured against that share
ROUND_OFF = 1e-12  # of a margin
TIGHTER = 1e-3  # the share of rtol for a second try at crowded rates
EXTRA = (4, 12)  # rates beyond those wanted, among which a gap is looked for in turn
PADDING = 0.1  # of the region in which modes live, on each side
FALLING, LAST_SHELLS = 0.99, 5  # Q tends to zero if it falls by this factor between each two of the last shells
BELOW = 0.999  # the share of the last least Q that is taken to lie below the continuous spectrum
FLOOR_STEPS, DIFFERENCE, ON_THE_FLOOR = 25, 1e-3, 1e-6  # Newton steps down a valley; in cells, their stencil and last


class Rates(Quantity):
    """The `count` slowest rates. One that the mean field cancels counts against the rate without it."""

    def __init__(self, count: int, dimension: int, rtol: float = 0.0) -> None:
        self._tolerance = min(max(ITERATION_SHARE * rtol, CONVERGED), GLANCE)
        self.rows, self.most_cells = np.zeros(count, dtype=np.int64), WORK[dimension] / (count + OVERHEAD)
        self._modes: dict[Reference, Modes] = {}

    def modes(self, run: Run) -> Modes:
        if run.reference not in self._modes:
            self._modes[run.reference] = slowest_modes(run.reference, len(self.rows), self._tolerance)
        return self._modes[run.reference]

    def read(self, run: Run, entries: Indices) -> Reading:
        rates, bare = (part[entries] for part in self.modes(run)[:2])
        return Reading(rates, np.maximum(abs(rates), CANCELLED * bare))

    def integrands(self, run: Run, entries: Indices) -> Array:
        return self.modes(run).weights[entries]

    def floor(self, run: Run, reading: Reading) -> Array:
        modes = self.modes(run)
        own = abs(reading.values[:, None] - modes.rates).argmin(axis=1)
        return np.asarray(modes.noise[own] + run.noise * np.maximum(modes.bare, abs(modes.rates))[own])


class Margin(Quantity):
    """The least second variation of 𝓕/D, over changes of variance one."""

    rows = np.zeros(1, dtype=np.int64)

    def read(self, run: Run, entries: Indices) -> Reading:
        return Reading(least := curvatures(run.reference)[:1], np.maximum(abs(least), CANCELLED))

    def floor(self, run: Run, reading: Reading) -> Array:
        return np.asarray((ROUND_OFF + run.noise) * (1 + reading.scale))


def decay_rates(solution: Solution, count: int) -> Outcome:
    """Return the slowest rates about the equilibrium that a solution holds."""
    reference, rtol = solution.finest.reference, solution.rtol
    solver, box = NearestSolver(reference.energy.regularity.resolving(), reference), reference.grid.box
    cells = np.minimum(reference.grid.shape, ROUGH_CELLS[len(box)]).tolist()
    rough = _up_to_a_gap(solver.reference_on(Grid(box, cells, reference.grid.periods)), count)
    wanted, reach = np.ones(len(rough), dtype=bool), None
    if solution.domain.free:
        wanted, reach, box = mode_region(reference, reference.energy.regularity.problem, rough)
    solution = replace(solution, estimators=(Estimator(solver, box),))
    for tighter in (1.0, TIGHTER):
        rates = Rates(len(rough), len(box), tighter * rtol)
        rates.reach = reach
        value, error, causes = solution.estimate(rates, rates.rows, wanted, tighter * rtol)
        if solution.estimators[0].base is None:
            break
        finest = rates.read(solution.finest, np.arange(len(value)))
        value, error = _in_order(value, error, finest.values)
        short = ~(error <= rtol * finest.scale)
        settled = not (short & np.array([not cause for cause in causes]))[:count].any()
        causes = [(cause or CROWDED) * bool(misses) for cause, misses in zip(causes, short, strict=True)]
        if settled or reference.grid.dimension == 3:
            break
    causes = [cause if asked else CONTINUOUS for cause, asked in zip(causes, wanted, strict=True)]
    return Outcome(value[:count], error[:count], causes[:count])


def mode_region(reference: Reference, problem: Problem, rates: Array) -> tuple[Mask, Array | None, Array]:
    """Return which rates lie below the continuous spectrum, how far out such modes can live, and a box for that."""
    places, heights, edge = _effective_potential(reference, dilute(problem, reference.energy.regularity.domain))
    domain, wanted = reference.energy.regularity.domain, rates < edge
    if not (low := heights <= max(rates[wanted].max(initial=0.0), 0.0)).any():
        return wanted, None, reference.grid.box
    reach = domain.clip(np.column_stack([places[:, low].min(axis=1), places[:, low].max(axis=1)]))
    box = hull(reference.grid.box, domain.clip(reach + PADDING * np.diff(reach) * (-1, 1)))
    return wanted, np.tile(reach, (len(rates), 1, 1)), box


def _up_to_a_gap(reference: Reference, count: int) -> Array:
    """Return `count` rates on one grid, and those so close beyond that they may overtake them in the limit."""
    for more in sorted({reference.grid.dimension, *EXTRA}):  # a symmetry repeats rates about once for each axis
        rates = slowest_modes(reference, count + more, GLANCE).rates
        if (gaps := (np.diff(rates) > APART * abs(rates[1:]))[count - 1 :]).any():
            return rates[: count + int(gaps.argmax())]
    return rates


def _in_order(value: Array, error: Array, on_grid: Array) -> tuple[Array, Array]:
    """Sort limits whose order may differ from that on the grids, and bound the error of each place.

    Two rates that the grid couples by c, with a true gap δ, are √(δ² + c²) apart. Their extrapolation then
    moves by only δ²/2c while it misses δ, so gaps that close towards the limit get that much more error.
    """
    value, error = value.copy(), error.copy()
    known = np.flatnonzero(~np.isnan(value))
    limits, bounds = value[known], error[known]
    gaps, left = (abs(rates[:, None] - rates) for rates in (on_grid[known], limits))
    hidden = np.sqrt(gaps * np.minimum.outer(bounds, bounds)) * (left < gaps / 2)
    bounds = bounds + hidden.max(axis=1, initial=0.0)
    value[known] = middle = np.sort(limits)
    error[known] = np.maximum(np.sort(limits + bounds) - middle, middle - np.sort(limits - bounds))
    return value, error


@np.errstate(all="ignore")
def _effective_potential(reference: Reference, problem: Problem) -> tuple[Array, Array, float]:
    """Return points near and far, Q = D(|∇b|²/4 − Δb/2) at each for b = U/D, and the limit of Q at infinity.

    L is −DΔ + Q on √m φ. So modes of rate λ live where Q < λ, however little mass is there, and the spectrum
    is continuous from the limit of Q on. Each free axis adds its share if positive, with the lesser slope.
    """
    regularity, d = reference.energy.regularity, reference.grid.dimension
    domain, cells = regularity.domain, SCAN_CELLS[d]
    m, tensor = reference.grid.measure(reference.mass), problem.diffusion_tensor

    def potential(*x: Array) -> Array:
        return scaled_potential(problem, m, *domain.folded(x))

    places, heights, lowest = [], [], []
    for shell in range(1, SHELLS + 1):
        box = domain.clip(reference.grid.box + (2**shell - 1) / 2 * np.diff(reference.grid.box) * (-1, 1))
        grid = Grid(box, (cells,) * d, domain.periods)
        b, height = potential(*grid.points), np.zeros(grid.shape)
        for axis in domain.free:
            # Beyond a wall lies the mirror image of the last cell.
            before, after = (np.nan if domain.is_free[axis, end] else b.take([end], axis) for end in (0, -1))
            left, right = -np.diff(b, axis=axis, prepend=before), np.diff(b, axis=axis, append=after)
            slope = np.minimum(abs(left), abs(right)) * (left * right < 0)
            entry = tensor and tensor.entry(axis, axis)
            speed = entry.given(m.expect)(*grid.points) / problem.diffusion if entry else 1.0
            speed = on_axes(problem, *grid.points)[axis] if problem.mobility else speed
            height += speed * np.maximum(slope**2 / 4 - (left + right) / 2, 0) / grid.spacing[axis] ** 2
        offsets, outer = np.indices(grid.shape) - cells // 2, np.zeros(grid.shape, dtype=bool)
        for axis, end in domain.free_ends:  # the outer half of the way from the centre, or from the wall
            outer |= SIDES[end] * offsets[axis] >= (cells // 4 if axis in domain.lines else 0) - 1
        seen = (outer | (shell == 1)) & np.isfinite(height)
        points, height = np.array(np.broadcast_arrays(*grid.points))[:, seen], height[seen]
        # The floor of a slanting valley is lowest along every axis, however it slopes.
        if len(domain.free) > 1 and (flat := height == 0).any():
            height[flat] = _floor_slopes(potential, points[:, flat], np.array(grid.spacing)) / 4
        places.append(points)
        heights.append(problem.diffusion * height)
        lowest.append(heights[-1].min(initial=np.inf))
    fading = all(outer < FALLING * inner for inner, outer in pairwise(lowest[-LAST_SHELLS:]))
    return np.hstack(places), np.hstack(heights), 0.0 if fading else BELOW * lowest[-1]


def _floor_slopes(f: Callable[..., Array], points: Array, spacing: Array) -> Array:
    """Return |∇f|² on the floor of the valley at each column of points, or zero near a critical point.

    Newton steps for ∇f = 0 are taken in those principal directions in which they stay within two cells.
    """
    d, h = len(points), DIFFERENCE
    stencil, middle = h * (np.indices((3,) * d).reshape(d, -1, 1) - 1), 3**d // 2
    for _ in range(FLOOR_STEPS):
        values = f(*(points[:, None] + spacing[:, None, None] * stencil))
        values = np.nan_to_num(values, posinf=0.0, neginf=0.0).reshape(*(3,) * d, points.shape[1])
        slopes = np.array(np.gradient(values, h, axis=range(d), edge_order=2))
        hessians = np.array(np.gradient(slopes, h, axis=range(1, d + 1))).reshape(d, d, 3**d, -1)
        bends, turn = np.linalg.eigh(hessians[:, :, middle].T / np.outer(spacing, spacing))
        along = np.einsum("nij,in->nj", turn, slopes.reshape(d, 3**d, -1)[:, middle] / spacing[:, None])
        taken = abs(along) * abs(turn / spacing[:, None]).max(axis=1) < 2 * abs(bends)
        step = np.einsum("nij,nj->in", turn, np.where(taken, along / bends, 0.0))
        points = points - step
        if abs(step.T / spacing).max() < ON_THE_FLOOR:
            break
    return np.asarray((along**2 * ~taken).sum(axis=1))
