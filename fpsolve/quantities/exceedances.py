"""Tail probabilities."""

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run
from fpsolve.formula.functions import Function
from fpsolve.measures.estimate import Estimate
from fpsolve.quantities.observables import Means
from fpsolve.quantities.remainders import mass_beyond, wave_error
from fpsolve.quantities.table import Estimating, Table, at_point, survey_box
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.blur import WIDTH
from fpsolve.space.derivatives import gradient
from fpsolve.space.grid import Grid
from fpsolve.space.interpolation import ceiling, interpolate, refined

PIECES = {0: 1, 1: 16, 2: 4, 3: 2}  # of a cell on each axis that f depends on, by their number
SHARP_WIDTH = 1.25  # in pieces; they then show through the edge by 2e-11
TAIL_RTOL = {1: 0.0, 2: 1e-4, 3: 1e-3}  # by dimension: the tolerance below which finer grids gain nothing
EDGE_REACH = 9.0  # in widths: farther from the edge, its Gaussian blur is below round-off
TIE = 1e-13  # of ∫|f| dm: a height this near to the level counts as reaching it

NOISE, QUADRATURE = 100, 1e-10  # round-off at a sharp edge over that of the run; the error of integrating along one
BEYOND, LEAST = 10, 1e-14  # the mass beyond the box, at most, over that in its last cells; one below round-off
FLAT_WIDTH = 0.1  # of the slack: the width of the edge where f is flat, so that the slack decides


class Exceedances(Quantity):
    """m[f − ∫f dm ≥ r], for pairs of a row and a level r.

    The edge of the set is blurred over about a cell, which leaves errors in even powers of the spacing. If m and f
    are `smooth`, m is interpolated to smaller cells first, and the blur is one whose error is of sixth order.
    """

    logarithmic = True

    def __init__(
        self, rows: Indices, levels: Array, f: Function, box: Array, regularity: Regularity, smooth: bool
    ) -> None:
        self.rows, self.levels, self.f, self._means = rows, levels, f, Means(rows, 0 * rows, [f], box, regularity)
        self.rough, self.spacing = self._means.rough, self._means.spacing
        self.pointwise = smooth and not self.rough

    def read(self, run: Run, entries: Indices) -> Reading:
        values = self._refined(run, entries) if self.pointwise else self._parts(run, entries).sum(axis=1)
        return Reading(values, np.maximum(values, self._unseen(run, entries)))

    def integrands(self, run: Run, entries: Indices) -> Array:
        parts, means = self._parts(run, entries), self._means.integrands(run, entries)
        totals = parts.sum(axis=1, keepdims=True)
        shares = np.where(totals > self._unseen(run, entries)[:, None], parts / (totals + 1e-300), 0.0)
        return np.asarray(shares + run.masses[self.rows[entries]] + means / (means.sum(axis=1)[:, None] + 1e-300))

    def floor(self, run: Run, reading: Reading) -> Array:
        noise = NOISE * run.noise + QUADRATURE * self.pointwise
        return np.where(reading.values < reading.scale, reading.scale, 0.0) + noise * abs(reading.values)

    def remainder(self, first: Run, last: Run, entries: Indices, unseen: Mask) -> Array:
        rows, insides = self.rows[entries], self._insides(last, entries)
        waves = [wave_error(self.f, first, last, row, inside) for row, inside in zip(rows, insides, strict=True)]
        heights = self._means.read(last, entries).values + self.levels[entries]
        return np.asarray(waves + unseen * mass_beyond(self.f, first, last, heights))

    def smoothed(self, errors: Array) -> Array:
        # An edge at the end of a periodic axis leaves an error of second order, which corrected grids underrate.
        return 2 * errors if self.pointwise else errors

    def _parts(self, run: Run, entries: Indices) -> Array:
        """Return what each cell adds."""
        return np.asarray(run.masses[self.rows[entries]] * self._insides(run, entries))

    def _insides(self, run: Run, entries: Indices) -> Array:
        """Return the share of each cell that lies in the set."""
        from scipy.special import ndtr

        (f,), masses = self._means.table(run.grid), run.masses[self.rows[entries]]
        return np.asarray(ndtr(_depths(run.grid, f, masses, self.levels[entries], WIDTH)))

    def _refined(self, run: Run, entries: Indices) -> Array:
        """Return the probabilities from the marginal on the axes that f depends on, on smaller cells.

        The step is Φ(u) + (7u − u³)Φ′(u)/8, whose derivative has no second and no fourth moment.
        """
        from scipy.special import ndtr

        grid, table = run.grid, self._means.table(run.grid).reshape(run.grid.shape)
        varies = np.array([np.ptp(table, axis=k).any() for k in range(grid.dimension)])
        coarse = Grid(grid.box, np.where(varies, grid.shape, 1).tolist(), grid.periods)
        pieces = np.where(varies, PIECES[varies.sum()], 1).tolist()
        rows, which = np.unique(self.rows[entries], return_inverse=True)
        marginals = run.masses[rows].reshape(-1, *grid.shape).sum(axis=tuple(1 + np.flatnonzero(~varies)))
        fine, logs = refined(coarse, pieces), np.log(marginals.reshape(len(rows), -1) + 1e-300)
        masses = np.exp(np.minimum(interpolate(coarse, logs, fine.axes), ceiling(coarse, logs, pieces)))
        masses = (masses / masses.sum(axis=1, keepdims=True))[which]
        u = _depths(fine, self.f.finite(*fine.points).ravel(), masses, self.levels[entries], SHARP_WIDTH)
        step, edge = (u > 0).astype(float), abs(u) < EDGE_REACH
        u = u[edge]
        step[edge] = ndtr(u) + (7 - u * u) * u * np.exp(-u * u / 2) / (8 * np.sqrt(2 * np.pi))
        return np.asarray((masses * step).sum(axis=1))

    def _unseen(self, run: Run, entries: Indices) -> Array:
        """Return a probability too small to tell from zero: the set may then lie beyond the box."""
        masses = run.masses[self.rows[entries]].reshape(-1, *run.grid.shape)
        rims = (masses.take(end, axis=k + 1) for k, end in run.reference.energy.regularity.domain.free_ends)
        return sum((BEYOND * rim.reshape(len(entries), -1).sum(axis=1) for rim in rims), np.full(len(entries), LEAST))


