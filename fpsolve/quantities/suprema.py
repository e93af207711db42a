"""sup log h and inf log h, which are the limits of log‖h‖_p as p tends to ±∞. `side` is the sign of p."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.run import Run, log_density_at, log_sum
from fpsolve.discrete.support import UNDERFLOWS, edges
from fpsolve.measures.estimate import Estimate
from fpsolve.model.laws import Dirac, Gaussian
from fpsolve.quantities.observables import NOISE_OF_PHI, shapeless
from fpsolve.quantities.sharp import HUGE, relaxes_along_rays
from fpsolve.quantities.table import Estimating, Table
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.grid import SIDES, hull, lengths
from fpsolve.space.interpolation import interpolate_within
from fpsolve.tails.far_field import scaled_potential
from fpsolve.tails.tails import Tails
from fpsolve.terms.energy import form_of
from fpsolve.terms.pairs import nearest_image

PEAKS = 4  # the highest local maxima on a grid, which are followed between its points
ZOOMS, WINDOW = 16, np.linspace(-1, 1, 9)  # each narrows the window fourfold, to 1e-10 of a cell in all
STILL_RISING = 1e-6  # relative: a gain in the last zooms, which shows a pole of log h
SHARPNESS = 30.0  # over the supremum: the exponent whose integrand stands for the peak, when a box is chosen
MIRRORED, CLOSE = 1e-9, 0.03  # relative gaps between two peaks: one that a symmetry leaves, and one that grids can undo
# At infinity the errors of box and grid are mixed, which their separate control runs underrate.
LEVELLING_RTOL, LEVELLING_SAFETY = 5e-4, 2.0
OCTAVES = 2.0 ** np.arange(10, 37)  # sizes of the box: up to there the round-off of x² is below the size of x
FAR_RADII = 2.0 ** np.arange(-1, 20, 1 / 256)  # in sizes of the box: from its ends outwards
TILT_RADII = 2.0 ** np.arange(3, 9)  # in sizes of the box, where the difference of two mean fields keeps its digits
CLEAR_TILT, LEAST_CHANGE = 1.0, 1e-8  # over ∫|m − m∞|, a tilt there that is no error of the grid; and the least of that
RISE = 1.2  # in each octave, of a log h that grows without bound
AS_WIDE = "the tails are about as wide as those of m∞, so h may have no bound, or approach it only far out"


class Suprema(Quantity):
    """sup side × log h over the box. If it is `levelling`, h rises to a limit at infinity like a power of 1/|x|."""

    logarithmic = True
    most_growth = 2.5  # on larger boxes the steps, which are chosen for the mass, do not bring down a huge log h₀

    def __init__(self, rows: Indices, side: float, levelling: bool) -> None:
        self.rows, self.side, self.heavy = rows, side, levelling
        self.rough = levelling  # far out the flux is all upwind, and of first order
        self.anchors: dict[int, Array] = {}  # for some entries, the place of the one peak that is read
        self.contenders: dict[int, list[Array]] = {}  # the peaks that are about as high on the finest grid, if several
        self._spacings: dict[int, float] = {}

    @np.errstate(all="ignore")
    def read(self, run: Run, entries: Indices) -> Reading:
        values = np.array([self._highest(run, entry) for entry in entries.tolist()])
        return Reading(values, abs(values))

    def integrands(self, run: Run, entries: Indices) -> Array:
        heights = self.side * run.frame.phi[self.rows[entries]]
        if self.heavy:
            return np.exp(run.frame.log_mass + self.side * heights)
        top = heights.max(axis=1, keepdims=True)
        parts = np.exp(SHARPNESS * (heights - top) / np.clip(top, 1e-300, 1.0))
        parts[shapeless(run, top)] = np.exp(run.frame.log_mass)
        return np.asarray(parts)

    def axes(self, run: Run) -> Sequence[Array]:
        return run.frame.axes

    def floor(self, run: Run, reading: Reading) -> Array:
        # At time zero φ is a difference of two logarithms, and later it carries the round-off of that.
        share = NOISE_OF_PHI * run.noise / max(run.departure, run.noise)
        at_rest = NOISE_OF_PHI * run.noise * abs(run.reference.log_mass).max() * run.starts_at_limit
        return np.asarray(share * reading.scale + at_rest + run.limit_error + 1e-305)

    def smoothed(self, errors: Array) -> Array:
        return LEVELLING_SAFETY * errors if self.heavy else errors

    def _highest(self, run: Run, entry: int) -> float:
        """Return the highest peak, or the one nearest to the entry's anchor."""
        from scipy.ndimage import maximum_filter

        row, (axes, _, phi) = self.rows[entry], run.frame
        heights = self.side * phi[row].reshape([len(x) for x in axes])
        modes = ["wrap" if period else "nearest" for period in run.grid.periods]
        peaks = np.flatnonzero(heights >= maximum_filter(heights, 3, mode=modes))
        peaks = peaks[np.argsort(-heights.ravel()[peaks])[:PEAKS]]
        places = np.column_stack([x[k] for x, k in zip(axes, np.unravel_index(peaks, heights.shape), strict=True)])
        if not len(places):
            return np.nan
        if entry in self.anchors:
            offsets = [
                nearest_image(x, L) for x, L in zip((places - self.anchors[entry]).T, run.grid.periods, strict=True)
            ]
            return self._climbed(run, row, places[np.linalg.norm(offsets, axis=0).argmin()].tolist())
        tops = np.array([self._climbed(run, row, place) for place in places.tolist()])
        if run.exact is None and min(run.grid.spacing) <= self._spacings.get(entry, np.inf):
            gaps = (tops.max() - tops) / abs(tops.max())
            close = (gaps > MIRRORED) & (gaps < CLOSE)
            self._spacings[entry] = min(run.grid.spacing)
            self.contenders[entry] = [places[tops.argmax()], *places[close]] if close.any() else []
        return float(tops.max())

    def _climbed(self, run: Run, row: int, place: list[float]) -> float:
        """Return the maximum near a place, from ever smaller windows. It may lie at a wall, a kink or a jump."""
        grid, tops = run.grid, []
        ends = grid.box + np.outer(grid.periods, SIDES) * (run.exact is None)
        for zoom in range(ZOOMS):
            windows = zip(place, grid.spacing, ends, strict=True)
            axes = [np.clip(x + h * WINDOW / 4**zoom, *end) for x, h, end in windows]
            heights = np.nan_to_num(self.side * _log_ratio(run, row, axes), nan=-np.inf, posinf=np.inf)
            best = np.unravel_index(heights.argmax(), [len(WINDOW)] * grid.dimension)
            place = [x[k] for x, k in zip(axes, best, strict=True)]
            tops.append(heights.max())
            if run.exact is None and zoom == ZOOMS // 2:  # the interpolant is smooth, so the value is now exact
                return float(tops[-1])
        return float(tops[-1] if tops[-1] - tops[-3] <= STILL_RISING * max(abs(tops[-1]), run.noise**0.5) else np.nan)


