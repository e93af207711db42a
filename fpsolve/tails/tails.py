"""Deciding from the tails which integrals are finite. On a box they all are.

Far out, m∞ ≈ exp(−b) and m_t ≈ exp(−b/w), so ∫hᵖ dm∞ is finite just when p + (1 − p)w > 0.
The module `widths` says how w changes with time.
"""

import math
from functools import partial
from typing import Self

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import Bracket, Growth, ratio
from fpsolve.kernels.powers import STEEPEST
from fpsolve.kernels.tails import box_feeders, curvatures, judge_norms
from fpsolve.runtime.caching import cached_property
from fpsolve.space.extent import directions
from fpsolve.tails.far_field import HEAVY, LOGARITHMIC, FarField, scaled_potential
from fpsolve.tails.rays import log1p_size
from fpsolve.tails.shell_means import has_mean, infinite_mean, judge_again
from fpsolve.tails.shells import SLOWEST
from fpsolve.tails.spheres import Height, Spheres
from fpsolve.tails.widths import PARABOLA_GAIN, gaussian_widths, pooled, relaxed
from fpsolve.terms.energy import form_of

NEAR_THRESHOLD = "the tails are too near the threshold to tell whether the norm is finite"
SOLVED_START = "the start was solved for, and its tails are known too roughly to tell whether the norm is finite"
FLANK = 1e3  # how many times the slope of b may overstate κ before a curve counts as steep
PARALLEL = 0.999  # the cosine between curves that go the same way
NEAR = 2 ** np.arange(-6, 5, 1 / 6)  # radii at which the tails can still matter to a finite integral
FARTHER = np.append(NEAR, 2.0 ** np.arange(5, 21))  # the same, out to where a heavier stretch may hide
DENSE = {2: 10, 3: 3}  # the reach of `directions` that gives about 300 rays
MARGIN = 1e-3  # a ratio of growths that is nearer to one than this decides nothing
NO_GAIN = 1e-3  # of log|f| in the last octave: a function that gains less is bounded
LAST = 10  # octaves of a ray that show the sign and the records of a function far out
NO_RECORD = 0.3  # in log|f|: by so much the samples of a bounded wave can exceed the earlier ones
DRIFTING = 20  # the power that a factor log x adds to a growth is 10 times the doubt that it brings
SUBQUADRATIC = 1.9  # a power of log|f| that every Gaussian tail clearly outweighs


def is_constant(pulls: list[Bracket]) -> bool:
    """Return whether the growth of U[m_t] is the same at all times."""
    return not any(np.ptp(pull) > MARGIN for pull in pulls)


