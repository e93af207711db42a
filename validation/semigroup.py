"""The semigroup's exponent by another method: Chebyshev collocation, a dense exponential, and Boyd's iteration.

`python -m validation.semigroup` sets it against `Equilibrium.hypercontractivity` on random wells.
"""

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import expm
from scipy.optimize import brentq
from scipy.special import logsumexp

import fpsolve as fp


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


def compare(rng):
    """Return our exponent on one random well, and the least that the iteration reaches. That can only lie above."""
    a, b, c, wave, phase = rng.uniform([-1.5, -1, 0, 1, 0], [1, 1, 0.8, 4, 6])
    D, q0, walls = rng.choice([0.3, 1, 2]), rng.choice([1.3, 2, 3]), rng.random() < 1 / 3

    def height(x):
        return (x**4 / 4 + a * x**2 + b * x + c * np.sin(wave * x + phase)) / D

    def slope(x):
        return (x**3 + 2 * a * x + b + c * wave * np.cos(wave * x + phase)) / D

    x = np.linspace(-9, 9, 2001)
    box = (-2, 1.5) if walls else x[height(x) < height(x).min() + 45][[0, -1]]
    well = fp.Potential(f"x^4/4 + ({a})*x^2 + ({b})*x + {c}*sin({wave}*x + {phase})")
    state = fp.equilibrium(fp.Problem(well, diffusion=D, **({"box": box, "boundary": "reflect"} if walls else {})))
    span = rng.uniform(0.7, 1.5) / state.poincare().value
    return state.hypercontractivity(q0, span / D), least_exponent(height, slope, box, q0, span, points=110, steps=1500)


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    pairs = [compare(generator) for _ in range(30)]
    gaps = np.array([(other - ours.value) / ours.error for ours, other in pairs])
    print(f"of {len(gaps)} wells the iteration ends below the bar on {(gaps < -1).sum()}, within it on", end=" ")
    print(f"{(abs(gaps) <= 1).sum()}, and above it on {(gaps > 1).sum()}; we give NaN on {np.isnan(gaps).sum()}")
