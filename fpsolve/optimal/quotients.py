"""Minimising E|∇f|²/Var f and E|∇f|²/Ent f² on one grid. Functions are held as ψ = √m f."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.optimal.descent import ITERATIONS, inner, lbfgs
from fpsolve.optimal.form import DirichletForm
from fpsolve.schemes.chain import positive_factors

ROUND_OFF = 1e-12  # of a quotient
SMALLEST = 1e-280  # quotient, which leaves some room in the range of floats
LANCZOS_TOLERANCE = 1e-8  # of a residual, whose square is the error of an eigenvalue
LEAST_ANGLE = 1e-5  # nearer to a constant, round-off in the entropy exceeds what is left to gain
ZERO_ANGLE = 1e-8  # stands for zero: nearer to a constant, round-off in the gradient exceeds the gradient
SERIES = 1e-3  # |f² − 1| up to which five terms of its series give the entropy
NEAR_ONE = 0.5  # |f − 1| up to which log f is taken from that difference
EPSILON = 2e-16
RENEWALS, RENEWED_STEPS = 12, 15  # of the metric for a sliding bump, and the steps in each
UNSEEN = 1e-30  # a mass of the bump that is round-off
SAFETY = 10  # the error of a minimum, over the fall that the last step predicted


class Minimum(NamedTuple):
    """A local minimum at f = cos(angle) + sin(angle) g, where g has mean 0 and variance 1, and `shape` is √m g.

    `source` is in proportion to the generator applied to it, and `noise` is the relative error of the quotient.
    """

    quotient: float
    shape: Array
    source: Array
    angle: float = 0.0
    noise: float = ROUND_OFF

    def function(self, root: Array) -> Array:
        """Return √m f, for the `root` √m."""
        return np.asarray(np.cos(self.angle) * root + np.sin(self.angle) * self.shape)


@np.errstate(all="ignore")
def eigenfunctions(form: DirichletForm, count: int) -> list[Minimum]:
    """Return the lowest eigenfunctions after the constant, by Lanczos's method on the inverse of the generator.

    There are none if the first eigenvalue is below the range of floats.
    """
    from scipy.sparse.linalg import LinearOperator, eigsh

    size = form.grid.size
    start = form.inverse(form.centred(np.random.default_rng(0).standard_normal(size)))
    unit = abs(start).max()  # about 1/λ, whose square may overflow
    if not unit < 1 / SMALLEST:
        return []
    inverse = LinearOperator((size, size), lambda psi: form.inverse(form.centred(psi)) / unit, dtype=float)
    values, vectors = eigsh(inverse, min(count, size - 2), which="LA", v0=start / unit, tol=LANCZOS_TOLERANCE)
    values = np.maximum(values, ROUND_OFF * values[-1])  # faster modes than that are lost to round-off
    return [Minimum(1 / (unit * v), psi, psi) for v, psi in zip(values[::-1], vectors.T[::-1], strict=True)]


@np.errstate(all="ignore")
def descend(
    form: DirichletForm, source: Array, angle: float, tolerance: float = ROUND_OFF / SAFETY, steps: int = ITERATIONS
) -> Minimum:
    """Return the local minimum of E|∇f|²/Ent f² that L-BFGS reaches from an angle and g ∝ L⁻¹ source.

    In these coordinates the quotient is smooth at the constants, where it is half of Poincaré's. Steps are measured in
    the Dirichlet form itself. So a vector has two rows, √m g and its image under L, and both end in the angle.
    """
    source = form.centred(source / abs(source).max())
    point = np.array([form.inverse(source), source])
    point = np.column_stack([point / np.sqrt(inner(point, point)), [angle, angle]])
    value, point, fall = lbfgs(partial(_log_quotient, form), point, tolerance, steps)
    shape, source = point[:, :-1]
    return Minimum(
        float(np.exp(value)), shape / np.linalg.norm(shape), source, point[0, -1], ROUND_OFF + SAFETY * abs(fall)
    )


@np.errstate(all="ignore")
def slide(form: DirichletForm, start: Minimum) -> Minimum:
    """Go on with a descent whose function is a bump on a steep slope.

    There L all but cancels against ρ log f², so steps are measured in L − ρ(log f² − 1), which is renewed as the bump
    moves. The form is applied directly, which would cost a tiny quotient its digits.
    """
    from scipy.sparse import diags_array

    psi, quotient, fall = start.function(form.root), start.quotient, math.inf
    noise = ROUND_OFF + EPSILON * (form.matrix.diagonal() @ psi**2) / quotient
    if not noise < start.noise:
        return start
    for _ in range(RENEWALS):
        metric = form.matrix - diags_array(quotient * (np.log(psi**2 + UNSEEN) - form.log_mass - 1))
        metric = metric / (form.matrix @ psi @ psi)
        objective = partial(_plain_log_quotient, form, positive_factors(metric).solve)
        value, point, fall = lbfgs(objective, np.array([psi, metric @ psi]), noise / SAFETY, RENEWED_STEPS)
        psi, quotient = point[0] / np.linalg.norm(point[0]), float(np.exp(value))
        if not fall > noise / SAFETY:
            break
    if not (quotient <= start.quotient * (1 + noise) and fall >= 0):
        return start
    shape = form.centred(psi)
    angle = math.atan2(np.linalg.norm(shape), psi @ form.root)
    return Minimum(quotient, shape / np.linalg.norm(shape), form.matrix @ psi, angle, noise + SAFETY * fall)


def _plain_log_quotient(form: DirichletForm, solve: Callable[[Array], Array], point: Array) -> tuple[float, Array]:
    """Return log(E|∇f|²/Ent f²) for √m f itself, and its gradient in the metric that `solve` inverts."""
    psi = point[0]
    image, slope = form.matrix @ psi, psi * (np.log(psi**2 / (psi @ psi) + 1e-300) - form.log_mass)
    gradient = 2 * image / (psi @ image) - 2 * slope / (psi @ slope)
    return float(np.log(psi @ image / (psi @ slope))), np.array([solve(gradient), gradient])


def _log_quotient(form: DirichletForm, point: Array) -> tuple[float, Array]:
    """Return log(E|∇f|²/Ent f²) and its gradient. Since E f² = 1, Ent f² = E[f² log f² − f² + 1]."""
    (shape, source), angle = point[:, :-1], math.copysign(max(abs(point[0, -1]), ZERO_ANGLE), point[0, -1])
    energy, spread = shape @ source, np.linalg.norm(shape)
    root, unit, sine, cosine = form.root, shape / spread, np.sin(angle), np.cos(angle)
    excess = sine * unit - 2 * np.sin(angle / 2) ** 2 * root  # √m (f − 1)
    psi, near = root + excess, abs(excess) < NEAR_ONE * root
    logs = np.where(near, 2 * np.log1p(excess / root), 2 * np.log(abs(psi)) - form.log_mass)
    slope = np.where(psi == 0, 0.0, 2 * psi * logs)  # of the entropy, in ψ
    surplus = excess * (root + psi)  # m (f² − 1)
    v = surplus / root**2
    series = surplus * v * (1 / 2 - v * (1 / 6 - v * (1 / 12 - v * (1 / 20 - v / 30))))
    entropy = np.where(abs(v) < SERIES, series, psi * slope / 2 - surplus).sum()
    along, level = slope @ unit, slope @ root
    by_shape = 2 * source / energy - (2 * unit + sine / entropy * (slope - along * unit - level * root)) / spread
    by_angle = 2 * cosine / sine - (cosine * along - sine * level) / entropy
    gradient = np.empty(point.shape)
    gradient[1, :-1] = by_shape = form.centred(by_shape)
    gradient[0, :-1], gradient[:, -1] = form.inverse(by_shape), by_angle
    return float(np.log(energy * sine**2 / entropy) - 2 * np.log(spread)), gradient
