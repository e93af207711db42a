"""Φ-entropies ∫f(h) dm∞, of which total variation is the one with f = |h − 1|/2."""

from functools import cache

import numpy as np

from fpsolve.accuracy.quantity import Reading
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Frame, Run, excess, log_density_at, log_sum, start_nodes
from fpsolve.discrete.support import UNDERFLOWS, edges
from fpsolve.formula.of_ratio import FIT, Power, RatioFunction
from fpsolve.kernels.norms import VANISHED
from fpsolve.measures.estimate import Estimate
from fpsolve.quantities.finiteness import has_strong_pole
from fpsolve.quantities.observables import NOISE_OF_PHI, Discrepancy, on_rim, shapeless
from fpsolve.quantities.table import HEAVY, POINT, Estimating, Table, at_point, light_tails
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.blur import quadrature
from fpsolve.space.boundaries import FREE
from fpsolve.space.grid import Domain, Grid
from fpsolve.space.interpolation import interpolate_within
from fpsolve.space.survey import survey

FINE_CELLS = {1: 2048, 2: 112, 3: 20}  # on each axis, each with the nodes of Gauss's rule, where f may have a kink
KINK_NOISE = 3e-8  # relative: what the kink leaves unevenly on a line, as the grids move it
KINKED_RTOL = {1: 0.0, 2: 1e-4, 3: 1e-2}  # by dimension: a tolerance below which the kink leaves more than the grids
KINK_SHARE = 0.1  # of the fourth differences across a kink or a jump: 1/16 bounds the error of equal weights
FOURTH = {-2: 1.0, -1: -4.0, 0: 6.0, 1: -4.0, 2: 1.0}  # the fourth difference, by the offset
CANCELLING = 2e-15  # the round-off of f(h) − f(1) − slope (h − 1), over the size of f near h = 1
BEYOND = 10.0  # what lies beyond the box, at most, over what its largest outermost cell holds
POWER_DOUBT = 0.01  # a power of h that outweighs the powers of log h
POLE_BOX = np.array([[-20.0, 20.0]])  # the log h between which a pole of f is looked for
USELESS = 0.3  # of the value: a larger error of the quadrature bounds nothing
NO_POWER = "f grows faster than any power of h or of 1/h, so the integral may be infinite"
POLE = "f has a pole that cannot be integrated, if h passes through it"
NO_LIMIT = "f(h) as h tends to 0, or f(h)/h as h grows, reaches no limit that can be read"
BEYOND_FLOATS = "h is beyond the range of floats where the integrand matters, or f is too rough for the quadrature"


