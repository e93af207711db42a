"""Which norms and means are finite under a diagonal diffusion that is not one number."""

import math
from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import Bracket
from fpsolve.kernels.tails import judge_norms
from fpsolve.model.laws import Dirac, Law
from fpsolve.model.problem import Problem
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Domain, Measure
from fpsolve.tails.depth import diffusion_powers, has_field, waviness
from fpsolve.tails.driven import SAFE_POWER, UNSHOWN, DrivenTails
from fpsolve.tails.far_field import LOGARITHMIC, UNCONFINED
from fpsolve.tails.tails import NO_GAIN, Tails

UNKNOWN_TAILS = "the tails under this diffusion are not known well enough to tell whether the norm is finite"
FLAT = 0.02  # a smaller power of the distance is none


class VaryingTails(DrivenTails):
    """No rate is known at which the tails relax. On a line those of m∞ are known, and ∫hᵖ dm∞ never grows."""

    def __init__(
        self, problem: Problem, domain: Domain, box: Array, origin: Array, measures: Sequence[Measure], law: Law | None
    ) -> None:
        super().__init__(problem, domain, box, origin, measures, law)
        self._contracts = not (problem.timed or has_field(problem))
        self._knows_limit = domain.dimension == 1 and not problem.timed

    @property
    def doubt(self) -> str:
        return UNKNOWN_TAILS

    @property
    def refusal(self) -> str:
        return UNCONFINED if self._knows_limit else UNSHOWN

    def require_confined(self) -> None:
        if self._knows_limit and (self._contracts or len(self.measures[-1].weights) > 1):
            Tails.require_confined(self)

    @cached_property
    def _waviness(self) -> float:
        return waviness(self.given.given(self.measures[-1]), self.rays)

    @cached_property
    def _first_width(self) -> Bracket:
        low, high = super()._first_width
        return Bracket(low / self._waviness, high * self._waviness)

    def own_widths(self, times: Array) -> Bracket:
        return self.rough_widths(times, steady=self._contracts and self._knows_limit, linear=False)

    @np.errstate(all="ignore")
    def finite_norms(self, times: Array, rows: Indices, p: Array) -> tuple[Mask, Mask]:
        finite, infinite, later = np.zeros(len(p), dtype=bool), np.zeros(len(p), dtype=bool), times[rows] > 0
        if self._knows_limit and self._contracts:
            judge_norms((*self.widths(times),), rows, p, finite, infinite)
        # From a point h is bounded later, by Harnack's inequality. So it is if mass comes in from infinity at once.
        steep = self.pulls_from_infinity and (self.b.power - self.b.doubt > LOGARITHMIC).all()
        bounded = self._contracts and (isinstance(self.law, Dirac) or bool(steep))
        return (finite & (p != 0)) | ((p > 0) & ((p <= 1) | (later & bounded))), infinite & ~later

    def infinite_limit_mean(self, f: Function) -> float:
        is_known = self._knows_limit and self._contracts and self._waviness < 1 + FLAT
        return Tails.infinite_limit_mean(self, f) if is_known else math.nan

    @np.errstate(all="ignore")
    def finite_mean(self, f: Function, times: Array) -> Mask:
        size = self.rays.magnitude(f)
        power = float(np.where(size.gain > NO_GAIN, size.power, -1.0).max())
        if power < 0 or (f.degree is not None and not self.heavy and self.confined):
            return np.ones(len(times), dtype=bool)
        finite = np.zeros(len(times), dtype=bool)
        if self.confined and (self._knows_limit or power < LOGARITHMIC):
            finite = self._finite_mean(f, times)
        if self.law is not None:
            # Noise alone spreads a tail like exp(−x^(2 − q)) for a ≈ x^q, and keeps every moment up to q = 2.
            q = max(float(diffusion_powers(self.given.given(self.measures[-1]), self.rays).high.max()), 0.0)
            spared = power < (SAFE_POWER / 2) * (2 - q) or (power < LOGARITHMIC and q < 2 + FLAT)
            at_start = (
                self._of_bounds[0].finite_mean(f, np.zeros(1)) if self._of_bounds else self._finite_mean(f, np.zeros(1))
            )
            finite = finite | (at_start[0] & ((times == 0) | (spared & (times < np.inf))))
        return finite
