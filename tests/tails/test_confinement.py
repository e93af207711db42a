"""Whether exp(−V) is integrable depends on the width of a valley as well as on its floor."""

import math

import numpy as np
import pytest
from scipy.special import beta

import fpsolve as fp

pytestmark = pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")

GAUSS = math.sqrt(2 * math.pi)


def problem(v, dimension=2):
    return fp.Problem(fp.Potential(v), dimension=dimension)


def holds(estimate, exact, widest):
    return abs(estimate.value - exact) <= estimate.error <= widest


def student(a):
    """Return the integral of (1 + y²)^(−a)."""
    return beta(0.5, a - 0.5)


@pytest.mark.parametrize(
    ("v", "dimension", "mass", "widest"),
    [
        ("x^2/2+log(1+y^2)", 2, GAUSS * math.pi, 0.05),
        ("log(1+x^2)+log(1+y^2)", 2, math.pi**2, 0.01),
        ("(x-y)^2/2+log(1+(x+y)^2)", 2, GAUSS * math.pi / 2, 0.01),
        ("(y-0.1*x^2)^2+1.9*log(1+x^2)", 2, math.sqrt(math.pi) * student(1.9), 0.02),
        ("x^2*(1+y^2)/2+0.5*log(1+y^2)", 2, GAUSS * math.pi, 0.15),
        ("y^2/2+x^2*exp(-y/10)/2", 2, GAUSS**2 * math.exp(1 / 800), 1e-6),
        ("y^2/18+x^2*exp(-y)/2+y/2", 2, 3 * GAUSS**2, 0.3),
        ("log(1+x^2)+log(1+y^2)+log(1+z^2)", 3, math.pi**3, 0.2),
    ],
)
def test_a_valley_of_finite_mass_has_an_equilibrium(v, dimension, mass, widest):
    assert holds(fp.equilibrium(problem(v, dimension)).free_energy(), -math.log(mass), widest)


@pytest.mark.parametrize(
    "v",
    [
        "x^2/2",
        "x^2/2+0.5*log(1+y^2)",
        "0.9*log(1+x^2+y^2)",
        "x^2*y^2",
        "(y-x^2)^2+0.5*log(1+x^2)",
        "x^2/(1+y^2)+log(1+y^2)",
        "x^2*exp(-y)",
        "x^2+y^2-1/(x^2+y^2)",
        "z^2/2+log(1+x^2+y^2)",
        "(x-y)^2+(y-z)^2",
    ],
)
def test_a_valley_of_infinite_mass_has_none(v):
    with pytest.raises(fp.NoEquilibriumError, match="nothing confines"):
        fp.equilibrium(problem(v, 3 if "z" in v else 2))


@pytest.mark.parametrize("v", ["x^2*(1+y^2)^2", "x^2*exp(y^2)"])
def test_a_level_valley_that_narrows_is_beyond_the_grids(v):
    with pytest.raises(fp.ConvergenceError, match="grids cannot find it"):
        fp.equilibrium(problem(v))


def test_means_along_a_valley():
    rest = fp.equilibrium(problem("x^2/2+log(1+y^2)"))
    assert holds(rest.expect("log(1+y^2)"), math.log(4), 0.05)
    assert rest.expect(["y^2", "-y^2"]).value.tolist() == [math.inf, -math.inf]
    assert np.isnan(rest.expect(["y", "y^3"]).value).all()


def test_norms_along_a_valley():
    """h₀ᵖ m∞ falls like (1 + y²)^(−1.2 − 0.8p), which is integrable for p > −7/8."""
    p, start = -0.3, fp.Gibbs("x^2/2+2*log(1+y^2)")
    flow = fp.solve(problem("x^2/2+1.2*log(1+y^2)"), start, [0], p=[p], rtol=1e-3)
    exact = math.log(student(1.2 + 0.8 * p) / student(2) ** p / student(1.2) ** (1 - p)) / p
    assert holds(flow.log_norm(p)[0], exact, 0.2)
    assert flow.log_norm(-2)[0].value == -math.inf


def test_zero_times_an_overflow_keeps_the_other_terms():
    (v,) = problem("y^2/2+x^2*exp(-y)").functions
    assert v(np.zeros(1), np.array([-1e4])) == 5e7
