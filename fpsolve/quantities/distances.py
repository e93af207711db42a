"""Wasserstein distances to the equilibrium."""

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run, excess
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.transport import knothe_cost, line_distance
from fpsolve.quantities.observables import NOISE_OF_PHI, shapeless
from fpsolve.quantities.table import DEFAULT_RTOL, Estimating, Table, open_table
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.grid import Grid
from fpsolve.space.interpolation import ceiling, interpolate, refined

FAINT = 1e-9  # a smaller φ is scaled up to this: Knothe's map is then linear in it, and still above round-off
DISTANCE_RTOL, BOUNDS_RTOL = 3e-6, 1e-2  # tolerances below which a distance, and bounds on one, gain nothing
TIGHTEST_BOUNDS_RTOL = 1e-3  # the bounds are tightened down to this, in step with an rtol below the default
SHORTEST = 0.01  # errors count against the changed mass times this share of the box, if the marginals move less
EMPTIEST = -0.999  # the least relative change of a cell, so that its logarithm is finite


class Distances(Quantity):
    """W₁ or W₂ from m∞ in one dimension."""

    logarithmic, pointwise = True, False
    pieces = 32  # of a cell, so that it matters little where in it a kink or a quantile falls
    noise = 2e-8  # the pieces leave that much, unevenly
    most_cells = 4000.0

    def __init__(self, rows: Indices, order: int) -> None:
        self.rows, self.order = rows, order

    def read(self, run: Run, entries: Indices) -> Reading:
        values = np.array([self._measure(run, run.reference.log_mass, run.phi[row]) for row in self.rows[entries]])
        return Reading(values, values)

    def integrands(self, run: Run, entries: Indices) -> Array:
        grid, changes = run.grid, abs(excess(run.reference.log_mass, run.phi[self.rows[entries]]))
        changes[shapeless(run, changes)] = run.reference.mass
        offsets = (np.broadcast_to(x, grid.shape).ravel() for x in grid.points)
        squares = sum((x - run.reference.mass @ x) ** 2 for x in offsets)
        return np.asarray(changes * (run.reference.mass @ squares + squares) ** (self.order / 2))

    def floor(self, run: Run, reading: Reading) -> Array:
        at_rest = NOISE_OF_PHI * run.noise * np.ptp(run.grid.box, axis=1).max() if run.starts_at_limit else 0.0
        return np.asarray(abs(reading.values) * (self.noise + run.noise / max(run.departure, run.noise)) + at_rest)

    def _measure(self, run: Run, log_mass: Array, phi: Array) -> float | Array:
        """Return the distance from the masses e^log_mass to those times e^φ."""
        return self._along(run.grid, log_mass, phi)

    def _along(self, line: Grid, log_mass: Array, phi: Array) -> float:
        """Return the distance on one axis."""
        fine, base, ratio = _on_smaller_cells(line, log_mass, phi, self.pieces)
        masses = np.exp(base), np.exp(base + ratio), excess(base, ratio)
        return float(fine.spacing[0]) * line_distance(*masses, self.order, line.periods[0] > 0)

    def _over_marginals(self, grid: Grid, log_mass: Array, phi: Array) -> float:
        """Return (Σ W²)^½ over the marginals. One that is lost in round-off adds nothing."""
        parts = []
        for k, n in enumerate(grid.shape):
            base, mass = (
                np.logaddexp.reduce(np.moveaxis(logs.reshape(grid.shape), k, 0).reshape(n, -1), axis=1)
                for logs in (log_mass, log_mass + phi)
            )
            parts.append(self._along(Grid(grid.box[k : k + 1], [n], grid.periods[k : k + 1]), base, mass - base))
        return float(np.linalg.norm(np.nan_to_num(parts)))


class MarginalDistances(Distances):
    """(Σ W²)^½ over the marginals, in several dimensions. It vanishes where m differs from m∞ only in its copula."""

    logarithmic, most_cells = False, np.inf

    def read(self, run: Run, entries: Indices) -> Reading:
        values = super().read(run, entries).values
        changes = abs(excess(run.reference.log_mass, run.phi[self.rows[entries]])).sum(axis=1)
        return Reading(values, np.maximum(values, SHORTEST * np.ptp(run.grid.box, axis=1).min() * changes))

    def _measure(self, run: Run, log_mass: Array, phi: Array) -> float:
        # The marginals are differences of logarithms, so a faint φ is scaled up. The distance is linear in it.
        gain, phi = _magnified(log_mass, phi)
        return self._over_marginals(run.grid, log_mass, phi) / gain


