"""Deciding from the tails which integrals are finite. On a box they all are.

Far out, m∞ ≈ exp(−b) and m_t ≈ exp(−b/w), so ∫hᵖ dm∞ is finite just when p + (1 − p)w > 0.
The module `widths` says how w changes with time.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from types import UnionType

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.powers import STEEPEST
from fpsolve.kernels.tails import box_feeders, curvatures, judge_norms
from fpsolve.model.energies import Energy, Interaction, Moments, Potential
from fpsolve.model.functions import Function
from fpsolve.model.grid import Domain, Measure
from fpsolve.model.growth import OCTAVES, Bracket, Growth, ratio
from fpsolve.model.laws import Law
from fpsolve.model.problem import Problem
from fpsolve.pde.rays import Rays
from fpsolve.pde.widths import gaussian_widths, pooled, relaxed

UNCONFINED = "there is no equilibrium: nothing confines the mass; add walls, or a potential that grows on all sides"
HEAVY = 0.75  # log densities that fall with a lower power need too large a box
NEAR = 2 ** np.arange(-6, 5, 1 / 6)  # radii at which the tails can still matter to a finite integral


def scaled_potential(problem: Problem, m: Measure, *x: Array, kinds: type | UnionType = Energy) -> Array:
    """Return U[m]/D at far points, to which pairs see only the outline of m. Only terms of some `kinds` count."""
    total = np.zeros(np.broadcast(*x).shape)
    for weight, term in problem.energy.terms():
        if isinstance(term, kinds):
            part = np.asarray(term.potential(m.lumped if isinstance(term, Interaction) else m, *x))
            total += part if weight == 1 else weight * part
    total /= problem.diffusion
    return total


class Tails:
    """The far behaviour of b = U[m∞]/D and of a = −log m₀, along rays from `origin` in the free axes.

    `measures` are m₀, m at each of `times`, and m∞, or just one if the far field is the same for all.
    """

    def __init__(
        self,
        problem: Problem,
        domain: Domain,
        box: Array,
        origin: Array,
        measures: Sequence[Measure],
        law: Law | None,
    ) -> None:
        self.problem, self.domain, self.measures, self.law = problem, domain, measures, law
        self.origin, self.rays = origin, Rays.around(origin, domain, box, self._depth if law else None)
        self.a, self.b = self._growths()
        if len(domain.free) < 2:
            return
        for f, rise in [(self._potential, self.b), (self._depth, self.a)][: 2 if law else 1]:
            gains = rise.gain_at(rise.octave.min())
            if 0 < gains.min() < 0.02 * gains.max():
                self.rays = self.rays.with_valley(f)
                self.a, self.b = self._growths()

    @property
    def confined(self) -> bool:
        """Whether exp(−b) has a finite integral."""
        least = 1.001 * len(self.domain.free) * math.log(2)
        return all(gain > least for gain in self.b.gain.tolist())

    @property
    def heavy(self) -> bool:
        """Whether the start or the equilibrium falls off like a power, or nearly."""
        return min(self.a.power.tolist()) < HEAVY or (min(self.b.power.tolist()) < HEAVY and self.confined)

    @property
    @np.errstate(all="ignore")
    def may_vary(self) -> bool:
        """Whether the growth of U[m] may depend on m."""
        terms = [term for _, term in self.problem.energy.terms() if not isinstance(term, Potential)]
        if not terms or not (self.confined and min(self.b.power.tolist()) > 1.5):
            return bool(terms)
        if all(isinstance(term, Interaction) for term in terms):
            return False
        far, middle = (self.rays.points(self.rays.steps[:, [k]]) for k in (-1, -11))
        features = (f for term in terms if isinstance(term, Moments) for f in term.functions)
        steep = (not abs(f(*far)).max() <= 2**15 * abs(f(*middle)).max() for f in features)
        return any(steep) or not all(isinstance(term, Interaction | Moments) for term in terms)

    def require_confined(self) -> None:
        if not self.confined:
            raise NoEquilibriumError(UNCONFINED)

    @cached_property
    def curvature(self) -> Bracket:
        """κ on each ray."""
        gains = self.rays.lengths(self.rays.steps[:, -1]) ** 2 * (0.375 / self.problem.diffusion)
        parabola = Growth(np.full(len(gains), 2.0), np.zeros(len(gains)), gains, np.full(len(gains), 1.0 * OCTAVES[-1]))
        return ratio(self.b, parabola)

    @cached_property
    def start_width(self) -> Bracket:
        """w at time zero. Beyond one dimension a ray can be fed from the widest tail on its side."""
        a, b = self._per_octave(self.a), self._per_octave(self.b)
        own = ratio(b, a)
        if self.rays.on_a_line:
            return own
        rays, feeders = np.nonzero(self.rays.steps[:, -1] @ self.rays.steps[:, -1].T > 0)
        fed = np.zeros(len(self.rays.steps))
        np.maximum.at(fed, rays, ratio(b.at(rays), a.at(feeders)).high)
        return Bracket(own.low, fed)

    @np.errstate(all="ignore")
    def widths(self, times: Array) -> Bracket:
        """Return bounds on w, in shape (times, rays or principal axes)."""
        pulls = self._pulls()
        if len(self.domain.free) == self.domain.dimension > 1 and not any(np.ptp(pull) > 1e-3 for pull in pulls):
            exact = gaussian_widths(self.rays, self.a, self.b, self.problem.diffusion, times)
            if exact is not None:
                return exact
        width, kappa = self.start_width, self.curvature if self.rays.on_a_line else pooled(self.curvature)
        bounds = np.array(relaxed(width, kappa, pulls[0], times))
        if len(pulls) > 1:  # the pull is known better as time goes on
            for k, span in enumerate(np.diff(times, prepend=0.0)):
                if span:
                    low, high = relaxed(width, kappa, pulls[min(k, len(pulls) - 1)], np.array([span]))
                    width = Bracket(low[0], high[0])
                bounds[:, k] = width
        if times[0] == 0:
            bounds[:, 0] = ratio(self._per_octave(self.b), self._per_octave(self.a))
        return Bracket(bounds[0], bounds[1])

    @np.errstate(all="ignore")
    def finite_norms(self, times: Array, rows: Indices, p: Array) -> tuple[Mask, Mask]:
        """Return whether log‖h‖_p is certainly finite, and certainly infinite, for pairs of a time and p."""
        finite, infinite = np.empty(len(p), dtype=bool), np.empty(len(p), dtype=bool)
        judge_norms((*self.widths(times),), rows, p, finite, infinite)
        if not finite.all():
            # At p = 0 the integrand is (a − b) m∞, and later at most R² m∞.
            tame = (self.b.power > 0.1).all() & ((times[rows] > 0) | (self.a.power < STEEPEST).all())
            finite |= ((p > 0) & (p <= 1)) | ((p == 0) & tame)
        return finite, infinite

    @np.errstate(all="ignore")
    def finite_mean(self, f: Function, times: Array) -> Mask:
        """Return for each time whether ∫|f| dm is certainly finite."""
        if f.degree is not None and not self.heavy:
            return np.ones(len(times), dtype=bool)
        size = self.rays.magnitude(f)
        # A function that oscillates sets new records now and then, but small ones.
        heights = np.log1p(abs(f(*self.rays.points(self.rays.steps))))
        bounded = ~(size.gain > 1e-3) | (heights[:, -10:].max() < heights[:, :-10].max() + 0.3)
        below_a, below_b = (np.where(bounded, 0, ratio(size, self._per_octave(g)).high) for g in (self.a, self.b))
        if not self.confined:
            return np.full(len(times), (below_a < 1).all() and (size.power < 1.9).all())
        w = self.widths(times).high
        w = w if w.shape[1] == len(bounded) else w.max(axis=1, keepdims=True)
        # The limit of log|f| over −log m_t has to be below one. A narrow start has Gaussian tails later.
        later = np.where((w == 0) | bounded, np.where(bounded | (size.power < 1.9), 0, np.inf), below_b * w)
        share = np.where((w == np.inf) | (times[:, None] == 0), below_a, later)
        return np.asarray((share < 0.999).all(axis=1))

    @np.errstate(all="ignore")
    def origins(self, times: Array, p: Array, depth: float) -> Array | None:
        """Return for each pair (t, p) a box around the starting points that feed ∫h_tᵖ dm∞, or NaN."""
        units = self.rays.units
        x, far = self.rays.points(units[:, None] * NEAR[:, None]), self.curvature.low[: len(units)]
        # The moments of a stand-in for m∞ may tilt U a great deal, though they leave its growth alone.
        kinds = Energy if len(self.measures) > 1 else Potential | Interaction
        a = self._depth(*x)
        b = scaled_potential(self.problem, self.measures[-1], *x, kinds=kinds)
        b = np.where(b < np.inf, b - np.fmin.reduce(b, axis=None), np.nan)  # a callable may overflow
        kappa = curvatures(b, NEAR, self.rays.lengths(units), far, self.b.power, self.problem.diffusion)
        floor = np.fmin.reduce(a, axis=None) if math.inf in far.tolist() else math.nan
        boxes = np.full((len(p), len(x), 2), np.nan)
        open_ended = box_feeders(np.array(x), a, b, kappa, floor, times, p, depth, boxes)
        if not self.rays.on_a_line:  # off the principal axes the formula is rough, and may miss an end
            boxes[open_ended] = np.nan
        return boxes

    def _potential(self, *x: Array) -> Array:
        return scaled_potential(self.problem, self.measures[-1], *x)

    def _depth(self, *x: Array) -> Array:
        assert self.law is not None
        return -self.law.log_density(self.domain, *x)

    def _growths(self) -> tuple[Growth, Growth]:
        b = self.rays.growth(self._potential)
        return self.rays.growth(self._depth) if self.law else b, b

    def _per_octave(self, f: Growth) -> Growth:
        """Return the growth of minus the log mass in an octave of radii, which differs for power laws."""
        return Growth(f.power, f.doubt, f.gain - len(self.domain.free) * math.log(2), f.octave)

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
