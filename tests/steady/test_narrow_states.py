"""States that hold themselves together, and are far narrower than the trap or the box."""

import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar
from scipy.special import erfcx

import fpsolve as fp
from fpsolve.solvers.steady import SteadySolver
from tests.bars import assert_holds

ATTRACTION = fp.Interaction("-20*exp(-x^2/2)")


def trap(a):
    """Its equilibria are the normal laws whose variance solves u (0.01 + 2a exp(−u)) = 1."""
    return fp.Problem(fp.Potential("x^2/200") + fp.Moments(["x^2"], "-a*exp(-u1)", a=a))


def variances(a):
    brackets = (0, 1), (1, 30), (30, 200)
    return [brentq(lambda u: u * (0.01 + 2 * a * np.exp(-u)) - 1, *ends, xtol=1e-20) for ends in brackets]


def circle(length):
    return fp.Problem(ATTRACTION, box=(-length / 2, length / 2), boundary="periodic")


def cluster_free_energy(length, curvature=0.0):
    """Iterate the Gibbs map from a narrow law, with the trapezoidal rule on a circle."""
    h = 0.1
    x = h * np.fft.fftfreq(round(length / h), h / length)
    kernel, V, m = np.fft.fft(-20 * np.exp(-(x**2) / 2)), curvature * x**2 / 2, np.exp(-10 * x**2)
    for _ in range(60):
        m /= h * m.sum()
        field = h * np.fft.ifft(kernel * np.fft.fft(m)).real
        m, before = np.exp(-V - field), m
    return h * before @ (V + field / 2 + np.log(before))


@pytest.mark.parametrize("a", [1.35, 4, 50])
def test_the_search_finds_the_narrow_state_and_the_saddle(a):
    found = sorted((state.expect("x^2") for state in fp.equilibria(trap(a))), key=float)
    for estimate, exact in zip(found, variances(a), strict=True):
        assert_holds(estimate, exact, rtol=1e-5)


def test_a_state_that_no_grid_on_the_whole_box_shows_is_sought_in_a_smaller_one():
    plane = fp.Problem(fp.Potential("(x^2+y^2)/200") + fp.Moments(["x^2+y^2"], "-8*exp(-u1/2)"))
    with pytest.warns(fp.AccuracyWarning, match="may be missing"):
        found = sorted((state.expect("x^2") for state in fp.equilibria(plane)), key=float)
    for estimate, exact in zip(found, variances(4), strict=True):
        assert_holds(estimate, exact, rtol=1e-5)
    assert_holds(
        fp.equilibrium(plane, fp.Gaussian([0, 0], 0.15)).expect("x^2"), variances(4)[0], rtol=1e-5, uncertainty=1e-13
    )


@pytest.mark.parametrize(("a", "which"), [(4, 0), (4, 1), (4, 2), (1e6, 0)])
def test_a_guess_that_is_an_equilibrium_is_kept(a, which):
    exact = variances(a)[which]
    assert_holds(fp.equilibrium(trap(a), fp.Gaussian(0, exact)).expect("x^2"), exact, rtol=1e-5, uncertainty=1e-13)


def test_the_fold_of_the_narrow_branch_is_found():
    fold = minimize_scalar(lambda u: (1 / u - 0.01) * np.exp(u) / 2, bounds=(0.5, 2), options={"xatol": 1e-9}).fun
    (critical,) = fp.continuation(trap, (0.5, 4)).critical
    assert_holds(critical, fold, rtol=1e-5, uncertainty=1e-13)


@pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")
@pytest.mark.parametrize(("variance", "times", "which"), [(0.2, [1, 5], 0), (0.2, [0], 0), (3, [0.01], 0), (5, [1], 2)])
def test_a_flow_ends_in_the_state_of_its_basin(variance, times, which):
    flow = fp.solve(trap(4), fp.Gaussian(0, variance), times)
    assert_holds(flow.equilibrium.expect("x^2"), variances(4)[which], rtol=1e-5, uncertainty=1e-13)


def test_a_cluster_on_a_long_circle_is_found():
    exact = cluster_free_energy(300)
    assert_holds(fp.equilibria(circle(300))[0].free_energy(), exact, rtol=1e-5, uncertainty=1e-13)
    assert_holds(fp.equilibrium(circle(300), fp.Gaussian(7, 0.05)).free_energy(), exact, rtol=1e-5, uncertainty=1e-13)


def test_a_cluster_in_a_wide_trap_is_the_limit_of_a_narrow_start():
    flow = fp.solve(fp.Problem(ATTRACTION + fp.Potential("x^2/200")), fp.Gaussian(0, 0.05), [1])
    assert_holds(flow.equilibrium.free_energy(), cluster_free_energy(200, 0.01), rtol=1e-5, uncertainty=1e-13)


def test_a_cluster_that_no_grid_shows_is_not_passed_over_in_silence():
    with pytest.raises(fp.ConvergenceError, match="too narrow"):
        fp.equilibrium(circle(30000), fp.Gaussian(0, 0.05))
    with pytest.warns(fp.AccuracyWarning, match="too narrow"):
        fp.equilibria(circle(30000))


def test_a_limit_that_the_grids_lose_is_refused(monkeypatch):
    flow = fp.solve(trap(4), fp.Gaussian(0, 0.2), [1])
    monkeypatch.setattr(SteadySolver, "first_grid", lambda self, grid: grid)
    with pytest.raises(fp.NoEquilibriumError, match="lose the equilibrium"):
        _ = flow.equilibrium


def test_a_saddle_is_kept_where_coarse_grids_blur_a_kink_of_the_field():
    def imbalance(u):
        """Return E|x| − u under exp(−x²/200 − c|x|), where c = 6 exp(−u)."""
        c = 6 * np.exp(-u)
        return 10 * np.sqrt(2 / np.pi) / erfcx(10 * c / np.sqrt(2)) - 100 * c - u

    problem = fp.Problem(fp.Potential("x^2/200") + fp.Moments(["abs(x)"], "-6*exp(-u1)"))
    found = sorted((state.expect("abs(x)") for state in fp.equilibria(problem)), key=float)
    for estimate, ends in zip(found, [(0, 1), (1, 5), (5, 10)], strict=True):
        assert_holds(estimate, brentq(imbalance, *ends), rtol=1e-5, uncertainty=1e-11)
