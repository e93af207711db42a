"""The sharp exponent q*(t): the q farthest from 1 with |log‖h_t‖_q| ≤ |log‖h_t₀‖_q₀|."""

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.extrapolation import ATTAINABLE
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution, arranged
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.run import Run
from fpsolve.kernels.norms import norm_integrands, sharp_distances
from fpsolve.measures.estimate import Estimate
from fpsolve.quantities.table import Estimating
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.grid import SIDES

FARTHEST = 1e30  # stands in for an infinite exponent
TIE = {1: 1e-3, 2: 0.02, 3: 0.05}  # by dimension: the relative gap between sup log h and a bound that is left undecided
EXTREME_RTOL = 0.005  # small enough for the error of a box to be believed; `Extremes` scales it to what it needs
NEAR_INFINITE = "the exponent is too near the one at which the norm may become infinite"
BOX_SAFETY = 8.0  # the least error of a supremum, over the change that a wider box makes
OF_THE_GAP = 0.7  # the share of its distance from the bound to which a supremum is needed
LEVELLING, PEAKING = 0.5, 0.03  # the largest relative errors of a supremum that h levels off to, and of a peak
STEEP, RIM = 3.0, 0.05  # the least power under which the level is extrapolated, and from what share of the box
WORTH_A_LOOK = 1.2  # a supremum on the first grids that is this many times the bound is taken to exceed it
MOST_MAGNIFIED = 500.0  # φ is solved for at most so many times more finely than rtol

HUGE = 1e6  # an exponent whose integrand peaks where h does
SAME_TIME = 1e-14  # relative: 3 × 0.1 is the time 0.3
EARLIER = "the time is before t0"
OTHER_BOUND = "try q0 = 0.5, or a t0 after entry_time(q0)"


class Excursions(Quantity):
    """|q* − 1|, for pairs of a row and a bound on |log‖h‖_q|. `side` is the sign of q − 1."""

    logarithmic = searched = windowed = True

    def __init__(self, path: Trajectory, moments: Indices, bounds: Array, side: float) -> None:
        self.path, self.moments, self.rows = path, moments, path.solution.rows(moments)
        self.bounds, self.side, count = bounds, side, len(moments)
        # Each search begins where the last one ended, on whatever grid that was.
        self._last, self._conditions, self._read = np.ones(count), np.ones(count), np.arange(count)
        self.explored = np.full(count, not (side > 0 and path.may_be_bumpy))  # whether no peak can lie further out

    def read(self, run: Run, entries: Indices) -> Reading:
        self._read = entries
        values = self._distances(*run.window(self.rows[entries]), entries)
        return Reading(values, np.nan_to_num(values, nan=np.inf))

    def _distances(self, run: Run, rows: Indices, entries: Indices) -> Array:
        values, conditions = self._last[entries], self._conditions[entries]
        sharp_distances(run.reference.log_mass, run.phi, rows, self.side, self.bounds[entries], values, conditions)
        found = (values > 0) & (values < np.inf)
        self._last[entries], self._conditions[entries] = np.where(found, [values, conditions], [[HUGE], [1.0]])
        return np.where(found, values, np.nan)

    def unexplored(self, entries: Indices, box: Array) -> Mask:
        beyond = super().unexplored(entries, box)
        if self.side > 0 and self.path.may_be_bumpy:
            reach = self.path.reach(self.moments[entries], self.exponents(entries))
            beyond = beyond if reach is None else (reach * SIDES > box * SIDES) & self.path.solution.domain.is_free
            self.explored[entries] = ~beyond.any(axis=(1, 2))
        return beyond

    def conditions(self, entries: Indices) -> Array:
        return np.minimum(self._conditions[entries], MOST_MAGNIFIED)

    def floor(self, run: Run, reading: Reading) -> Array:
        # Just before q* becomes infinite it magnifies errors without limit, and φ is not solved for ever more finely.
        least = max(run.noise, self.path.solution.rtol / (MOST_MAGNIFIED * ATTAINABLE))
        return np.asarray(abs(reading.values) * self._conditions[self._read] * least)

    def integrands(self, run: Run, entries: Indices) -> Array:
        run, rows = run.window(self.rows[entries])
        distances = self._distances(run, rows, entries)
        q = 1 + self.side * np.nan_to_num(distances, nan=FARTHEST)
        parts, rim = norm_integrands(run.reference.log_mass, run.phi, rows, q), np.zeros(run.grid.shape, dtype=bool)
        for axis, end in run.reference.energy.regularity.domain.free_ends:
            np.moveaxis(rim, axis, 0)[end] = True
        # If no exponent reaches the bound within the box, only what lies beyond it can.
        for k in np.flatnonzero(np.isnan(distances) & rim.any()):
            heights = np.where(rim.ravel(), self.side * run.phi[rows[k]], -np.inf)
            parts[k] = heights == heights.max()
        return parts

    def exponents(self, entries: Indices) -> Array:
        return 1 + self.side * self._last[entries]


