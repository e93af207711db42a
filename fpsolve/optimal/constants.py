"""The infimum of a quotient: the least of its local minima, each on ever finer grids, and of its limit far out."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpsolve.accuracy.estimator import Estimator
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.measures.estimate import Estimate
from fpsolve.model.equation import Need
from fpsolve.optimal.far import FarMeasure, Floors, Limit
from fpsolve.optimal.form import DirichletForm, gibbs_map
from fpsolve.optimal.quotients import Minimum
from fpsolve.optimal.search import RIVAL, Branch, Inequality, carried
from fpsolve.quantities.table import DEFAULT_RTOL, Estimating
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.solvers.search import NearestSolver
from fpsolve.space.grid import SIDES, Grid, hull, lengths
from fpsolve.steady.attractor import LOOSE

NEEDS = (Need.FREE_ENERGY, Need.SEALED_WALLS)
BEYOND_TWO = "sharp constants are measured in one and two dimensions"
UNSETTLED = (
    "the slope of the potential has no limit far out, so mass that escapes may do better than any that was found"
)
TOO_FAR = "the potential is so flat at a place beyond any grid that mass there may do better than any that was found"
TOO_SMALL = "the constant is below the range of floats"
SEARCH_CELLS = {1: (300, 6000), 2: (40, 110)}  # the fewest and the most on each axis
SEARCH_FINER = {1: 4.0, 2: 1.0}  # than the grid of the solution
MOST_CELLS = {1: 60_000, 2: 20_000}
FARTHEST = {1: 8.0, 2: 2.5}  # sizes of the box, up to which the search follows the floor of a valley
PADDING = 0.15  # of the box, beyond the last place at which a minimiser may live
STEEP = 0.5  # the largest jump of log m between cells at such a place, which overstates a quotient by 0.5%
AT_WALL, ESCAPED = 0.08, 1e-3  # a function with this share of its weight in that share of the box is on its way out
WIDEST = 0.3  # the relative width beyond which bounds are no measurement
SMALLEST = 1e-290
UNFELT = 0.1  # of rtol: a dip of the quotient that needs no grid
PLANE_RTOL = 1e-5  # what two dimensions aim at, unless less than the usual rtol was asked for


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
        self.most_cells = MOST_CELLS[branches[0].grid.dimension]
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

    def read(self, run: Run, entries: Indices) -> Reading:
        values = np.array([minimum.quotient for minimum, _ in self.found(run, entries)])
        return Reading(values, values)

    def integrands(self, run: Run, entries: Indices) -> Array:
        return np.array([weights for _, weights in self.found(run, entries)])

    def floor(self, run: Run, reading: Reading) -> Array:
        noise = {one.quotient: one.noise for (other, _), (one, _) in self._found.items() if other is run}
        return np.asarray((run.noise + np.array([noise.get(value, 0.0) for value in reading.values])) * reading.scale)


class Search:
    """A look at the Gibbs map of one row of a run, far out and on one grid that holds every place that may matter."""

    def __init__(self, solution: Solution, run: Run, row: int, inequality: Inequality) -> None:
        self.run, self.row, self.domain, d = run, row, solution.domain, run.grid.dimension
        self.limit, self.beyond, self.reach, self.spacing = (
            Limit(math.inf, math.inf),
            math.inf,
            np.full((d, 2), np.nan),
            math.inf,
        )
        self.form = self._form_on(run.grid.box)
        self.branches = inequality.branches(self.form)
        if solution.tails is None or not self.branches:
            return
        peak = np.unravel_index(self.form.log_mass.argmax(), self.form.grid.shape)
        origin = np.array([x[k] for x, k in zip(self.form.grid.axes, peak, strict=True)])
        far = FarMeasure(solution.tails, run.grid.measure(run.masses[row]), origin, inequality.height)
        self.limit = far.limit()
        if self.limit.high == 0:
            self.branches = self.branches[:1]
            return
        floors = far.floors()
        near = floors.radii < FARTHEST[d] * far.size
        dips = self._dips(floors, solution.rtol)
        if (dips & near).any():
            self._cover(floors.points[:, dips & near])
            self.form = self._form_on(hull(run.grid.box, self.reach))
            self.branches = inequality.branches(self.form)
            dips = self._dips(floors, solution.rtol)
            self.reach[:] = np.nan
        self.beyond = floors.quotients[dips & ~near].min(initial=math.inf)

    @property
    def contenders(self) -> list[Branch]:
        """The minima that may lie below the limit far out."""
        return [
            one
            for one in self.branches
            if one.minimum.quotient < self.limit.high * (1 if self._escapes(one) else RIVAL)
        ]

    def _escapes(self, branch: Branch) -> bool:
        grid, outer = branch.grid, np.zeros(branch.grid.shape, dtype=bool)
        for axis in self.domain.free:
            outer |= abs(grid.points[axis] - grid.box[axis].mean()) > (0.5 - AT_WALL) * lengths(grid.box)[axis]
        return bool((branch.minimum.shape[outer.ravel()] ** 2).sum() > ESCAPED)

    def _dips(self, floors: Floors, rtol: float) -> Mask:
        """Return where the quotient of a bump falls, on the way out, below the best that is known."""
        best = min(self.branches[0].minimum.quotient, self.limit.low or math.inf)
        return np.asarray(floors.falling & (floors.quotients < best * (1 - UNFELT * rtol)))

    def _cover(self, points: Array) -> None:
        box = hull(np.column_stack([points.min(axis=1), points.max(axis=1)]), self.run.grid.box)
        inner = np.column_stack([points.min(axis=1), points.max(axis=1)])
        self.reach = self.domain.clip(inner + PADDING * np.diff(box) * SIDES)

    def _form_on(self, box: Array) -> DirichletForm:
        run, d = self.run, len(box)
        regularity = run.reference.energy.regularity.resolving().covering(box)
        spacing = np.minimum(np.minimum(run.grid.spacing, regularity.spacing) / SEARCH_FINER[d], self.spacing)
        grid = Grid(box, np.clip(lengths(box) / spacing, *SEARCH_CELLS[d]).astype(int).tolist(), run.grid.periods)
        energy, field = DiscreteEnergy(regularity, grid), np.zeros(grid.size)
        if energy.has_field:
            mass = np.maximum(carried(run.grid, run.masses[self.row], grid), 0.0)
            field = energy(mass / mass.sum())
        return DirichletForm(Reference(energy, field))


def of_equilibrium(solution: Solution, inequality: Inequality) -> Infimum:
    """Return the sharp constant of the equilibrium that a solution holds."""
    solution.equation.require(NEEDS, inequality.name)
    run = solution.finest
    solver = NearestSolver(run.reference.energy.regularity.resolving(), run.reference)
    if solution.domain.dimension > 2:
        return Infimum(Estimate(math.nan, math.nan, BEYOND_TWO))
    search = Search(solution, run, 0, inequality)
    solution = replace(solution, estimators=(Estimator(solver, search.form.grid.box),), tails=None)
    return Infimum(_infima(solution, inequality, [search])[0], search.form, search.branches[0].minimum, search.limit)


def of_flow(path: Trajectory, _: Estimating, inequality: Inequality) -> Estimate:
    """Return the sharp constant of the Gibbs map of m_t, at each time."""
    solution, moments = path.solution, np.arange(len(path.solution.times))
    solution.equation.require(NEEDS, inequality.name)
    if solution.domain.dimension > 2 or path.no_limit:
        return Estimate(moments * math.nan, math.nan, path.no_limit or BEYOND_TWO)
    if not path.solver.regularity.has_field:
        once = of_equilibrium(solution, inequality).estimate
        return Estimate(np.full(len(moments), once.value), once.error, once.reason)
    runs = [solution.finest] * len(moments)
    if len(solution.estimators) > 1:  # time zero is solved apart, and perhaps not yet
        grid, solver = solution.finest.grid, replace(solution.estimators[0].solver, target=path.solver.target)
        runs[0] = solver.covering(grid.box).prepared(grid).run(grid, LOOSE)
    rows = solution.rows(moments).tolist()
    searches = [Search(solution, run, row, inequality) for run, row in zip(runs, rows, strict=True)]
    return _infima(solution, inequality, searches)


def _infima(solution: Solution, inequality: Inequality, searches: list[Search]) -> Estimate:
    """Follow the contenders of each time to the limit of fine grids, and set them against the far field."""
    pairs = [(moment, branch) for moment, search in enumerate(searches) for branch in search.contenders]
    moments = np.array([moment for moment, _ in pairs], dtype=np.int64)
    value, error, causes = np.empty(0), np.empty(0), list[str]()
    if pairs:
        minima = Minima(inequality, [branch for _, branch in pairs], solution.rows(moments))
        loose = solution.domain.dimension > 1 and solution.rtol >= DEFAULT_RTOL
        value, error, causes = solution.estimate(minima, moments, rtol=max(solution.rtol, loose * PLANE_RTOL))
    found = []
    for moment, search in enumerate(searches):
        own = np.flatnonzero(moments == moment)
        lost = [causes[k] for k in own if np.isnan(value[k])]
        found.append((math.nan, math.nan, lost[0]) if lost else _least(value[own], error[own], search))
    values, errors, reasons = zip(*found, strict=True)
    return Estimate(values, errors, reasons)


def _least(values: Array, errors: Array, search: Search) -> tuple[float, float, str]:
    """Return the least of some minima and the limit far out, with its error, or NaN and the reason."""
    limit = search.limit
    if limit.high == 0:
        return 0.0, 0.0, ""
    high = (values + errors).min(initial=limit.high)
    low = (values - errors).min(initial=min(limit.low, search.beyond))
    if not high > SMALLEST:
        return math.nan, math.nan, TOO_SMALL
    if not high - low < WIDEST * high:
        return math.nan, math.nan, UNSETTLED if limit.low <= search.beyond else TOO_FAR
    value = float(np.clip(values.min(initial=(limit.low + limit.high) / 2), low, high))
    return value, max(high - value, value - low), ""
