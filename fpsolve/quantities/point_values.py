"""The density at given points."""

import numpy as np

from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run, smooth_part
from fpsolve.discrete.start import Start
from fpsolve.measures.estimate import Estimate
from fpsolve.model.laws import Dirac
from fpsolve.quantities.observables import on_rim
from fpsolve.quantities.table import POINT, Estimating
from fpsolve.space.grid import SIDES, Domain, hull, lengths
from fpsolve.space.interpolation import interpolate_at

BESIDE = np.array([0.0, -0.013, 0.017])  # of the box: the shifts of a point whose errors show that its own is no luck
REACH = {1: 0.5, 2: 0.1, 3: 0.0}  # of the box, on each side, by dimension: how far beyond it points are solved for
CLEARANCE = 0.05  # of the box: between a point and a wall that cuts a free axis
BEYOND = 10.0  # the density farther out, at most, over the largest on the rim of the box
CLEAR_CELLS = 4  # between a point and a place where the density jumps, or follows an unknown power
NEAREST = {1: 3e-4, 2: 0.015, 3: 0.1}  # of the box: the distance from it that no grid resolves
BLURRED = "the point lies too near a place where the density is not smooth"
# Of the peak: errors count against the density down to the first, then against its root down to the second.
FAINT, FAINTEST = 1e-3, 1e-9


class PointDensities(Quantity):
    """m at some columns of points, and beside them. At time zero it is the start's own, which the grid normalises."""

    def __init__(self, rows: Indices, x: Array, box: Array, domain: Domain, start: Start | None, smooth: bool) -> None:
        self.rows, self.shape, self.start = rows, (len(BESIDE), x.shape[1]), start
        self.faintest = FAINTEST if smooth else 1.0  # plain grids need very many cells to follow a tail
        moved = np.hstack([x + shift * lengths(box)[:, None] for shift in BESIDE])
        self.x = np.clip(domain.wrapped(moved), domain.walls[:, :1], domain.walls[:, 1:])

    @np.errstate(all="ignore")
    def read(self, run: Run, entries: Indices) -> Reading:
        rows = self.rows[entries]
        peaks = run.masses[rows].max(axis=1, keepdims=True) / run.grid.cell_volume
        if run.exact and self.start:
            law, domain, (axes, log_mass, phi) = self.start.law, self.start.domain, run.frame
            heaviest = np.unravel_index((log_mass + phi[0]).argmax(), [len(x) for x in axes])
            anchor = [x[[k]] for x, k in zip(axes, heaviest, strict=True)]
            logs = law.log_density(domain, *self.x) + (run.exact(anchor) - law.log_density(domain, *anchor))
        else:
            smooth = [interpolate_at(run.grid, row, list(self.x)) for row in smooth_part(run.reference, run.phi[rows])]
            # Next to a steep front in the far tails the interpolant can overshoot wildly.
            potential = run.reference.energy.regularity.potential(tuple(self.x))
            highest = np.inf if run.reference.energy.regularity.rough else np.log(4 * peaks)
            logs = np.minimum(np.array(smooth) - potential, highest)
        values = np.exp(np.where(logs < np.inf, logs, -np.inf))  # a pole is filled in afterwards
        scale = np.maximum(values, np.sqrt(FAINT * peaks * values) + self.faintest * peaks)
        return Reading(values.reshape(-1, *self.shape), scale.reshape(-1, *self.shape))

    def follows_mass(self, entries: Indices) -> bool:
        return True

    def smoothed(self, errors: Array) -> Array:
        return np.broadcast_to(errors.max(axis=1, keepdims=True), errors.shape).copy()


def density_at(solution: Solution, estimate: Estimating, points: Array) -> Estimate:
    """Return m in shape (times, points). It is zero outside walls, and far beyond the box zero within a bound."""
    domain, run, times = solution.domain, solution.shown, solution.times
    x, box, start = domain.wrapped(points.T), run.grid.box, solution.estimators[0].solver.start
    inside = ((domain.walls[:, :1] <= x) & (x <= domain.walls[:, 1:])).all(axis=0)
    view = box + REACH[domain.dimension] * lengths(box)[:, None] * SIDES
    near = inside & ((view[:, :1] <= x) & (x <= view[:, 1:])).all(axis=0)
    value, error = np.zeros((2, len(times), len(points)))
    reasons, moments = np.full(value.shape, "", dtype=object), np.arange(len(times))
    rims = on_rim(run, run.masses) + np.finfo(float).tiny
    error[:, inside & ~near] = BEYOND * rims[solution.rows(moments), None] / run.grid.cell_volume
    clearance = solution.estimators[-1].solver.regularity.clearance(x)
    blurred = near & (clearance < NEAREST[domain.dimension] * lengths(box)[:, None]).any(axis=0)
    value[np.ix_(times > 0, blurred)] = error[np.ix_(times > 0, blurred)] = np.nan
    near = near & ~blurred
    later, smooth = moments[times > 0], solution.estimators[-1].solver.smooth_start
    at_point = bool(times[0] == 0) and start is not None and isinstance(start.law, Dirac)
    for chosen, wanted in ((moments[times == 0][at_point:], inside), (later, near)):
        if len(chosen) and wanted.any():
            densities = PointDensities(solution.rows(chosen), x[:, wanted], box, domain, start, smooth)
            if chosen is later:
                densities.spacing = clearance[:, wanted].min(axis=1) / CLEAR_CELLS
                around = np.column_stack([densities.x.min(axis=1), densities.x.max(axis=1)])
                around += CLEARANCE * lengths(box)[:, None] * SIDES
                densities.cover(domain.clip(hull(around, box.mean(axis=1, keepdims=True) + 0 * box)))
            found, bound, causes = estimate(densities, chosen)
            value[np.ix_(chosen, wanted)], error[np.ix_(chosen, wanted)] = found[:, 0], bound[:, 0]
            reasons[chosen] = np.where(np.isnan(value[chosen]), np.array(causes)[:, None], "")
    reasons[np.ix_(times > 0, blurred)] = BLURRED
    with np.errstate(all="ignore"):
        poles = np.tile(run.reference.energy.regularity.potential(tuple(x)) == -np.inf, (len(times), 1))
        if times[0] == 0 and start is not None:
            at_mode = (x == start.extent.mode[:, None]).all(axis=0)
            poles[0] = at_mode if at_point else start.law.log_density(domain, *x) == np.inf
            error[0] *= not at_point
    poles &= inside
    value[poles], error[poles], reasons[poles] = np.inf, 0.0, "the density has a pole there"
    reasons[0, poles[0] & at_point] = POINT
    return Estimate(value, error, reasons)
