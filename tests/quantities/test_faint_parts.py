"""Faint parts of a start: a bump that decides a high norm, and a slow mode that a symmetry does not exclude."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import logsumexp

import fpsolve as fp
from tests.bars import assert_holds

OU, X = fp.Problem(fp.Potential("x^2/2")), np.linspace(-20, 150, 40_001)
BUMPED = fp.Density("exp(-x^2) + 0.01*exp(-(x - 3)^2)")


def log_norm(p, t):
    """Each bump stays Gaussian, with the mean a e⁻ᵗ and the variance 1 − e⁻²ᵗ/2."""
    variance = 1 - np.exp(-2 * t) / 2
    bumps = [np.log(share / 1.01) - (X - a * np.exp(-t)) ** 2 / (2 * variance) for share, a in ((1, 0), (0.01, 3))]
    log_h = logsumexp(bumps, axis=0) - np.log(variance) / 2 + X**2 / 2
    return (logsumexp(p * log_h - X**2 / 2) + np.log((X[1] - X[0]) / np.sqrt(2 * np.pi))) / p


def test_a_faint_bump_decides_a_high_norm_and_the_exponent():
    flow = fp.solve(OU, BUMPED, [2], rtol=1e-4)
    assert_holds(flow.log_norm(200), log_norm(200, 2), 1e-3)
    assert_holds(flow.hypercontractivity(2), brentq(lambda q: log_norm(q, 2) - log_norm(2, 0), 2, 200), 1e-3)


@pytest.mark.filterwarnings("ignore:rtol")
def test_a_faint_far_lump_in_a_current_is_not_left_out():
    start = fp.Density("(exp(-x^2/1.4) + 1e-10*exp(-(x - 9)^2/1.4))*exp(-y^2/1.4)")
    flow = fp.solve(fp.Problem(None, drift=["-x - 6*y", "6*x - y"]), start, [0.2], rtol=1e-2)
    # ∫ N(a, s) N(b, s) / N(0, 1), along the axis that turns with the lump, and across it.
    s, far = 1 - 0.3 * np.exp(-0.4), 9 * np.exp(-0.2)
    lumps = [(1.0, 0.0), (1e-10, far)]
    square = sum(
        u * w * np.exp((a + b) ** 2 / (2 * s * (2 - s)) - (a * a + b * b) / (2 * s)) for u, a in lumps for w, b in lumps
    )
    norm = flow.log_norm(2)
    assert "no box" in norm.reason or abs(norm.value - np.log(square / (s * (2 - s))) / 2) <= norm.error


@pytest.mark.parametrize(
    "problem", [fp.Problem(None, drift=["-x", "-0.9*y"]), fp.Problem(fp.Potential("x^2/2 + 0.45*y^2"))]
)
def test_a_symmetry_does_not_exclude_a_faint_slow_mode_of_its_own_kind(problem):
    rate = fp.solve(problem, fp.Gaussian([0, 0], [0.6, 1.114]), [1], rtol=1e-3).decay_rate(2)
    assert abs(rate.value - 3.6) <= rate.error < 0.5  # the variance of y decays at the rate 1.8