class Extremes(Quantity):
    """The supremum of side × log h, which is the limit of |log‖h‖_q|, just well enough to set it against a bound.

    In a steep well, where U grows like |x|ᵃ with a `power` a > 2, h levels off like |x|^(2 − a). Otherwise `power` is
    None, and the box has to hold the point where h peaks.
    """

    rough = windowed = True

    def __init__(self, rows: Indices, bound: float, side: float, power: float | None) -> None:
        self.rows, self.bound, self.side, self.power = rows, bound, side, power

    @property
    def box_safety(self) -> float:
        # A box that is a fifth wider shows a share 1 − 1.2^(2 − a) of what is missing.
        return BOX_SAFETY if self.power is None else BOX_SAFETY * max(1.0, 2 / max(self.power - 2, 0.01))

    def read(self, run: Run, entries: Indices) -> Reading:
        run, rows = run.window(self.rows[entries])
        # How far beyond the bound it lies is of no interest.
        values = np.minimum(self._levelled(run, self.side * run.phi[rows]).max(axis=1), self.bound)
        enough = np.maximum(OF_THE_GAP * abs(self.bound - values), TIE[run.grid.dimension] * values)
        return Reading(
            values, np.minimum(enough, (LEVELLING if self.power else PEAKING) * values + 1e-100) / EXTREME_RTOL
        )

    def _levelled(self, run: Run, heights: Array) -> Array:
        """Raise the heights near the rim to the level H + x ∂ₓH/(a − 2) that they tend to, so a small box will do."""
        table = heights.reshape(-1, *run.grid.shape)
        raised = table.copy()
        for axis, end in run.reference.energy.regularity.domain.free_ends if (self.power or 0) >= STEEP else ():
            n, outward = run.grid.shape[axis], slice(None, None, -1 if end == 0 else 1)
            lines, target = (np.moveaxis(part, axis + 1, -1)[..., outward] for part in (table, raised))
            x, centre = run.grid.axes[axis], run.reference.mass.reshape(run.grid.shape)
            centre = np.moveaxis(centre, axis, 0).reshape(n, -1).sum(axis=1) @ x
            band = np.arange(n - max(round(RIM * n), 2), n - 1)
            cells = abs(x[outward][band] - centre) / run.grid.spacing[axis]
            rises = np.maximum(lines[..., band + 1] - lines[..., band - 1], 0) / 2
            target[..., band] += rises * cells / ((self.power or 0) - 2)
        return raised.reshape(heights.shape)

    def integrands(self, run: Run, entries: Indices) -> Array:
        if self.power:
            return super().integrands(run, entries)
        run, rows = run.window(self.rows[entries])
        heights = self.side * run.phi[rows]
        return np.asarray(heights >= heights.max(axis=1, keepdims=True), dtype=float)


def unbounded_exponents(path: Trajectory, moments: Indices, bound: float, side: float) -> Mask:
    """Return for each of these positive times whether no exponent at all reaches the bound."""
    solution = path.solution
    run, tails, rows = solution.finest, solution.tails, solution.rows(moments)
    tops = [(heights.max(axis=1), heights.argmax(axis=1)) for heights in (side * part.phi for part in run.windows())]
    highest, places = (np.concatenate(parts)[rows] for parts in zip(*tops, strict=True))
    possible = highest < WORTH_A_LOOK * bound
    power: float | None = np.inf
    if tails is not None and not relaxes_along_rays(solution):
        # A flow that turns its tails round keeps h bounded only where they are all narrower, or all wider.
        widths = np.hstack(tails.widths(solution.times))[moments]
        possible &= tails.exact & (side * (1 - widths) > 0).all(axis=1)
        power = None
    elif tails is not None:
        flat = tails.curvature.low < np.inf
        low, high = (side * (1 - w[flat]) for w in tails.start_width[:: int(-side)])
        power = None if flat.all() else max(float(tails.b.power[~flat].min()), 2.0)
        if (high < 0).any():
            possible[:] = False
        elif (low <= 0).any():  # tails like those of m∞: h is bounded only if it is seen to be
            peaks = np.array(np.unravel_index(places, run.grid.shape)).T
            for axis, end in solution.domain.free_ends:
                possible &= peaks[:, axis] != end % run.grid.shape[axis]
    extremes = Extremes(rows, bound, side, power)
    if power is None and side > 0 and path.may_be_bumpy:
        extremes.reach = path.reach(moments, np.full(len(moments), HUGE))
    value, error, _ = solution.estimate(extremes, moments, possible, EXTREME_RTOL)
    return np.asarray(value + error < bound)


