"""Errors that comparing grids cannot show: of critical equilibria, of poles, and of the mass beyond the box."""

import warnings
from contextlib import contextmanager

import mpmath as mp
import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.special import beta, digamma, gamma, gammainc

import fpsolve as fp
from fpsolve.schemes.richardson import SMOOTH_RULES, extrapolate
from tests.bars import assert_holds

OU = fp.Problem(fp.Potential("x^2/2"))
PLANE = fp.Problem(fp.Potential("(x^2 + y^2)/2"))
FLAT = fp.Problem(fp.Potential("0*x"), box=(0, 1), boundary="reflect")
CRITICAL_D = (2 * gamma(0.75) / gamma(0.25)) ** 2  # where the variance of exp(−x⁴/4D) is D


@contextmanager
def short_of_rtol():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fp.AccuracyWarning)
        yield


def on_circle(energy):
    return fp.Problem(energy, box=(0, 2 * np.pi), boundary="periodic")


def kuramoto(K):
    return on_circle(fp.Interaction(f"-{K!r}*cos(x)"))


def double_well(D, tilt=0.0):
    return fp.Problem(fp.Potential(f"x^4/4 - x^2/2 + {tilt}*x") + fp.Interaction("x^2/2"), diffusion=float(D))


@mp.workdps(40)
def coherence(K):
    """Solve r = I₁(Kr)/I₀(Kr)."""
    K = mp.mpf(K)
    return float(mp.findroot(lambda r: mp.besseli(1, K * r) / mp.besseli(0, K * r) / r - 1, mp.sqrt(K - 2)))


@mp.workdps(25)
def self_consistent_mean(D, tilt, guess):
    def excess(m):
        weights = [(x, mp.exp(-(x**4 / 4 + (tilt - m) * x) / D)) for x in mp.linspace(-4, 4, 321)]
        return mp.fsum(x * w for x, w in weights) / mp.fsum(w for _, w in weights) / m - 1

    return float(mp.findroot(excess, (guess, 1.001 * guess)))


def normal_moment(power, centre=0.0):
    """Return E|X − centre|^power by QUADPACK's rule for algebraic ends."""
    both = lambda s: stats.norm.pdf(centre + s) + stats.norm.pdf(centre - s)  # noqa: E731
    return quad(both, 0, 12, weight="alg", wvar=(power, 0), epsabs=1e-12, epsrel=1e-12)[0]


def test_critical_kuramoto_is_uniform_and_says_why_its_bar_is_wide():
    with pytest.warns(fp.AccuracyWarning, match="critical"):
        mean = fp.equilibrium(kuramoto(2), fp.Gibbs("-cos(x)")).expect("cos(x)")
    assert_holds(mean, 0.0, atol=1e-5)


def test_a_coupling_that_round_off_hides_is_within_the_bar():
    with pytest.warns(fp.AccuracyWarning, match="critical"):
        mean = fp.equilibrium(kuramoto(2 + 4e-14), fp.Gibbs("-cos(x)")).expect("cos(x)")
    assert_holds(mean, coherence(2 + 4e-14), atol=1e-5)


@pytest.mark.parametrize("excess", [1e-3, 1e-7, 1e-10, -1e-6, -1e-10])
def test_nearly_critical_kuramoto(excess):
    truth = coherence(2 + excess) if excess > 0 else 0.0
    assert_holds(fp.equilibrium(kuramoto(2 + excess), fp.Gibbs("-cos(x)")).expect("cos(x)"), truth, atol=1e-6)
    limit = fp.solve(kuramoto(2 + excess), fp.Gibbs("-cos(x - 1)"), [1]).equilibrium
    assert_holds(limit.expect("cos(x - 1)"), truth, atol=1e-6)


def test_the_critical_flow_has_its_norms():
    with pytest.warns(fp.AccuracyWarning, match="critical"):
        norms = fp.solve(kuramoto(2), fp.Gibbs("-cos(x)"), [1, 10, 1e5]).log_norm(2)
    truth = [0.14818953, 0.06306074, 9.99934e-6]  # from the equations of the Fourier coefficients
    assert_holds(norms[:2], truth[:2], 3e-5, uncertainty=5e-9)
    assert_holds(norms[2], truth[2], 3e-3, uncertainty=5e-12)


@pytest.mark.parametrize("below", [0.0, 1e-7, 1e-10])
def test_the_double_well_at_its_critical_diffusion(below):
    D = CRITICAL_D - below
    with short_of_rtol():
        mean = fp.equilibrium(double_well(D), fp.Gaussian(1, 0.2)).expect("x")
    assert_holds(mean, self_consistent_mean(D, 0, 2 * below**0.5) if below else 0.0, atol=1e-5)


