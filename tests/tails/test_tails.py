"""Which norms and means are infinite. On a box none is."""

import numpy as np
import pytest
from scipy import integrate, sparse, stats

import fpsolve as fp
from fpsolve.errors import AccuracyWarning
from tests.bars import assert_holds
from validation.closed_forms import OrnsteinUhlenbeck

SPRING = fp.Problem(fp.Potential("r^2/2"))
HEAVY = {
    "Laplace": stats.laplace(),
    "logistic": stats.logistic(),
    "Student": stats.t(3),
    "stretched": fp.Gibbs("abs(x)^1.5"),
    "stretched callable": fp.Density(lambda x: np.exp(-(abs(x) ** 1.9))),
}


@pytest.mark.filterwarnings("ignore::fpsolve.errors.AccuracyWarning")
@pytest.mark.parametrize("law", HEAVY.values(), ids=HEAVY)
def test_a_heavy_start_never_has_a_finite_norm(law):
    assert_holds(fp.solve(SPRING, law, [0, 0.1, 10], 1e-2).log_norm([1.01, 2]), np.inf)


@pytest.mark.parametrize(("mean", "variance"), [(0.5, 4), (0.5, 0.2), ([0.3, 0], [[1.5, 1], [1, 1.5]])])
def test_a_gaussian_norm_is_finite_just_when_the_closed_form_is(mean, variance):
    times, p = [0, 0.05, 1.2], [-2, 3]
    truth = OrnsteinUhlenbeck(mean, variance).log_norm(times, p)
    assert np.isinf(truth[1]).any()
    assert_holds(fp.solve(SPRING, fp.Gaussian(mean, variance), times, 1e-4, p).log_norm(p), truth, 1e-4)


def test_the_threshold_itself_gives_no_number():
    with pytest.warns(AccuracyWarning, match="threshold"):
        norm = fp.solve(SPRING, fp.Gaussian(0, 2), [0], 1e-4).log_norm(2)
    assert not np.isfinite(norm.value).any()
    assert norm.reason


def quartic_log_norm(times, cells):
    """Return log‖h_t‖₂ from N(0, 1) in x⁴/4, by central differences of m on [0, 8] and a Radau solver."""
    dx = 8 / cells
    x, faces = dx * (np.arange(cells) + 0.5), dx * np.arange(1, cells)
    right, left = (1 / dx - faces**3 / 2) / dx, (1 / dx + faces**3 / 2) / dx
    matrix = sparse.diags_array([right, -np.append(right, 0) - np.append(0, left), left], offsets=[-1, 0, 1]).tocsc()
    start, limit = np.exp(-(x**2) / 2), np.exp(-(x**4) / 4)
    path = integrate.solve_ivp(
        lambda _, m: matrix @ m, (0, times[-1]), start / start.sum(), "Radau", times, jac=matrix, rtol=1e-9, atol=1e-16
    )
    inner = x < 3.3  # h is bounded, and m∞ has less than 1e-13 of its mass beyond
    return np.log(path.y[inner].T ** 2 @ (limit.sum() / limit[inner])) / 2


def test_a_quartic_well_makes_the_norm_of_a_gaussian_finite_at_once():
    norms = fp.solve(fp.Problem(fp.Potential("x^4/4")), fp.Gaussian(0, 1), [0, 0.2, 0.5]).log_norm(2)
    coarse, fine = (quartic_log_norm([0.2, 0.5], cells) for cells in (2000, 4000))
    truth = np.append(np.inf, (4 * fine - coarse) / 3)
    assert_holds(norms, truth, 1e-6, uncertainty=1e-11)


def test_zeros_of_the_start_make_negative_norms_zero():
    """Here h = x², and E|x|^(2p) = 2ᵖ Γ(p + ½) / √π."""
    norms = fp.solve(SPRING, fp.Density("x^2*exp(-x^2/2)"), [0], 1e-4).log_norm([-1, 0, 2])
    assert_holds(norms, [-np.inf, -np.euler_gamma - np.log(2), np.log(3) / 2], 1e-3)


