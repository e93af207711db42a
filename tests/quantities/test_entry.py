"""The time from which a norm is finite, and the sharp exponent measured from a later time."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from fpsolve import Dirac, Gaussian, Gibbs, InputError, Interaction, Moments, Potential, Problem, solve

OU = Problem(Potential("x^2/2"))


def entry_times(problem, start, p, times=(0, 1)):
    return solve(problem, start, times, rtol=1e-3, p=0.5).entry_time(p)


def assert_within(found, truth, widest):
    assert np.all(abs(found.value - truth) <= found.error)
    assert np.max(found.error) <= widest


def test_a_wide_gaussian_enters_each_space_at_the_time_of_the_closed_form():
    p = np.array([1.2, 4 / 3, 2, 5, 400])
    assert_within(entry_times(OU, Gaussian(0, 4), p), np.maximum(np.log(3 * (p - 1)) / 2, 0), 1e-4)


def test_a_point_has_negative_norms_only_later():
    found = entry_times(Problem(Potential("x^2"), diffusion=0.3), Dirac(1), [2, 1, 0.5, 0, -3])
    assert_within(found, [0, 0, 0, 0, np.log(4) / 4], 1e-5)


def test_a_mean_field_adds_to_the_curvature():
    found = entry_times(Problem(Potential("x^2/2") + Interaction("x^2/2")), Gaussian(1, 2), 2)
    assert found.shape == ()
    assert_within(found, np.log(3) / 4, 1e-5)


def test_the_slowest_axis_decides():
    found = entry_times(Problem(Potential("x^2/2 + y^2")), Gaussian([0, 0], [[2, 0], [0, 4]]), [2, 101])
    assert_within(found, [np.log(7) / 4, np.log(100) / 2], 1e-3)


def test_a_curvature_that_moves_with_the_law():
    variance = solve_ivp(lambda _, v: 2 - 2 * (1 + v) * v, (0, 1), [4.0], rtol=1e-10, dense_output=True).sol
    truth = brentq(lambda t: variance(t)[0] - (np.sqrt(5) - 1), 0, 1)  # twice the variance of m∞
    problem = Problem(Potential("x^2/2") + Moments("x^2", "u1^2/4"))
    assert_within(entry_times(problem, Gaussian(0, 4), 2, np.linspace(0, 1, 11)), truth, 0.3)


@pytest.mark.parametrize(
    ("problem", "start", "p", "truth"),
    [
        (Problem(Potential("x^4/4")), Gibbs("abs(x)"), [2, -1], [0, 0]),
        (Problem(Potential("x"), box=(0, 1), boundary="reflect"), Dirac(0.5), [9, -9], [0, 0]),
        (OU, Gibbs("abs(x)"), [1.01, 0.5, -1], [np.inf, 0, 0]),
        (Problem(Potential("abs(x)")), Gibbs("abs(x)/2"), [1.5, 2, 3], [0, np.nan, np.inf]),
        (Problem(Potential("abs(x)")), Gaussian(0, 1), [2, -1], [0, np.inf]),
        (Problem(Potential("x^2*log(2 + x^2)")), Gibbs("abs(x)"), [2, 0.5], [np.nan, 0]),  # it is log(2)/4, and not 0
        (Problem(Potential("0*x")), Gaussian(0, 1), [2], [np.nan]),
    ],
)
def test_at_once_never_or_unknown(problem, start, p, truth):
    found = entry_times(problem, start, p)
    np.testing.assert_array_equal(found.value, truth)
    np.testing.assert_array_equal(found.reasons != "", ~np.isfinite(truth))


def test_the_exponent_from_a_time_that_the_flow_does_not_have():
    def log_norm(t, q):
        v = 1 + 3 * np.exp(-2 * t)
        return -(np.log(q + (1 - q) * v) - (1 - q) * np.log(v)) / (2 * q)

    found = solve(OU, Gaussian(0, 4), [0, 0.5, 1.5, 2], p=0.5).hypercontractivity(2, t0=1)
    assert found.reasons[:2].tolist() == ["the time is before t0"] * 2
    truth = [brentq(lambda q, t=t: log_norm(t, q) - log_norm(1, 2), 2, np.exp(2 * t) / 3) for t in (1.5, 2)]
    assert_within(found[2:], truth, 1e-3)


def test_a_gaussian_in_a_quartic_well_has_an_exponent_from_t0():
    flow = solve(Problem(Potential("x^4/4")), Gaussian(0.5, 1), [0, 3 * 0.1, 0.4])
    assert "t0" in flow.hypercontractivity(2).reason
    q = flow.hypercontractivity(2, t0=0.3)
    assert q.value[1] == 2 < q.value[2] - q.error[2]
    assert flow.log_norm(q.value[2]).value[2] == pytest.approx(flow.log_norm(2).value[1], rel=1e-5)
    assert np.isnan(flow.hypercontractivity(2, t0=5).value).all()
    for t0 in (-1, [0, 1], np.inf):
        with pytest.raises(InputError, match="t0"):
            flow.hypercontractivity(2, t0)
