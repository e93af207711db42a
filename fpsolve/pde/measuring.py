"""The measures of a flow: which entries are finite, and an Estimate of those."""

from collections.abc import Callable

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.solution import Solution, arranged
from fpsolve.arrays import Array, Indices
from fpsolve.formula.functions import Function
from fpsolve.measures.estimate import Estimate
from fpsolve.model.laws import Dirac
from fpsolve.pde.rates import POINTS, Residuals, Slopes, Stencils, stencils
from fpsolve.quantities.distances import DistanceBounds, Distances
from fpsolve.quantities.exceedances import Exceedances
from fpsolve.quantities.functionals import Entropies, Gaps, GibbsEntropies, Informations, VelocityInformations
from fpsolve.quantities.integrability import Weight, light_tails, start_information
from fpsolve.quantities.observables import FreeEnergies, Norms
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.runtime.caching import cached_property
from fpsolve.tails.tails import NEAR_THRESHOLD

HEAVY = "the tails are too heavy to show that this is finite"
POINT = "the start is a point mass"
ROUGH = "the start is too rough for its information to be finite, or to show that it is"
NO_PAST = "differences in time do not reach back to a start that is rough or meets a wall"
# The tolerances below which these gain nothing.
DISTANCE_RTOL, BOUNDS_RTOL, TAIL_RTOL, RESIDUAL_RTOL = 3e-6, 1e-2, {1: 0.0, 2: 1e-4, 3: 1e-3}, 1e-4


class Table:
    """Entries for each time and column, flattened. One that has a reason is known without a grid."""

    def __init__(self, times: int, columns: int = 1) -> None:
        self.shape = (times, columns)
        self.moments, self.columns = np.indices(self.shape).reshape(2, -1)
        self.value, self.error = np.full(times * columns, np.nan), np.full(times * columns, np.nan)
        self.reasons = np.full(times * columns, "", dtype=object)
        self.open = np.ones(times * columns, dtype=bool)

    def close(self, where: object, reason: object, value: float | Array = np.nan) -> None:
        """Settle some of the open entries: as infinite, unknown or exact."""
        chosen = self.open & np.asarray(where)
        self.value, self.reasons = np.where(chosen, value, self.value), np.where(chosen, np.array(reason), self.reasons)
        self.error[chosen & ~np.isnan(self.value)], self.open = 0.0, self.open & ~chosen

    def filled(self, outcome: Outcome, factor: float | Array = 1.0) -> Estimate:
        """Return the table, with an outcome times a factor in its open entries."""
        value, error, reasons = arranged(outcome, self.value.shape)
        pairs = [(value * factor, self.value), (error * np.abs(factor), self.error), (reasons, self.reasons)]
        value, error, reasons = (np.where(self.open, found, known).reshape(self.shape) for found, known in pairs)
        return Estimate(value, error, reasons)


