"""Φ-entropies that rest on values of h beyond the range of floats."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import fpsolve as fp

OU = fp.Problem(fp.Potential("x^2/2"))


def assert_holds(found, truth, rtol):
    assert abs(found.value[-1] - truth) <= found.error[-1] + 1e-12 * abs(truth), found
    assert found.error[-1] <= rtol * abs(truth), found


@pytest.mark.parametrize(
    ("f", "truth"),
    [
        ("(h - h^.99)/.01", 100),
        ("1 - h^.01", 1),
        ("(h^.001 - 1)^2", 1),
        ("h + h/log(2 + h)", 1),
        ("sqrt(h)", 0),
        ("min(-log(h), 1000)", 1000),
        ("h*min(log(1 + h), 5000)", 5000),
        ("h*log(h) - (1 + h)*log((1 + h)/2)", 2 * np.log(2)),
        ("h*tanh(h^.0001) + exp(-h)", 2),
        ("h^1e-8 + 1", 1),
    ],
)
def test_slow_limits_at_a_point_mass(f, truth):
    assert_holds(fp.solve(OU, fp.Dirac(0), [0]).phi_entropy(f), truth, 1e-9)


@pytest.mark.parametrize(("start", "f"), [(fp.Dirac(0), "h*(2 + sin(h))"), (fp.Uniform((0, 1)), "sin(log(h))")])
def test_no_value_without_a_limit(start, f):
    found = fp.solve(OU, start, [0]).phi_entropy(f)
    assert np.isnan(found.value[0]) and "no limit" in found.reason


@pytest.mark.parametrize("a", [1e-6, 0.001, 0.02])
def test_a_small_power_vanishes_outside_the_support(a):
    truth = quad(lambda x: norm.pdf(x) ** (1 - a), 0, 1)[0]
    assert_holds(fp.solve(OU, fp.Uniform((0, 1)), [0]).phi_entropy(f"h^{a}"), truth, 1e-5)


@pytest.mark.parametrize(
    ("start", "t", "mean", "variance", "f", "parts"),
    [
        (fp.Gaussian(0, 0.001), 0, 0, 0.001, "min(-log(h), 1000)", lambda u, w: np.minimum(w - u, 1000) * np.exp(w)),
        (
            fp.Dirac(0),
            0.002,
            0,
            -np.expm1(-0.004),
            "min(-log(h), 1000)",
            lambda u, w: np.minimum(w - u, 1000) * np.exp(w),
        ),
        (fp.Gaussian(0, 0.001), 0, 0, 0.001, "h^0.001", lambda u, w: np.exp(0.001 * u + 0.999 * w)),
        (fp.Gaussian(45, 1), 0, 45, 1, "h*min(log(h), 1000)", lambda u, w: np.minimum(u - w, 1000) * np.exp(u)),
        (
            fp.Gaussian(1, 1),
            0,
            1,
            1,
            "max(h - 1e4, 0)^2*h^8",
            lambda u, w: np.maximum(1 - 1e4 * np.exp(w - u), 0) ** 2 * np.exp(10 * u - 9 * w),
        ),
    ],
)
def test_bends_far_from_one(start, t, mean, variance, f, parts):
    x = np.linspace(-12, mean + 20, 400_001)
    truth = np.trapezoid(parts(norm.logpdf(x, mean, variance**0.5), norm.logpdf(x)), x)
    assert_holds(fp.solve(OU, start, [t]).phi_entropy(f), truth, 1e-3)