def test_the_walls_of_a_small_box_do_not_choose_among_a_family():
    """The mean is kept, so the limit is N(1, ½)."""
    problem = fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "-u1^2/2"), diffusion=0.5)
    assert_holds(fp.solve(problem, fp.Gaussian(1, 0.5), [1], rtol=1e-2).equilibrium.expect("x"), 1.0, 1e-2)


def test_boxes_that_all_lie_below_a_critical_point_do_not_hide_the_branch():
    """The equilibria are N(u, 1) with u³ = 1e-10 u, and the walls of a box weaken the gain by more than that."""
    energy = fp.Potential("x^2/2") + fp.Moments("x", "-(1 + 1e-10)*u1^2/2 + u1^4/4")
    mean = fp.equilibrium(fp.Problem(energy), rtol=1e-3).expect("x")
    assert_holds(mean, np.copysign(1e-5, mean.value), atol=1e-3)


def test_a_state_next_to_a_fold():
    D = 0.0506953605
    mean = fp.equilibrium(double_well(D, 0.3), fp.Gaussian(0.75, 0.03)).expect("x")
    assert_holds(mean, self_consistent_mean(D, 0.3, 0.6066), 1e-6)


@pytest.mark.parametrize("excess", [1e-2, 1e-4])
def test_grids_that_all_lie_below_a_critical_point_do_not_hide_the_branch(excess):
    """The blur weakens |sin x|, whose waves cos 2x and cos 4x have the gains 1 + ε and (1 + ε)/5.

    Expanding the two equations of self-consistency gives E cos 2x = √(8ε/3) (1 + O(ε)).
    """
    problem = on_circle(fp.Interaction(f"{1.5 * np.pi * (1 + excess)!r}*abs(sin(x))"))
    onset = np.sqrt(8 * excess / 3)
    mean = fp.equilibrium(problem, fp.Gibbs("-cos(2*x)"), rtol=1e-3).expect("cos(2*x)")
    assert_holds(mean, onset, uncertainty=2 * excess * onset, atol=1e-3)


@pytest.mark.parametrize(("power", "centre"), [(-0.8, 0), (-0.97, 0), (-0.5, 0.7), (-0.9, 0.7)])
@pytest.mark.parametrize("rtol", [1e-3, 1e-6])
def test_the_mean_of_a_pole(power, centre, rtol):
    mean = fp.equilibrium(OU, rtol=rtol).expect(f"abs(x - {centre})^({power})")
    assert_holds(mean, normal_moment(power, centre), rtol)


def test_a_pole_that_follows_no_single_power():
    truth = normal_moment(-0.8) * (np.log(2) + digamma(0.1)) / 2
    assert_holds(fp.equilibrium(OU).expect("log(abs(x))*abs(x)^(-0.8)"), truth, 1e-6)


def test_the_mean_of_a_pole_at_a_wall():
    limit = fp.equilibrium(fp.Problem(fp.Potential("x"), box=(0, 1), boundary="reflect"), rtol=1e-4)
    assert_holds(limit.expect("x^(-0.8)"), gamma(0.2) * gammainc(0.2, 1) / (1 - np.exp(-1)), 1e-4)


def test_a_pole_that_round_off_flattens():
    mean = fp.equilibrium(on_circle(fp.Potential("0*x"))).expect("(1 + cos(x))^(-0.3)")
    assert_holds(mean, 2**-0.3 * beta(0.2, 0.5) / np.pi, 1e-6)


@pytest.mark.parametrize("law", [stats.gamma(0.4), stats.gamma(0.1), stats.gamma(0.2, loc=1.3), stats.beta(0.3, 0.2)])
def test_a_start_with_a_pole(law):
    mean = fp.solve(OU, law, [0, 0.3], rtol=1e-5).expect("x")
    assert_holds(mean, law.mean() * np.exp([0, -0.3]), atol=1e-5)


def test_a_start_with_poles_at_the_walls():
    first = quad(lambda x: np.cos(np.pi * x), 0, 1, weight="alg", wvar=(-0.7, -0.4))[0] / beta(0.3, 0.6)
    flow = fp.solve(FLAT, stats.beta(0.3, 0.6), [0, 0.1])
    assert_holds(flow.expect("cos(pi*x)"), first * np.exp([0, -0.1 * np.pi**2]), atol=1e-6)
    assert_holds(flow.free_energy()[0], -stats.beta(0.3, 0.6).entropy(), 1e-6)


