"""The semigroup's exponent by another method: Chebyshev collocation, a dense exponential, and Boyd's iteration."""

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import expm
from scipy.optimize import brentq
from scipy.special import logsumexp


def semigroup(b, slope, box, span, points):
    """Return points, their masses under exp(−b), and exp(span (f″ − b′f′)) for functions with f′ = 0 at both ends."""
    s, half = chebyshev.chebpts2(points), (box[1] - box[0]) / 2
    x, coefficients = box[0] + half * (s + 1), np.linalg.inv(chebyshev.chebvander(s, points - 1))
    first = chebyshev.chebval(s, chebyshev.chebder(coefficients)).T / half
    weights = chebyshev.chebval(1.0, chebyshev.chebint(coefficients, lbnd=-1)) * np.exp(b(x).min() - b(x))
    ends, whole = [0, -1], np.eye(points)[:, 1:-1]
    whole[ends] = -np.linalg.solve(first[ends][:, ends], first[ends, 1:-1])
    generator = (first @ first - slope(x)[:, None] * first)[1:-1] @ whole
    return x, weights / weights.sum(), whole @ expm(span * generator) @ np.eye(points)[1:-1]


def least_exponent(b, slope, box, q0, span, tilts=(-1.0, 1.0), points=80, steps=400):
    """Return the least exponent that h ↦ (P (Ph)^(q − 1))^(1/(q₀ − 1)) reaches from the starts exp(tilt × x)."""
    x, mass, P = semigroup(b, slope, box, span, points)

    def log_norm(h, q):
        return logsumexp(q * np.log(h), b=mass) / q

    def exponent(h):
        h, q = h / h.max(), np.inf
        for _ in range(steps):
            later, bound, before = np.maximum(P @ h, 1e-14), log_norm(h, q0), q
            if not log_norm(later, q0) < bound:  # h is too steep for the points
                return np.inf
            if log_norm(later, 1e6) < bound:
                q = 1e3
            else:
                q = brentq(lambda q, g=later, bound=bound: log_norm(g, q) - bound, q0, 1e6, xtol=1e-13)
                if before - q < 1e-12 * q:
                    return q
            h = np.maximum(P @ (later / later.max()) ** (q - 1), 1e-14) ** (1 / (q0 - 1))
            h /= h.max()
        return q

    return min(exponent(np.exp(tilt * x)) for tilt in tilts)