class PhiEntropies(Discrepancy):
    """∫f(h) dm∞ − f(1), from the remainder of f, which keeps its digits as h tends to one.

    A kink of f falls elsewhere in its cell on each grid, which no extrapolation mends. So unless f is smooth, all grids
    are read on the same much finer points, and `doubts` has a bound on the error of those for each entry.
    """

    def __init__(self, rows: Indices, f: RatioFunction) -> None:
        self.rows, self.f, self.kinked = rows, f, not f.smooth
        self._finest: dict[int, Run] = {}

    @np.errstate(all="ignore")
    def read(self, run: Run, entries: Indices) -> Reading:
        frame = self._frame(run, entries)
        parts, rows = self._parts(frame.log_mass, frame.phi), self.rows[entries]
        for k in entries.tolist():
            self._finest[k] = max(self._finest.get(k, run), run, key=lambda one: one.grid.size)
        floor = self._cancelled(run, rows) + self._unseen(run, rows)
        return Reading(parts.sum(axis=1), abs(parts).sum(axis=1) + floor / FIT)

    def integrands(self, run: Run, entries: Indices) -> Array:
        _, log_mass, phi = run.frame
        parts = np.nan_to_num(abs(self._parts(log_mass, phi[self.rows[entries]])), posinf=1e300)
        # A function that vanishes near h = 1 may show nothing, so the change of mass counts too.
        for sizes in (parts, changes := abs(excess(log_mass, phi[self.rows[entries]]))):
            sizes[shapeless(run, sizes)] = np.exp(log_mass)
        return np.asarray(parts / parts.sum(axis=1)[:, None] + self.kinked * changes / changes.sum(axis=1)[:, None])

    def exponents(self, entries: Indices) -> Array:
        low, high = self.f.ends
        return np.full(len(entries), low.power if low.power < 0 else max(high.power, 1.0))

    def floor(self, run: Run, reading: Reading) -> Array:
        noise = NOISE_OF_PHI * run.noise if run.starts_at_limit else run.limit_error
        share = run.noise / max(run.departure, run.noise) + KINK_NOISE * self.kinked
        at_rest = abs(self.f.remainder(np.array([-noise, noise]))).max()
        return np.asarray(FIT * reading.scale + abs(reading.values) * share + at_rest + 1e-305)

    def negligible(self, run: Run) -> float:
        return float(abs(self.f.remainder(np.array([-1, 1]) * super().negligible(run) ** 0.5)).max())

    @np.errstate(all="ignore")
    def doubts(self) -> Array:
        """Return for each entry the error from kinks of f, and from values of h that are no floats."""
        doubts = np.zeros(len(self.rows))
        for k, run in self._finest.items():
            axes, log_mass, (phi,) = self._frame(run, np.array([k]))
            far = np.where(phi > 0, self.f.ends[1].far, self.f.ends[0].far)
            if not self.f.beyond and (beyond := (phi / far > 1) & (phi > VANISHED / 2)).any():
                near, usual = (self._parts(log_mass[beyond], phi[beyond], share) for share in (0.5, 1.0))
                doubts[k] = 2 * (abs(near - usual) * (phi / far)[beyond] ** 2).sum()
            if self.kinked:
                steps = _steps(phi.reshape([len(x) for x in axes])).ravel()
                fourth = sum(weight * self._parts(log_mass, phi + j * steps) for j, weight in FOURTH.items())
                doubts[k] += KINK_SHARE * np.abs(fourth).sum()
        return doubts

    def _unseen(self, run: Run, rows: Indices) -> Array | float:
        """Bound what lies beyond the box if f vanishes around h = 1: the grids may then show nothing of it."""
        if not self.f.is_flat:
            return 0.0
        sizes = np.zeros(run.phi[rows].shape)
        for end in self.f.ends:
            sizes += abs(end.last) * np.exp(run.reference.log_mass + end.power * (run.phi[rows] - end.far))
        return BEYOND * on_rim(run, sizes)

    def _cancelled(self, run: Run, rows: Indices) -> Array:
        """Return the round-off of the remainder where no series gives it."""
        size = abs(self.f(np.array([-1.0, 0.0, 1.0]))).max()
        radius = min(series.radius for series in self.f.series)
        beyond = np.exp(run.reference.log_mass) * (abs(run.phi[rows]) >= radius)
        return np.asarray(CANCELLING * size * beyond.sum(axis=1))

    @np.errstate(all="ignore")
    def _parts(self, log_mass: Array, phi: Array, share: float = 1.0) -> Array:
        """Return m∞ × remainder. A callable goes on by its powers beyond a share of the φ where it is a float."""
        low, high = self.f.ends
        inner = np.clip(phi, share * low.far, share * high.far)
        gain = (phi - inner) * np.where(phi > 0, max(high.power, 1.0 if self.f.slope else 0.0), low.power)
        values, beyond = self.f.remainder(inner), (phi != inner) & (phi > VANISHED / 2)
        if self.f.beyond and beyond.any():
            values[beyond], gain[beyond] = self.f.beyond(phi[beyond])
        elif beyond.any():
            gain[beyond] += np.where(phi > 0, high.logs, low.logs)[beyond] * np.log(phi[beyond] / inner[beyond])
        if np.isfinite(low.limit):
            values[phi <= VANISHED / 2] = low.limit - self.f.at_one + self.f.slope
        return np.asarray(np.sign(values) * np.exp(log_mass + gain + np.log(abs(values))))

    def _frame(self, run: Run, entries: Indices) -> Frame:
        if self.kinked:
            return _fine_frame(run, self.rows[entries])
        return run.frame._replace(phi=run.frame.phi[self.rows[entries]])


def _fine_frame(run: Run, rows: Indices) -> Frame:
    """Return some rows at the nodes of a fine rule, with the masses of m∞ and of each row adding up to one."""
    reference, grid = run.reference, run.grid
    regularity = reference.energy.regularity
    if run.ratio:  # the rule has to differ from grid to grid, to show what a slanted edge of the start leaves
        fine = Grid(grid.box, [FINE_CELLS[grid.dimension] + n for n in grid.shape], grid.periods)
        axes, log_mass, weights, additions = start_nodes(reference, run.ratio, fine)
    else:
        fine = _aligned(grid, regularity.domain)
        rule = quadrature(fine, regularity.potential_features())
        axes, weights, additions = rule.nodes, rule.log_weights, np.zeros(1)
        log_mass = log_density_at(reference, 0 * reference.w, axes) + weights
        log_mass -= log_sum(log_mass)
    if run.exact:
        phi = np.maximum(run.exact(axes) + weights + additions, VANISHED) - log_mass
    else:
        phi = interpolate_within(grid, run.phi[rows], axes)
    return Frame(axes, log_mass, phi - np.log1p(excess(log_mass, phi).sum(axis=1, keepdims=True)))


