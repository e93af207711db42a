"""The yardsticks of validation/ agree with each other and with high-precision arithmetic."""

import math
from dataclasses import replace

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from validation.cases import Case, Truth, load_flows
from validation.closed_forms import OrnsteinUhlenbeck, gaussian_pair
from validation.reference import log_norms, reference_log_norm
from validation.rough_flows import dry_friction, uniform_start
from validation.survey.circle import CircleFlow
from validation.survey.constants import spectral_gap
from validation.survey.measures import Spring, functionals
from validation.survey.mixtures import Mixture
from validation.survey.phases import DoubleWell
from validation.survey.smooth_flows import product

FLOWS = load_flows()
P = (-3, 0, 0.5, 2, 5)


def assert_agree(found, expected, rtol):
    """The reference solver reaches rtol, and its uncertainty covers its true error."""
    assert np.all(found.uncertainty <= rtol * np.abs(found.value))
    assert np.all(np.abs(found.value - expected.value) <= found.uncertainty + expected.uncertainty)


@pytest.mark.parametrize("t", [0.7, 20, 230])
@pytest.mark.parametrize("p", [-3, -1e-9, 0, 0.5, 1 + 1e-9, 2, 5])
def test_gaussian_norm_matches_the_determinant_formula_in_high_precision(t, p):
    stiffness, start, mean = [[1, 0.3], [0.3, 2]], [[0.9, 0.1], [0.1, 0.6]], [1, -0.5]
    with mpmath.workdps(500):
        a, q = mpmath.matrix(stiffness), mpmath.mpf(p or "1e-40")
        s, decay = 0.8 * a**-1, mpmath.expm(-a * t)
        c, mu = (
            s + decay * (mpmath.matrix(start) - s) * decay,
            decay * mpmath.matrix(mean) * mpmath.exp(-t / 8),
        )
        k = q * s + (1 - q) * c
        log_k, log_c, log_s = (mpmath.log(mpmath.det(matrix)) for matrix in (k, c, s))
        expected = (q - 1) / 2 * (mu.T * k**-1 * mu)[0] - (log_k - (1 - q) * log_c - q * log_s) / (2 * q)
    found = OrnsteinUhlenbeck(mean, start, stiffness, alpha=0.125, diffusion=0.8).at(t).log_norm(p)
    assert_allclose(found, float(expected), rtol=1e-12)


def test_variance_alone_keeps_its_digits_at_1e_200():
    assert_allclose(OrnsteinUhlenbeck(0, 1.5).at(115).log_norm(3), 2 * 0.5**2 * math.exp(-460) / 4, rtol=1e-12)


def test_gaussian_norms_are_infinite_past_their_thresholds():
    wide, point = OrnsteinUhlenbeck(0, 3).at(0.5), OrnsteinUhlenbeck(1, 0).at(0.5)
    assert math.isfinite(wide.log_norm(1 + math.e / 2 - 1e-6))
    assert wide.log_norm(1 + math.e / 2 + 1e-6) == math.inf
    assert math.isfinite(point.log_norm(1 - math.e + 1e-6))
    assert point.log_norm(1 - math.e - 1e-6) == -math.inf
    assert [gaussian_pair(1, 0).log_norm(p) for p in (0, 0.5, 1, 2)] == [-math.inf, -math.inf, 0, math.inf]


@pytest.mark.parametrize("q0", [-1, 0, 0.5, 2])
def test_sharp_exponent_of_a_shifted_gaussian(q0):
    flow = OrnsteinUhlenbeck(0.7, 1, alpha=0.5)
    assert_allclose(flow.sharp_exponent(1.2, q0), 1 + (q0 - 1) * math.exp(3.6), rtol=1e-12)


def test_sharp_exponent_can_be_infinite_or_undefined():
    assert OrnsteinUhlenbeck(0, 0.3).sharp_exponent(2, 2) == math.inf
    assert math.isnan(OrnsteinUhlenbeck(0, 3).sharp_exponent(2, 2))


@pytest.mark.parametrize(("name", "rtol"), [("well1d", 1e-10), ("circle1d", 1e-10), ("ring2d", 1e-5)])
def test_reference_solver_reproduces_the_stored_flows(name, rtol):
    case, truth = FLOWS[name]
    assert_agree(reference_log_norm(case, rtol), truth, rtol)


def test_reference_solver_reproduces_ornstein_uhlenbeck_with_both_mean_fields():
    case = Case("1.5*x^2/2", ("Gibbs", "(x - 0.6)^2/0.76"), (0.3, 1), P, 0.7)
    case = replace(case, interaction="0.4*x^2/2", moments=(("x",), "0.8*u1^2/2"))
    exact = OrnsteinUhlenbeck(0.6, 0.38, 1.5, 0.8, 0.7, 0.4).log_norm(case.times, P)
    assert_agree(reference_log_norm(case), Truth(exact, 1e-13 * np.abs(exact)), 1e-10)