@pytest.mark.parametrize(("a", "b", "p"), [(0.6, 0.7, 2), (2, 2, -0.9), (3, 1, -0.45)])
def test_norms_at_the_poles_and_zeros_of_a_start(a, b, p):
    truth = np.log(beta(p * (a - 1) + 1, p * (b - 1) + 1)) / p - np.log(beta(a, b))
    assert_holds(fp.solve(FLAT, stats.beta(a, b), [0], p=[p]).log_norm(p), [truth], 1e-6, uncertainty=1e-14)


@pytest.mark.parametrize(
    ("W", "square", "digits"),
    [("abs(x)^(-0.8)", 1.923197, 5e-7), ("-log(abs(x))", 1.5, 0)],  # the second by the virial theorem
)
def test_a_kernel_with_a_pole(W, square, digits):
    limit = fp.equilibrium(fp.Problem(fp.Potential("x^2/2") + fp.Interaction(W)))
    assert_holds(limit.expect("x^2"), square, 1e-6, uncertainty=digits)


def test_poles_in_the_plane():
    limit = fp.equilibrium(PLANE, rtol=1e-3)
    assert_holds(limit.expect("(x^2 + y^2)^(-0.75)"), 2**-0.75 * gamma(0.25), 1e-3)
    assert_holds(limit.expect("abs(x - 0.7)^(-0.8)"), normal_moment(-0.8, 0.7), 1e-3)
    flow = fp.solve(PLANE, fp.Density("(x^2 + y^2)^(-0.75)*exp(-(x^2 + y^2)/2)"), [0.3], rtol=1e-3)
    assert_holds(flow.expect("x^2 + y^2"), [2 - 1.5 * np.exp(-0.6)], 1e-3)


@pytest.mark.parametrize(("a", "rtol"), [(1.52, 1e-3), (1.6, 1e-4), (2, 1e-5)])
def test_a_mean_that_no_box_holds(a, rtol):
    with short_of_rtol():
        limit = fp.equilibrium(fp.Problem(fp.Potential(f"{a}*log(1 + (x - 3)^2)")))
        assert_holds(limit.expect("(x - 3)^2"), 1 / (2 * a - 3), rtol)
    assert_holds(limit.free_energy(), -np.log(beta(0.5, a - 0.5)), 1e-5)


def test_a_power_tail_in_the_plane():
    with short_of_rtol():
        mean = fp.equilibrium(fp.Problem(fp.Potential("2.2*log(1 + x^2 + y^2)"))).expect("x^2 + y^2")
    assert_holds(mean, 5.0, 5e-3)


def test_a_flow_from_a_power_tail():
    with short_of_rtol():
        mean = fp.solve(OU, stats.t(2.2), [0, 0.5], rtol=1e-4).expect("x^2")
    assert_holds(mean, 1 + 10 * np.exp([0, -1]), 1e-2)


def test_expect_says_why_it_misses_rtol():
    with short_of_rtol():
        limit = fp.equilibrium(fp.Problem(fp.Potential("1.52*log(1 + x^2)")))
    with pytest.warns(fp.AccuracyWarning, match="tails") as caught:
        limit.expect("x^2")
    assert [warning.filename for warning in caught] == [__file__]


def test_a_large_extrapolation_from_few_grids_has_no_small_bar():
    """A term of fifth order in ε = 0.4 can vanish on all five grids, and still move the limit."""
    cells = (4, 5, 6, 8, 10)
    squares = 0.4 * (10 / np.array(cells)) ** 2
    hidden = 0.002  # 0.2 ε⁵
    limit, bound = extrapolate(cells, 1 + squares[:, None], np.full(1, 1e-15), np.ones(1), SMOOTH_RULES, False)
    assert abs(limit[0] - 1 - hidden) < bound[0] < 0.2


def test_a_flow_in_the_plane_for_which_plain_grids_are_too_coarse():
    problem = fp.Problem(fp.Potential("x^4/4 - 4.5*x^2 + y^2/2"), diffusion=0.02)
    mean = fp.solve(problem, fp.Gaussian([0, 0], 0.0015), [0.1, 0.25, 0.5]).expect("x^2")
    assert_holds(mean, [0.02020721, 0.30285702, 4.81619171], 1e-6, uncertainty=5e-9)


def test_a_wave_is_not_lost_in_a_law_that_every_grid_smears():
    # The law stays N(exp(−t), D), but at these Péclet numbers each grid makes it seven times as wide, or more.
    with pytest.warns(fp.AccuracyWarning):
        problem = fp.Problem(fp.Potential("x^2/2"), diffusion=1e-6)
        flow = fp.solve(problem, fp.Gaussian(1, 1e-6), [1], rtol=1e-3, method="gummel")
        found = flow.expect("cos(2000*(x - exp(-1)))")
    assert found.reason or abs(found.value[0] - np.exp(-2)) <= found.error[0]