@pytest.mark.filterwarnings("ignore::fpsolve.errors.AccuracyWarning")
def test_a_moment_that_the_start_lacks_gives_no_number():
    means = fp.solve(SPRING, stats.t(3), [0.5], 1e-2).expect(["x^2", "x^4"])[0]
    assert_holds(means[0], 1 + 2 / np.e, atol=0.3)
    assert np.isnan(means[1].value)


@pytest.mark.parametrize("parts", [[(0.5, -2, 0.5), (0.5, 2, 0.5)], [(0.7, -1, 1), (0.3, 2, 0.3)]])
def test_a_callable_mixture_shows_its_tails_before_it_underflows(parts):
    def density(x, t=0.0):
        return sum(w * stats.norm.pdf(x, m * np.exp(-t), np.sqrt(1 + (v - 1) * np.exp(-2 * t))) for w, m, v in parts)

    x, dx = np.linspace(-15, 15, 601, retstep=True)
    truth = [np.log(dx * np.sum(density(x, t) ** 2 / stats.norm.pdf(x))) / 2 for t in (0, 0.5)]
    assert_holds(fp.solve(SPRING, fp.Density(lambda x: density(x)), [0, 0.5], 1e-4).log_norm(2), truth, 1e-4)


def test_a_callable_potential_shows_its_tails_before_it_overflows():
    def limit(x):
        return (stats.norm.pdf(x, -1.5) + stats.norm.pdf(x, 1.5)) / 2

    x, dx = np.linspace(-15, 15, 601, retstep=True)
    flow = fp.solve(fp.Problem(fp.Potential(lambda x: -np.log(limit(x)))), fp.Gaussian(0.3, 0.8), [0], 1e-4)
    assert_holds(flow.log_norm(2), np.log(dx * np.sum(stats.norm.pdf(x, 0.3, 0.8**0.5) ** 2 / limit(x))) / 2, 1e-4)


def test_tails_that_are_wide_on_part_of_a_bounded_axis():
    problem = fp.Problem(fp.Potential("x^2/2"), [(-5, 5), (0, 1)], boundary=["free", "reflect"])
    assert_holds(fp.solve(problem, fp.Gibbs("x^2*(0.5 - 0.26*y^8) + 30*y"), [0], 1e-3).log_norm(2), np.inf)


def test_a_zero_of_the_start_beyond_the_box():
    assert_holds(fp.solve(SPRING, fp.Density("(x - 12)^2*exp(-x^2/2)"), [0], 1e-3).log_norm(-1), -np.inf)


def test_a_pole_that_cannot_be_integrated_gives_no_number():
    means = fp.solve(SPRING, fp.Gaussian(1, 1), [1], 1e-3).expect(["1/x", "1/(x - 6)^2", "x"])[0]
    assert np.isnan(means.value[:2]).all()
    assert "pole" in means.reason
    assert_holds(means[2], 1 / np.e)


@pytest.mark.parametrize("k", [0.3, 1.3, 2.5])
def test_a_bounded_wave_has_a_mean_whatever_the_tails(k):
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2")), fp.Uniform((-1, 1)), [0, 1], rtol=1e-3)
    mean, shrunk = flow.expect(f"cos({k}*x + 1)"), k * np.exp(-flow.times)
    exact = np.cos(1) * np.sin(shrunk) / shrunk * np.exp((shrunk**2 - k**2) / 2)
    assert_holds(mean, exact, atol=1e-3)


def test_a_mean_under_a_power_tail_is_infinite_only_if_it_has_a_sign():
    state = fp.equilibrium(fp.Problem(fp.Potential("1.9*log(1 + x^2)")), rtol=1e-2)
    means = state.expect(["x^4", "1 - abs(x)^3", "x^3", "x^4*cos(x)"]).value
    assert means[:2].tolist() == [np.inf, -np.inf] and np.isnan(means[2:]).all()


def test_the_mean_of_a_mixture_that_underflows():
    start = fp.Density(
        lambda x: 0.6 * np.exp(-((np.asarray(x, float) + 0.6) ** 2) / 2.9) + np.exp(-((x - 1.6) ** 2) / 2.5)
    )
    weights = np.array([0.6 * 2.9**0.5, 2.5**0.5])
    assert_holds(fp.solve(SPRING, start, [1], p=0.5).expect("x"), weights @ [-0.6, 1.6] / weights.sum() / np.e, 1e-5)