def _depths(grid: Grid, f: Array, masses: Array, levels: Array, width: float) -> Array:
    """Return how far each cell lies inside the set of each row of masses, in units of `width` cells."""
    steps = gradient(grid, f, wrap=False) * np.array(grid.spacing)[:, None]
    # Where f is flat, round-off must not decide whether a level of zero is reached.
    slack = TIE * (masses @ abs(f))[:, None] + 1e-200
    heights = f - (masses @ f + levels)[:, None] + slack
    return np.asarray(heights / (width * np.linalg.norm(steps, axis=0) + FLAT_WIDTH * slack))


def tail(path: Trajectory, estimate: Estimating, f: Function, levels: Array, means: Estimate) -> Estimate:
    """Return m[f − mean ≥ level], where the mean is finite."""
    solution = path.solution
    table = Table(len(solution.times), len(levels))
    table.close(~np.isfinite(means.value[table.moments]), means.reasons[table.moments])
    table.close(at_point(path)[table.moments], "", (levels[table.columns] <= 0).astype(float))
    box = survey_box(solution, solution.finest.grid.box)
    # On plain grids a sharper edge gains little, and their uneven time errors then hide the convergence.
    corrected = (base := solution.estimators[-1].base) is not None and base[0].stepping.space.high_order
    rows = solution.rows(table.moments)
    quantity = Exceedances(rows, levels[table.columns], f, box, path.solver.regularity, corrected)
    value, error, causes = estimate(quantity, table.moments, table.open, max(solution.rtol, TAIL_RTOL[len(box)]))
    return table.filled(Outcome(np.clip(value, 0.0, 1.0), error, causes))
