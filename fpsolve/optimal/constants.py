"""The infimum of a quotient: the least of its local minima, each on ever finer grids, and of its limit far out."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpsolve.accuracy.estimator import Estimator
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.measures.estimate import Estimate
from fpsolve.model.equation import Need
from fpsolve.optimal.far import STEADY, Limit
from fpsolve.optimal.form import DirichletForm, gibbs_map
from fpsolve.optimal.places import Search, support
from fpsolve.optimal.quotients import Minimum
from fpsolve.optimal.search import Branch, Inequality
from fpsolve.quantities.mobility import unseen_modes
from fpsolve.quantities.table import DEFAULT_RTOL, Estimating
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.solvers.search import NearestSolver
from fpsolve.space.grid import hull
from fpsolve.steady.attractor import LOOSE

NEEDS = (Need.FREE_ENERGY, Need.SEALED_WALLS, Need.LINKS)
BEYOND_TWO = "sharp constants are measured in one and two dimensions"
UNSETTLED = (
    "the slope of the potential has no limit far out, so mass that escapes may do better than any that was found"
)
TOO_FAR = "beyond any grid the potential has a well, a barrier or a flat place, where mass may do better than any found"
TOO_SMALL = "the constant is below the range of floats"
LOST = "on finer grids the descent does not settle at the best function that the search found"
UNFINISHED = 1e-5  # the relative error of a descent that has not ended
MOST_CELLS = {1: 60_000, 2: 40_000}
KEPT = 1.3  # a minimum that rises by this factor from the grid of the search has turned into another
WIDEST = 0.3  # the relative width beyond which bounds are no measurement
CRUDE_RTOL = 1e-2  # of a second try
PLANE_RTOL = 1e-5  # what two dimensions aim at, unless less than the usual rtol was asked for


Answer = tuple[float, float, str]  # a value, its error, and why it is NaN


class Infimum(NamedTuple):
    """A sharp constant, and the best function that was found, on the grid of its `form`."""

    estimate: Estimate
    form: DirichletForm | None = None
    minimum: Minimum | None = None
    far: Limit = Limit(0.0, math.inf)


class Minima(Quantity):
    """Local minima of a quotient, under the Gibbs map of some rows of a run."""

    pointwise, logarithmic, needs = False, True, NEEDS

    def __init__(self, inequality: Inequality, branches: list[Branch], rows: Indices) -> None:
        self.inequality, self.branches, self.rows, self.name = inequality, branches, rows, inequality.name
        self.most_cells, self.reach = MOST_CELLS[branches[0].grid.dimension], np.array([*map(support, branches)])
        self._found: dict[tuple[Run, int], tuple[Minimum, Array]] = {}

    def found(self, run: Run, entries: Indices) -> list[tuple[Minimum, Array]]:
        """Return each minimum, and the weights of the places that decide it."""
        forms: dict[int, DirichletForm] = {}
        for entry, row in zip(entries.tolist(), self.rows[entries].tolist(), strict=True):
            if (run, entry) not in self._found:
                form = forms[row] = forms.get(row) or DirichletForm(gibbs_map(run, row))
                minimum = self.inequality.follow(form, self.branches[entry])
                self._found[run, entry] = minimum, np.nan_to_num(minimum.shape**2) + form.root**2 + form.paths()
        return [self._found[run, entry] for entry in entries.tolist()]

    def is_unfinished(self, entry: int) -> bool:
        """Return whether the descent on the finest grid was still moving, so that nothing bounds what it had left."""
        own = [(run.grid.size, minimum.noise) for (run, k), (minimum, _) in self._found.items() if k == entry]
        return bool(own) and max(own)[1] > UNFINISHED

    def read(self, run: Run, entries: Indices) -> Reading:
        values = np.array([minimum.quotient for minimum, _ in self.found(run, entries)])
        return Reading(values, values)

    def integrands(self, run: Run, entries: Indices) -> Array:
        return np.array([weights for _, weights in self.found(run, entries)])

    def floor(self, run: Run, reading: Reading) -> Array:
        noise = {one.quotient: one.noise for (other, _), (one, _) in self._found.items() if other is run}
        return np.asarray((run.noise + np.array([noise.get(value, 0.0) for value in reading.values])) * reading.scale)


class FarLimits(Quantity):
    """The limit far out for each search, where it depends on the law through the mean field."""

    pointwise, logarithmic = False, True

    def __init__(self, searches: list[Search]) -> None:
        self.searches, self.rows = searches, np.array([search.row for search in searches])

    def read(self, run: Run, entries: Indices) -> Reading:
        values = np.array([self.searches[k].far_measure(run).limit().high for k in entries])
        return Reading(values, values)

    def floor(self, run: Run, reading: Reading) -> Array:
        return np.asarray((run.noise + STEADY) * reading.scale)


def of_equilibrium(solution: Solution, inequality: Inequality) -> Infimum:
    """Return the sharp constant of the equilibrium that a solution holds."""
    solution.equation.require(NEEDS, inequality.name)
    run = solution.finest
    solver = NearestSolver(run.reference.energy.regularity.resolving(), run.reference)
    if solution.domain.dimension > 2:
        return Infimum(Estimate(math.nan, math.nan, BEYOND_TWO))
    if reason := unseen_modes(solution):
        return Infimum(Estimate(math.nan, math.nan, reason))
    search = Search(solution, run, 0, inequality)
    box = solution.domain.clip(hull(run.grid.box, *map(support, search.contenders)))
    solution = replace(solution, estimators=(Estimator(solver, box),), tails=None)
    estimate = Estimate(*_infima(solution, inequality, {0: search})[0])
    if search.contenders and search.escapes(best := search.branches[0]) and estimate.value < search.limit.low:
        form = DirichletForm(solution.finest.reference)  # the box of the search has cut the minimiser short
        return Infimum(estimate, form, inequality.follow(form, best), search.limit)
    return Infimum(estimate, search.form, search.branches[0].minimum if search.branches else None, search.limit)


def of_flow(path: Trajectory, _: Estimating, inequality: Inequality) -> Estimate:
    """Return the sharp constant of the Gibbs map of m_t, at each time."""
    solution, moments = path.solution, np.arange(len(path.solution.times))
    solution.equation.require(NEEDS, inequality.name)
    if solution.domain.dimension > 2 or path.no_limit:
        return Estimate(moments * math.nan, math.nan, path.no_limit or BEYOND_TWO)
    if reason := unseen_modes(solution):
        return Estimate(moments * math.nan, math.nan, reason)
    if not path.solver.regularity.has_field:
        once = of_equilibrium(solution, inequality).estimate
        return Estimate(np.full(len(moments), once.value), once.error, once.reason)
    searches, found = {}, []
    for moment, row in enumerate(solution.rows(moments).tolist()):
        if solution.times[moment]:
            searches[moment] = Search(solution, solution.finest, row, inequality)
        else:
            found.append(_of_start(path, inequality))
    values, errors, reasons = zip(*found, *_infima(solution, inequality, searches), strict=True)
    return Estimate(values, errors, reasons)


def _of_start(path: Trajectory, inequality: Inequality) -> Answer:
    """Return the sharp constant of the Gibbs map of the start, on grids of its own: it may lie far from the start."""
    solution, grid = path.solution, path.solution.finest.grid
    solver = replace(solution.estimators[0].solver, target=path.solver.target)
    search = Search(solution, solver.covering(grid.box).prepared(grid).run(grid, LOOSE), 0, inequality)
    solution = replace(solution, estimators=(Estimator(solver, grid.box),))
    return _infima(solution, inequality, {0: search})[0]


def _infima(solution: Solution, inequality: Inequality, searches: dict[int, Search]) -> list[Answer]:
    """Follow the contenders of some moments to the limit of fine grids, and set them against the far field."""
    loose = solution.domain.dimension > 1 and solution.rtol >= DEFAULT_RTOL
    solution = replace(solution, rtol=max(solution.rtol, loose * PLANE_RTOL))
    _extrapolate_limits(solution, searches)
    pairs = [(moment, branch) for moment, search in searches.items() for branch in search.contenders]
    moments, branches = np.array([moment for moment, _ in pairs], dtype=np.int64), [branch for _, branch in pairs]
    value, error, causes = np.empty(0), np.empty(0), list[str]()
    if pairs:
        minima = Minima(inequality, branches, solution.rows(moments))
        minima.spacing = np.min([search.finest for search in searches.values()], axis=0)
        value, error, causes = solution.estimate(minima, moments)
        if (missing := np.isnan(value)).any():  # a mode that reaches far out may yet fit the box for a crude result
            crude = solution.estimate(minima, moments, missing, CRUDE_RTOL)
            value, error = np.where(missing, crude.value, value), np.where(missing, crude.error, error)
        value[[minima.is_unfinished(k) for k in range(len(value))]] = np.nan
        value[value > KEPT * np.array([branch.minimum.quotient for branch in branches])] = np.nan
    found = []
    for moment, search in searches.items():
        own = np.flatnonzero(moments == moment)
        lost = [causes[k] or LOST for k in own if np.isnan(value[k])]
        found.append((math.nan, math.nan, lost[0]) if lost else _least(value[own], error[own], search))
    return found


def _extrapolate_limits(solution: Solution, searches: dict[int, Search]) -> None:
    """Rid of the error of one grid each limit far out that depends on the law."""
    moments = [moment for moment, search in searches.items() if search.limit_follows_law]
    if not moments:
        return
    chosen = [searches[moment] for moment in moments]
    value, error, _ = solution.estimate(FarLimits(chosen), np.array(moments))
    for search, high, doubt in zip(chosen, value, error, strict=True):
        low = search.limit.low / search.limit.high * (high - doubt)
        search.limit = Limit(0.0, math.inf) if np.isnan(high) else Limit(low, high + doubt)


def _least(values: Array, errors: Array, search: Search) -> Answer:
    """Return the least of some minima and the limit far out, with its error, or NaN and the reason."""
    limit = search.limit
    if limit.high == 0:
        return 0.0, 0.0, ""
    high = (values + errors).min(initial=limit.high)
    low = (values - errors).min(initial=min(limit.low, search.beyond))
    if not search.branches:
        return math.nan, math.nan, TOO_SMALL
    if not high - low < WIDEST * high:
        reason = UNSETTLED if limit.low < (1 - WIDEST) * high else TOO_FAR if search.beyond == low else LOST
        return math.nan, math.nan, reason
    value = float(np.clip(values.min(initial=(limit.low + limit.high) / 2), low, high))
    return value, max(high - value, value - low), ""
