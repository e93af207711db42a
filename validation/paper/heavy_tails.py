"""Remark 2.7: from a Laplace law, Ornstein-Uhlenbeck never enters any L^p with p > 1. Norms below 1 do converge."""

import math

import numpy as np
from scipy.integrate import quad
from scipy.special import log_ndtr

import fpsolve as fp
from validation.paper.table import Row, show

TIMES = (0.5, 1.0, 2.0)


def exact_log_norm(t: float, p: float) -> float:
    """Integrate m^p m_inf^(1-p), where m is a Laplace law of scale b = exp(-t) blurred by N(0, 1 - b^2)."""
    b = math.exp(-t)
    s = math.sqrt(1 - b * b)

    def integrand(x: float) -> float:
        sides = [side * x / b + log_ndtr(-side * x / s - s / b) for side in (1, -1)]
        log_m = np.logaddexp(*sides) + (s / b) ** 2 / 2 - math.log(2 * b)
        return math.exp(p * log_m - (1 - p) * (x * x + math.log(2 * math.pi)) / 2)

    return math.log(2 * quad(integrand, 0, 40, epsabs=0, epsrel=1e-13)[0]) / p


def rows() -> list[Row]:
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2")), fp.Gibbs("abs(x)"), TIMES, p=(0.5,))
    return [
        *(Row(f"log ||h||_{p} at t = {TIMES}", flow.log_norm(p), math.inf) for p in (1.01, 2)),
        Row(f"log ||h||_0.5 at t = {TIMES}", flow.log_norm(0.5), [exact_log_norm(t, 0.5) for t in TIMES]),
    ]


if __name__ == "__main__":
    show(rows())
