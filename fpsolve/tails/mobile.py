"""The tails under a diagonal mobility. It leaves m∞ alone, and their width relaxes at the rate κ = lim DA|∇b|²/2b."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import Bracket
from fpsolve.model.laws import Law
from fpsolve.model.mobility import on_axes, varies
from fpsolve.model.problem import Problem
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Domain, Measure
from fpsolve.tails.driven import DrivenTails
from fpsolve.tails.far_field import LOGARITHMIC
from fpsolve.tails.tails import NEAR, SUBQUADRATIC, Tails, is_constant
from fpsolve.tails.widths import gaussian_widths

WINDOW, SAMPLES = 6, 32  # octaves at the end of a ray, set against as many before them, and the samples in each octave
LEVEL = 0.02  # in log₂A: if its extremes move less from one window to the next, A is bounded on both sides
CLEAR = 0.1  # a power of R in κ that is clearly not zero
SETTLED, SLACK = 0.01, 1e-4  # relative: the spread of a κ that has a limit, and what a bracket adds for the rest of it
RIM = 0.25  # of the box: the radius at which the tails begin
RUNAWAY = 1.5  # the power of A beyond which free mass spreads too fast for any box
UNKNOWN = "the tails under this mobility are not known well enough to tell whether the norm is finite"
ESCAPES = "the mobility grows so fast that the mass outruns every box; add walls, or a potential that confines it"


class MobileTails(Tails):
    """They are `exact` on a line where κ is bounded, where mass comes in at once, and for a linear force."""

    def __init__(
        self, problem: Problem, domain: Domain, box: Array, origin: Array, measures: Sequence[Measure], law: Law | None
    ) -> None:
        super().__init__(problem, domain, box, origin, measures, law)
        low, high = self.curvature
        known = self.rays.on_a_line and domain.dimension == 1 and ((low > 0) | (high < np.inf)).all()
        self._along_rays = bool(known or (low == np.inf).all() or (not varies(problem) and np.ptp(self._far) == 0))
        self.exact = self.exact and (self._along_rays or self._gaussian(np.ones(1)) is not None)
        if law is not None and self.power > RUNAWAY and not self.confined:
            raise InputError(ESCAPES)

    @property
    def doubt(self) -> str:
        return super().doubt if self.exact else UNKNOWN

    @property
    def stiffness(self) -> Array:
        return np.asarray(super().stiffness + self._powers.low / 2)

    @property
    def power(self) -> float:
        """A bound on the power with which A grows, or zero."""
        return max(float(self._powers.high.max()), 0.0)

    @cached_property
    @np.errstate(all="ignore")
    def curvature(self) -> Bracket:
        """κ on each ray. For b ≈ Rᵏ and A ≈ Rᵅ it is DAk²b/2R², which has the power α + k − 2."""
        (low, high), (least, most), b = self._powers, self._far, self.b
        low, high = low + b.power - b.doubt - 2, high + b.power + b.doubt - 2
        kappa = Bracket(np.where(low > CLEAR, np.inf, 0.0), np.where(high < -CLEAR, 0.0, np.inf))
        steps = self.rays.steps[:, -WINDOW:]
        x, radii = self.rays.points(steps), np.linalg.norm(steps * self.rays.sizes, axis=2)
        values = (
            self.problem.diffusion
            * on_axes(self.problem, *x)
            * self._potential(*x)
            * (b.power[:, None] / radii) ** 2
            / 2
        )
        lowest, highest = values.min(axis=(0, 2)), values.max(axis=(0, 2))
        settled = (highest < (1 + SETTLED) * lowest) & (b.power > LOGARITHMIC)
        pad = SLACK * highest + (highest - lowest)
        plain, level = super().curvature, (self._powers.low == 0) & (self._powers.high == 0)
        return Bracket(
            np.where(level, plain.low * least[:, 1], np.where(settled, lowest - pad, kappa.low)),
            np.where(level, plain.high * most[:, 1], np.where(settled, highest + pad, kappa.high)),
        )

    @np.errstate(all="ignore")
    def own_widths(self, times: Array) -> Bracket:
        if (exact := self._gaussian(times)) is not None:
            return exact
        if self._along_rays:
            return self.widths_along_rays(times)
        return self.rough_widths(times, steady=is_constant(self._pulls) and self.confined, linear=False)

    def finite_mean(self, f: Function, times: Array) -> Mask:
        finite = super().finite_mean(f, times)
        if not self.power or (f.degree is not None and not self.heavy) or self.law is None:
            return finite
        # A narrow start has no Gaussian tails later, but those of exp(−R^(2 − α)), or else those of m∞.
        mild = (self.rays.magnitude(f).power < max(SUBQUADRATIC - self.power, 0.0)).all()
        held = self.confined and super().finite_mean(f, np.full(1, np.inf))[0] and self._at_rest.finite_mean(f, times)
        return np.asarray(finite & (mild | held | (times == 0)))

    def origins(self, times: Array, p: Array, depth: float, turning: bool = False) -> Array | None:
        """The start is forgotten no more slowly than under the least mobility in the tails."""
        x = self.rays.points(self.rays.units[:, None] * NEAR[NEAR >= RIM, None])
        slowest, plain = max(float(np.nanmin(on_axes(self.problem, *x))), np.finfo(float).eps), copy(self)
        plain.curvature = Bracket(*(kappa / slowest for kappa in self.curvature))  # in the time of that mobility
        return Tails.origins(plain, times * slowest, p, depth, turning)

    @cached_property
    def _at_rest(self) -> Tails:
        return Tails(self.problem, self.domain, self.box, self.origin, self.measures[-1:], None)

    @cached_property
    def _far(self) -> Bracket:
        """The least and the largest entry of A on each ray, in the last two windows."""
        ends = self.rays.steps[:, -2 * WINDOW :, None] * 2 ** -np.linspace(0, 1, SAMPLES)[:, None]
        values = on_axes(self.problem, *self.rays.points(ends.reshape(len(ends), -1, len(self.rays.free))))
        values = values.reshape(len(values), len(ends), 2, -1)
        return Bracket(values.min(axis=(0, 3)), values.max(axis=(0, 3)))

    @cached_property
    @np.errstate(all="ignore")
    def _powers(self) -> Bracket:
        """Bounds on the power α of A on each ray."""
        low, high = (np.diff(np.log2(part))[:, 0] for part in self._far)
        low, high = (np.where(abs(rise) < LEVEL, 0.0, rise / WINDOW) for rise in (low, high))
        # What has overflowed grows faster than any power, and what has underflowed falls so.
        low, high = (
            np.where(np.isnan(a), np.where(A[:, 1] == 0, -np.inf, np.inf), a)
            for a, A in zip((low, high), self._far, strict=True)
        )
        return Bracket(np.minimum(low, high), np.maximum(low, high))

    @np.errstate(all="ignore")
    def _gaussian(self, times: Array) -> Bracket | None:
        """Return the widths from the covariance, if the force is linear far out."""
        domain = self.domain
        if varies(self.problem) or self.rays.on_a_line or len(domain.free) < domain.dimension:
            return None
        pull = self.problem.diffusion * on_axes(self.problem, *self.origin[:, None])
        return (
            gaussian_widths(self.rays, self.a, self.b, times, lambda B: pull * B) if is_constant(self._pulls) else None
        )


class DrivenMobileTails(MobileTails, DrivenTails):
    """The same for the stand-in of a drift."""

    def _gaussian(self, times: Array) -> Bracket | None:
        return None
