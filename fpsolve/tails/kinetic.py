"""The tails of a kinetic flow. Friction drains energy at a bounded rate, so no well makes them relax at once."""

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import Bracket
from fpsolve.model.phase import PhaseProblem
from fpsolve.tails.far_field import LOGARITHMIC
from fpsolve.tails.tails import NO_GAIN, Tails, is_constant
from fpsolve.tails.widths import gaussian_widths, is_steep


class KineticTails(Tails):
    """Far out, m∞ ≈ exp(−b) and m_t ≈ exp(−b/w), with b = (U + v²/2)/T."""

    @property
    def doubt(self) -> str:
        return "the start's tails differ from the equilibrium's, so the kinetic norm may be infinite; try 0 < p < 1"

    @np.errstate(all="ignore")
    def own_widths(self, times: Array) -> Bracket:
        """Return bounds on w."""
        steady = is_constant(self._pulls)
        if steady and len(self.domain.free) == 2 and not is_steep(self.a):
            exact = gaussian_widths(self.rays, self.a, self.b, times, self._pull)
            if exact is not None:
                return exact
        linear = bool((abs(self.b.power - 2) <= self.b.doubt).all())
        return self.rough_widths(times, steady and self.confined, linear)

    @np.errstate(all="ignore")
    def finite_mean(self, f: Function, times: Array) -> Mask:
        """A wide start can trade its potential energy for any speed. Then only powers are certain to have a mean."""
        finite = super().finite_mean(f, times)
        if f.degree is not None:
            return finite
        size = self.rays.magnitude(f)
        like_a_power = ((size.power < LOGARITHMIC) | ~(size.gain > NO_GAIN)).all()
        return np.asarray(finite & (like_a_power | (times == 0) | (self.widths(times).high.max(axis=1) < np.inf)))

    def origins(self, times: Array, p: Array, depth: float, turning: bool = False) -> Array | None:
        """Return boxes around the bulk of ∫h₀ᵖ dm∞, since no start far out is quickly forgotten."""
        return super().origins(0 * times, p, depth / 2, turning)

    def _pull(self, precision: Array) -> Array:
        """Return A in (x, v)′ = −A(x, v) far out. The curvature of U is the ratio of the two precisions of m∞."""
        assert isinstance(self.problem, PhaseProblem)
        return np.array([[0.0, -1.0], [precision[0, 0] / precision[1, 1], self.problem.friction]])
