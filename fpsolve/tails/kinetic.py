"""The tails of a kinetic flow. Friction drains energy at a bounded rate, so no well makes them relax at once."""

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import Bracket
from fpsolve.model.phase import PhaseProblem
from fpsolve.tails.tails import Tails
from fpsolve.tails.widths import quadratic_form


class KineticTails(Tails):
    """Far out, m∞ ≈ exp(−b) and m_t ≈ exp(−b/w), with b = (U + v²/2)/T."""

    @property
    def doubt(self) -> str:
        return "the start's tails differ from the equilibrium's, so the kinetic norm may be infinite; try 0 < p < 1"

    @np.errstate(all="ignore")
    def widths(self, times: Array) -> Bracket:
        """Return bounds on w."""
        steady = not any(np.ptp(pull) > 1e-3 for pull in self._pulls())
        if steady and (exact := self._gaussian_widths(times)) is not None:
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
        like_a_power = ((size.power < 0.1) | ~(size.gain > 1e-3)).all()
        return np.asarray(finite & (like_a_power | (times == 0) | (self.widths(times).high.max(axis=1) < np.inf)))

    def origins(self, times: Array, p: Array, depth: float) -> Array | None:
        """Return boxes around the bulk of ∫h₀ᵖ dm∞, since no start far out is quickly forgotten."""
        return super().origins(0 * times, p, depth / 2)

    def _gaussian_widths(self, times: Array) -> Bracket | None:
        """Return the eigenvalues of W = I + e^(At)(W₀ − I)e^(Aᵀt), if both tails are Gaussian.

        W is the covariance in the units of m∞, where A = [[0, ω], [−ω, −γ]] and ω² is the curvature of U far out.
        """
        from scipy.linalg import expm

        assert isinstance(self.problem, PhaseProblem)
        if len(self.domain.free) < 2:
            return None
        (well, doubt), (start, more) = (quadratic_form(self.rays, growth) for growth in (self.b, self.a))
        if well is None or start is None:
            return None
        root = np.sqrt(well.diagonal())
        omega, excess = root[0] / root[1], np.linalg.inv(start) * np.outer(root, root) - np.eye(2)
        motion = np.array([[0, omega], [-omega, -self.problem.friction]])
        decay = expm(motion * np.minimum(times, 1e12)[:, None, None])
        w = 1 + np.linalg.eigvalsh(decay @ excess @ decay.transpose(0, 2, 1))
        slack = 2 * (doubt + more) * (1 + abs(w - 1).max(axis=1, keepdims=True))
        return Bracket(np.maximum(w - slack, 0), w + slack)
