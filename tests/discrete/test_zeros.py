"""Norms at time zero of starts that vanish somewhere, and of starts that only seem to because they underflow."""

import math

import numpy as np
import pytest
from scipy import special, stats

import fpsolve as fp
from tests.bars import assert_holds
from validation.closed_forms import OrnsteinUhlenbeck

pytestmark = pytest.mark.filterwarnings("ignore::fpsolve.errors.AccuracyWarning")

SPRING, PLANE = (fp.Problem(fp.Potential("r^2/2"), dimension=d) for d in (1, 2))
CIRCLE = fp.Problem(fp.Potential("0"), (0, 2 * np.pi), boundary="periodic")
WALLS = fp.Problem(fp.Potential("0"), (0, 1), boundary="reflect")
# The last exponent for which ∫hᵖ dm∞ diverges: minus the codimension of the zero over its order.
ZEROS = [
    (CIRCLE, "1 + cos(x)", -1 / 2),
    (CIRCLE, "(1 + cos(3*x - 1))^2", -1 / 4),
    (WALLS, "x", -1),
    (SPRING, "(x - 300)^2*exp(-x^2/2)", -1 / 2),
    (PLANE, "(y - 0.3*x - 0.2)^2*exp(-r^2/2)", -1 / 2),
    (PLANE, "(r - 1)^2*exp(-r^2/2)", -1 / 2),
    (PLANE, "((x - 0.3)^2 + 3*(y + 0.7)^2)*exp(-r^2/2)", -1),
    (PLANE, "(x^2 + y^4)*exp(-r^2/2)", -3 / 4),
]


def untraceable(f):
    return fp.Density(lambda x: np.vectorize(f, otypes=[float])(x))


@pytest.mark.parametrize(("problem", "density", "last"), ZEROS, ids=[row[1] for row in ZEROS])
def test_the_order_of_a_zero_decides(problem, density, last):
    path = fp.solve(problem, fp.Density(density), [0], 1e-2, p=[1])._path
    finite, infinite = path.finite_at(np.zeros(2, int), np.array([last, last + 0.01]))
    assert infinite.tolist() == [True, False]
    assert finite.tolist() == [False, True]


@pytest.mark.parametrize("density", ["1 + cos(x)", "1 - cos(x)", "1 + cos(3*x - 1)"])
def test_a_smooth_zero_on_a_circle(density):
    """The mean of (1 + cos x)ᵖ is 2ᵖ B(p + ½, ½)/π."""
    p = np.array([-0.4, -0.25])
    truth = np.log(2**p * special.beta(p + 0.5, 0.5) / np.pi) / p
    flow = fp.solve(CIRCLE, fp.Density(density), [0], 1e-4)
    assert_holds(flow.log_norm([-1, *p, 0]), [-np.inf, *truth, -np.log(2)], 1e-4)


@pytest.mark.parametrize("zero", ["x^2", "(x - 0.3*y)^2"])
def test_a_line_of_zeros(zero):
    """Here h is the square of a standard normal variable, and E|x|^(2p) = 2ᵖ Γ(p + ½) / √π."""
    norms = fp.solve(PLANE, fp.Density(f"{zero}*exp(-r^2/2)"), [0], 1e-4, [-0.25]).log_norm([-0.5, -0.25])
    assert_holds(norms, [-np.inf, np.log(2) - 4 * np.log(special.gamma(0.25) / np.sqrt(np.pi))], 1e-4)


def test_a_zero_at_a_point():
    """Here h = r²/2 has the exponential law."""
    norms = fp.solve(PLANE, fp.Density("r^2*exp(-r^2/2)"), [0], 1e-4, [-0.75]).log_norm([-1, -0.75])
    assert_holds(norms, [-np.inf, special.gammaln(0.25) / -0.75], 1e-4)


def test_a_zero_at_a_wall():
    norms = fp.solve(WALLS, fp.Density("x"), [0]).log_norm([-1, -0.5])
    assert_holds(norms, [-np.inf, -np.log(2)], 1e-6)


def test_a_small_floor_is_no_zero():
    path = fp.solve(SPRING, fp.Density("(x^2 + 1e-12)*exp(-x^2/2)"), [0], 1e-2, p=[1])._path
    assert path.finite_at(np.zeros(1, int), np.array([-1.0]))[0].all()


def test_a_start_that_is_cut_far_out():
    assert_holds(fp.solve(SPRING, fp.Density("exp(-x^2/2)*(abs(x) < 50)"), [0], 1e-2, p=[1]).log_norm(0), -np.inf)


def test_a_zero_of_the_equilibrium():
    """Here m∞ ∝ x² m₀, so that ∫h² dm∞ is a multiple of E 1/x²."""
    problem = fp.Problem(fp.Potential("x^2/2 - 2*log(abs(x))"))
    assert_holds(fp.solve(problem, fp.Gaussian(0, 1), [0], 1e-2).log_norm(2), np.inf)


@pytest.mark.parametrize(("mean", "variance", "p", "other"), [(0, 0.01, 0, 2), (3, 1.9, 2, 1.5)])
def test_an_integrand_beyond_the_point_of_underflow(mean, variance, p, other):
    truth = OrnsteinUhlenbeck(mean, variance).log_norm([0], [p, other])[0]
    known = fp.solve(SPRING, fp.Density(stats.norm(mean, variance**0.5).pdf), [0])
    assert_holds(known.log_norm(p), truth[0], 1e-6)
    sampled = fp.solve(SPRING, untraceable(lambda x: math.exp(-((x - mean) ** 2) / (2 * variance))), [0], 1e-3, [other])
    assert_holds(sampled.log_norm(other), truth[1], 1e-3)
    lost = sampled.log_norm(p)
    assert np.isnan(lost.value).all()
    assert "underflows" in lost.reason


def test_the_steps_of_an_underflow_are_no_jumps():
    law = untraceable(lambda x: np.float32(math.exp(-8 * x**2)))
    assert_holds(fp.solve(SPRING, law, [0], 1e-2).fisher(), 15**2 / 16, 1e-2)


def test_a_callable_that_truly_ends():
    tent = fp.Density(lambda x: np.interp(x, [-1, 0, 1], [0, 1, 0]))
    assert_holds(fp.solve(SPRING, tent, [0], 1e-2).log_norm([-1, 0]), -np.inf)
