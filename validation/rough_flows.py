"""Log norms of flows that are not smooth, by quadrature of their exact densities."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import log_ndtr, roots_legendre

from validation.cases import Array, Truth
from validation.reference import log_norms


def uniform_start(
    interval: tuple[float, float],
    stiffness: float,
    alpha: float,
    diffusion: float,
    times: Sequence[float],
    p: Sequence[float],
) -> Truth:
    """The Ornstein-Uhlenbeck flow with V = k x^2/2 and mean field alpha x E[x], from a uniform law.

    With S = D/k, the law is that of c + w U + s Z for U uniform on [-1, 1] and Z standard normal, where
    the centre c decays at rate k + alpha, the half-width w at rate k, and s^2 = S (1 - exp(-2kt)).
    Its tails are those of a Gaussian, so the norm is finite just when p S + (1 - p) s^2 is positive.
    """
    limit = diffusion / stiffness

    def entry(t: float, exponent: float) -> tuple[float, float]:
        centre = (interval[0] + interval[1]) / 2 * math.exp(-(stiffness + alpha) * t)
        half = (interval[1] - interval[0]) / 2 * math.exp(-stiffness * t)
        spread = math.sqrt(-limit * math.expm1(-2 * stiffness * t))
        margin = exponent * limit + (1 - exponent) * spread**2
        if margin <= 0:
            return -math.inf, 0.0

        def log_density(x: Array) -> Array:
            near, far = (log_ndtr((side * half - np.abs(x - centre)) / spread) for side in (1, -1))
            return np.asarray(near + np.log(-np.expm1(far - near)))

        peak = (abs(centre) + half) * max(1, abs(exponent) * limit / margin)
        reach = peak + 14 * math.sqrt(limit * max(1, spread**2 / margin))
        return _quadrature(log_density, lambda x: -(x**2) / (2 * limit), reach, spread, exponent)

    return _table(entry, times, p)


def dry_friction(point: float, slope: float, diffusion: float, times: Sequence[float], p: Sequence[float]) -> Truth:
    """The flow in V = k |x| from a Dirac law at y. With s^2 = 2Dt and Phi the normal distribution function,

        m_t(x) = exp(-(x - y)^2 / 2s^2 - k (|x| - |y|) / 2D - k^2 t / 4D) / sqrt(2 pi s^2)
                 + (k / 2D) exp(-k |x| / D) Phi((kt - |x| - |y|) / s).

    Its tails are Gaussian and those of m_inf exponential, so the norm is zero for every p < 0.
    """
    rate = slope / diffusion

    def entry(t: float, exponent: float) -> tuple[float, float]:
        if exponent < 0:
            return -math.inf, 0.0
        spread = math.sqrt(2 * diffusion * t)

        def log_density(x: Array) -> Array:
            heat = -(((x - point) / spread) ** 2 + math.log(2 * math.pi * spread**2)) / 2
            direct = heat - rate * (np.abs(x) - abs(point)) / 2 - rate * slope * t / 4
            arrived = log_ndtr((slope * t - np.abs(x) - abs(point)) / spread)
            return np.asarray(np.logaddexp(direct, math.log(rate / 2) - rate * np.abs(x) + arrived))

        reach = abs(point) + slope * t + 50 / rate + 14 * spread
        return _quadrature(log_density, lambda x: -rate * np.abs(x), reach, min(spread, 1 / rate), exponent)

    return _table(entry, times, p)


def _table(entry: Callable[[float, float], tuple[float, float]], times: Sequence[float], p: Sequence[float]) -> Truth:
    table = np.array([[entry(t, exponent) for exponent in p] for t in times])
    return Truth(table[..., 0], table[..., 1])


def _quadrature(
    log_density: Callable[[Array], Array],
    log_limit: Callable[[Array], Array],
    reach: float,
    width: float,
    p: float,
) -> tuple[float, float]:
    """Return a log norm and its uncertainty from two composite Gauss rules with a panel edge at zero."""
    values = []
    for order, margin in ((12, 1.0), (16, 1.2)):
        panels = min(math.ceil(margin * reach / width), 20000)
        half = margin * reach / panels / 2
        nodes, weights = roots_legendre(order)
        x = half * (2 * np.arange(-panels, panels)[:, None] + 1 + nodes)
        values.append(log_norms(log_density(x) - log_limit(x), log_limit(x) + np.log(weights), (p,))[0])
    return values[1], abs(values[1] - values[0])
