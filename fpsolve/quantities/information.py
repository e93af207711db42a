"""Integrals of the gradient of φ = log h: the Fisher information, the dissipation and the growth of the norms.

Throughout, c = (U[m] − U[m∞])/D, where U holds the fields of all species. In a kinetic flow D is the temperature.
A mobility A enters every product of two gradients, as ∇f·A∇g.
"""

from collections.abc import Sequence

import numpy as np

from fpsolve.accuracy.quantity import Reading
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.run import Run
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.measures.estimate import Estimate
from fpsolve.model.equation import Need
from fpsolve.model.matrices import symmetric_root
from fpsolve.model.mobility import on_axes, varies, wall_powers
from fpsolve.quantities.functionals import Functional
from fpsolve.quantities.integrability import start_information
from fpsolve.quantities.table import HEAVY, Estimating, Table, open_table
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.derivatives import LONG, SHORT, gradient
from fpsolve.space.grid import open_mesh
from fpsolve.tails.felt import frozen_at

ROUGH = "the start is too rough for its information to be finite, or to show that it is"
TENSOR = 'lp_growth needs a diffusion that is one number; use rate_of("log_norm", p)'
# A kinetic norm stalls whenever the velocities are Maxwellian. Errors then count against this share of the information.
STALLED = 1e-3


class Informations(Functional):
    """∫|∇φ|² hᵖ dm∞ / ∫hᵖ dm∞. Subclasses integrate another `product` of gradients."""

    fields: tuple[int, ...] = (0,)  # the a for which the product takes ∇(φ + ac)

    def __init__(self, path: Trajectory, moments: Indices, p: Array) -> None:
        self.rows, self.p, self.reach = path.solution.rows(moments), p, path.reach(moments, p)
        self.friction, self.mobility = path.solution.equation.friction, path.solver.regularity.problem.mobility
        self._side = LONG if path.solver.correctable else SHORT  # a smooth φ allows long differences
        self._products: dict[tuple[Run, int], tuple[Array, Array, Array]] = {}

    def product(self, *slopes: Array) -> Array:
        return np.asarray((slopes[0] * slopes[-1]).sum(axis=0))

    def axes(self, run: Run) -> Sequence[Array]:
        return run.frame.axes if run.ratio and run.ratio.smooth else run.grid.axes

    def exponents(self, entries: Indices) -> Array:
        return self.p[entries]

    def measure(self, run: Run, entry: int) -> tuple[float, Array]:
        row = self.rows[entry]
        if (run, row) not in self._products:
            self._products[run, row] = self._tables(run, row)
        log_mass, phi, products = self._products[run, row]
        logs = log_mass + self.p[entry] * phi
        weights = np.exp(logs - logs.max())
        parts = weights * products / weights.sum()
        return float(parts.sum()), abs(parts)

    def _tables(self, run: Run, row: int) -> tuple[Array, Array, Array]:
        """Return the log masses of m∞, φ and the product, on `axes`."""
        ratio, c = run.ratio, run.field_change(row) if any(self.fields) else 0.0
        if ratio and ratio.smooth:
            log_mass, phi = run.frame.log_mass, run.frame.phi[row]
            slopes = [ratio.slopes(run.reference, a * c, run.frame.axes) for a in self.fields]
        else:
            mismatch = ratio.mismatch(run.reference) if ratio and ratio.shared else 0.0
            log_mass, phi = run.reference.log_mass - mismatch, run.phi[row] + mismatch
            slopes = [gradient(run.grid, phi + a * c, reach=self._side) for a in self.fields]
        if self.mobility:  # the product of ∇f and A∇g is that of √A∇f and √A∇g
            d, matrices = run.grid.dimension, self.mobility(*open_mesh(self.axes(run)))
            if self.mobility.is_diagonal:
                roots = np.sqrt(matrices).reshape(-1, d, d)
            else:
                roots = symmetric_root(matrices).reshape(-1, d, d)
            slopes = [np.einsum("nij,jn->in", roots, slope) for slope in slopes]
        return log_mass, phi, self.product(*slopes)


class Dissipations(Informations):
    """∫|∇(φ + c)|² dm, or for a kinetic flow γ∫|∂ᵥ(φ + c)|² dm."""

    name, fields = "dissipation", (1,)
    needs: tuple[Need, ...] = (Need.FREE_ENERGY, Need.SEALED_WALLS)

    def product(self, *slopes: Array) -> Array:
        return super().product(*slopes) if self.friction is None else self.friction * slopes[0][1] ** 2


