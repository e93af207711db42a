"""The quantities that users ask for: norms, means, spreads, densities and free energies."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.arrays import Array, Indices, Mask, row_products
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run, Slices
from fpsolve.formula.functions import Function
from fpsolve.kernels.norms import norm_integrands, norm_ratios
from fpsolve.model.equation import Need
from fpsolve.quantities.remainders import feature_error, wave_error
from fpsolve.space.grid import Grid
from fpsolve.space.poles import log_size, with_poles
from fpsolve.space.strips import strip_error
from fpsolve.space.survey import Survey, survey

NOISE_OF_PHI = 30.0  # a bound on φ at a start that is m∞, in units of the round-off of a run
NEARLY_AT_LIMIT = 1e-3  # from a smaller departure, its square is an error that is worth reporting
UNDERFLOWING = 1e-290  # an integrand that is nowhere larger has lost its shape
ROUNDED_PLACES = 8  # units in the last place of a mean, below which no spread is known
TORN = 1.5  # how much more a function must bend across the ends of a circle than anywhere between
SMEARED = 0.25  # the share of a variance that is the scheme's own, from which a wave may be lost
LEAST_WINDOW, WINDOWS = 5, 8  # errors are shared by this many cells at least, or by one of this many parts of an axis


class Discrepancy(Quantity):
    """A quantity that is quadratic in φ once φ is small, and keeps its relative accuracy as it decays."""

    logarithmic = True

    def axes(self, run: Run) -> Sequence[Array]:
        return run.nodes.axes if run.nodes else run.grid.axes

    def floor(self, run: Run, reading: Reading) -> Array:
        # A start within round-off of the equilibrium leaves no relative accuracy to keep.
        at_rest = (NOISE_OF_PHI * run.noise) ** 2 if run.starts_at_limit else run.limit_error**2
        return np.asarray(abs(reading.values) * (run.noise / max(run.departure, run.noise)) + at_rest + 1e-305)

    def negligible(self, run: Run) -> float:
        return run.departure**2 if run.departure < NEARLY_AT_LIMIT else 0.0


class Norms(Discrepancy):
    """log‖h‖_p / (p − 1), for pairs of a row and an exponent. At p = 1 it is the relative entropy."""

    windowed = True

    def __init__(self, rows: Indices, p: Array) -> None:
        self.rows, self.p = rows, p

    def read(self, run: Run, entries: Indices) -> Reading:
        run, rows = run.window(self.rows[entries])
        values = norm_ratios(*(self._slices(run, entries) or run.frame)[1:], rows, self.p[entries])
        if run.partition:
            values -= run.partition.log_share(run.reference) / self.p[entries]
        return Reading(values, values)

    def integrands(self, run: Run, entries: Indices) -> Array:
        (run, rows), slices = run.window(self.rows[entries]), self._slices(run, entries)
        parts = norm_integrands(*(slices or run.frame)[1:], rows, self.p[entries])
        if run.partition:  # what m∞ adds where the mass has not come is known without the grid
            parts *= np.exp(np.minimum(self.p[entries, None], 1.0) * np.minimum(run.phi[rows], 0.0))
        parts = slices.gathered(parts, run.frame.axes) if slices else parts
        if (lost := shapeless(run, parts)).any():
            parts[lost] = np.exp(run.frame.log_mass)
        return parts

    def follows_mass(self, entries: Indices) -> bool:
        return bool((self.p[entries] > 0).all())

    def exponents(self, entries: Indices) -> Array:
        return self.p[entries]

    def floor(self, run: Run, reading: Reading) -> Array:
        return super().floor(run, reading) + (
            run.partition.integral.error / self.p[self.p > 0].min() if run.partition else 0.0
        )

    def _slices(self, run: Run, entries: Indices) -> Slices | None:
        """Return points that follow the zeros of a start, at which hᵖ is rough for p < 1."""
        return run.slices() if run.slices and (self.p[entries] < 1).any() else None


class Means(Quantity):
    """∫f dm, for pairs of a row and a function. Errors count against the spread of f, or ∫|f| dm if less."""

    windowed = True

    def __init__(
        self, rows: Indices, columns: Indices, functions: Sequence[Function], box: Array, regularity: Regularity
    ) -> None:
        self.rows, self.columns, self.functions, self._regularity = rows, columns, functions, regularity
        self.surveys = [_surveyed(f, box, regularity.domain.is_free) for f in functions]
        self.mind(np.ones(len(functions), dtype=bool))
        self.corners = regularity.corners
        self._tables: dict[Grid, Array] = {}
        self._torn = False  # whether a function is not smooth where a periodic axis closes

    def mind(self, chosen: Mask) -> None:
        """Ask the grids for what the chosen functions need."""
        surveys = [seen for seen, counts in zip(self.surveys, chosen, strict=True) if counts]
        self.rough = any(seen.rough for seen in surveys)
        self.spacing = np.min([seen.spacing for seen in surveys], axis=0, initial=np.inf)

    def read(self, run: Run, entries: Indices) -> Reading:
        run, rows = run.window(self.rows[entries])
        table, pairs = self.table(run.grid), (rows, self.columns[entries])
        means, sizes = row_products(run.masses, table), row_products(run.masses, abs(table))
        # Moments about a mean from the same flow keep their digits far from the origin.
        squares = row_products(run.masses, (table - means[-1, :, None]) ** 2)
        spreads = (squares - (means - means[-1]) ** 2).clip(0) ** 0.5
        return Reading(means[pairs], np.minimum(sizes, spreads)[pairs])

    def integrands(self, run: Run, entries: Indices) -> Array:
        sizes = abs(self.table(run.grid))
        sizes[[f.degree == 0 for f in self.functions]] = 1.0
        return np.asarray(super().integrands(run, entries) * sizes[self.columns[entries]])

    def follows_mass(self, entries: Indices) -> bool:
        return True

    def remainder(self, first: Run, last: Run, entries: Indices, unseen: Mask) -> Array:
        errors = np.zeros(len(entries))
        for j, (row, k) in enumerate(zip(self.rows[entries], self.columns[entries], strict=True)):
            if (f := self.functions[k]).degree is None:
                waves = wave_error(f, first, last, row, self.table(last.grid)[k])
                errors[j] = waves or feature_error(f, first, last, row)
        return errors

    def unresolved(self, run: Run, entries: Indices) -> Array | float:
        if not (self.rough and any(self.corners)):
            return 0.0
        (run, rows), errors = run.window(self.rows[entries]), np.zeros(len(entries))
        for k in np.unique(columns := self.columns[entries]):
            masses = run.masses[rows[columns == k]]
            errors[columns == k] = strip_error(self.functions[k], self.surveys[k], self.corners, run.grid, masses)
        return errors

    def is_washed_out(self, coarser: Run, finest: Run, entries: Indices) -> Mask | bool:
        """Upwinding adds a variance v ∝ Δx, which damps a wave of f by exp(−k²v/2), on all grids alike to nothing."""
        if finest.exact or np.isinf(self.spacing).all():
            return False
        rows, detail = self.rows[entries], np.array([self.surveys[k].spacing for k in self.columns[entries]])
        before, last = (_local_variances(*run.window(rows)) for run in (coarser, finest))
        added = (before - last) / (np.divide(coarser.grid.spacing, finest.grid.spacing) - 1 + 1e-300)
        return np.asarray(((added > SMEARED * last) & (added > detail**2)).any(axis=1))

    def smoothed(self, errors: Array) -> Array:
        # The sum over cells then has an error of second order, which the rule for corrected grids underrates.
        return 2 * errors if self._torn else errors

    def table(self, grid: Grid) -> Array:
        """Return the functions on the cells, blurred if they are rough."""
        if grid not in self._tables:
            pairs = zip(self.functions, self.surveys, strict=True)
            self._tables[grid] = np.array([self._regularity.mean_table(f.finite, grid, seen) for f, seen in pairs])
            self._torn |= _is_torn(grid, self._tables[grid])
        return self._tables[grid]


class Bulk(Quantity):
    """The mean and the standard deviation on each axis, with errors relative to the latter."""

    windowed = True

    def __init__(self, rows: Indices, dimension: int) -> None:
        self.rows, self.shape = rows, (2, dimension)

    def read(self, run: Run, entries: Indices) -> Reading:
        means, spreads = run.reference.energy.regularity.bulk(run.grid, super().integrands(run, entries))
        return Reading(np.stack([means, spreads], axis=1), spreads[:, None])

    def floor(self, run: Run, reading: Reading) -> Array:
        return np.asarray(super().floor(run, reading) + ROUNDED_PLACES * np.spacing(abs(reading.values[:, :1])))

    def integrands(self, run: Run, entries: Indices) -> Array:
        means, spreads = np.moveaxis(self.read(run, entries).values, 1, 0)
        x = np.array(np.broadcast_arrays(*run.grid.points)).reshape(run.grid.dimension, -1)
        distances = (x - means[:, :, None]) / np.maximum(spreads, run.grid.spacing)[:, :, None]
        return np.asarray(super().integrands(run, entries) * (1 + (distances**2).sum(axis=1)))

    def follows_mass(self, entries: Indices) -> bool:
        return True


class Densities(Quantity):
    """m at the cell centres of a given grid, with errors relative to its peak."""

    windowed = True

    def __init__(self, rows: Indices, grid: Grid) -> None:
        self.rows, self.grid, self.shape = rows, grid, grid.shape

    def read(self, run: Run, entries: Indices) -> Reading:
        run, rows = run.window(self.rows[entries])
        logs = run.log_density(self.grid.axes)[rows].reshape(-1, *self.shape)
        peaks = run.masses[rows].max(axis=1).reshape(-1, *[1] * len(self.shape)) / run.grid.cell_volume
        # Next to a steep front in the far tails the interpolant can overshoot wildly.
        values = np.exp(logs if run.exact else np.minimum(logs, np.log(4 * peaks)))
        for x, (lo, hi) in zip(self.grid.points, run.grid.box, strict=True):
            values *= (lo <= x) & (x <= hi)
        return Reading(values, peaks)

    def follows_mass(self, entries: Indices) -> bool:
        return True

    def smoothed(self, errors: Array) -> Array:
        return largest_nearby(errors, self.shape)


class FreeEnergies(Quantity):
    """𝓕 = F + D∫m log m, with errors relative to D."""

    name = "free_energy"
    needs: tuple[Need, ...] = (Need.FREE_ENERGY,)

    def __init__(self, rows: Indices) -> None:
        self.rows = rows

    def read(self, run: Run, entries: Indices) -> Reading:
        energy, rows = run.reference.energy, self.rows[entries]
        masses, logs = run.masses[rows], run.phi[rows] + (run.reference.log_mass - np.log(run.grid.cell_volume))
        if run.exact:  # a rough start is integrated on its own points
            masses, logs = np.exp(run.frame.log_mass + run.frame.phi)[rows], run.exact(run.frame.axes)[rows]
        entropies = (masses * np.where(masses > 0, logs, 0.0)).sum(axis=1)
        values = [energy.value(m) + entropy for m, entropy in zip(run.masses[rows], entropies, strict=True)]
        return Reading(energy.diffusion * np.array(values), np.full(len(rows), energy.diffusion))

    def integrands(self, run: Run, entries: Indices) -> Array:
        return entropy_integrands(run, self.rows[entries])


def shapeless(run: Run, parts: Array) -> Mask:
    """Return for each row of an integrand whether it is mere round-off, so that m∞ has to stand in for it."""
    return np.asarray(run.starts_at_limit | ~(parts.max(axis=1) > UNDERFLOWING))


def on_rim(run: Run, rows: Array) -> Array:
    """Return the largest value of each row in the outermost cells at the free ends."""
    table, rims = rows.reshape(-1, *run.grid.shape), np.zeros(len(rows))
    for axis, end in run.reference.energy.regularity.domain.free_ends:
        rims = np.maximum(rims, table.take(end, axis=axis + 1).reshape(len(rows), -1).max(axis=1))
    return rims


def largest_nearby(errors: Array, cells: Sequence[int]) -> Array:
    """Return the largest error around each cell, in an array whose last axes have so many cells."""
    from scipy.ndimage import maximum_filter

    window = [1] * (errors.ndim - len(cells)) + [max(LEAST_WINDOW, n // WINDOWS) for n in cells]
    return np.asarray(maximum_filter(errors, window, mode="nearest"))


def entropy_integrands(run: Run, rows: Indices) -> Array:
    """Return the size of m log m on the cells, with the depth of the reference standing in for −log m."""
    return np.asarray(run.masses[rows] * (1 + run.reference.log_mass.max() - run.reference.log_mass))


def _surveyed(f: Function, box: Array, free: Mask) -> Survey:
    seen = survey(f, box, box.mean(axis=1), None)
    return seen if f.degree is not None or f.frequency < np.inf else with_poles(partial(log_size, f), seen, box, free)


def _local_variances(run: Run, rows: Indices) -> Array:
    """Return 1/∫(∂ log m)² dm for each row and axis, which is the variance if the law is made of equal Gaussians."""
    roots = np.sqrt(run.masses[rows]).reshape(-1, *run.grid.shape)
    changes = (np.diff(roots, axis=1 + k).reshape(len(rows), -1) / h for k, h in enumerate(run.grid.spacing))
    return np.asarray(1 / (4 * np.column_stack([(change**2).sum(axis=1) for change in changes]) + 1e-200))


def _is_torn(grid: Grid, rows: Array) -> bool:
    """Return whether some row of values bends far more across the ends of a periodic axis than anywhere between."""
    for axis in np.flatnonzero(grid.periods).tolist():
        lines = np.moveaxis(rows.reshape(-1, *grid.shape), axis + 1, 1).reshape(len(rows), grid.shape[axis], -1)
        bends = abs(np.diff(lines, 2, axis=1, prepend=lines[:, -1:], append=lines[:, :1])).max(axis=2)
        if (bends[:, [0, -1]].max(axis=1) > TORN * bends[:, 1:-1].max(axis=1, initial=0.0)).any():
            return True
    return False
