"""Closed forms for Gaussian laws under the mean-field Ornstein-Uhlenbeck flow, in any dimension."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from scipy.optimize import bisect

from validation.cases import Array


@dataclass(frozen=True)
class GaussianPair:
    """The law m = N(mean, limit + excess) beside the equilibrium N(0, limit).

    The excess is stored instead of the covariance because it decays far below round-off.
    """

    mean: Array
    excess: Array
    limit: Array

    @property
    def covariance(self) -> Array:
        return self.limit + self.excess

    def log_norm(self, p: float) -> float:
        """Return log ||h||_p: +inf where the norm is infinite, -inf where it is zero.

        In coordinates where the limit is the identity and the excess is diag(e), with q = 1 - p,

            log ||h||_p = -1/2 sum_i [q mean_i^2 / (1 + q e_i) + (log(1 + q e_i) - q log(1 + e_i)) / p],

        provided that every 1 + q e_i is positive.
        """
        if p == 1:
            return 0.0
        excess, basis = eigh(self.excess, self.limit)
        q = 1 - p
        singular = excess.min() < -1 + 8 * np.finfo(float).eps
        if singular or (1 + q * excess).min() <= 0:
            return math.copysign(math.inf, p - 1)
        shift = np.sum((self.mean @ basis) ** 2 * (q / (1 + q * excess)))
        return -float(shift + sum(_variance_term(p, float(e)) for e in excess)) / 2


def gaussian_pair(mean: ArrayLike, covariance: ArrayLike, limit: ArrayLike = 1.0) -> GaussianPair:
    """Return N(mean, covariance) beside N(0, limit). A number stands for a multiple of the identity."""
    centre = np.atleast_1d(np.asarray(mean, dtype=float))
    limit = _matrix(limit, len(centre))
    return GaussianPair(centre, _matrix(covariance, len(centre)) - limit, limit)


@dataclass(frozen=True)
class OrnsteinUhlenbeck:
    """The flow from N(mean, covariance) of F = E[x.Ax]/2 + alpha |E x|^2/2 + pair E|x - x'|^2/4.

    A is the `stiffness`, and the last term is the interaction W = pair |x|^2/2.
    A covariance of zero is a Dirac start.
    """

    mean: ArrayLike
    covariance: ArrayLike
    stiffness: ArrayLike = 1.0
    alpha: float = 0.0
    diffusion: float = 1.0
    pair: float = 0.0

    def at(self, t: float) -> GaussianPair:
        """Return the law at time t. With B = A + pair and S = D / B,

        mean(t) = exp(-(A + alpha) t) mean(0),    C(t) - S = exp(-B t) (C(0) - S) exp(-B t).
        """
        rates, basis = np.linalg.eigh(_matrix(self.stiffness, np.size(self.mean)))

        def with_eigenvalues(values: Array) -> Array:
            matrix: Array = (basis * values) @ basis.T
            return matrix

        limit = with_eigenvalues(self.diffusion / (rates + self.pair))
        start = gaussian_pair(self.mean, self.covariance, limit)
        decay = with_eigenvalues(np.exp(-(rates + self.pair) * t))
        mean = with_eigenvalues(np.exp(-(rates + self.alpha) * t)) @ start.mean
        return GaussianPair(mean, decay @ start.excess @ decay, limit)

    def log_norm(self, times: Sequence[float], p: Sequence[float]) -> Array:
        """Return log ||h_t||_p, with shape (times, p)."""
        return np.array([[law.log_norm(exponent) for exponent in p] for law in map(self.at, times)])

    def sharp_exponent(self, t: float, q0: float) -> float:
        """Return q*(t), the exponent farthest from 1 with |log ||h_t||_q| <= |log ||h_0||_q0|.

        It lies on the same side of 1 as q0 and can be infinite. It is NaN if ||h_0||_q0 is infinite or zero.
        """
        bound, law, side = abs(self.at(0).log_norm(q0)), self.at(t), math.copysign(1, q0 - 1)
        if math.isinf(bound):
            return math.nan

        def overshoot(distance: float) -> float:
            return 1.0 if abs(law.log_norm(1 + side * distance)) > bound else -1.0

        far = 1.0
        while overshoot(far) < 0:
            far *= 1e3
            if far > 1e290:
                return side * math.inf
        return 1 + side * float(bisect(overshoot, 0, far, xtol=1e-16))


def _matrix(value: ArrayLike, dimension: int) -> Array:
    array = np.asarray(value, dtype=float)
    return array if array.ndim == 2 else array * np.eye(dimension)


def _variance_term(p: float, e: float) -> float:
    """Return (log(1 + q e) - q log(1 + e)) / p for q = 1 - p, without cancellation at e = 0, p = 0 or 1."""
    q, r = 1 - p, e / (1 + e)
    if abs(q * e) > 2 and abs(p) > 0.5:
        return (math.log1p(q * e) - q * math.log1p(e)) / p
    if p > 0.5:
        return (_log1p_remainder(q * e) - q * _log1p_remainder(e)) / p
    return (_log1p_remainder(-p * r) / p if p else 0.0) - _log1p_remainder(-r)


def _log1p_remainder(z: float) -> float:
    """Return log(1 + z) - z."""
    if abs(z) > 0.1:
        return math.log1p(z) - z
    return -sum((-z) ** k / k for k in range(18, 1, -1))
