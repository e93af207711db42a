"""Where the least quotient of one Gibbs measure may lie: on one grid that holds every such place, or beyond it."""

import math

import numpy as np

from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Mask
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.model.mobility import on_axes
from fpsolve.optimal.far import FarMeasure, Floors, Limit
from fpsolve.optimal.form import DirichletForm, gibbs_map_of
from fpsolve.optimal.mobile import MobileMeasure
from fpsolve.optimal.narrow import least_quotient
from fpsolve.optimal.search import POINCARE, RIVAL, Branch, Inequality, carried, squared_slopes
from fpsolve.space.grid import SIDES, Grid, encloses, hull, lengths

# Pairs are for one and two dimensions.
CELLS = {1: (300, 6000), 2: (40, 130)}  # the fewest and the most on each axis
FINER = {1: 4.0, 2: 1.0}  # than the grid of the solution
FARTHEST = {1: 32.0, 2: 4.0}  # sizes of the box, up to which the grid goes for a dip
TAIL = {1: 8.0, 2: 1.5}  # and along a tail that has a continuous spectrum
MOST_FALL = {1: 1200.0, 2: 70.0}  # nor beyond this slope times distance, which its cells could not resolve
STEEP = {1: 0.1, 2: 0.7}  # the jump z of log m between cells at a dip. It overstates a quotient by z²/48
FOLLOWING = {1: 2.0, 2: 1.0}  # times that spacing, which the grids that follow a minimum must reach
PADDING = 0.15  # of the box, beyond the last place at which a minimiser may live
AT_WALL, ESCAPED = 0.08, 1e-3  # a function with this share of its weight in that share of the box is on its way out
HELD = 1e-6  # of the peak of a minimiser's weight, down to which every grid covers it
UNFELT = 0.1  # of rtol: a dip that needs no grid
FLAT = 2.0  # times the edge of the continuous spectrum: a floor below this belongs to a tail that makes it
WEAK = 1e-3  # an eigenvalue this near the edge has a mode some tens of times longer than the tail
CLEAR = 2.0  # times the gap of a box whose tail is on the verge of binding a state