class Growths(Informations):
    """The mean of ∇φ·∇(φ + c) under hᵖm∞, or for a kinetic flow of ∂ᵥφ (γ∂ᵥφ + ∂ₓc).

    The current of m∞ adds nothing, since it has no divergence and only carries hᵖ round.
    """

    name, needs, fields = "lp_growth", (Need.SEALED_WALLS, Need.CONSERVATION), (0, 1)

    def __init__(self, path: Trajectory, moments: Indices, p: Array) -> None:
        super().__init__(path, moments, p)
        self.logarithmic = self.friction is None
        self._informations = Informations(path, moments, p)

    def read(self, run: Run, entries: Indices) -> Reading:
        reading = super().read(run, entries)
        if self.friction is None:
            return reading
        least = STALLED * self.friction * self._informations.read(run, entries).values
        return Reading(reading.values, np.maximum(reading.scale, least))

    def product(self, *slopes: Array) -> Array:
        if self.friction is None:
            return super().product(*slopes)
        (phi_x, phi_v), (mu_x, _) = slopes
        return np.asarray(phi_v * (self.friction * phi_v + mu_x - phi_x))


def fisher(path: Trajectory, estimate: Estimating) -> Estimate:
    return integrated(path, estimate, Informations, np.ones(1), np.ones(1))


def dissipation(path: Trajectory, estimate: Estimating) -> Estimate:
    diffusion = path.solver.regularity.problem.diffusion
    return integrated(path, estimate, Dissipations, np.ones(1), np.full(1, diffusion**2))


def lp_growth(path: Trajectory, estimate: Estimating, p: Array) -> Estimate:
    if path.solver.regularity.problem.diffusion_tensor:
        raise InputError(TENSOR)
    return integrated(path, estimate, Growths, p, (1 - p) * path.solver.regularity.problem.diffusion)


def entropy_growth(path: Trajectory, estimate: Estimating) -> Estimate:
    """Return −D∫∇φ·∇(φ + c) dm, which is d/dt H(m|m∞): the limit of `lp_growth` over p − 1 at p = 1."""
    return integrated(path, estimate, Growths, np.ones(1), np.full(1, -path.solver.regularity.problem.diffusion))


def information_table(path: Trajectory, p: Array, factors: Array, limit: bool = True) -> Table:
    """Return a table that is open where ∫|∇φ|² hᵖ dm∞, times the factor of its column, is finite and not zero."""
    table = open_table(path, lambda potential, squares: potential**2 / squares, limit, p)
    table.close(~_has_tame_drift(path)[table.moments], HEAVY)
    table.close(~_has_tame_mobility(path)[table.moments], HEAVY)
    exponents = p[table.columns]
    if (p != 1).any() and not path.no_limit:
        finite, infinite = path.finite_at(table.moments, exponents)
        table.close(infinite & (exponents != 1), "the norm is infinite or zero")
        table.close(~finite & (exponents != 1), path.doubt)
    table.close(factors[table.columns] == 0, "", 0.0)
    for k in range(len(p) if path.solution.times[0] == 0 else 0):
        verdict = start_information(path.solver, p[k])
        powers = wall_powers(path.solver.regularity.problem, path.solution.domain, path.solver.regularity.box)
        if powers.min() < 0 or (verdict and powers.any()):  # the weight at a wall can turn the verdict
            verdict = np.nan
        if verdict != 0:
            table.close((table.moments == 0) & (table.columns == k), ROUGH, verdict * np.sign(factors[k]))
    return table


def integrated(path: Trajectory, estimate: Estimating, kind: type[Informations], p: Array, factors: Array) -> Estimate:
    """Return the integrals of a kind for each exponent, times the factors."""
    table = information_table(path, p, factors, limit=not issubclass(kind, Dissipations))
    quantity = kind(path, table.moments, p[table.columns])
    return table.filled(estimate(quantity, table.moments, table.open), factors[table.columns])


def _has_tame_mobility(path: Trajectory) -> Mask:
    """Return for each time whether m integrates A², so that the weight A leaves an integral finite."""
    tails, times, problem = path.solution.tails, path.solution.times, path.solver.regularity.problem
    if tails is None or not varies(problem) or not (tails.heavy or any(f.degree is None for f in problem.coefficients)):
        return np.ones(len(times), dtype=bool)
    return tails.finite_mean(Function(lambda *x: on_axes(problem, *x).max(axis=0) ** 2), times)


def _has_tame_drift(path: Trajectory) -> Mask:
    """Return for each time whether ∫|b|² dm is finite. The tails of m∞ do not show a drift that runs round them."""
    tails, times = path.solution.tails, path.solution.times
    problem = path.solver.regularity.problem
    drift = frozen_at(problem, tails.measures[-1]).drift if tails else ()
    if tails is None or path.no_limit or (not tails.heavy and all(b.degree is not None for b in drift)) or not drift:
        return np.ones(len(times), dtype=bool)
    return tails.finite_mean(Function(lambda *x: sum(b(*x) ** 2 for b in drift)), times)