class Tails(FarField):
    """The widths w of a flow far out, and the norms and means that they leave finite."""

    exact = True  # whether the widths follow from the dynamics, and are not merely bounded

    @property
    def doubt(self) -> str:
        """Why a norm is neither certainly finite nor certainly infinite."""
        return SOLVED_START if self._of_bounds else NEAR_THRESHOLD

    @property
    def stiffness(self) -> Array:
        """A lower bound on the power of b on each ray, which decides whether the rates are discrete."""
        return np.asarray(self.b.power - self.b.doubt)

    @cached_property
    @np.errstate(all="ignore")
    def curvature(self) -> Bracket:
        """κ on each ray."""
        gains = self.rays.lengths(self.rays.steps[:, -1]) ** 2 * (PARABOLA_GAIN / self.problem.diffusion)
        parabola = Growth(
            np.full(len(gains), 2.0), np.zeros(len(gains)), gains, np.full(len(gains), 1.0 * self.rays.last)
        )
        kappa = ratio(self.b, parabola)
        if (kappa.high[len(self.rays.units) :] < np.inf).any():
            # On y = x², x⁴ is of order R² but has a far larger slope. What counts there is κ = D|∇b|²/2b.
            local = self.problem.diffusion * self.rays.squared_slopes(self._potential) / (self.b.gain / PARABOLA_GAIN)
            steep = (np.arange(len(gains)) >= len(self.rays.units)) & (kappa.low > 0) & (local > FLANK * kappa.high)
            kappa.low[steep] = kappa.high[steep] = np.inf
        return kappa

    @cached_property
    def start_width(self) -> Bracket:
        """w at time zero. Beyond one dimension a ray can be fed from the widest tail on its side."""
        a, b, own = self._per_octave(self.a), self._per_octave(self.b), self._first_width
        if self.rays.on_a_line:
            return own
        units = self.rays.steps[:, -1] / 2.0**self.rays.last
        cosines, (rays, feeders) = units @ units.T, np.indices((len(units), len(units))).reshape(2, -1)
        low, high = (bound.reshape(cosines.shape) for bound in ratio(b.at(rays), a.at(feeders)))
        # Mass on a steep flank falls at once to the rays that run the same way, at worst to the lowest of them.
        beside = cosines > PARALLEL
        landed = np.where(beside, low, np.inf).min(axis=0) if self.confined else np.zeros(len(units))
        fallen = np.where(beside & (self.curvature.low == np.inf), landed, 0.0).max(axis=1)
        fallen[len(self.rays.units) :] = 0.0  # a valley may have a branch that nothing falls into
        return Bracket(np.maximum(own.low, fallen), np.where(cosines > 0, high, 0.0).max(axis=1))

    def widths(self, times: Array) -> Bracket:
        """Return bounds on w, in shape (times, rays or principal axes).

        If only bounds on the tails of the start are known, those of its flow lie between their flows'. Beyond a line
        their rays differ, so the columns are then the narrowest and the widest tail.
        """
        if not self._of_bounds:
            return self.own_widths(times)
        heavy, light = (tails.own_widths(times) for tails in self._of_bounds)
        if self.rays.on_a_line:
            return Bracket(light.low, heavy.high)
        return Bracket(*(np.column_stack([w.min(axis=1), w.max(axis=1)]) for w in (light.low, heavy.high)))

    @cached_property
    def _of_bounds(self) -> list[Self]:
        setting = getattr(self, "given", self.problem), self.domain, self.box, self.origin, self.measures
        return [type(self)(*setting, law) for law in (self.law.bounds if self.law else ())]

    @np.errstate(all="ignore")
    def own_widths(self, times: Array) -> Bracket:
        """Return `widths` for a start whose tails are known."""
        steady = not self.rays.on_a_line and is_constant(self._pulls)
        if steady and len(self.domain.free) == self.domain.dimension:
            exact = gaussian_widths(self.rays, self.a, self.b, times, lambda B: self.problem.diffusion * B)
            if exact is not None:
                return exact
        return self.widths_along_rays(times)

    @np.errstate(all="ignore")
    def widths_along_rays(self, times: Array) -> Bracket:
        """Return bounds on w from the `curvature` on each ray."""
        pulls = self._pulls
        steady = not self.rays.on_a_line and is_constant(pulls)
        width, kappa = self.start_width, self.curvature if self.rays.on_a_line else pooled(self.curvature)
        bounds = np.array(relaxed(width, kappa, pulls[0], times))
        if len(pulls) > 1:  # the pull is known better as time goes on
            for k, span in enumerate(np.diff(times, prepend=0.0)):
                if span:
                    low, high = relaxed(width, kappa, pulls[min(k, len(pulls) - 1)], np.array([span]))
                    width = Bracket(low[0], high[0])
                bounds[:, k] = width
        bounds[1][:, self._falls_slowly] = np.inf
        if steady:
            bounds[1] = np.minimum(bounds[1], max(self._first_width.high.max(), 1.0))
        if times[0] == 0:
            bounds[:, 0] = self._first_width
        return Bracket(bounds[0], bounds[1])

    def rough_widths(self, times: Array, steady: bool, linear: bool) -> Bracket:
        """Return bounds on w that need no rate at which it relaxes, nor rays that keep their mass.

        If m∞ is `steady`, ∫hᵖ dm∞ never grows, so w stays between one and its first values. A `linear` force only
        stretches and turns the start, so a tail that is heavier than any Gaussian's stays so.
        """
        low, high = self._first_width
        least, most = (min(low.min(), 1.0), max(high.max(), 1.0)) if steady else (0.0, np.inf)
        later, lasting = times[:, None] > 0, (low == np.inf) & (steady and linear)
        return Bracket(np.where(later & ~lasting, least, low), np.where(later, most, high))

    @np.errstate(all="ignore")
    def finite_norms(self, times: Array, rows: Indices, p: Array) -> tuple[Mask, Mask]:
        """Return whether log‖h‖_p is certainly finite, and certainly infinite, for pairs of a time and p."""
        finite, infinite = np.empty(len(p), dtype=bool), np.empty(len(p), dtype=bool)
        judge_norms((*self.widths(times),), rows, p, finite, infinite)
        if not finite.all():
            if self._valleys_count(self.a, self.b):
                judge_again(self._depth, self._potential, self.rays, self.box, times[rows], p, finite, infinite)
            # At p = 0 the integrand is (a − b) m∞, and later at most R² m∞.
            smooth_start = (self.b.power > LOGARITHMIC).all() & ((times[rows] > 0) | (self.a.power < STEEPEST).all())
            finite |= ((p > 0) & (p <= 1)) | ((p == 0) & smooth_start)
        return finite, infinite

    @np.errstate(all="ignore")
    def finite_mean(self, f: Function, times: Array) -> Mask:
        """Return for each time whether ∫|f| dm is certainly finite."""
        if f.degree is not None and not self.heavy:
            return np.ones(len(times), dtype=bool)
        if self._of_bounds:
            return self._of_bounds[0].finite_mean(f, times)
        finite = self._extended_for(f)._finite_mean(f, times)
        if self.law is None and not finite.all() and self._width_counts_for(f):
            finite |= has_mean(f, self._potential, self.rays, self.box)
        return finite

    @np.errstate(all="ignore")
    def infinite_limit_mean(self, f: Function) -> float:
        """Return ±∞ if ∫f dm∞ certainly is, and otherwise NaN. Beyond a line it takes every ray, or a valley."""
        share = ratio(size := self.rays.magnitude(f), fall := self._per_octave(self.b))
        rises = ~(size.gain <= fall.gain) | (
            size.octave < fall.octave
        )  # the integrand is seen to, and not only expected
        diverges, signs = (share.low > 1 + MARGIN) & rises, np.sign(f(*self.rays.points(self.rays.steps[:, -LAST:])))
        decided = diverges | (self.rays.on_a_line & (share.high < 1 - MARGIN))
        if decided.all() and diverges.any() and np.ptp(signs[diverges]) == 0:
            return float(signs[diverges][0, 0] * math.inf)
        return infinite_mean(f, self._potential, self.rays, self.box) if self._width_counts_for(f) else math.nan

    def _valleys_count(self, *growths: Growth) -> bool:
        """Return whether on some ray all these grow like logarithms, which the width of a valley can outweigh."""
        logarithmic = np.all([f.power < LOGARITHMIC for f in growths], axis=0)
        return not self.rays.on_a_line and bool(logarithmic.any()) and self.confined

    def _width_counts_for(self, f: Function) -> bool:
        return self._valleys_count(self.b) and bool((self.rays.magnitude(f).power < LOGARITHMIC).all())

    def _finite_mean(self, f: Function, times: Array) -> Mask:
        size = self.rays.magnitude(f)
        # A function that oscillates sets new records now and then, but small ones.
        heights = log1p_size(f, *self.rays.points(self.rays.steps))
        bounded = ~(size.gain > NO_GAIN) | (heights[:, -LAST:].max() < heights[:, :-LAST].max() + NO_RECORD)
        below_a, below_b = (np.where(bounded, 0, ratio(size, self._per_octave(g)).high) for g in (self.a, self.b))
        # A start that underflows within the rays falls faster than any power that a user would ask for.
        below_a[(self.a.octave < self.rays.last) & (size.power < LOGARITHMIC)] = 0.0
        if not self.confined:
            return np.full(len(times), (below_a < 1).all() and (size.power < SUBQUADRATIC).all())
        w = self.widths(times).high
        w = w if w.shape[1] == len(bounded) else w.max(axis=1, keepdims=True)
        # The limit of log|f| over −log m_t has to be below one. A narrow start has Gaussian tails later.
        later = np.where((w == 0) | bounded, np.where(bounded | (size.power < SUBQUADRATIC), 0, np.inf), below_b * w)
        share = np.where((w == np.inf) | (times[:, None] == 0), below_a, later)
        return np.asarray((share < 1 - MARGIN).all(axis=1))

    @np.errstate(all="ignore")
    def origins(self, times: Array, p: Array, depth: float, turning: bool = False) -> Array | None:
        """Return for each pair (t, p) a box around the starting points that feed ∫h_tᵖ dm∞, or NaN.

        It is endless if a current is `turning` a bump that lies beyond the box of m∞. The grids smear such a bump
        until it no longer counts, and then agree without it.
        """
        units, radii, rays = self.rays.units, NEAR, np.arange(len(self.rays.units))
        if self.rays.on_a_line:
            radii = FARTHER
        elif self._may_hide_valley:
            units, radii = directions(self.domain.dimension, DENSE[self.domain.dimension]), FARTHER
            rays = (units @ self.rays.units.T).argmax(axis=1)
        x, far = self.rays.points(units[:, None] * radii[:, None], self.rays.feet[rays]), self.curvature.low[rays]
        # The moments of a stand-in for m∞ may tilt U a great deal, though they leave its growth alone.
        terms = [pair for pair in self.problem.energy.terms() if len(self.measures) > 1 or form_of([pair]).is_pairwise]
        a = self._depth(*x)
        b = scaled_potential(self.problem, self.measures[-1], *x, terms=terms)
        b = np.where(b < np.inf, b - np.fmin.reduce(b, axis=None), np.nan)  # a callable may overflow
        kappa = curvatures(b, radii, self.rays.lengths(units), far, self.b.power[rays], self.problem.diffusion)
        floor = np.fmin.reduce(a, axis=None) if math.inf in far.tolist() else math.nan
        boxes = np.full((len(p), len(x), 2), np.nan)
        beyond = np.zeros(a.shape, dtype=bool)
        if turning:
            for u, (lo, hi) in zip(x, self.box, strict=True):
                beyond |= (u < lo) | (u > hi)
        open_ended, detached = box_feeders(np.array(x), a, b, kappa, floor, times, p, depth, beyond, boxes)
        if not self.rays.on_a_line:  # off the principal axes the formula is rough, and may miss an end
            boxes[open_ended] = np.nan
        boxes[detached] = -np.inf, np.inf
        return boxes

    @cached_property
    def _first_width(self) -> Bracket:
        return ratio(self._per_octave(self.b), self._per_octave(self.a))

    @cached_property
    def _falls_slowly(self) -> Mask:
        """Whether on each ray a tail of a lower power may outlast a well that is a parabola but for a logarithm.

        Under U = x² log x, mass at x falls only to x^exp(−2t), so such a tail is forgotten at a positive time.
        """
        barely = self.b.power - 2 < np.minimum(DRIFTING * self.b.doubt, LOGARITHMIC)
        return np.asarray(barely & (self.curvature.low == np.inf) & (self.a.power + self.a.doubt < 2))

    @property
    def _may_hide_valley(self) -> bool:
        """Whether the start may have a valley that matters, but ends or underflows before the far spheres."""
        if len(self.domain.free) < self.domain.dimension or not (self.a.power < np.inf).any():
            return False
        remembered = (self.curvature.low < np.inf).any()
        return bool((self.a.octave < self.rays.last).any() or (remembered and (self.a.power > 2 + self.a.doubt).any()))

    def _extended_for(self, f: Function) -> Self:
        """Return the tails with the curves on which log|f| is largest against a and against b, if it rivals them."""
        if self.rays.on_a_line or not (self.rays.magnitude(f).power > HEAVY).any():
            return self
        functions: list[Height] = [partial(log1p_size, f), self._potential, *([self._depth] if self.law else [])]
        signs = np.column_stack([-np.ones(len(functions) - 1), np.eye(len(functions) - 1)])
        extended = object.__new__(type(self))
        vars(extended).update({k: v for k, v in vars(self).items() if not hasattr(type(self), k)})  # no cached results
        extended.rays = Spheres(self.rays, self.box).curves(functions, signs)
        extended.a, extended.b = extended._growths()
        return extended

    def _per_octave(self, f: Growth) -> Growth:
        """Return the growth of minus the log mass in an octave of radii, which differs for power laws."""
        gain = f.gain - len(self.domain.free) * math.log(2)
        if not self.rays.on_a_line:  # a mass that seems not to fall lies in a valley, whose width the rays do not know
            gain[gain < SLOWEST] = np.nan
        return Growth(f.power, f.doubt, gain, f.octave)

    @cached_property
    def _pulls(self) -> list[Bracket]:
        """Bound the limit of U[m_t]/U[m∞] from each output time on, by what the measures show."""
        ones = np.ones(len(self.rays.steps))
        if len(self.measures) == 1:
            return [Bracket(ones, ones)]
        seen = [ratio(self.rays.growth(partial(scaled_potential, self.problem, m)), self.b) for m in self.measures]
        lows, highs = (np.array(part)[::-1] for part in zip(*seen, strict=True))
        low, high = np.minimum.accumulate(lows)[::-1], np.maximum.accumulate(highs)[::-1]
        pad = (high - low) / 4
        return list(map(Bracket, np.maximum(low - pad, 0), high + pad))