@np.errstate(all="ignore")
def _log_ratio(run: Run, row: int, axes: Sequence[Array]) -> Array:
    """Return φ on a tensor product."""
    if run.exact is None:
        return interpolate_within(run.grid, run.phi[row], axes)
    reference = run.reference
    return np.asarray(run.exact(axes)[0] - log_density_at(reference, 0 * reference.w, axes))


def extreme_log_ratio(path: Trajectory, estimate: Estimating, side: float) -> Estimate:
    """Return sup log h, or for a negative side inf log h."""
    solution, tails = path.solution, path.solution.tails
    table, unbounded = Table(len(solution.times)), "the norm is infinite" if side > 0 else "the norm is zero"
    table.close(bool(path.no_limit), path.no_limit)
    if path.no_limit:
        return Estimate(table.value, np.nan, table.reasons)
    table.close(path.finite_at(table.moments, np.full(len(table.moments), side * HUGE))[1], unbounded, side * np.inf)
    walls = path.solver.regularity.walls
    table.close(any(wall.is_natural for wall in walls) | (bool(walls) & (solution.times == 0)), path.doubt)
    if side < 0 and solution.times[0] == 0 and table.open[0]:
        table.close((solution.times == 0) & (edges(path.solver.origin).depth < np.inf), UNDERFLOWS)
    levelling = np.zeros(len(table.moments), dtype=bool)
    if tails is not None:
        table.close(_rises_slowly(path, tails, side), unbounded, side * np.inf)
        if _is_steep(path, tails) and not path.solver.regularity.has_field:
            levelling = solution.times > 0
        elif _is_steep(path, tails) and solution.equation.has_free_energy:
            table.close(_is_tilted(solution, tails, side), unbounded, side * np.inf)
        falls = tails.exact & (side * (1 - np.hstack(tails.widths(solution.times))) > 0).all(axis=1)
        falls |= _is_low_far_out(path, tails, side)
        table.close(~(falls | levelling), AS_WIDE if tails.exact else tails.doubt)
    outcome = Outcome.unknown(Suprema(table.moments, side, False))
    for at_infinity in (False, True):
        if (wanted := table.open & (levelling == at_infinity)).any():
            suprema = Suprema(solution.rows(table.moments), side, at_infinity)
            suprema.reach = None if tails is None or at_infinity else _reach(path, tails, side)
            rtol = max(solution.rtol, LEVELLING_RTOL) if at_infinity else None
            value, error, causes = _of_each_peak(suprema, partial(estimate, suprema, table.moments, rtol=rtol), wanted)
            for k in np.flatnonzero(wanted):
                outcome.value[k], outcome.error[k], outcome.causes[k] = value[k], error[k], causes[k]
    return table.filled(outcome, side)