def test_reference_solver_handles_a_start_that_breaks_the_wall_condition():
    case = Case("0", ("Gibbs", "-x"), (0.05, 0.3), P, 0.5, ("reflect",), ((0, 1),))
    x, k = (np.arange(400) + 0.5) / 400, np.pi * np.arange(1, 60)
    cosine_series = 2 * (math.e * np.cos(k) - 1) / (1 + k**2) / (math.e - 1)
    densities = [1 + np.cos(np.outer(x, k)) @ (cosine_series * np.exp(-0.5 * k**2 * t)) for t in case.times]
    exact = np.array([[np.log(np.mean(h**p)) / p if p else np.log(h).mean() for p in P] for h in densities])
    assert_agree(reference_log_norm(case), Truth(exact, 1e-15), 1e-10)


@pytest.mark.parametrize("angle", [0, 0.6])
def test_log_norms_of_a_product_add(angle):
    if angle:
        first = Case("x^2/2", ("Gibbs", "(x - 0.5)^2/2"), (0.3,), (-1, 2), moments=(("x",), "u1^2"))
        second = replace(first, potential="x^2", start=("Gibbs", "x^2 + x"), interaction="exp(-x^2/4)")
    else:
        first = replace(FLOWS["circle1d"][0], times=(0.3,), moments=(("sin(x)",), "u1^2"))
        second = replace(first, potential="x", start=("Gibbs", "x^2/2"), boundary=("reflect",), box=((0, 1),))
    one, other = reference_log_norm(first), reference_log_norm(second)
    both = Truth(one.value + other.value, one.uncertainty + other.uncertainty)
    assert_agree(reference_log_norm(product(first, second, angle), 1e-4), both, 1e-4)


def test_a_narrow_uniform_start_is_a_gaussian_of_the_same_variance():
    found = uniform_start((0.79, 0.81), 1.3, 0.5, 0.7, (0.3, 1.5), P)
    expected = OrnsteinUhlenbeck(0.8, 0.02**2 / 12, 1.3, 0.5, 0.7).log_norm((0.3, 1.5), P)
    assert expected[0, 0] == -math.inf
    assert_allclose(found.value, expected, rtol=1e-7)


def test_dry_friction_matches_a_random_walk():
    x, dx = np.linspace(-16, 16, 1601, retstep=True)
    potential, dt = 1.5 * np.abs(x) / 0.8, 1e-4
    right, left = (0.8 * dt / dx**2 * np.exp(sign * np.diff(potential) / 2) for sign in (-1, 1))
    mass = np.isclose(x, 0.6).astype(float)
    for _ in range(5000):
        mass -= np.diff(right * mass[:-1] - left * mass[1:], prepend=0, append=0)
    expected = log_norms(np.log(mass) + potential, -potential, (0.5, 2, 4))
    assert_allclose(dry_friction(0.6, 1.5, 0.8, (0.5,), (0.5, 2, 4)).value[0], expected, rtol=1e-3)


def test_the_circle_solver_agrees_with_the_reference_solver():
    case = Case("cos(2*x)", ("Gibbs", "sin(x)"), (0.4,), P, 0.8, ("periodic",), ((0, 2 * math.pi),), "exp(cos(x))")
    flow = CircleFlow([case.potential], [[case.interaction]], case.diffusion, "0", level=1)
    (m,) = flow.path(flow.gibbs([case.gibbs]), case.times)
    rest = flow.steady(m)
    assert_allclose(log_norms(np.log(m / rest), np.log(rest), P), reference_log_norm(case).value[0], rtol=1e-9)


def test_a_mixture_moves_and_is_measured_as_by_the_reference_solver():
    spring, t, step = Spring(1.5, 0.8, 0.4, 0.7), 0.3, 1e-4
    start = Mixture.of([1, 0.5], [[0.6], [-0.4]], [[0.3], [0.3]])
    gibbs = "(x - 0.6)^2/0.6 - log(1 + 0.5*exp((0.2 - 2*x)/0.6))"
    case = Case("1.5*x^2/2", ("Gibbs", gibbs), (t,), (2,), 0.7, interaction="0.2*x^2", moments=(("x",), "0.4*u1^2"))
    rest = spring.state(spring.flow.limit, 1)
    before, now, after = (
        functionals(spring.state(spring.flow.at(start, s), 1), rest, 0.7, 2) for s in (t - step, t, t + step)
    )
    assert_allclose(now["log_norm(2)"], reference_log_norm(case).value.item(), rtol=1e-8)
    for measure, rate in (("log_norm(2)", now["lp_growth(2)"]), ("free_energy()", -now["dissipation()"])):
        assert_allclose((after[measure] - before[measure]) / (2 * step), rate, rtol=1e-6)


def test_the_gap_of_a_spring_is_its_stiffness():
    assert_allclose(spectral_gap("1.7*(x - 1)^2/2"), 1.7, rtol=1e-5)


def test_a_double_well_loses_two_states_at_its_fold():
    well = DoubleWell(1, 1)
    fold = well.fold(0.1, level=1)
    assert [len(well.means(share * fold, 0.1, level=1)) for share in (0.99, 1.01)] == [3, 1]
    # With a = c the even state is exp(-x^4 / 4D), whose variance is a ratio of gamma functions.
    assert_allclose(well.critical_diffusion(level=1), 4 * (math.gamma(0.75) / math.gamma(0.25)) ** 2, rtol=1e-13)
