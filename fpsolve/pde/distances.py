"""Wasserstein distances to the equilibrium, and tail probabilities."""

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.measures.derivatives import gradient
from fpsolve.measures.transport import knothe_cost, line_distance
from fpsolve.model.functions import Function
from fpsolve.model.grid import Grid
from fpsolve.pde.blur import WIDTH
from fpsolve.pde.functionals import excess
from fpsolve.pde.interpolation import interpolate
from fpsolve.pde.observables import Means
from fpsolve.pde.quantity import Quantity, Reading
from fpsolve.pde.run import Run

FAINT = 1e-9  # a smaller φ is scaled up to this: Knothe's map is then linear in it, and still above round-off


class Distances(Quantity):
    """W₁ or W₂ from m∞ in one dimension."""

    logarithmic, pointwise = True, False
    pieces = 32  # of a cell, so that it matters little where in it a kink or a quantile falls
    noise = 1e-9
    most_cells = 4000.0

    def __init__(self, rows: Indices, order: int) -> None:
        self.rows, self.order = rows, order

    def read(self, run: Run, entries: Indices) -> Reading:
        values = np.array([self._measure(run, run.rest.log_mass, run.phi[row]) for row in self.rows[entries]])
        return Reading(values, values)

    def integrands(self, run: Run, entries: Indices) -> Array:
        grid, changes = run.grid, abs(excess(run.rest.log_mass, run.phi[self.rows[entries]]))
        changes[(run.departure < 1e-11) | ~(changes.max(axis=1) > 1e-290)] = run.rest.mass
        offsets = (np.broadcast_to(x, grid.shape).ravel() for x in grid.points)
        squares = sum((x - run.rest.mass @ x) ** 2 for x in offsets)
        return np.asarray(changes * (run.rest.mass @ squares + squares) ** (self.order / 2))

    def floor(self, run: Run, reading: Reading) -> Array:
        at_rest = 30 * run.noise * np.ptp(run.grid.box, axis=1).max() if run.departure < 1e-11 else 0.0
        return np.asarray(abs(reading.values) * (self.noise + run.noise / max(run.departure, run.noise)) + at_rest)

    def _measure(self, run: Run, log_mass: Array, phi: Array) -> float | Array:
        """Return the distance from the masses e^log_mass to those times e^φ."""
        return self._along(run.grid, log_mass, phi)

    def _along(self, line: Grid, log_mass: Array, phi: Array) -> float:
        """Return the distance on one axis, after interpolating log m∞ and φ to finer cells."""
        fine = Grid(line.box, [self.pieces * line.size], line.periods)
        base, ratio = interpolate(line, np.array([log_mass, phi]), fine.axes)
        # Next to a steep front in the far tails the interpolant can overshoot wildly.
        base = np.minimum(base, self._ceiling(log_mass))
        if abs(phi).max() > 1:
            ratio = np.minimum(ratio, self._ceiling(log_mass + phi) - base)
        base -= np.log(np.exp(base).sum())
        ratio -= np.log1p(excess(base, ratio).sum())
        masses = np.exp(base), np.exp(base + ratio), excess(base, ratio)
        return float(fine.spacing[0]) * line_distance(*masses, self.order, line.periods[0] > 0)

    def _ceiling(self, logs: Array) -> Array:
        return np.asarray(np.max([np.roll(logs, 1), logs, np.roll(logs, -1)], axis=0).repeat(self.pieces) + 3)


class DistanceBounds(Distances):
    """An upper bound on W₁ or W₂ in several dimensions, and its sum with a lower bound, which alone may vanish.

    Above lies the cost of Knothe's map. Below lies (Σ W²)^½ over the marginals: for W₂ since the cost is a sum over
    the axes, and for W₁ since Σ aₖfₖ(xₖ) is 1-Lipschitz if |a| = 1 and each fₖ is.
    """

    shape = (2,)
    rough = True
    pieces = 4
    noise = 1e-6
    most_cells = np.inf

    def _measure(self, run: Run, log_mass: Array, phi: Array) -> Array:
        grid = run.grid
        size = float(abs(excess(log_mass, phi)).sum())
        gain = FAINT / size if 0 < size < FAINT else 1.0
        change = gain * excess(log_mass, phi)
        if gain > 1:
            phi = np.log1p(np.maximum(change / np.maximum(np.exp(log_mass), 1e-300), -0.999))
        upper = knothe_cost(grid, log_mass, log_mass + phi, run.rest.landscape.terrain.domain.free, self.order)
        lower = []
        for k, n in enumerate(grid.shape):
            base, mass = (
                np.logaddexp.reduce(np.moveaxis(logs.reshape(grid.shape), k, 0).reshape(n, -1), axis=1)
                for logs in (log_mass, log_mass + phi)
            )
            # A marginal that is lost in round-off adds nothing.
            lower.append(self._along(Grid(grid.box[k : k + 1], [n], grid.periods[k : k + 1]), base, mass - base))
        return np.array([upper / gain, (upper + np.linalg.norm(np.nan_to_num(lower))) / gain])


class Exceedances(Quantity):
    """m[f − ∫f dm ≥ r], for pairs of a row and a level r.

    The edge of the set is blurred over about a cell, which leaves errors in even powers of the spacing.
    """

    logarithmic, pointwise = True, False

    def __init__(self, rows: Indices, levels: Array, f: Function, box: Array) -> None:
        self.rows, self.levels, self._means = rows, levels, Means(rows, 0 * rows, [f], box)
        self.rough, self.spacing = self._means.rough, self._means.spacing

    def read(self, run: Run, entries: Indices) -> Reading:
        values = self._parts(run, entries).sum(axis=1)
        return Reading(values, np.maximum(values, self._unseen(run, entries)))

    def integrands(self, run: Run, entries: Indices) -> Array:
        parts, means = self._parts(run, entries), self._means.integrands(run, entries)
        totals = parts.sum(axis=1, keepdims=True)
        shares = np.where(totals > self._unseen(run, entries)[:, None], parts / (totals + 1e-300), 0.0)
        return np.asarray(shares + run.masses[self.rows[entries]] + means / (means.sum(axis=1)[:, None] + 1e-300))

    def floor(self, run: Run, reading: Reading) -> Array:
        return np.where(reading.values < reading.scale, reading.scale, 0.0) + 100 * run.noise * reading.values

    def _parts(self, run: Run, entries: Indices) -> Array:
        from scipy.special import ndtr

        (f,), masses = self._means.table(run.grid), run.masses[self.rows[entries]]
        steps = gradient(run.grid, f, wrap=False) * np.array(run.grid.spacing)[:, None]
        # Where f is flat, round-off must not decide whether a level of zero is reached.
        slack = 1e-13 * (masses @ abs(f))[:, None] + 1e-200
        heights = f - (masses @ f + self.levels[entries])[:, None] + slack
        return np.asarray(masses * ndtr(heights / (WIDTH * np.linalg.norm(steps, axis=0) + slack / 10)))

    def _unseen(self, run: Run, entries: Indices) -> Array:
        """Return a probability too small to tell from zero: the set may then lie beyond the box."""
        masses = run.masses[self.rows[entries]].reshape(-1, *run.grid.shape)
        rims = (masses.take([0, -1], axis=k + 1) for k in run.rest.landscape.terrain.domain.free)
        return sum((10 * rim.reshape(len(entries), -1).sum(axis=1) for rim in rims), np.full(len(entries), 1e-14))