def _of_each_peak(suprema: Suprema, estimate: Callable[[Mask], Outcome], wanted: Mask) -> Outcome:
    """Return the suprema. The grids may rank close peaks wrongly, so each of those gets its own limit."""
    outcome, contenders = estimate(wanted), dict(suprema.contenders)
    for rank in range(PEAKS):
        suprema.anchors = {k: places[rank] for k, places in contenders.items() if rank < len(places)}
        if suprema.anchors:
            value, error, causes = estimate(np.isin(np.arange(len(wanted)), list(suprema.anchors)))
            for k in suprema.anchors:
                outcome.value[k] = np.maximum(outcome.value[k], value[k]) if rank else value[k]
                outcome.error[k] = np.maximum(outcome.error[k], error[k]) if rank else error[k]
                outcome.causes[k] = causes[k] or outcome.causes[k]
    return outcome


def _is_steep(path: Trajectory, tails: Tails) -> bool:
    """Return whether the well is steeper than a parabola on all sides, so that mass comes in from infinity at once."""
    return relaxes_along_rays(path.solution) and bool((tails.curvature.low == np.inf).all())


@np.errstate(all="ignore")
def _is_tilted(solution: Solution, tails: Tails, side: float) -> Mask:
    """Return for each time whether side × (U[m∞] − U[m_t]) grows without bound. In a steep well D log h follows it."""
    run, tilted = solution.finest, np.zeros(len(solution.times), dtype=bool)
    terms = [pair for pair in tails.problem.energy.terms() if not form_of([pair]).is_linear]
    x = tails.rays.points(tails.rays.units[:, None] * TILT_RADII[:, None])
    limit = scaled_potential(tails.problem, run.grid.measure(run.reference.mass), *x, terms=terms)
    later = np.flatnonzero(solution.times > 0)
    for k, mass in zip(later, run.masses[solution.rows(later)], strict=True):
        tilt = side * (limit - scaled_potential(tails.problem, run.grid.measure(mass), *x, terms=terms))
        change = abs(mass - run.reference.mass).sum()
        clear = (tilt[:, 0] > CLEAR_TILT * change) & (change > LEAST_CHANGE)
        tilted[k] = (clear & (tilt[:, 1:] > RISE * abs(tilt[:, :-1])).all(axis=1)).any()
    return tilted


