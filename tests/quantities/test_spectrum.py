"""Decay rates about an equilibrium, against closed forms and independent methods."""

import numpy as np
import pytest
from scipy.integrate import quad

import fpsolve as fp

DOUBLE_WELL = "x^4/4 - x^2/2"


def rates(energy, k, rtol=1e-6, **options):
    return fp.equilibrium(fp.Problem(energy, **options), rtol=rtol).spectrum(k)


def check(estimate, expected, rtol=1e-5, rounding=0.0):
    assert (abs(estimate.value - expected) <= estimate.error + rounding).all(), estimate
    assert (estimate.error <= rtol * np.abs(expected)).all(), estimate


def resistance(V, D, a, b):
    return quad(lambda x: np.exp(V(x) / D), a, b, epsabs=0, epsrel=1e-12, points=[(a + b) / 2])[0] / D


def weight(V, D, a, b):
    return quad(lambda x: np.exp(-V(x) / D), a, b, epsabs=0, epsrel=1e-12, limit=200)[0]


def two_state_rate(V, D, left, top, right):
    """The rate of a chain of two wells, exact up to a relative error of the order of the rate itself."""
    return (1 / weight(V, D, left - 1, top) + 1 / weight(V, D, top, right + 1)) / resistance(V, D, left, right)


@pytest.mark.parametrize(
    ("D", "expected", "rounding"),
    [
        (1.0, [0.79208843, 3.54888918, 6.84354846], 5e-9),
        (0.1, [0.03354528731, 0.92737210], [5e-12, 5e-9]),
        (0.01, [6.1547e-12, 0.96786449], [5e-17, 5e-9]),
    ],
)
def test_double_well(D, expected, rounding):
    check(rates(fp.Potential(DOUBLE_WELL), len(expected), diffusion=D), expected, rounding=np.array(rounding))


@pytest.mark.parametrize("D", [0.0044, 0.001])
def test_rates_of_1e_25_and_1e_109(D):
    check(
        rates(fp.Potential(DOUBLE_WELL), 1, diffusion=D), [two_state_rate(lambda x: x**4 / 4 - x**2 / 2, D, -1, 0, 1)]
    )


def test_a_well_with_no_mass_to_speak_of_has_the_slowest_rate():
    top, left, right = sorted(np.roots([1, 0, -1, 0.2]).real, key=abs)[0], -1.09, 0.88
    expected = two_state_rate(lambda x: x**4 / 4 - x**2 / 2 + 0.2 * x, 0.002, left, top, right)
    check(rates(fp.Potential(DOUBLE_WELL + " + 0.2*x"), 1, diffusion=0.002), [expected])


def test_four_wells_on_a_circle_have_a_double_rate():
    def V(x):
        return np.cos(4 * x)

    hop = 1 / (resistance(V, 0.035, -np.pi / 4, np.pi / 4) * weight(V, 0.035, 0, np.pi / 2))
    found = rates(fp.Potential("cos(4*x)"), 3, diffusion=0.035, box=(0, 2 * np.pi), boundary="periodic")
    check(found, hop * np.array([2, 2, 4]))


def test_a_tiny_rate_with_a_mean_field():
    """The field αE[x]x leaves m∞ alone, and multiplies the rate by 1 + α E[|x|]²."""

    def V(x):
        return x**4 / 4 - x**2 / 2

    D, alpha = 0.0044, 0.5
    mean = quad(lambda x: x * np.exp(-V(x) / D), 0, 2, epsrel=1e-12, points=[1])[0] / weight(V, D, 0, 2)
    variance = quad(lambda x: (x - mean) ** 2 * np.exp(-V(x) / D), 0, 2, epsrel=1e-12, points=[1])[0]
    screened = alpha / (D + alpha * variance / weight(V, D, 0, 2))  # each well's own shift weakens the field
    energy = fp.Potential(DOUBLE_WELL) + fp.Moments(["x"], "a*u1^2/2", a=alpha)
    check(rates(energy, 1, diffusion=D), [two_state_rate(V, D, -1, 0, 1) * (1 + screened * mean**2)])


@pytest.mark.parametrize("alpha", [0.5, 1.0001, 2.5, 3000, -2, -3000])
def test_mean_field_ornstein_uhlenbeck(alpha):
    problem = fp.Problem(fp.Potential("x^2/2") + fp.Moments(["x"], "a*u1^2/2", a=alpha))
    state = fp.equilibrium(problem, fp.Gaussian(0.3, 0.8))
    check(state.spectrum(3), sorted([1 + alpha, 2, 3, 4])[:3])
    assert state.stable == (alpha > -1)


def test_two_dimensions():
    check(rates(fp.Potential("x^2/2 + y^2/2") + fp.Interaction("r^2/4"), 5, 1e-4), [1, 1, 3, 3, 3], 1e-4)
    slow = two_state_rate(lambda x: x**4 / 4 - x**2 / 2, 0.0044, -1, 0, 1)
    turned = fp.Potential("(0.96*x + 0.28*y)^4/4 - (0.96*x + 0.28*y)^2/2 + (0.96*y - 0.28*x)^2/4")
    check(rates(turned, 1, 1e-3, diffusion=0.0044), [slow], 1e-3)


@pytest.mark.parametrize(("coupling", "rtol"), [(1e-4, 1e-3), (1e-5, 1e-4)])
def test_rates_that_nearly_cross(coupling, rtol):
    """The grid splits the second rates far more than the coupling does."""
    low, high = 1 - coupling, 1 + coupling
    found = rates(fp.Potential("(x^2 + y^2)/2 + c*x*y", c=coupling), 4, rtol)
    check(found, [low, high, 2 * low, low + high], rtol)


def test_three_dimensions():
    found = rates(fp.Potential("(x^2 + y^2 + z^2)/2 + x*y/4"), 3, 1e-3)
    check(found, [0.75, 1, 1.25], 1e-3)


def test_a_continuous_spectrum_gives_no_number():
    """V = 5 log cosh x has the rates n(5 − n) for n = 1 and 2, and a continuum from 25/4 on."""
    found = rates(fp.Potential("5*(abs(x) + log(1 + exp(-2*abs(x))))"), 3)
    check(found[:2], [4, 6])
    assert np.isnan(found.value[2]) and "continuous" in found.reason
    assert np.isnan(rates(fp.Potential("abs(x)"), 2).value).all()
    slanting = fp.Potential("(0.96*x + 0.28*y)^2/2 + sqrt(1 + (0.96*y - 0.28*x)^2)")
    assert "continuous" in rates(slanting, 1, 1e-3).reason


@pytest.mark.parametrize("k", [0, -1, 1.5, "2", True, 10**6])
def test_a_bad_count_is_refused(k):
    with pytest.raises(fp.InputError, match="whole number"):
        rates(fp.Potential("x^2/2"), k)