def _aligned(grid: Grid, domain: Domain) -> Grid:
    """Return a fine grid within the box whose cells, on a free axis, are as a rule those for a wider box too."""
    box, cells = grid.box.copy(), [max(FINE_CELLS[grid.dimension], n // 2) for n in grid.shape]
    for k in domain.free:
        spacing = 2.0 ** np.round(np.log2((box[k, 1] - box[k, 0]) / cells[k]))
        zero = domain.half_lines.get(k, 0.0)
        first, last = np.ceil((box[k, 0] - zero) / spacing), np.floor((box[k, 1] - zero) / spacing)
        box[k], cells[k] = (zero + first * spacing, zero + last * spacing), int(last - first)
    return Grid(box, cells, grid.periods)


def _steps(phi: Array) -> Array:
    """Return how much φ changes from one node to the next, up to one. An edge of the start is a cut of the rule."""
    squares = np.zeros(phi.shape)
    for axis in range(phi.ndim):
        squares += np.nan_to_num(np.gradient(np.where(phi > VANISHED / 2, phi, np.nan), axis=axis)) ** 2
    return np.asarray(np.minimum(np.sqrt(squares), 1.0))


def phi_entropy(path: Trajectory, estimate: Estimating, f: RatioFunction) -> Estimate:
    solution, table = path.solution, _table(path, f)
    entropies, d = PhiEntropies(solution.rows(table.moments), f), solution.domain.dimension
    if table.open.any():
        entropies.reach = path.reach(table.moments, np.where(table.open, f.ends[1].power, 1.0))
    rtol = KINKED_RTOL[d] if entropies.kinked and KINKED_RTOL[d] > solution.rtol else None
    value, error, causes = outcome = estimate(entropies, table.moments, table.open, rtol)
    doubts = entropies.doubts()
    for k in np.flatnonzero(~np.isnan(value) & ~(doubts <= USELESS * abs(value) + error)):
        value[k], doubts[k], causes[k] = np.nan, np.nan, BEYOND_FLOATS
    error += doubts + np.spacing(abs(f.at_one)) * bool(f.at_one)
    value += f.at_one
    return table.filled(outcome)


def total_variation(path: Trajectory, estimate: Estimating) -> Estimate:
    found = phi_entropy(path, estimate, _half_distance())
    return Estimate(np.minimum(found.value, 1.0), found.error, found.reasons)


@cache
def _half_distance() -> RatioFunction:
    return RatioFunction("abs(h - 1)/2")


def _table(path: Trajectory, f: RatioFunction) -> Table:
    """Return a table that is open where ∫f(h) dm∞ is certainly finite, from how f grows at both ends."""
    table = Table(len(path.solution.times))
    table.close(bool(path.no_limit), path.no_limit)
    table.close(any(np.isnan(end.power) for end in f.ends), NO_POWER)
    if table.open.any() and not f.smooth:
        seen = survey(lambda phi: np.arcsinh(f(phi)), POLE_BOX, np.zeros(1))
        table.close(has_strong_pole(f.of_phi, Domain((FREE,), POLE_BOX), POLE_BOX, seen), POLE)
    if not table.open.any():
        return table
    if (point := at_point(path)).any():
        limits = [_limit(end, f) for end in f.ends]  # f(0) + lim f(h)/h is the limit for laws that shrink to a point
        value = sum(limits)
        table.close(point, NO_LIMIT if np.isnan(limits).any() else "" if np.isfinite(value) else POINT, value)
        table.error[point] = FIT * sum(map(abs, limits)) if np.isfinite(value) else 0.0
    low, high = (_beyond(path, end, side) for end, side in zip(f.ends, (-1, 1), strict=True))
    with np.errstate(invalid="ignore"):
        limit = low + high
    table.close(np.isinf(limit), "the integral is infinite", limit)
    table.close(np.isnan(limit), path.doubt if all(end.logs == 0 for end in f.ends) else HEAVY)
    end, at_start = f.ends[0], path.solution.times == 0
    if not abs(end.last - end.limit) <= FIT * abs(f(np.array([end.far, -1.0, 1.0]))).max():  # f tells tiny h from 0
        table.close(at_start & (edges(path.solver.origin).depth < np.inf), UNDERFLOWS)
    if not np.isfinite(end.limit) and end.power == 0 and end.logs <= 0:
        table.close(at_start, NO_LIMIT)
    return table


def _beyond(path: Trajectory, end: Power, side: int) -> Array:
    """Return for each time what small h, or large h, add: 0 if that is finite, ±∞, or NaN if it is unknown."""
    solution, pivot = path.solution, float(side > 0)
    moments = np.arange(len(solution.times))
    if side * (end.power - pivot) < 0 or (end.power == pivot and end.logs <= 0):
        return np.zeros(len(moments))
    if end.power == pivot and side > 0:  # h (log h)ᵏ is like m Uᵏ
        return np.where(light_tails(solution, lambda potential, _: potential**end.logs), 0.0, np.nan)
    above, below = (side * POWER_DOUBT * bool(more) for more in (end.logs > 0, end.logs < 0))
    if end.power == pivot:  # the norm at p = 0 is ∫log h dm∞
        above, below = above * (end.logs > 1), np.nan if end.logs < 1 else 0.0
    finite, _ = path.finite_at(moments, np.full(len(moments), end.power + above))
    infinite = np.zeros(len(moments), dtype=bool)
    if end.sign and not np.isnan(below):
        _, infinite = path.finite_at(moments, np.full(len(moments), end.power - below))
    return np.where(finite, 0.0, np.where(infinite, np.copysign(np.inf, end.sign), np.nan))


def _limit(end: Power, f: RatioFunction) -> float:
    """Return the limit of f at 0, or of f/h at ∞. That of a callable is infinite if its powers say so."""
    order = (-end.power if end.far < 0 else end.power - 1, end.logs)
    return end.sign * np.inf if not f.beyond and order > (0.0, 0.0) else end.limit