class Search:
    """A look at the Gibbs map of one row of a run.

    A *dip* is a place where a bump may have a lower quotient than the best that is known. `beyond` bounds the
    quotients of those that the grid cannot judge, and `limit` that of mass which escapes to infinity.
    """

    def __init__(self, solution: Solution, run: Run, row: int, inequality: Inequality) -> None:
        self.run, self.row, self.inequality, self.solution = run, row, inequality, solution
        self.limit, self.beyond, self.finest = Limit(math.inf, math.inf), math.inf, np.full(len(run.grid), np.inf)
        self._look_on(self._grid_on(run.grid.box, math.inf))
        peak = np.unravel_index(self.form.log_mass.argmax(), self.form.grid.shape)
        self._origin = np.array([x[k] for x, k in zip(self.form.grid.axes, peak, strict=True)])
        if not self.branches:
            return
        if solution.tails is None:
            return self._look_closer()
        far = self.far_measure(run)
        self.limit = far.limit()
        if self.limit.high > 0:
            self._look_further(far.floors(), far.size)
            self._bound_narrow_places(far)

    def far_measure(self, run: Run) -> FarMeasure:
        assert self.solution.tails is not None
        return (MobileMeasure if self._regularity.mobilities else FarMeasure)(
            self.solution.tails, run.grid.measure(run.masses[self.row]), self._origin, self.inequality.height
        )

    @property
    def limit_follows_law(self) -> bool:
        """Whether the limit may decide, and may depend on moments. On a line, pairs see only the mass from afar."""
        form = self.run.reference.energy.regularity.form
        fixed = form.is_linear or (form.is_pairwise and len(self.run.grid) == 1)
        return not fixed and 0 < self.limit.high < FLAT * self._least

    @property
    def contenders(self) -> list[Branch]:
        """The minima that may lie below the limit far out."""
        return [branch for branch in self.branches if self._contends(branch)]

    def _contends(self, branch: Branch) -> bool:
        (low, high), quotient = self.limit, branch.minimum.quotient
        if self.inequality != POINCARE:
            return quotient < (low if self.escapes(branch) else RIVAL * high)
        # A weakly bound mode fits no box, so it is bounded and not followed.
        return quotient < (low / RIVAL if self.escapes(branch) else RIVAL * high) and abs(quotient / high - 1) > WEAK

    @property
    def _least(self) -> float:
        return self.branches[0].minimum.quotient if self.branches else 0.0

    @property
    def _mobility(self) -> Array:
        return on_axes(self._regularity.problem, *self.form.grid.points)

    def _look_closer(self) -> None:
        """Between walls, search again if the cells are too wide for the slope at a dip."""
        grid, d = self.form.grid, len(self.form.grid)
        b = (self.form.log_mass.max() - self.form.log_mass).reshape(grid.shape)
        dips = squared_slopes(self.inequality.height(b), grid) * self._mobility.min(axis=0) < self._least
        spacing = STEEP[d] / (np.sqrt(squared_slopes(b, grid)[dips].max(initial=0.0)) + 1e-300)
        if (finer := self._grid_on(grid.box, spacing)).shape != grid.shape:
            self._look_on(finer)
        self.finest[:] = FOLLOWING[d] * spacing

    def _look_further(self, floors: Floors, size: float) -> None:
        """Search again if the grid misses a dip, and bound what is left."""
        d, domain, box = len(self.run.grid), self.solution.domain, self.run.grid.box
        near = (floors.radii < FARTHEST[d] * size) & (floors.slopes < MOST_FALL[d] / floors.radii)
        if has_edge := self.inequality == POINCARE and self.limit.low < FLAT * self._least:
            near &= floors.radii < TAIL[d] * size
        places = near & (self._dips(floors) | (has_edge & (floors.quotients < FLAT * self.limit.low)))
        if places.any():
            reach = np.column_stack([floors.points[:, places].min(axis=1), floors.points[:, places].max(axis=1)])
            if not encloses(box, domain.clip(reach)):
                box = hull(box, domain.clip(reach + PADDING * np.diff(hull(box, reach)) * SIDES))
            spacing = STEEP[d] / (floors.slopes[places].max() + 1e-300)
            grid = self._grid_on(box, spacing)
            if grid.shape != self.form.grid.shape or box is not self.run.grid.box:
                self._look_on(grid)
            self.finest = np.maximum(FOLLOWING[d] * spacing, grid.spacing)
        # A steep slope hides from the grid a dip that is shallower than its error.
        coarsest = max(self.form.grid.spacing[axis] for axis in domain.free)
        seen = np.where(near, self._least / _overstated(floors.slopes * coarsest), 0.0)
        judged = _within(floors.points, self.run.grid.box)
        for branch in self.contenders:  # finer grids follow it; on a line the cells are fine enough for every dip
            judged |= near & (d == 1 or _within(floors.points, support(branch)))
        unjudged = self._dips(floors) & ~judged
        self.beyond = np.maximum(floors.quotients, seen)[unjudged].min(initial=math.inf)
        if has_edge and self.branches and not self._contends(self.branches[0]):
            self.beyond = min(self.beyond, self._weakly_bound(coarsest))

    def _bound_narrow_places(self, far: FarMeasure) -> None:
        """Bound the dips that lie between the samples of the floors, and that no grid has resolved."""
        grid = self.form.grid
        resolved = (grid.spacing <= self._regularity.spacing).all()
        quotient = least_quotient(far, grid.box if resolved else self.run.grid.box)
        if quotient < (1 - WEAK) * min(self._least, self.limit.low or math.inf):
            self.beyond = min(self.beyond, quotient)

    def _weakly_bound(self, spacing: float) -> float:
        """Bound from below an eigenvalue just under the continuous spectrum, whose mode no box may hold.

        A tail of length L on the verge of binding one has a mode (π/2L)² above the edge. Otherwise that is higher.
        """
        edge, sides = self.limit.high, abs(self.form.grid.box - self._origin[:, None])
        verge = (np.pi / 2 / sides[self.solution.domain.is_free].max()) ** 2 * self._mobility.max()
        least = float(self._least / _overstated(2 * np.sqrt(edge / self._mobility.min()) * spacing))
        if not self.escapes(self.branches[0]):
            return min(least, self.limit.low) * (1 - WEAK)
        return math.inf if least - edge > CLEAR * verge else min(least, self.limit.low) - verge

    def _dips(self, floors: Floors) -> Mask:
        best = min(self._least, self.limit.low or math.inf)
        return np.asarray(floors.quotients < best * (1 - UNFELT * self.solution.rtol))

    def escapes(self, branch: Branch) -> bool:
        grid, outer = branch.grid, np.zeros(branch.grid.shape, dtype=bool)
        for axis, end in self.solution.domain.free_ends:
            outer |= abs(grid.points[axis] - grid.box[axis, end]) < AT_WALL * lengths(grid.box)[axis]
        return bool((branch.minimum.shape[outer.ravel()] ** 2).sum() > ESCAPED)

    def _grid_on(self, box: Array, spacing: float) -> Grid:
        run, d = self.run, len(box)
        self._regularity = run.reference.energy.regularity.resolving().covering(box)
        usual = np.minimum(run.grid.spacing, self._regularity.spacing) / FINER[d]
        cells = np.clip(lengths(box) / np.minimum(usual, spacing), *CELLS[d])
        return Grid(box, cells.astype(int).tolist(), run.grid.periods)

    def _look_on(self, grid: Grid) -> None:
        energy = DiscreteEnergy(self._regularity, grid)
        reference = Reference(energy, np.zeros(grid.size))
        if energy.has_field:
            mass = np.maximum(carried(self.run.grid, self.run.masses[self.row], grid), 0.0)
            reference = gibbs_map_of(energy, mass / mass.sum(), at_rest=not self.run.phi[self.row].any())
        self.form = DirichletForm(reference)
        self.branches = self.inequality.branches(self.form)


def support(branch: Branch) -> Array:
    """Return a box around the weight of a minimiser, within the centres of the outermost cells."""
    weights = branch.minimum.shape.reshape(branch.grid.shape) ** 2
    cells = np.nonzero(weights > HELD * weights.max())
    return np.array([[x[k.min()], x[k.max()]] for x, k in zip(branch.grid.axes, cells, strict=True)])


def _within(points: Array, box: Array) -> Mask:
    return np.asarray(((box[:, :1] <= points) & (points <= box[:, 1:])).all(axis=0))


def _overstated(jump: Array) -> Array:
    """Return the quotient of a far bump on a grid over the true one, where log m has this jump between cells."""
    quarter = np.clip(jump / 4, 1e-8, 100.0)
    return np.asarray((np.sinh(quarter) / quarter) ** 2)