class DistanceBounds(Distances):
    """An upper bound on W₁ or W₂ in several dimensions, and its sum with a lower bound, which alone may vanish.

    Above lies the cost of Knothe's map. Below lies (Σ W²)^½ over the marginals: for W₂ since the cost is a sum over
    the axes, and for W₁ since Σ aₖfₖ(xₖ) is 1-Lipschitz if |a| = 1 and each fₖ is.
    """

    shape = (2,)
    pieces = 4
    noise = 1e-4  # where in its cell a quantile falls
    most_cells = np.inf

    def __init__(self, rows: Indices, order: int, smooth: bool) -> None:
        super().__init__(rows, order)
        self.pointwise, self.rough = smooth, not smooth

    def smoothed(self, errors: Array) -> Array:
        # Knothe's map has an uneven error of second order, which the rules for smooth values underrate.
        return errors if self.rough else 2 * errors

    def _measure(self, run: Run, log_mass: Array, phi: Array) -> Array:
        grid = run.grid
        if self.pointwise and grid.dimension == 2:  # here smaller cells cost far less than a run on them
            grid, log_mass, phi = _on_smaller_cells(grid, log_mass, phi, 3)
        gain, phi = _magnified(log_mass, phi)
        upper = knothe_cost(grid, log_mass, log_mass + phi, run.reference.energy.regularity.domain.lines, self.order)
        lower = self._over_marginals(grid, log_mass, phi)
        return np.array([upper / gain, (upper + lower) / gain])


def _magnified(log_mass: Array, phi: Array) -> tuple[float, Array]:
    """Return the gain that brings the change of mass up to FAINT, and the φ of that change."""
    change = excess(log_mass, phi)
    size = float(abs(change).sum())
    if not 0 < size < FAINT:
        return 1.0, phi
    return FAINT / size, np.log1p(np.maximum(FAINT / size * change / np.maximum(np.exp(log_mass), 1e-300), EMPTIEST))


def _on_smaller_cells(grid: Grid, log_mass: Array, phi: Array, count: int) -> tuple[Grid, Array, Array]:
    """Cut each cell into `count` pieces on each axis, and return the log masses and φ there, normalised."""
    pieces = [count] * grid.dimension
    fine = refined(grid, pieces)
    base, ratio = interpolate(grid, np.array([log_mass, phi]), fine.axes)
    base = np.minimum(base, ceiling(grid, log_mass, pieces))
    if abs(phi).max() > 1:
        ratio = np.minimum(ratio, ceiling(grid, log_mass + phi, pieces) - base)
    base -= np.log(np.exp(base).sum())
    return fine, base, ratio - np.log1p(excess(base, ratio).sum())


def wasserstein(path: Trajectory, estimate: Estimating, order: int) -> Estimate:
    table = open_table(path, lambda _, squares: squares ** (order / 2))
    return transport_costs(path.solution, estimate, table, order, (Distances, DistanceBounds))


def of_marginals(path: Trajectory, estimate: Estimating, order: int) -> Estimate:
    """Return the lower bound of `DistanceBounds` on its own, as accurately as a distance in one dimension."""
    table = open_table(path, lambda _, squares: squares ** (order / 2))
    distances = MarginalDistances(path.solution.rows(table.moments), order)
    return table.filled(estimate(distances, table.moments, table.open, max(path.solution.rtol, DISTANCE_RTOL)))


def transport_costs(
    solution: Solution,
    estimate: Estimating,
    table: Table,
    order: int,
    kinds: tuple[type[Distances], type[DistanceBounds]],
) -> Estimate:
    """Fill the table with distances: of the first kind in one dimension, and beyond with the second's bounds."""
    rows = solution.rows(table.moments)
    if solution.domain.dimension == 1:
        distances = kinds[0](rows, order)
        return table.filled(estimate(distances, table.moments, table.open, max(solution.rtol, DISTANCE_RTOL)))
    bounds = kinds[1](rows, order, solution.estimators[-1].solver.correctable)
    rtol = max(BOUNDS_RTOL * min(solution.rtol / DEFAULT_RTOL, 1.0), TIGHTEST_BOUNDS_RTOL, solution.rtol)
    value, error, causes = estimate(bounds, table.moments, table.open, rtol)
    high = value[:, 0] + error[:, 0]
    low = np.clip(value[:, 1] - error[:, 1] - high, 0.0, np.maximum(value[:, 0] - error[:, 0], 0.0))
    return table.filled(Outcome((high + low) / 2, (high - low) / 2, causes))
