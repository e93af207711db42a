"""The exponent of the frozen semigroup over all starts: the largest q with ‖P_t h‖_q ≤ ‖h‖_q₀ for every h.

With q_h the exponent of one start, it is the infimum of the quotient log((q_h − 1)/(q₀ − 1))/4Dt. That is the ρ for
which Gross's formula gives q_h. It tends to λ/2 at the constants, and far out to the limit of the log-Sobolev quotient.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.norms import divergences, sharp_distance
from fpsolve.measures.estimate import Estimate
from fpsolve.optimal.constants import Infimum
from fpsolve.optimal.descent import lbfgs
from fpsolve.optimal.form import DirichletForm
from fpsolve.optimal.quotients import LEAST_ANGLE, ROUND_OFF, SAFETY, Minimum, eigenfunctions
from fpsolve.optimal.search import LOG_SOBOLEV, POINCARE, SMALL_ANGLE, Branch, Inequality, LogSobolev, carried, distinct
from fpsolve.optimal.semigroup import FLOOR, STEEPEST, Semigroup

GLANCE = {1: 1e-7, 2: 1e-5}  # by dimension: the relative fall at which a descent of the search ends
TILT_FACTOR, MOST_TILTS = {1: 2.0, 2: 4.0}, 8  # between the tilts of a mode that serve as starts, and their number
SATURATED = 1.5  # a larger tilt that multiplies the entropy by less has met a wall, or the end of the mode
MOST_BORROWED = {1: 8, 2: 2}  # of the minima of the log-Sobolev quotient, that serve as starts
BACKGROUND = 1e-6  # of a start, so that it vanishes nowhere: there the slope of the quotient is infinite
DEEPEST = 500.0  # e-folds of mass, beyond which a density relative to m may overflow
SPURIOUS = 0.8  # of ρ, or of a quotient on another grid: a descent that ends lower has fed on round-off in the tails
FEW_CELLS = 200  # a trial grid with no more may do that, and the next one mend it
WIDEST = 0.3  # the relative error of q − 1 beyond which bounds are no measurement
LARGEST_GAIN = 300.0  # e-folds of q − 1: the divergences have the factor q², which must not overflow
TOO_LARGE = "the exponent is too large to be measured in floats"
LOST = "round-off far out hides the exponent of the best start; ask for an earlier time"
TOO_DEEP = "the norms of the best start rest on places where m∞ is below the range of floats"
TOO_FAR = "the norm from the best start may rest on places beyond any grid; ask for an earlier time"
CONTRADICTED = "the search found a start that does better than the log-Sobolev constant allows"
ONLY_GROSS = "only Gross's two bounds are known, and they lie far apart"


@dataclass(frozen=True)
class Hypercontractivity(LogSobolev):
    """‖P_t h‖_q ≤ ‖h‖_q₀ with q = 1 + (q₀ − 1)exp(4 × quotient × Dt).

    The `source` of a minimum is log h. Its `shape` and `angle` are those of (P_t h)^(q/2), which lies farther out.
    """

    name = "the exponent over all starts"
    rival = 1.1  # a minimum that the box cuts short was seen to fall by 4% in wider ones
    q0: float
    t: float

    @np.errstate(all="ignore")
    def minima(self, form: DirichletForm) -> list[Minimum]:
        """Descend from the best functions at either end of time, each after a step of Boyd's power method.

        At short times (P_t h)^q is the square of a log-Sobolev minimiser, and at long ones exp(a × the slowest mode).
        """
        d = form.grid.dimension
        modes = eigenfunctions(form, d)
        semigroup = Semigroup(form, self.t, modes[0].quotient)
        starts = _borrowed(form)
        for mode in modes:
            tilts = _tilts(semigroup, semigroup.mode(mode.shape), TILT_FACTOR[d])
            starts += [(logs, mode.quotient / 2) for logs in tilts]
        found, rho = [], starts[0][1]
        for logs, quotient in starts:
            power = 1 - 1 / (1 + (self.q0 - 1) * np.exp(4 * quotient * semigroup.span))
            dual = semigroup.normalised(power * logs)
            found.append(self._descend(semigroup, semigroup(dual) / (self.q0 - 1), GLANCE[d]))
            if found[-1].quotient < SPURIOUS * rho:
                raise ConvergenceError(LOST)
        if not (found := distinct(found)):
            raise ConvergenceError(LOST)
        return [_within_floats(found[0]), *found[1:]]

    @np.errstate(all="ignore")
    def follow(self, form: DirichletForm, branch: Branch) -> Minimum:
        """Return the same minimum on another grid. A semigroup of other steps shows what its errors are worth."""
        gap, known = eigenfunctions(form, 1)[0].quotient, branch.minimum.source
        semigroup = Semigroup(form, self.t, gap)
        phi = np.clip(carried(branch.grid, known, form.grid), known.min(), known.max())
        found = _within_floats(self._descend(semigroup, phi, ROUND_OFF / SAFETY))
        if found.quotient < SPURIOUS * branch.minimum.quotient and form.grid.size > FEW_CELLS:
            raise ConvergenceError(LOST)
        control = Semigroup(form, self.t, gap, semigroup.steps + 1)
        again = _gain(control, self.q0, _root(control, self.q0, found.source)).gain / (4 * control.span)
        return found._replace(noise=found.noise + SAFETY * abs(again / found.quotient - 1))

    def log_ratio(self, form: DirichletForm, minimum: Minimum) -> Array:
        """Return log h. Where the infimum is approached at the constants, h is one that is near them."""
        return minimum.source * max(1.0, SMALL_ANGLE / minimum.angle)

    def _descend(self, semigroup: Semigroup, phi: Array, tolerance: float) -> Minimum:
        """Return the local minimum that L-BFGS reaches from h = exp(φ).

        The coordinates are g and θ in h^(q₀/2) = cos(sθ) + sin(sθ)g, in which the quotient is smooth at the constants.
        The unit s shrinks like exp(−λt), as the best starts do.
        """
        mass, q0 = semigroup.mass, self.q0
        root = np.maximum(_root(semigroup, q0, phi), BACKGROUND - 1)
        shape = root - mass @ root
        spread = np.sqrt(mass @ shape**2)
        angle, first = np.arctan2(spread, 1 + mass @ root), _gain(semigroup, q0, root)
        if not (0 < first.gain < LARGEST_GAIN and first.entropy > 0):
            return Minimum(math.nan, phi, phi)
        unit = min(1.0, angle / min(1.0, math.sqrt(first.entropy)))
        point = np.tile(np.append(shape / spread, angle / unit), (2, 1))
        objective = partial(_log_gain, semigroup, q0, unit, first.gain)
        _, point, fall = lbfgs(objective, point, max(tolerance, semigroup.noise / first.gain / SAFETY))
        root = _polar(mass, point, unit)[0]
        last = _gain(semigroup, q0, root)
        shape = np.exp((last.dual + semigroup.log_mass) / 2) * -np.expm1(-last.dual / 2)
        noise = ROUND_OFF + SAFETY * (abs(fall) + semigroup.noise / last.gain)
        return Minimum(
            last.gain / (4 * semigroup.span), shape / np.linalg.norm(shape), last.phi, np.sqrt(last.entropy / 2), noise
        )


class Gain(NamedTuple):
    """log((q_h − 1)/(q₀ − 1)) for h = exp(φ), and its gradient in L²(m) with respect to h^(q₀/2).

    `dual` is the logarithm of the density in proportion to (P h)^q, and `entropy` is that of this density.
    """

    gain: float
    slope: Array
    phi: Array
    dual: Array
    entropy: float


def _within_floats(minimum: Minimum) -> Minimum:
    if 2 * minimum.angle**2 > DEEPEST:  # that is its entropy
        raise ConvergenceError(TOO_DEEP)
    return minimum


def _root(semigroup: Semigroup, q0: float, phi: Array) -> Array:
    """Return h^(q₀/2) − 1, for the multiple h of exp(φ) that has the norm one."""
    return np.expm1(semigroup.normalised(q0 * phi) / 2)


def _gain(semigroup: Semigroup, q0: float, root: Array) -> Gain:
    """Return the gain of h = |1 + root|^(2/q₀).

    Along ‖Ph‖_q = ‖h‖_q₀, dq = q² E[(α − β)dφ]/entropy, for the densities α ∝ h^q₀ and β ∝ hP(Ph)^(q − 1).
    """
    log_mass, normalised, spare = semigroup.log_mass, semigroup.normalised, np.empty(len(root))
    logs = np.log1p(np.maximum(np.where(root < -1, -2 - root, root), FLOOR - 1))
    phi = normalised(2 / q0 * logs)
    later = semigroup(phi)
    bound = (q0 - 1) * divergences(log_mass, phi, q0, spare)
    excess = sharp_distance(log_mass, later, 1.0, bound, 1.0, 1.0) if bound > 0 else math.nan
    dual = normalised((1 + excess) * later)
    entropy = divergences(log_mass, dual, 1.0, spare)
    alpha, beta = normalised(q0 * phi), normalised(phi + semigroup(normalised(excess * later)))
    difference = np.where(alpha > beta, -np.exp(alpha - logs), np.exp(beta - logs)) * np.expm1(-abs(alpha - beta))
    slope = np.divide(np.square(1 + excess), excess * entropy) * 2 / q0 * np.copysign(1.0, 1 + root) * difference
    return Gain(float(np.log(excess / (q0 - 1))), slope, phi, dual, entropy)


def _polar(mass: Array, point: Array, unit: float) -> tuple[Array, Array, float, float]:
    """Return cos(angle) + sin(angle)g − 1 at a point, and g, the angle, and the spread by which g was divided."""
    shape, angle = point[0, :-1], unit * math.copysign(max(abs(point[0, -1]), LEAST_ANGLE), point[0, -1])
    spread = float(np.sqrt(mass @ shape**2))
    return np.sin(angle) * shape / spread - 2 * np.sin(angle / 2) ** 2, shape / spread, angle, spread


def _log_gain(semigroup: Semigroup, q0: float, unit: float, scale: float, point: Array) -> tuple[float, Array]:
    """Return the logarithm of the gain, and its gradient in the metric (1 − P²)/`scale`, which is about its Hessian."""
    mass = semigroup.mass
    root, shape, angle, spread = _polar(mass, point, unit)
    found = _gain(semigroup, q0, root)
    slope = found.slope / found.gain
    along, level = mass @ (slope * shape), mass @ slope
    by_shape = np.sin(angle) / spread * (slope - along * shape - level)
    by_angle = unit * (np.cos(angle) * along - np.sin(angle) * level)
    step = scale * semigroup.unsmoothed(by_shape)
    gradient = [np.append(step - mass @ step, max(scale, 1.0) * by_angle), np.append(mass * by_shape, by_angle)]
    overflows = found.entropy > (DEEPEST + STEEPEST) / 2
    return math.inf if overflows else float(np.log(found.gain)), np.array(gradient)


def _borrowed(form: DirichletForm) -> list[tuple[Array, float]]:
    """Return log f² for the best minima f of the log-Sobolev quotient, and that quotient. None is left near 1."""
    minima, starts = LOG_SOBOLEV.minima(form)[: MOST_BORROWED[form.grid.dimension]], []
    if (minima[0].shape[form.log_mass < -DEEPEST] ** 2).sum() > BACKGROUND:
        raise ConvergenceError(TOO_DEEP)
    for one in minima:
        angle = math.copysign(max(abs(one.angle), 1 / 2), one.angle)
        f = np.cos(angle) + np.sin(angle) * one.shape / np.maximum(form.root, np.exp(-DEEPEST / 2))
        starts.append((2 * np.log(abs(f) + BACKGROUND), one.quotient))
    return starts


def _tilts(semigroup: Semigroup, mode: Array, factor: float) -> Iterator[Array]:
    """Yield a × mode for ever larger ±a, until the density exp(a × mode) has all but reached its end."""
    for logs in (mode, -mode):
        before = 0.0
        for _ in range(MOST_TILTS):
            tilted = semigroup.normalised(logs)
            entropy = float(np.exp(tilted + semigroup.log_mass) @ tilted)
            if not SATURATED * before < entropy < DEEPEST / 2:
                break
            yield logs
            logs, before = factor * logs, entropy


def exponents(q0: float, times: Array, infimum: Callable[[Inequality], Infimum]) -> Estimate:
    """Return the exponent at each time. `infimum` finds the sharp constants of the equilibrium."""
    values, errors, reasons = zip(*(_exponent(q0, t, infimum) for t in times.tolist()), strict=True)
    return Estimate(values, errors, reasons)


def _exponent(q0: float, t: float, infimum: Callable[[Inequality], Infimum]) -> tuple[float, float, str]:
    """Return the exponent, its error and a reason.

    By Gross's theorem the quotient lies between ρ and its two limits. Only if those exceed ρ is there a search.
    """
    rho, form, _, far = infimum(LOG_SOBOLEV)
    if t == 0 or rho.value == 0:  # any larger exponent at any time would give a log-Sobolev inequality
        return q0, 0.0, ""
    if math.isnan(rho.value) or form is None:
        return math.nan, math.nan, rho.reason
    gap, span, reason = infimum(POINCARE).estimate, t * form.reference.energy.diffusion, ONLY_GROSS
    value, low, high = rho.value, rho.value - rho.error, np.fmin((gap.value + gap.error) / 2, far.high)
    if 4 * span * high > LARGEST_GAIN:
        return math.nan, math.nan, TOO_LARGE
    apart = np.fmin((gap.value - gap.error) / 2, far.high) > rho.value + rho.error
    if apart and 4 * span * (high - low) > ROUND_OFF:
        try:
            quotient = infimum(Hypercontractivity(q0, t)).estimate
        except ConvergenceError as error:
            quotient = Estimate(math.nan, math.nan, str(error))
        if quotient.value + quotient.error > far.low:
            # A start that gains in the bulk may still do better, with (P_t h)^q as far out as exp(κt).
            quotient = Estimate(math.nan, math.nan, TOO_FAR)
        elif quotient.value + quotient.error < low:
            quotient = Estimate(math.nan, math.nan, CONTRADICTED)
        low, high = np.fmax(low, quotient.value - quotient.error), np.fmin(high, quotient.value + quotient.error)
        value = (low + high) / 2 if math.isnan(quotient.value) else quotient.value
        reason = f"{reason}: {quotient.reason}" if quotient.reason else reason
    least, excess, most = (q0 - 1) * np.exp(4 * span * np.array([low, np.clip(value, low, high), high]))
    if not abs(most - least) < 2 * WIDEST * excess:
        return math.nan, math.nan, reason
    return 1 + excess, max(abs(most - excess), abs(excess - least)) + np.spacing(1 + most), ""