def transport_costs(
    solution: Solution,
    estimate: Callable[..., Outcome],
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
    rtol = max(BOUNDS_RTOL * min(solution.rtol / 1e-6, 1.0), BOUNDS_RTOL / 10, solution.rtol)
    value, error, causes = estimate(bounds, table.moments, table.open, rtol)
    high = value[:, 0] + error[:, 0]
    low = np.clip(value[:, 1] - error[:, 1] - high, 0.0, np.maximum(value[:, 0] - error[:, 0], 0.0))
    return table.filled(Outcome((high + low) / 2, (high - low) / 2, causes))


class Measures:
    """Measures a trajectory. `estimate` is the flow's own, which minds a fixed grid. Shapes are (times, columns)."""

    def __init__(self, path: Trajectory, estimate: Callable[..., Outcome]) -> None:
        self.path, self.solution, self.estimate = path, path.solution, estimate
        self.times, self.rtol = path.solution.times, path.solution.rtol
        self.smooth = path.solver.correctable  # then grids may be coarse, and readings need a high order
        self._known: dict[object, Estimate] = {}  # what several checks of one flow ask for

    def entropic(self, kind: Callable[[Indices], Quantity], limit: bool = True) -> Estimate:
        """Return a quantity that is finite where ∫m log m and ∫U dm are."""
        if kind not in self._known:
            table = self.entropic_table(limit)
            self._known[kind] = table.filled(self.estimate(kind(self._rows(table)), table.moments, table.open))
        return self._known[kind]

    def entropy(self) -> Estimate:
        return self.entropic(Entropies)

    def gibbs_entropy(self) -> Estimate:
        return self.entropic(GibbsEntropies)

    def information(self, p: Array, fields: tuple[int, int], factors: Array) -> Estimate:
        """Return `Informations` for each exponent, times its factor. That of m̂ alone needs no equilibrium."""
        table = self._information_table(p, fields != (1, 1), factors)
        quantity = Informations(self._rows(table), p[table.columns], fields, self.smooth)
        quantity.reach = self.path.reach(table.moments, quantity.p)
        return table.filled(self.estimate(quantity, table.moments, table.open), factors[table.columns])

    def dissipation(self) -> Estimate:
        equation = self.solution.equation
        factor = np.full(1, equation.species[0].diffusion ** 2)
        if equation.friction is None:
            return self.information(np.ones(1), (1, 1), factor)
        factor *= equation.friction
        table = self._information_table(np.ones(1), False, factor)
        return table.filled(self.estimate(VelocityInformations(self._rows(table)), table.moments, table.open), factor)

    def wasserstein(self, order: int) -> Estimate:
        if order not in self._known:
            table, kinds = self._table(lambda _, squares: squares ** (order / 2)), (Distances, DistanceBounds)
            self._known[order] = transport_costs(self.solution, self.estimate, table, order, kinds)
        return self._known[order]

    def tail(self, f: Function, levels: Array, means: Estimate) -> Estimate:
        table = Table(len(self.times), len(levels))
        table.close(~np.isfinite(means.value[table.moments]), means.reasons[table.moments])
        table.close(self._at_point(table), "", (levels[table.columns] <= 0).astype(float))
        box = self.solution.finest.grid.box
        box = self.solution.domain.clip(box + np.diff(box) * (-0.3, 0.3))
        # On plain grids a sharper edge gains little, and their uneven time errors then hide the convergence.
        corrected = (base := self.solution.estimators[-1].base) is not None and base[0].stepping.space.high_order
        quantity = Exceedances(self._rows(table), levels[table.columns], f, box, self.path.solver.regularity, corrected)
        rtol = max(self.rtol, TAIL_RTOL[len(box)])
        value, error, causes = self.estimate(quantity, table.moments, table.open, rtol)
        return table.filled(Outcome(np.clip(value, 0.0, 1.0), error, causes))

    def free_energy_rate(self) -> Estimate:
        table = self._table(lambda potential, squares: potential + potential**2 / squares, limit=False)
        self._close_start(table)
        return table.filled(self._slopes(table, FreeEnergies if self.path.no_limit else Gaps))

    def log_norm_rate(self, p: Array) -> Estimate:
        table = self._information_table(p, True, 1 - p)
        self._close_start(table)
        exponents = p[table.columns]
        reach = self.path.reach(table.moments, exponents)
        slopes = self._slopes(table, lambda rows: Norms(rows, exponents.repeat(POINTS)), reach)
        return table.filled(slopes, exponents - 1)

    def residual(self) -> Estimate:
        table, around = Table(len(self.times)), self._stencils
        table.close(self.times == 0, "the equation holds at positive times")
        table.close(self.solution.finest.departure < 1e-11, "the start is the equilibrium")
        rtol = max(self.rtol, RESIDUAL_RTOL)
        value, error, causes = around.solution.estimate(Residuals(around), table.moments, table.open, rtol)
        return table.filled(Outcome(np.maximum(value, 0.0), error, causes))

    @cached_property
    def _stencils(self) -> Stencils:
        return stencils(self.path)

    def _slopes(self, table: Table, kind: Callable[[Indices], Quantity], reach: Array | None = None) -> Outcome:
        solution, rows, weights = self._stencils
        slopes = Slopes(kind(rows[table.moments].ravel()), weights[table.moments])
        slopes.reach = reach
        value, error, causes = solution.estimate(slopes, table.moments, table.open)
        return Outcome(value[:, 0], error[:, 0] + abs(value[:, 0] - value[:, 1]), causes)

    def _close_start(self, table: Table) -> None:
        solver = self.path.solver
        smooth = not (solver.origin.seen.rough or solver.regularity.rough or self.solution.domain.has_walls)
        at_start = self.times[table.moments] == 0
        if at_start.any():
            table.close(at_start & ~np.bool(smooth and start_information(solver, 1.0) == 0), NO_PAST)

    def _rows(self, table: Table) -> Indices:
        return self.solution.rows(table.moments)

    def _at_point(self, table: Table) -> object:
        return (self.times[table.moments] == 0) & isinstance(self.path.solver.origin.law, Dirac)

    def _table(self, weight: Weight, limit: bool = True, p: Array | None = None) -> Table:
        """Return a table that is open where there is a limit, if one is needed, and m integrates the weight."""
        p = np.ones(1) if p is None else p
        table = Table(len(self.times), len(p))
        table.close(limit and bool(self.path.no_limit), self.path.no_limit)
        table.close(~light_tails(self.solution, weight)[table.moments] & (p[table.columns] == 1), HEAVY)
        return table

    def entropic_table(self, limit: bool) -> Table:
        table = self._table(lambda potential, _: potential, limit)
        table.close(self._at_point(table), POINT, np.inf)
        return table

    def _information_table(self, p: Array, limit: bool, factors: Array) -> Table:
        table = self._table(lambda potential, squares: potential**2 / squares, limit, p)
        exponents = p[table.columns]
        if (p != 1).any() and not self.path.no_limit:
            finite, infinite = self.path.finite_at(table.moments, exponents)
            table.close(infinite & (exponents != 1), "the norm is infinite or zero")
            table.close(~finite & (exponents != 1), NEAR_THRESHOLD)
        table.close(factors[table.columns] == 0, "", 0.0)
        for k in range(len(p) if self.times[0] == 0 else 0):
            if (verdict := start_information(self.path.solver, p[k])) != 0:
                table.close((table.moments == 0) & (table.columns == k), ROUGH, verdict * np.sign(factors[k]))
        return table
