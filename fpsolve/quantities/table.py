"""The entries of a measure, and which of them are known to be infinite without a grid, on which all are finite."""

from collections.abc import Callable

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.solution import Solution, arranged
from fpsolve.arrays import Array, Mask
from fpsolve.formula.functions import Function
from fpsolve.kernels.powers import STEEPEST
from fpsolve.measures.estimate import Estimate
from fpsolve.model.laws import Dirac
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.tails.far_field import scaled_potential

HEAVY = "the tails are too heavy to show that this is finite"
POINT = "the start is a point mass"
DEFAULT_RTOL = 1e-6
SURVEY_MARGIN = 0.3  # of the box, on each side: a user's function is surveyed where wider boxes may reach

Weight = Callable[[Array, Array], Array]  # how an integrand grows, from |U[m∞]|/D and 1 + |x|²
Estimating = Callable[..., Outcome]  # a flow's own `Solution.estimate`, which minds a grid that the user has fixed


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


def light_tails(solution: Solution, weight: Weight) -> Mask:
    """Return for each time whether m certainly integrates a weight."""
    tails = solution.tails
    if tails is None or not (tails.heavy or (tails.b.power >= STEEPEST).any()):
        return np.ones(len(solution.times), dtype=bool)

    def size(*x: Array) -> Array:
        squares = sum(((s - centre) ** 2 for s, centre in zip(x, tails.origin, strict=True)), np.ones(1))
        return weight(abs(scaled_potential(tails.problem, tails.measures[-1], *x)), squares)

    return tails.finite_mean(Function(size), solution.times)


def open_table(path: Trajectory, weight: Weight, limit: bool = True, p: Array | None = None) -> Table:
    """Return a table that is open where m integrates the weight, and there is an m∞ if the `limit` is needed."""
    p = np.ones(1) if p is None else p
    table = Table(len(path.solution.times), len(p))
    table.close(limit and bool(path.no_limit), path.no_limit)
    table.close(~light_tails(path.solution, weight)[table.moments] & (p[table.columns] == 1), HEAVY)
    return table


def entropic_table(path: Trajectory, limit: bool = True) -> Table:
    """Return a table that is open where ∫m log m and ∫U dm are finite."""
    table = open_table(path, lambda potential, _: potential, limit)
    table.close(at_point(path)[table.moments], POINT, np.inf)
    if limit and path.solver.regularity.walls:
        finite, infinite = path.finite_at(table.moments, np.ones(len(table.moments)))
        table.close(infinite, "m∞ vanishes too fast at a wall", np.inf)
        table.close(~finite, path.doubt)
    return table


def survey_box(solution: Solution, box: Array) -> Array:
    """Return the box in which to look at a function that is to be integrated."""
    return solution.domain.clip(box + np.diff(box) * (-SURVEY_MARGIN, SURVEY_MARGIN))


def at_point(path: Trajectory) -> Mask:
    """Return for each time whether m is a point mass."""
    return np.asarray((path.solution.times == 0) & isinstance(path.solver.origin.law, Dirac))