def relaxes_along_rays(solution: Solution) -> bool:
    """Return whether the tails move as those of a gradient flow do. On a line every drift is a gradient."""
    equation, exact = solution.equation, solution.tails is None or solution.tails.exact
    return exact and equation.friction is None and (not equation.is_driven or equation.domain.dimension == 1)


def hypercontractivity(path: Trajectory, estimate: Estimating, q0: float, t0: float = 0.0) -> Estimate:
    """Return q* at each time from t₀ on, or NaN if the norm at t₀ sets no bound."""
    times = path.solution.times
    at_t0 = abs(times - t0) <= SAME_TIME * t0
    later = np.flatnonzero((times > t0) & ~at_t0)
    outcome = Outcome(np.where(at_t0, q0, np.nan), np.where(at_t0, 0.0, np.nan), [EARLIER] * len(times))
    if not (at_t0.any() or len(later)):
        return Estimate(*arranged(outcome, times.shape))
    ratio = (path.finely_at(t0) if t0 else path.at_start).norm_ratios(np.array([q0]), None)
    bound, doubt = (float(part[0] * abs(q0 - 1)) for part in ratio[:2])
    if not doubt < bound < np.inf:
        law = "the law at t0" if t0 else "the start"
        reason = f"the norm of {law} is infinite or zero; {OTHER_BOUND}" if bound == np.inf else ratio.causes[0]
        return Estimate(np.full(len(times), np.nan), np.nan, reason or f"{law} is the equilibrium")
    if len(later):
        found = sharp_exponents(path, estimate, later, bound, doubt, float(np.sign(q0 - 1)))
        outcome.value[later], outcome.error[later] = found.value, found.error
        outcome.causes[later[0] :] = found.causes
    value, error, reasons = arranged(outcome, times.shape)
    reasons[np.isinf(value)] = "every exponent meets the bound"
    return Estimate(value, error, reasons)


def sharp_exponents(
    path: Trajectory,
    estimate: Estimating,
    moments: Indices,
    bound: float,
    doubt: float,
    side: float,
) -> Outcome:
    """Return q* at positive times, for a bound on |log‖h‖_q| that is known to within `doubt`."""
    solution, endless = path.solution, unbounded_exponents(path, moments, bound - doubt, side)
    twice = np.tile(moments, 2)
    bounds = np.repeat([bound - doubt, bound + doubt], len(moments))
    distances = Excursions(path, twice, bounds, side)
    value, error, causes = estimate(distances, twice, np.tile(~endless, 2))
    if (unseen := np.isfinite(value) & ~distances.explored).any():
        distances.reach, distances.searched = path.reach(twice, np.where(unseen, 1 + value, 1.0)), False
        again = estimate(distances, twice, unseen)
        value[unseen], error[unseen] = again.value[unseen], again.error[unseen]
        causes = np.where(unseen, again.causes, causes).tolist()
    (near, far), errors = value.reshape(2, -1), error.reshape(2, -1)
    distance = np.where(endless, np.inf, (near + far) / 2)
    error = np.where(endless, 0.0, abs(far - near) / 2 + errors.max(axis=0) + np.finfo(float).eps)
    causes = [one or other for one, other in zip(causes[: len(moments)], causes[len(moments) :], strict=True)]
    if solution.tails is not None:
        outermost = np.nan_to_num(1 + side * (distance + error), nan=1.0, posinf=1.0, neginf=1.0)
        finite, _ = solution.tails.finite_norms(solution.times, moments, outermost)
        for k in np.flatnonzero(~finite):
            distance[k], causes[k] = np.nan, NEAR_INFINITE if solution.tails.exact else solution.tails.doubt
    return Outcome(1 + side * distance, error, causes)