@np.errstate(all="ignore")
def _rises_slowly(path: Trajectory, tails: Tails, side: float) -> Mask:
    """Return for each time whether side × log h has no bound, though the tails are as wide as those of m∞.

    That is read from the start, if no mean field tilts m∞. On a line it lasts, unless the well is steep on that side.
    """
    solution, law, rays = path.solution, path.solver.origin.law, tails.rays
    if not _knows_start_ratio(path, tails):
        return np.zeros(len(solution.times), dtype=bool)
    x = rays.points(rays.units[:, None] * OCTAVES[:, None])
    b = scaled_potential(tails.problem, tails.measures[-1], *x)
    heights = side * (law.log_density(solution.domain, *x) + b)
    clear = abs(heights) > 1e3 * np.spacing(abs(b))  # of the round-off of the two logarithms
    rising = (heights[:, 1:] > RISE * abs(heights[:, :-1])) | ~clear[:, 1:]
    rises = rising.all(axis=1) & clear[:, : len(OCTAVES) // 2].all(axis=1) & np.isfinite(heights).all(axis=1)
    lasts = (rises & (tails.curvature.high[: len(rays.units)] < np.inf)).any() and (
        rays.on_a_line or _is_gaussian(path)
    )
    return np.asarray(np.where(solution.times == 0, rises.any(), lasts))


def _knows_start_ratio(path: Trajectory, tails: Tails) -> bool:
    """Return whether log h₀ can be read far out: m∞ has no mean field, and the start is exact there."""
    linear = path.solution.equation.has_free_energy and form_of(tails.problem.energy.terms()).is_linear
    return linear and not path.solver.origin.law.rivals


@np.errstate(all="ignore")
def _is_low_far_out(path: Trajectory, tails: Tails, side: float) -> bool:
    """Return whether side × log h₀ is negative far out on a line, while its supremum is always positive."""
    start, grid = path.solver.origin, path.solution.finest.grid
    if not (_knows_start_ratio(path, tails) and grid.dimension == 1) or isinstance(start.law, Dirac):
        return False
    rule = start.covering(grid.box).rule(grid)
    sides = SIDES[start.domain.is_free[0]]
    x = np.append(rule.nodes[0], grid.box.mean() + np.outer(sides, FAR_RADII) * lengths(grid.box)[0])
    logs = np.array([start.law.log_density(start.domain, x), -scaled_potential(tails.problem, tails.measures[-1], x)])
    count = len(rule.nodes[0])
    own, limit = (row[count:] - log_sum(row[:count] + rule.log_weights) for row in logs)
    seen = 1e3 * np.spacing(abs(limit)) < CLOSE  # beyond, the round-off of the two logarithms hides their difference
    return bool((side * (own - limit)[seen] < -CLOSE).all() and seen.any())


def _is_gaussian(path: Trajectory) -> bool:
    """Return whether the flow is Gaussian at every positive time, so that log h has one peak at most."""
    equation = path.solution.equation
    functions = [f for problem in equation.species for f in problem.energy.functions]
    if any(problem.pair_forces for problem in equation.species):
        return False
    linear = all(f.degree is not None and f.degree <= 2 for f in functions)
    linear &= all(b.degree is not None and b.degree <= 1 for problem in equation.species for b in problem.drift or ())
    return linear and isinstance(path.solver.origin.law, Gaussian | Dirac) and not equation.domain.has_walls


def _reach(path: Trajectory, tails: Tails, side: float) -> Array | None:
    """Return for each time a box around all the peaks of side × log h. A peak of h₀ moves out like e^(κt)."""
    if _is_gaussian(path):
        return None
    solution, times = path.solution, path.solution.times
    box = solution.finest.grid.box
    if side > 0 and (fed := tails.origins(np.zeros(1), np.array([HUGE]), SHARPNESS)) is not None:
        box = hull(box, fed[0])
    kappa = tails.curvature.high[tails.curvature.high < np.inf].max(initial=0.0)
    start, centre = path.solver.origin.extent.box, box.mean(axis=1, keepdims=True)
    for axis, wall in solution.domain.half_lines.items():
        centre[axis] = wall
    moved = centre + (start - centre) * np.exp(np.minimum(kappa * times, SHARPNESS))[:, None, None]
    return np.array([solution.domain.clip(hull(box, one)) for one in moved])
